"""Missing values are marginalised exactly, as by the textbook's formulas for each row."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from subjects import blobs

from fastbayes import GaussianMixture

TYPES = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])


def incomplete(n=150, d=4, share=0.25):
    X, _ = blobs(n, d, spread=1.5)
    random = np.random.default_rng(1)
    X = X @ (np.eye(d) + random.normal(size=(d, d)) / 3)
    X[random.random(X.shape) < share] = np.nan
    X[7] = np.nan
    return X


def matrices(model):
    k, d = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (k, d, d))
    return model.covariances_.reshape(k, -1, 1) * np.eye(d)


def conditioned(model, X):
    """Return the joint log-density, completed row and covariance, by row and component."""
    (n, d), k = X.shape, len(model.means_)
    joint = np.tile(np.log(model.weights_), (n, 1))
    filled, doubt = np.empty((n, k, d)), np.empty((n, k, d, d))
    for i, x in enumerate(X):
        seen = ~np.isnan(x)
        for c, (mean, S) in enumerate(zip(model.means_, matrices(model), strict=True)):
            gain = S[:, seen] @ np.linalg.inv(S[np.ix_(seen, seen)])
            filled[i, c], doubt[i, c] = mean + gain @ (x - mean)[seen], S - gain @ S[seen]
            if seen.any():
                joint[i, c] += multivariate_normal(mean[seen], S[np.ix_(seen, seen)]).logpdf(
                    x[seen]
                )
    return joint, filled, doubt


@TYPES
@pytest.mark.parametrize(("d", "share"), [(1, 0.2), (4, 0.25), (11, 0.1), (11, 0.7)])
def test_scores_and_imputations(kind, d, share):
    X = incomplete(d=d, share=share)
    model = GaussianMixture(3, covariance_type=kind, tol=1, random_state=0).fit(X)
    joint, filled, _ = conditioned(model, X)
    np.testing.assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), 1e-6, 1e-7)
    expected = np.einsum("ic,icj->ij", softmax(joint, axis=1), filled)
    np.testing.assert_allclose(model.impute(X), expected, 1e-6, 1e-7)


@TYPES
def test_an_m_step_includes_the_conditional_covariance(kind):
    X, weights = incomplete(), np.random.default_rng(0).uniform(0.5, 2, 150)
    model = GaussianMixture(3, covariance_type=kind, random_state=0, warm_start=True).fit(X)
    joint, filled, doubt = conditioned(model, X)
    shares = softmax(joint, axis=1) * weights[:, None]
    totals = shares.sum(axis=0)
    means = np.einsum("ic,icj->cj", shares, filled) / totals[:, None]
    squares = np.einsum("icj,icl->icjl", filled - means, filled - means) + doubt
    full = np.einsum("ic,icjl->cjl", shares, squares) / totals[:, None, None] + 1e-6 * np.eye(4)
    expected = {
        "full": full,
        "tied": np.average(full, axis=0, weights=totals),
        "diag": np.einsum("cjj->cj", full),
        "spherical": np.einsum("cjj->c", full) / 4,
    }
    model.set_params(max_iter=1, tol=1e9, reg_covar=1e-6).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.weights_, totals / totals.sum(), 1e-9)
    np.testing.assert_allclose(model.means_, means, 1e-8, 1e-10)
    np.testing.assert_allclose(model.covariances_, expected[kind], 1e-8, 1e-10)


@TYPES
def test_the_likelihood_never_falls(kind):
    model = GaussianMixture(3, covariance_type=kind, tol=1e-6, max_iter=2000, random_state=0)
    assert np.diff(model.fit(incomplete()).lower_bounds_).min() > -1e-9


def test_each_column_of_a_diagonal_gaussian_has_its_own_moments():
    model = GaussianMixture(covariance_type="diag", tol=1e-12).fit([[0, 1], [2, np.nan], [4, 3]])
    np.testing.assert_allclose(model.means_, [[2, 2]])
    np.testing.assert_allclose(model.covariances_, [[8 / 3, 1]], 1e-5)


def test_a_column_of_missing_values_is_named():
    with pytest.raises(ValueError, match="Column 1"):
        GaussianMixture().fit([[0, np.nan], [1, np.nan]])
