"""`StudentMixture`, against SciPy's densities and a general optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

import fastbayes
from fastbayes import AnomalyDetector, GaussianMixture, StudentMixture

TYPES = ["full", "tied", "diag", "spherical"]
CENTRES = np.array([[0, 0, 0], [9, 0, 3], [0, 9, -3]])


def groups(n=1500, dof=3, seed=0, missing=0):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n)
    shape = [[1, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 2]]
    X = CENTRES[y] + stats.multivariate_t(shape=shape, df=dof).rvs(n, random)
    return np.where(random.random(X.shape) < missing, np.nan, X), y


def matrices(kind, scales, k=3, d=3):
    if kind in ("diag", "spherical"):
        return np.reshape(scales, (k, -1, 1)) * np.eye(d)
    return np.broadcast_to(scales, (k, d, d))


def joint(X, weights, means, scales, dofs):
    """By SciPy, with each row's marginal on the values that it has."""
    found = np.tile(np.log(weights), (len(X), 1))
    for has in np.unique(~np.isnan(X), axis=0):
        rows = (~np.isnan(X) == has).all(axis=1)
        for c in range(len(weights) * has.any()):
            density = stats.multivariate_t(means[c, has], scales[c][np.ix_(has, has)], dofs[c])
            found[rows, c] += density.logpdf(X[np.ix_(rows, has)])
    return found


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("missing", [0, 0.25])
def test_the_fit_has_scipys_density_and_is_its_maximum(kind, missing):
    X, _ = groups(600, missing=missing)
    model = StudentMixture(3, covariance_type=kind, tol=1e-12, reg_covar=0, random_state=0).fit(X)

    def log_densities(shift=0, stretch=1, dof_factor=1):
        scales = stretch * matrices(kind, model.scales_)
        found = joint(X, model.weights_, model.means_ + shift, scales, dof_factor * model.dofs_)
        return logsumexp(found, axis=1)

    assert_allclose(model.score_samples(X), log_densities(), 1e-10, 1e-10)
    one_column = np.diag([1, 1, 1] if kind == "spherical" else [1, 0, 0])
    for change in (
        lambda step: log_densities(shift=step * np.eye(3)),
        lambda step: log_densities(stretch=1 + step * one_column),
        lambda step: log_densities(stretch=1 + step * (1 - np.eye(3))),
        lambda step: log_densities(dof_factor=[1 + step, 1, 1]),
    ):
        slope = (change(1e-5).sum() - change(-1e-5).sum()) / 2e-5
        assert slope == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("dof", [None, 2.5])
def test_one_column_is_scipys_fit(dof):
    x = stats.t(1.5, 10, 3).rvs(3000, 0)
    tight = lambda *given, **_: optimize.fmin(*given[:2], _["args"], 1e-9, 1e-9, disp=0)  # noqa: E731
    expected = stats.t.fit(x, optimizer=tight, **{"f0": dof} if dof else {})
    model = StudentMixture(dof=dof, tol=1e-12).fit(x[:, None])
    found = model.dofs_[0], model.means_[0, 0], np.sqrt(model.scales_[0, 0, 0])
    assert found == pytest.approx(expected, rel=1e-4)
    assert model.aic(x[:, None]) == pytest.approx(
        2 * (2 if dof else 3) - 2 * stats.t.logpdf(x, *expected).sum()
    )


@pytest.mark.parametrize("seed", range(3))
def test_auto_finds_three_heavy_tailed_groups(seed):
    model = StudentMixture("auto", random_state=seed).fit(groups(seed=seed)[0])
    assert model.n_components_ == 3
    assert_allclose(model.dofs_, 3, atol=1.5)


@pytest.mark.parametrize("dof", [1, 3])
def test_wild_rows_take_no_component(dof):
    X, _ = groups(dof=dof)
    X[:5, 0] = 1e9, -1e7, 1e5, 1e12, 9999
    means = StudentMixture(3, random_state=0).fit(X).means_
    assert_allclose(means[np.argsort(means[:, 2])], CENTRES[[2, 0, 1]], atol=0.3)


def test_gaussian_groups_get_a_gaussian_fit():
    X, _ = groups(6000, dof=1e6)
    model = StudentMixture(3, random_state=0).fit(X)
    assert model.dofs_.min() > 30
    expected = GaussianMixture(3, random_state=0).fit(X).score(X)
    assert model.score(X) == pytest.approx(expected, abs=1e-3)


def test_a_weight_is_a_repeated_row():
    X, _ = groups(400, missing=0.1)
    counts = np.random.default_rng(0).integers(4, size=400)
    model = StudentMixture(3, tol=1e-12, reg_covar=0, random_state=0)
    expected = model.fit(X.repeat(counts, axis=0)).score_samples(X)
    assert_allclose(model.fit(X, sample_weight=counts).score_samples(X), expected, atol=1e-4)


def test_samples_have_the_fitted_tails():
    model = StudentMixture(random_state=0).fit(stats.t(3).rvs((2000, 1), 0))
    fitted = stats.t(model.dofs_[0], model.means_[0, 0], np.sqrt(model.scales_[0, 0, 0]))
    assert stats.kstest(model.sample(20_000)[0][:, 0], fitted.cdf).pvalue > 0.01


def test_it_serves_a_detector_that_can_be_saved(tmp_path):
    (X, _), (new, _) = groups(6000), groups(6000, seed=1, missing=0.1)
    detector = AnomalyDetector(0.02, estimator=StudentMixture(3), random_state=0).fit(X)
    assert (detector.predict(new) == -1).mean() == pytest.approx(0.02, abs=0.01)
    assert detector.explain([9, 0, 300])[0].column == 2
    fastbayes.save(detector, tmp_path / "model")
    loaded = fastbayes.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.score_samples(new), detector.score_samples(new))


@pytest.mark.parametrize(
    ("kind", "missing", "has_total"), [("full", 0, True), ("tied", 0, True), ("diag", 0.2, False)]
)
def test_constant_columns_and_totals_leave_the_tails_alone(kind, missing, has_total, tmp_path):
    X, _ = groups(missing=missing)
    totals = [X.sum(axis=1)] * has_total
    padded = np.column_stack([X, np.full((len(X), 4), 7), *totals])
    plain, model = (
        StudentMixture(3, covariance_type=kind, random_state=0).fit(rows) for rows in (X, padded)
    )
    plain_order, order = (np.argsort(each.means_[:, 2]) for each in (plain, model))
    assert_allclose(model.dofs_[order], plain.dofs_[plain_order], rtol=0.02)
    fastbayes.save(model, tmp_path / "model")
    found = fastbayes.load(tmp_path / "model").predict_proba(padded)[:, order]
    assert_allclose(found, plain.predict_proba(X)[:, plain_order], atol=0.01)


def test_groups_far_apart_on_a_line_are_not_taken_for_totals():
    X, y = groups()
    near, far = (
        StudentMixture(3, random_state=0).fit(X + distance * y[:, None]) for distance in (1e3, 1e7)
    )
    assert_allclose(np.sort(far.dofs_), np.sort(near.dofs_), rtol=0.02)
