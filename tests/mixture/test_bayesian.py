"""`BayesianGaussianMixture` matches scikit-learn, and handles weights and missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import mixture
from subjects import PLAIN_EM, answers, assert_same, blobs, fitted_attributes

from fastbayes import BayesianGaussianMixture, from_sklearn, to_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")
EACH_TYPE = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
EACH_PRIOR = pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
X, _ = blobs(400, 4, 3, spread=2)


def both(prior="dirichlet_process", **arguments):
    arguments = {"n_components": 5, "random_state": 0, **PLAIN_EM, **arguments}
    arguments["weight_concentration_prior_type"] = prior
    return BayesianGaussianMixture(**arguments), mixture.BayesianGaussianMixture(**arguments)


def assert_same_fit(ours, theirs, rows=X):
    for name, expected in fitted_attributes(theirs).items():
        expected = np.squeeze(expected) if "lower_bound" in name else expected  # "tied" has an axis
        assert np.shape(getattr(ours, name)) == np.shape(expected), name
        assert_allclose(getattr(ours, name), expected, 1e-6, 1e-8, err_msg=name)
    assert_same(answers(ours, rows), answers(theirs, rows), 1e-6)


@EACH_TYPE
@EACH_PRIOR
@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_seed_gives_scikit_learns_fit(covariance_type, prior, init_params):
    ours, theirs = both(prior, covariance_type=covariance_type, init_params=init_params)
    np.testing.assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_same_fit(ours, theirs)
    for actual, expected in zip(ours.sample(50), theirs.sample(50), strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_the_other_defaults_are_scikit_learns():
    theirs = mixture.BayesianGaussianMixture().get_params()
    assert BayesianGaussianMixture(**PLAIN_EM).get_params().items() >= theirs.items()


@EACH_TYPE
@pytest.mark.parametrize(
    "limits", [{"max_iter": 3, "warm_start": True}, {"n_init": 3, "max_iter": 5}]
)
def test_given_priors(covariance_type, limits):
    spread = {"diag": np.arange(1.0, 5), "spherical": 2.5}.get(covariance_type, np.eye(4) + 0.5)
    ours, theirs = both(
        covariance_type=covariance_type,
        weight_concentration_prior=1e-4,
        mean_precision_prior=0.3,
        mean_prior=[1, 2, 3, 4],
        degrees_of_freedom_prior=3.5,
        covariance_prior=spread,
        reg_covar=0,
        **limits,
    )
    assert_same_fit(ours.fit(X).fit(X[100:]), theirs.fit(X).fit(X[100:]))


def test_a_faded_component_still_takes_far_rows():
    ours, theirs = both("dirichlet_distribution", n_components=8, weight_concentration_prior=1e-4)
    assert_same(answers(ours.fit(X), 1e3 * X), answers(theirs.fit(X), 1e3 * X), 1e-6)


@EACH_TYPE
@EACH_PRIOR
def test_weights_equal_repeats(covariance_type, prior):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    ours, theirs = both(prior, covariance_type=covariance_type, warm_start=True, max_iter=4)
    ours.fit(X).fit(X, sample_weight=weights)
    assert_same_fit(ours, theirs.fit(X).fit(np.repeat(X, weights, axis=0)))


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@EACH_PRIOR
def test_with_missing_values_the_bound_never_falls(covariance_type, prior):
    incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    model, _ = both(prior, covariance_type=covariance_type, reg_covar=0, tol=0, max_iter=60)
    assert np.diff(model.fit(incomplete).lower_bounds_).min() > -1e-8


def test_a_missing_value_is_integrated_out():
    model, grid = both()[0].fit(X), np.linspace(-40, 40, 8001)
    rows = np.c_[np.tile(X[0, :3], (len(grid), 1)), grid]
    integral = np.exp(model.score_samples(rows)).sum() * (grid[1] - grid[0])
    assert_allclose(model.score_samples([[*X[0, :3], np.nan]]), np.log(integral))


def test_with_missing_values_the_prior_is_the_likeliest_gaussian():
    rows = stats.multivariate_normal([0, 5], [[1, 0.9], [0.9, 1]]).rvs(5000, 0)
    rows[rows[:, 0] > 0, 1] = np.nan  # so the mean of what is left is far too low
    assert_allclose(BayesianGaussianMixture().fit(rows).mean_prior_, [0, 5], atol=0.06)


@EACH_TYPE
@EACH_PRIOR
def test_converters(covariance_type, prior):
    ours, theirs = both(prior, covariance_type=covariance_type, warm_start=True, max_iter=5)
    if not hasattr(theirs.fit(X), "lower_bounds_"):
        pytest.skip("scikit-learn 1.6 keeps no history of the bound")
    adopted, lent = from_sklearn(theirs), to_sklearn(ours.fit(X))
    assert_same_fit(adopted, lent)
    assert_same_fit(adopted.fit(X[:200]), lent.fit(X[:200]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"degrees_of_freedom_prior": 3}, "greater than 3"),
        ({"mean_prior": [0, 0]}, "mean_prior"),
        ({"covariance_prior": -np.eye(4)}, "positive-definite"),
        ({"covariance_prior": 2.0}, "shape"),
    ],
)
def test_bad_priors_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        BayesianGaussianMixture(**arguments).fit(X)
