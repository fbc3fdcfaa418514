"""With plain EM, `GaussianMixture` matches scikit-learn seed for seed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from subjects import PLAIN_EM, answers, assert_same, blobs, fitted_attributes

from fastbayes import GaussianMixture

EACH_TYPE = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
UNCONVERGED = pytest.mark.filterwarnings("ignore:.*did not converge")
X, _ = blobs(400, 4, 3, spread=2)


def both(**arguments):
    return GaussianMixture(**PLAIN_EM | arguments), mixture.GaussianMixture(**arguments)


def assert_same_fit(ours, theirs, rows=X):
    for name, expected in fitted_attributes(theirs).items():
        assert_allclose(getattr(ours, name), expected, 1e-7, 1e-9, err_msg=name)
    assert_same(answers(ours, rows), answers(theirs, rows), 1e-7)


@EACH_TYPE
@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("seed", range(3))
def test_a_seed_gives_scikit_learns_fit(covariance_type, init_params, seed):
    ours, theirs = both(
        n_components=3, covariance_type=covariance_type, init_params=init_params, random_state=seed
    )
    np.testing.assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_same_fit(ours, theirs)
    for name in ("score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X))
    for actual, expected in zip(ours.sample(50), theirs.sample(50), strict=True):
        assert_allclose(actual, expected, atol=1e-6)


@EACH_TYPE
def test_wide_rows_in_many_blocks_with_several_starts(covariance_type):
    rows, _ = blobs(6000, 19, 7, spread=0.6)
    ours, theirs = both(n_components=5, covariance_type=covariance_type, n_init=2, random_state=1)
    assert_same_fit(ours.fit(rows), theirs.fit(rows), rows)


def test_the_other_defaults_are_scikit_learns():
    ours, theirs = both()
    assert ours.get_params().items() >= theirs.get_params().items()


@EACH_TYPE
@UNCONVERGED
def test_warm_start_and_given_parameters(covariance_type):
    guide = mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X[:40])
    ours, theirs = both(
        n_components=3,
        covariance_type=covariance_type,
        weights_init=guide.weights_,
        means_init=guide.means_,
        precisions_init=guide.precisions_,
        warm_start=True,
        max_iter=2,
    )
    assert_same_fit(ours.fit(X).fit(X[100:]), theirs.fit(X).fit(X[100:]))


@EACH_TYPE
@UNCONVERGED
@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_never_falls(covariance_type, seed):
    model = GaussianMixture(
        3, covariance_type=covariance_type, init_params="random", reg_covar=0, tol=0, max_iter=40
    )
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(X))
    model.set_params(random_state=seed).fit(X, sample_weight=weights)
    assert np.diff(model.lower_bounds_).min() > -1e-12


@EACH_TYPE
def test_weights_equal_repeats_from_one_start(covariance_type):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    repeated = np.repeat(X, weights, axis=0)
    guide = mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X[:40])
    start = {
        f"{name}_init": getattr(guide, f"{name}_") for name in ("weights", "means", "precisions")
    }
    ours, theirs = both(n_components=3, covariance_type=covariance_type, **start)
    assert_same_fit(ours.fit(X, sample_weight=weights), theirs.fit(repeated))
    assert_allclose(ours.bic(X, sample_weight=weights), theirs.bic(repeated))


def test_weights():
    model = GaussianMixture(reg_covar=0).fit([[0], [4]], sample_weight=[3, 1])
    assert_allclose([model.means_.item(), model.covariances_.item()], [1, 3])


@EACH_TYPE
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 20_000), ("f8", 1e12)])
def test_far_from_the_origin(covariance_type, dtype, offset):
    rows = (np.arange(4)[:, None] + offset).astype(dtype)
    model = GaussianMixture(covariance_type=covariance_type).fit(rows)
    assert_allclose(model.covariances_, 1.25, rtol=1e-5)
    assert model.means_.dtype == model.score_samples(rows).dtype == dtype


def test_collinear_float32_columns_fit():
    rows = np.outer(np.arange(1, 9), [100, 200]).astype("f4")
    model = GaussianMixture(**PLAIN_EM).fit(rows)
    covariance = np.cov(rows.T, ddof=0) + 1e-6 * np.eye(2)
    along, across = np.linalg.eigvalsh(covariance)
    expected = -np.log(2 * np.pi) - np.log(along * across) / 2 - 0.5
    assert_allclose(model.score(rows), expected, rtol=1e-4)


def test_a_raised_floor_is_reported():
    rows = np.outer(np.arange(1, 9), [1e7, 2e7])
    with pytest.warns(ConvergenceWarning, match="floor"):
        model = GaussianMixture(**PLAIN_EM).fit(rows)
    assert np.isfinite(model.score_samples(rows)).all()
    assert np.isfinite(GaussianMixture().fit(rows).score_samples(rows)).all()


def test_nearly_collinear_float32_columns_need_no_floor():
    random = np.random.default_rng(0)
    t = random.normal(size=500)
    rows = np.c_[t, t + 1e-5 * random.normal(size=500)].astype("f4")
    entropy = np.log(2 * np.pi * np.e) + np.linalg.slogdet(np.cov(rows.T, ddof=0))[1] / 2
    assert_allclose(GaussianMixture(reg_covar=0).fit(rows).score(rows), -entropy, rtol=1e-4)


@EACH_TYPE
@pytest.mark.parametrize("spread", ["covariances_", "precisions_", "precisions_cholesky_"])
@pytest.mark.parametrize("fitted", [False, True])
def test_parameters_can_be_assigned(covariance_type, spread, fitted):
    ours, theirs = both(n_components=3, covariance_type=covariance_type, random_state=0)
    theirs.fit(X)
    if fitted:
        ours.fit(X[:50, :2])
    for name in (spread, "means_", "weights_"):
        setattr(ours, name, getattr(theirs, name))
    assert_same(answers(ours, X), answers(theirs, X), 1e-9)
    assert_allclose(ours.covariances_, theirs.covariances_)


def test_bad_assignments_are_named():
    model = GaussianMixture()
    model.means_ = [[0.0, 0.0]]
    with pytest.raises(NotFittedError, match="weights_ and covariances_"):
        model.predict([[0, 0]])
    with pytest.raises(ValueError, match="positive-definite"):
        model.covariances_ = [[[1, 2], [2, 1]]]
    model.weights_, model.covariances_ = [0.5, 0.5], [np.eye(2)]
    with pytest.raises(ValueError, match="shapes"):
        model.predict([[0, 0]])


def test_verbose_shows_a_bar(capsys):
    GaussianMixture(3, verbose=1, random_state=0).fit(X)
    assert "100%" in capsys.readouterr().err
