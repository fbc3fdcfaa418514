import numpy as np
import pytest
from edges import assert_near, laid_out, log_density, shapes
from scipy.sparse import csr_array


@np.errstate(divide="ignore")
def expect(float64, accumulator, X, shares):
    k = shares.shape[1]
    scorer = float64.Scorer([float64.GivenScores(k)], np.zeros(k))
    scorer.expect(np.log(shares), None, [accumulator], [X])
    return accumulator.totals()


def test_marginal_density_and_completed_sums(float64):
    for random, n, d, k in shapes():
        n, d, k = min(n, 70), 1 + d % 18, 1 + k % 18
        X, means = random.normal(size=(n, d)), random.normal(size=(k, d))
        X[random.random((n, d)) < random.choice([0.1, 0.6])] = np.nan
        roots = np.triu(random.normal(size=(k, d, d)) / d, 1) + np.eye(d) * random.uniform(0.5, 2)
        S, shares = np.linalg.inv(roots @ roots.mT), random.dirichlet(np.ones(k), n)
        scores, sums, squares = np.empty((n, k)), np.zeros((k, d)), np.zeros((k, d, d))
        for i, seen in enumerate(~np.isnan(X)):
            own, differences = S[:, seen][:, :, seen], (X[i] - means)[:, seen]
            gain = S[:, :, seen] @ np.linalg.inv(own)
            distances = np.einsum("ci,cij,cj->c", differences, np.linalg.inv(own), differences)
            scores[i] = -(distances + np.linalg.slogdet(2 * np.pi * own)[1]) / 2
            filled = np.einsum("cij,cj->ci", gain, differences)
            products = filled[:, :, None] * filled[:, None] + S - gain @ S[:, seen]
            sums += shares[i, :, None] * filled
            squares += shares[i, :, None, None] * products
        density = float64.MarginalGaussian(means, roots)
        assert_near(float64, log_density(float64, density, laid_out(random, X)), scores)
        totals = expect(float64, float64.CompletedScatter(density, np.zeros((k, d))), X, shares)
        assert_near(float64, totals[0], sums)
        assert_near(float64, np.tril(totals[1]), np.tril(squares))


def with_missing_and_zeros(random, n, d, k):
    """And shares, of which most may be 0, so that rows are passed over."""
    X = random.poisson(1, (n, d)) * 1.0
    X[random.random((n, d)) < random.choice([0, 0.002, 0.2])] = np.nan
    shares = random.dirichlet(np.ones(k), n)
    return X, np.eye(k)[shares.argmax(axis=1)] if random.integers(2) else shares


@pytest.mark.parametrize("sparse", [False, True])
def test_sums_over_the_values_present(float64, sparse):
    for random, n, d, k in shapes():
        (X, shares), centres = with_missing_and_zeros(random, n, d, k), random.normal(size=(k, d))
        sums = float64.SparseScatter(centres) if sparse else float64.Scatter(centres, False, True)
        totals = expect(float64, sums, csr_array(X) if sparse else laid_out(random, X), shares)
        z = X[:, None] - centres
        for total, terms in zip(totals, (z, z**2, z * 0 + 1), strict=True):
            assert_near(float64, total, np.nansum(shares[:, :, None] * terms, axis=0))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("threshold", [None, 1.0])
def test_sums_of_counts(float64, sparse, threshold):
    for random, n, d, k in shapes():
        X, shares = with_missing_and_zeros(random, n, d, k)
        sums = float64.CountSums(k, d, sparse, threshold, True)
        totals = expect(float64, sums, csr_array(X) if sparse else laid_out(random, X), shares)
        values = np.nan_to_num(X) if threshold is None else threshold < X
        assert_near(float64, totals, [shares.T @ values, shares.T @ np.isnan(X)])


def test_sums_by_level(float64):
    for random, n, d, k in shapes():
        sizes = random.integers(1, 6, d)
        X, shares = random.integers(sizes + 2, size=(n, d)), random.dirichlet(np.ones(k), n)
        (totals,) = expect(float64, float64.LevelSums(sizes, k), X, shares)
        one_hot = np.hstack([X[:, [j]] == np.arange(size) for j, size in enumerate(sizes)])
        assert_near(float64, totals, shares.T @ one_hot)
