"""Among many Gaussians the scorer leaves hopeless ones unfinished, which must change nothing."""

import numpy as np
import pytest
from edges import log_density
from scipy.special import logsumexp, softmax

K = 200  # enough to be pruned at every width of vector


def many_gaussians(kernels, kind, d, spread):
    """A density, rows that pass from its components to nowhere near, and NumPy's scores."""
    random = np.random.default_rng(d)
    means = random.normal(0, spread, (K, d)).astype(kernels.dtype)
    X = (means[random.integers(K, size=1500)] + random.normal(size=(1500, d))).astype(kernels.dtype)
    X[700:800] = random.normal(0, spread, (100, d))
    offset, deltas = random.normal(0, 3, K), X.astype(np.float64) - means[:, None]
    if kind == "diag":
        scales, log_norms = random.uniform(0.5, 1, (K, d)), np.tile(offset[:, None] / d, d)
        X[900:1000:7, d - 1] = np.nan
        terms = log_norms[:, None] - (deltas * scales[:, None]) ** 2
        scores = np.where(np.isnan(X), 0, terms).sum(axis=2).T
        return kernels.DiagonalGaussian(means, scales, log_norms, True), X, scores
    factors = np.tril(random.normal(0, 0.1, (d, d) if kind == "tied" else (K, d, d))) + np.eye(d)
    density = kernels.TiedGaussian if kind == "tied" else kernels.FullGaussian
    return density(means, factors, offset), X, offset - ((deltas @ factors.mT) ** 2).sum(axis=2).T


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
@pytest.mark.parametrize("d", [8, 11, 38])
@pytest.mark.parametrize("spread", [0.3, 2, 10])
def test_labels_and_posteriors_are_those_of_all_scores(kernels, kind, d, spread):
    density, X, scores = many_gaussians(kernels, kind, d, spread)
    scorer, joint = kernels.Scorer([density], np.zeros(K)), log_density(kernels, density, X)
    np.testing.assert_allclose(joint, scores, 1e-3, 1e-2)

    labels, peaks = np.empty(len(X), np.intp), np.empty(len(X), kernels.dtype)
    scorer.evaluate(X, "label", labels)
    scorer.evaluate(X, "peak", peaks)
    np.testing.assert_array_equal(labels, joint.argmax(axis=1))
    np.testing.assert_array_equal(peaks, joint.max(axis=1))

    sums, filled = kernels.Scatter(np.zeros((K, d)), False), np.nan_to_num(X)
    log_likelihood, weight, _ = scorer.expect(X, None, [sums], [filled])
    joint, tolerance = joint.astype(np.float64), 300 * np.finfo(kernels.dtype).eps
    shares = softmax(joint, axis=1)
    np.testing.assert_allclose(log_likelihood, logsumexp(joint, axis=1).sum(), tolerance)
    np.testing.assert_allclose(weight, shares.sum(axis=0), tolerance, tolerance)
    np.testing.assert_allclose(sums.totals()[0], shares.T @ filled, tolerance, 100 * tolerance)


@pytest.mark.parametrize("d", [8, 38])
def test_a_background_and_an_impossible_row_keep_their_weight(kernels, d):
    density, X, _ = many_gaussians(kernels, "full", d, 10)
    X[1234] = np.finfo(kernels.dtype).max ** 0.75  # whose square overflows
    broad = kernels.FullGaussian(np.zeros((1, d)), np.eye(d)[None] / 20, -2.0 * d)
    log_prior = np.log(np.random.default_rng(0).dirichlet(np.ones(K + 1)))
    joint = log_prior + np.hstack([log_density(kernels, it, X) for it in (density, broad)])
    joint[1234] = log_prior
    scorer = kernels.Scorer([density], log_prior, background=broad)

    labels = np.empty(len(X), np.intp)
    assert scorer.evaluate(X, "label", labels) == 1
    np.testing.assert_array_equal(labels, joint.argmax(axis=1))
    _, weight, n_impossible = scorer.expect(X, None, [], [])
    assert n_impossible == 1
    np.testing.assert_allclose(weight, softmax(joint, axis=1).sum(axis=0), 1e-4)


def test_a_bad_value_in_a_late_column_is_found(kernels):
    density, X, _ = many_gaussians(kernels, "full", 38, 10)
    X[1234, 37] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        kernels.Scorer([density], np.zeros(K)).evaluate(X, "label", np.empty(len(X), np.intp))
