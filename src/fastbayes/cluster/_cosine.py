"""Cosine k-means is k-means on the unit sphere, where ‖x - c‖² = 2 (1 - cosine)."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import float_dtype
from .._data.chunked import ConvertedRows, is_resident
from .._data.sparse import SparseRows
from .._data.views import ScaledRows
from .._families.moments import ratio
from .._kernels import float64
from .._parallel import Block, row_cost
from .._types import Array, Rows


def unit_length(X: Array) -> Array:
    """A copy. Zero rows stay zero."""
    return np.ascontiguousarray(_scaled(X, 1) or _scaled(_moderated(X), 1))


def _scaled(X: Array, n_threads: int | None) -> ScaledRows | None:
    """None if some row's length is too extreme to square."""
    origin, squares = float64.Centres(np.zeros((1, X.shape[1]))), np.empty(len(X))

    def measure(rows: Any, out: Array) -> int:
        out[:] = origin.squared_distances(rows, np.zeros(len(rows), np.int32))
        return int(rows[(out < 1e-60) | (out > 1e60)].any())

    if Block(X, n_threads=n_threads).fill(measure, squares, cost=row_cost(X, 1)):
        return None
    factors = ratio(np.ones(1), np.sqrt(squares)).astype(float_dtype(X))
    return ScaledRows(X, factors.astype(np.float64))


def _moderated(X: Array) -> Array:
    """With each row's peak brought near 1 by a power of two, which changes no digit."""
    return np.ldexp(X, -np.frexp(np.abs(X).max(axis=1, keepdims=True))[1])


def _divisors(lengths: Array) -> Array:
    return np.where((lengths > 0) & (lengths < np.inf), lengths, 1)


def unit_rows(X: Any, n_threads: int | None) -> Rows:
    if isinstance(X, SparseRows):
        return _unit_sparse_rows(X)
    scaled = _scaled(X, n_threads) if isinstance(X, np.ndarray) else None
    return scaled or (unit_length(X) if is_resident(X) else ConvertedRows.over(X, unit_length))


@np.errstate(over="ignore", invalid="ignore")
def _unit_sparse_rows(rows: SparseRows) -> SparseRows:
    X = rows.canonical()
    sizes = np.diff(X.indptr)
    values = X.data.astype(np.float64)
    values /= np.repeat(_divisors(X.row_sums(np.abs(values))), sizes)  # so that squares fit
    values /= np.repeat(_divisors(np.sqrt(X.row_sums(values * values))), sizes)
    return SparseRows(values.astype(float_dtype(X)), X.indices, X.indptr, X.shape)


def zero_rows(X: Any, n_threads: int | None) -> Array:
    """Marks them, among unit rows."""
    if isinstance(X, SparseRows):
        return X.row_sums(np.abs(X.data)) == 0
    if isinstance(X, ScaledRows):
        return X.factors == 0
    out = np.empty(X.shape[0], bool)

    def mark(rows: Any, out: Array) -> None:
        np.equal(np.einsum("ij,ij->i", rows, rows), 0, out=out)

    Block(X, n_threads=n_threads).fill(mark, out, cost=row_cost(X, 1))
    return out


def on_the_sphere(source: Block) -> Block:
    """With unit rows. A zero row has no direction, so it loses its weight."""
    X, weights = unit_rows(source.X, source.n_threads), source.weights
    if (zero := zero_rows(X, source.n_threads)).any():
        weights = np.where(zero, 0, 1.0 if weights is None else weights)
    return replace(source, X=X, weights=weights)


def unit_centres(means: Array, centres: Array) -> Array:
    """The means at length 1. Where rows cancel, the centre stays."""
    return np.where(means.any(axis=1, keepdims=True), unit_length(means), centres)
