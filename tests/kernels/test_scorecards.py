import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastbayes._kernels.binning import Placer, bin_numbers

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("k", [2, 3, 11])
@pytest.mark.parametrize(("n", "n_terms"), [(1, 1), (301, 11), (64, 16)])
def test_cells_are_scored_and_counted(float64, k, n, n_terms, dtype):
    sizes, terms = np.array([3, 7, 2, 5]), RANDOM.integers(4, size=(n_terms, 2))
    X, weights = RANDOM.integers(sizes, size=(n, 4)).astype(dtype, order="F"), RANDOM.random(n)
    cells = [X[:, b] if a == b else X[:, a] * sizes[b] + X[:, b] for a, b in terms]
    counts = [sizes[b] * (1 if a == b else sizes[a]) for a, b in terms]
    design = np.hstack([np.eye(size)[own] for size, own in zip(counts, cells, strict=True)])
    table, kept = RANDOM.normal(size=(sum(counts), k)), slice(int(k == 2), k)
    table[:, 0] *= k > 2
    grid, joint = float64.CellGrid(sizes, terms), np.empty((n, k))
    scorer = float64.Scorer([float64.CellScores(grid, table[:, kept], k)], np.zeros(k))
    scorer.evaluate(X, "joint", joint)
    assert_allclose(joint, design @ table, atol=1e-12)
    sums, p = float64.CellSums(grid, k, True), softmax(joint, axis=1)[:, kept]
    scorer.expect(X, weights, [sums], [X])
    for found, each in zip(sums.totals(), (p, p * (1 - p)), strict=True):
        assert_allclose(found[:, : p.shape[1]], (design.T * weights) @ each, atol=1e-11)
    scorer.evaluate(np.full((n, 4), 255, dtype, order="F"), "joint", joint)
    assert_allclose(joint[0], table[np.cumsum(counts) - 1].sum(axis=0), atol=1e-12)
    with pytest.raises(ValueError, match="uint8 or int32"):
        scorer.evaluate(np.zeros((n, 4), np.float16), "joint", joint)


def matrix_of(float64, basis):
    one = float64.Basis(1)
    one.add(np.ones(1))
    return float64.Expansion([one], [basis]).tables(np.eye(len(basis)))


@pytest.mark.parametrize("blur", [0, 0.4])
def test_wavelets_are_centred_and_span_the_rest(float64, blur):
    shares, basis = RANDOM.dirichlet(np.ones(21)), float64.Basis(22)
    basis.add_wavelets(shares, np.sqrt(shares), blur, 0.5)
    functions = matrix_of(float64, basis)
    assert_allclose(shares @ functions[:-1], 0, atol=1e-15)
    assert np.linalg.matrix_rank(functions) == 20
    assert not functions[-1].any()


def test_sharp_wavelets_of_equal_bins_are_haars(float64):
    basis = float64.Basis(4)
    basis.add_wavelets(np.ones(4), np.ones(4), 0, 0)
    haar = np.array([[-1, -1, 1, 1], [-(2**0.5), 2**0.5, 0, 0], [0, 0, -(2**0.5), 2**0.5]]) / 2
    assert_allclose(matrix_of(float64, basis), haar.T)


@pytest.mark.parametrize("width", [1, 5])
def test_a_pairs_table_is_a_kronecker_product(float64, width):
    first, second = RANDOM.normal(size=(6, 3)), RANDOM.normal(size=(9, 4))
    bases = float64.Basis(6), float64.Basis(9)
    for basis, functions in zip(bases, (first, second), strict=True):
        for values in functions.T.copy():
            basis.add(values)
    expansion = float64.Expansion(bases[:1], bases[1:])
    product = np.einsum("ap,bq->abqp", first, second).reshape(54, 12)
    coefficients, table = RANDOM.normal(size=(12, width)), RANDOM.normal(size=(54, width))
    assert_allclose(expansion.tables(coefficients), product @ coefficients)
    assert_allclose(expansion.project(table), product.T @ table)
    assert_allclose(expansion.project(table, True), (product**2).T @ table)
    with pytest.raises(ValueError, match="Expected"):
        expansion.tables(table)


@pytest.mark.parametrize("n_edges", [0, 1, 7, 8, 300])
def test_bins_are_found(n_edges):
    edges, values = np.arange(n_edges, dtype=float), RANDOM.integers(-4, 700, (99, 2)) / 2
    values[::9], out = np.nan, np.empty(99, np.int32)
    assert bin_numbers(values[::-1, 0], edges, 999, out)
    expected = np.where(np.isnan(values[:, 0]), 999, np.searchsorted(edges, values[:, 0]))
    assert_array_equal(out, expected[::-1])


def test_codes_are_placed():
    placer = Placer([(1, 0), (0, 1)], [np.array([5, 300]), np.array([2, 1, 0])])
    matrices = np.array([[9, 0], [9, 200]], np.uint8), np.array([[0], [-1]], np.int32)
    assert placer(matrices, 2).tolist() == [[5, 2], [300, 0]]
    for wrong in matrices[:1], matrices[::-1], (matrices[0][:1], matrices[1]), (np.eye(2),) * 2:
        with pytest.raises(ValueError, match="Expected|out of range"):
            placer(wrong, 2)
