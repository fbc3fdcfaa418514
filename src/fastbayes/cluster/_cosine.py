"""Scale rows and centres to length 1, for the cosine metric.

Cosine k-means is spherical k-means (Dhillon and Modha, 2001). On the unit sphere,
‖x - c‖² = 2 (1 - cosine), so the Euclidean searches serve unchanged. Dense rows are usually not
copied: the kernels multiply each by its factor as they read it.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._data.arrays import float_dtype
from .._data.chunked import ConvertedRows, is_resident
from .._data.sparse import SparseRows
from .._data.views import ScaledRows
from .._families.moments import ratio
from .._kernels import float64
from .._parallel import Block, row_cost
from .._types import Array, Rows

# A row's squared length must lie between these two. Then the length, and the factor that
# undoes it, are well within the range of float32.
_MAX_SQUARED_LENGTH = 1e60
_MIN_SQUARED_LENGTH = 1e-60


def on_the_sphere(source: Block) -> Block:
    """Return the block with rows of length 1. A zero row has no direction, and loses its weight."""
    X = unit_rows(source.X, source.n_threads)
    weights = source.weights
    is_zero = zero_rows(X, source.n_threads)
    if is_zero.any():
        weights = np.where(is_zero, 0, 1.0 if weights is None else weights)
    return replace(source, X=X, weights=weights)


def unit_centres(means: Array, centres: Array) -> Array:
    """Return the means at length 1. Where a mean is zero, the old centre is kept."""
    return np.where(means.any(axis=1, keepdims=True), unit_length(means), centres)


def unit_length(X: Array) -> Array:
    """Return a copy of an array with each row at length 1. Zero rows stay zero."""
    return np.ascontiguousarray(_scaled_view(X, 1) or _scaled_view(_with_peaks_near_one(X), 1))


def unit_rows(X: Rows, n_threads: int | None) -> Rows:
    """Return any kind of rows at length 1, as a view where possible. Zero rows stay zero."""
    if isinstance(X, SparseRows):
        return _unit_sparse_rows(X)
    if isinstance(X, np.ndarray) and (view := _scaled_view(X, n_threads)):
        return view
    return unit_length(cast(Array, X)) if is_resident(X) else ConvertedRows.over(X, unit_length)


def cosine_distances(distances: Array, X: Rows, n_threads: int | None) -> Array:
    """Turn the distances from unit rows to unit centres into 1 - cosine, in place."""
    distances *= distances
    distances /= 2
    distances[zero_rows(X, n_threads)] = 1
    return distances


def zero_rows(X: Rows, n_threads: int | None) -> Array:
    """Return a mask of the rows that are zero, among those that `unit_rows` has returned."""
    if isinstance(X, SparseRows):
        return X.row_sums(np.abs(X.data)) == 0
    if isinstance(X, ScaledRows):
        return X.factors == 0

    def mark_block(rows: Array, is_zero: Array) -> None:
        np.equal(np.einsum("ij,ij->i", rows, rows), 0, out=is_zero)

    is_zero = np.empty(X.shape[0], bool)
    Block(X, n_threads=n_threads).fill(mark_block, is_zero, cost=row_cost(X, 1))
    return is_zero


def _scaled_view(X: Array, n_threads: int | None) -> ScaledRows | None:
    """Return a view of the rows at length 1, or None if some row's length is too extreme."""
    origin = float64.Centres(np.zeros((1, X.shape[1])))

    def measure_block(rows: Array, squares: Array) -> int:
        squares[:] = origin.squared_distances(rows, np.zeros(len(rows), np.int32))
        is_extreme = (squares < _MIN_SQUARED_LENGTH) | (squares > _MAX_SQUARED_LENGTH)
        return int(rows[is_extreme].any())  # a row of zeros is no trouble

    squares = np.empty(len(X))
    n_extreme = Block(X, n_threads=n_threads).fill(measure_block, squares, cost=row_cost(X, 1))
    if n_extreme:
        return None
    factors = ratio(np.ones(1), np.sqrt(squares)).astype(float_dtype(X))
    return ScaledRows(X, factors.astype(np.float64))


def _with_peaks_near_one(X: Array) -> Array:
    """Scale each row by a power of two, which changes no digit, until its peak is near 1."""
    _, exponents = np.frexp(np.abs(X).max(axis=1, keepdims=True))
    return np.ldexp(X, -exponents)


@np.errstate(over="ignore", invalid="ignore")
def _unit_sparse_rows(rows: SparseRows) -> SparseRows:
    """Return a copy of sparse rows at length 1."""
    X = rows.canonical()
    entries_per_row = np.diff(X.indptr)

    def divisors(norms: Array) -> Array:
        return np.repeat(np.where((norms > 0) & (norms < np.inf), norms, 1), entries_per_row)

    values = X.data.astype(np.float64)
    values /= divisors(X.row_sums(np.abs(values)))  # first by the 1-norm, so that the squares fit
    values /= divisors(np.sqrt(X.row_sums(values * values)))
    return SparseRows(values.astype(float_dtype(X)), X.indices, X.indptr, X.shape)
