import numpy as np
import pytest
from edges import assert_near, laid_out, log_density, shapes
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax


def rows_and_means(kernels, random, n, d, k):
    X, means = (random.normal(size=(size, d)).astype(kernels.dtype) for size in (n, k))
    return laid_out(random, X), means, X[:, None].astype(np.float64) - means


def test_squared_distance(kernels):
    for random, n, d, k in shapes():
        X, means, differences = rows_and_means(kernels, random, n, d, k)
        actual = log_density(kernels, kernels.SquaredDistance(means), X)
        assert_near(kernels, actual, -(differences**2).sum(axis=2))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_diagonal(kernels, missing):
    for random, n, d, k in shapes():
        X, means, differences = rows_and_means(kernels, random, n, d, k)
        scales, log_norms = random.uniform(0.5, 2, (2, k, d))
        X[random.random((n, d)) < missing] = np.nan
        expected = np.where(np.isnan(X)[:, None], 0, log_norms - (differences * scales) ** 2).sum(
            axis=2
        )
        density = kernels.DiagonalGaussian(means, scales, log_norms, True)
        assert_near(kernels, log_density(kernels, density, X), expected)


@pytest.mark.parametrize("tied", [False, True])
def test_full_and_tied(kernels, tied):
    for random, n, d, k in shapes():
        X, means, differences = rows_and_means(kernels, random, n, d, k)
        factors = np.tril(random.normal(size=(d, d) if tied else (k, d, d)))
        offset = 1.5 if tied else random.normal(size=k)
        whitened = differences.transpose(1, 0, 2) @ factors.mT
        density = (kernels.TiedGaussian if tied else kernels.FullGaussian)(means, factors, offset)
        assert_near(kernels, log_density(kernels, density, X), offset - (whitened**2).sum(2).T)


def test_sparse(float64):
    for random, n, d, k in shapes():
        X = random.normal(size=(n, d)) * (random.random((n, d)) < 0.3)
        means, scales, log_norms = random.uniform(0.5, 2, (3, k, d))
        actual = log_density(float64, float64.SparseGaussian(means), csr_array(X))
        assert_near(float64, actual, -((X[:, None] - means) ** 2).sum(axis=2))
        X[random.random((n, d)) < 0.1] = np.nan
        expected = np.nansum(log_norms - ((X[:, None] - means) * scales) ** 2, axis=2)
        actual = log_density(
            float64, float64.SparseGaussian(means, scales, log_norms), csr_array(X)
        )
        assert_near(float64, actual, expected)


def test_sparse_rows_far_from_the_origin(float64):
    density = float64.SparseGaussian(np.array([[1e8 + 0.5, 0.3]]))
    actual = log_density(float64, density, csr_array([[1e8, 0]]))
    np.testing.assert_allclose(actual, -(0.5**2 + 0.3**2), rtol=1e-12)


@pytest.mark.parametrize("full", [False, True])
def test_scatter(kernels, full):
    for random, n, d, k in shapes():
        X, centres, differences = rows_and_means(kernels, random, n, d, k)
        scores = random.normal(0, 15, (n, k)).astype(kernels.dtype)
        weights = random.integers(3, size=n).astype(np.float64)
        scatter = kernels.Scatter(centres, full)
        scorer = kernels.Scorer([kernels.GivenScores(k)], np.zeros(k))
        log_likelihood, weight, _ = scorer.expect(scores, weights, [scatter], [X])

        shares = softmax(scores.astype(np.float64), axis=1) * weights[:, None]
        weighted = shares[:, :, None] * differences
        sums, squares = scatter.totals()
        assert_near(kernels, log_likelihood, weights @ logsumexp(scores, axis=1))
        assert_near(kernels, weight, shares.sum(axis=0))
        assert_near(kernels, sums, weighted.sum(axis=0))
        if full:
            expected = weighted.transpose(1, 2, 0) @ differences.transpose(1, 0, 2)
            assert_near(kernels, np.tril(squares), np.tril(expected))
        else:
            assert_near(kernels, squares, (weighted * differences).sum(axis=0))


def test_inverse_roots(float64):
    for random, _, d, _ in shapes():
        halves = random.normal(size=(2, d, 2 * d + 5))
        matrices = halves @ halves.mT
        roots, sound = float64.inverse_roots(matrices, 1e-13)
        assert sound.all()
        assert_near(float64, roots, np.linalg.inv(np.linalg.cholesky(matrices)).mT)


def test_singular_matrices_are_not_sound(float64):
    matrices = [[[1, 1], [1, 1]], [[1, 2], [2, 1]], [[np.nan, 0], [0, 1]], [[2, 1], [1, 2]]]
    assert float64.inverse_roots(matrices, 1e-13)[1].tolist() == [False, False, False, True]


@pytest.mark.parametrize("same_volume", [False, True])
@pytest.mark.parametrize("d", [1, 2, 7])
def test_common_axes_are_found_where_there_are_some(float64, same_volume, d):
    random = np.random.default_rng(0)
    axes, spectra = np.linalg.qr(random.normal(size=(d, d)))[0], random.uniform(1, 9, (3, d))
    covariances = axes * spectra[:, None] @ axes.T
    found, variances = float64.common_axes(covariances, np.ones(3), np.eye(d), same_volume, 99, 0)
    np.testing.assert_allclose(found.T * variances[:, None] @ found, covariances, atol=1e-9)
    with pytest.raises(ValueError, match="shape"):
        float64.common_axes(covariances, np.ones(2), np.eye(d), same_volume, 1, 0)
