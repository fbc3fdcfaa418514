"""A noise component takes the outliers, and leaves the clusters as they are."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fastbayes import AnomalyDetector, GaussianMixture, load, save, to_sklearn


def dirty(n=4000, d=4, share=0.005, seed=1):
    X, y = make_blobs(
        n, d, centers=10 * np.eye(4, d) - 5 * (np.arange(4) == 3)[:, None], random_state=seed
    )
    random = np.random.default_rng(seed)
    wild = random.choice(n, int(share * n), replace=False)
    X[wild], y[wild] = random.normal(0, 100 * X.std(), (len(wild), d)), -1
    return X, y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["full", "tied", "spherical", "VEV"])
@pytest.mark.parametrize(("d", "share"), [(2, 0.005), (10, 0.005), (4, 0.2)])
def test_outliers_cost_no_cluster(seed, kind, d, share):
    X, y = dirty(d=d, share=share, seed=seed)
    model = GaussianMixture(4, covariance_type=kind, noise=True, random_state=seed).fit(X)
    assert adjusted_rand_score(y, model.predict(X)) > 0.97
    assert (model.predict(X)[y < 0] == -1).all()
    assert model.noise_weight_ == pytest.approx(share, rel=0.1)
    assert model.weights_.sum() + model.noise_weight_ == pytest.approx(1)


@pytest.mark.parametrize("standardize", [False, True])
def test_it_works_with_a_choice_and_one_huge_outlier_hides_none(standardize):
    X, y = dirty()
    X[np.argmin(y), 0] = 1e12
    settings = {"covariance_type": "auto", "max_components": 6, "standardize": standardize}
    model = GaussianMixture("auto", noise=True, random_state=0, **settings).fit(X)
    assert model.n_components_ == 4
    assert adjusted_rand_score(y, model.predict(X)) > 0.97


@pytest.mark.parametrize("init_params", ["k-means++", "random_from_data"])
def test_a_start_from_single_rows_is_not_all_noise(init_params):
    X, y = dirty()
    model = GaussianMixture(4, noise=True, init_params=init_params, n_init=10, random_state=0)
    assert adjusted_rand_score(y, model.fit_predict(X)) > 0.97


def joint_densities(model, X, rows):
    """Return SciPy's joint densities, over the values that each row has."""
    widths = np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
    parts = list(zip(model.weights_, model.means_, model.covariances_, strict=True))
    return np.array(
        [
            [w * stats.multivariate_normal.pdf(row[at], m[at], c[at][:, at]) for w, m, c in parts]
            + [model.noise_weight_ / widths[at].prod()]
            for row, at in zip(rows, ~np.isnan(rows), strict=True)
        ]
    )


@pytest.mark.filterwarnings("ignore:EM did not converge")
@pytest.mark.parametrize("has_missing", [False, True])
def test_one_step_is_the_textbooks(has_missing):
    X, random = dirty(333, share=0.1)[0].clip(-15, 15), np.random.default_rng(0)
    X[(random.random(X.shape) < 0.2 * has_missing) & (np.arange(4) > 0)] = np.nan
    weights, settings = random.uniform(0.5, 2, len(X)), {"noise": True, "tol": 0, "random_state": 0}
    before, after = (
        GaussianMixture(4, max_iter=n, **settings).fit(X, None, weights) for n in (1, 2)
    )
    joint = joint_densities(before, X, X)
    posteriors = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(before.score_samples(X), np.log(joint.sum(axis=1)))
    assert_allclose(before.predict_proba(X), posteriors, atol=1e-12)
    shares = posteriors * weights[:, None]
    assert_allclose([*after.weights_, after.noise_weight_], shares.sum(axis=0) / weights.sum())
    assert_allclose(after.means_[:, 0], (X[:, 0] @ shares / shares.sum(axis=0))[:4])


def test_clean_data_and_a_constant_column_have_no_noise():
    X, y = dirty(share=0)
    X = np.c_[X, np.ones(len(X))]
    model = GaussianMixture(4, noise=True, random_state=0).fit(X)
    assert model.noise_weight_ < 1e-3
    assert adjusted_rand_score(y, model.predict(X)) > 0.99
    assert model.predict(X[:1] + 1e4) == -1


def test_a_stream():
    X, y = dirty(6000, share=0.02)
    model = GaussianMixture(4, noise=True, standardize=True, random_state=0)
    for batch in np.split(X, 60):
        model.partial_fit(batch)
    assert adjusted_rand_score(y, model.predict(X)) > 0.97
    assert model.noise_weight_ == pytest.approx(0.02, rel=0.1)


def test_samples_missing_values_and_converters():
    X, y = dirty(share=0.2)
    model = GaussianMixture(4, noise=True, random_state=0).fit(X)
    rows, labels = model.sample(5000)
    assert_allclose(rows[labels < 0].std(axis=0), np.ptp(X, axis=0) / np.sqrt(12), 0.05)
    assert_allclose(model.impute([[999, np.nan, 0, 0]])[0, 1], X[y >= 0, 1].mean(), 1e-6)
    with pytest.raises(ValueError, match="no noise"):
        to_sklearn(model)


def test_a_detector_keeps_it_in_its_file():
    X, file = dirty()[0], io.BytesIO()
    detector = AnomalyDetector(estimator=GaussianMixture(4, noise=True), random_state=0).fit(X)
    save(detector, file)
    file.seek(0)
    assert_allclose(load(file).score_samples(X), detector.score_samples(X))
    assert len(detector.explain(X[0])) == 4
