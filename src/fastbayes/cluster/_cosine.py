"""Cosine k-means is k-means on the unit sphere, where ‖x - c‖² = 2 (1 - cosine)."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import float_dtype
from .._data.chunked import ConvertedRows, is_resident
from .._data.sparse import SparseRows
from .._parallel import Source, row_cost
from .._parallel.source import LARGEST_BLOCK
from .._types import Array, Rows


@np.errstate(over="ignore", invalid="ignore")
def unit_length(X: Array) -> Array:
    """Zero rows stay zero, and rows with NaN or infinity stay as they are."""
    X = np.array(X, float_dtype(X), order="C")
    squares = np.einsum("ij,ij->i", X, X)
    extreme = ~((squares > 1e-30) & (squares < 1e30))
    if extreme.any():
        X[extreme] /= _divisors(np.abs(X[extreme]).max(axis=1))[:, None]
        squares[extreme] = np.einsum("ij,ij->i", X[extreme], X[extreme])
    X /= _divisors(np.sqrt(squares))[:, None]
    return X


def _divisors(lengths: Array) -> Array:
    return np.where((lengths > 0) & (lengths < np.inf), lengths, 1)


def unit_rows(X: Any, n_threads: int | None) -> Rows:
    if isinstance(X, SparseRows):
        return _unit_sparse_rows(X)
    if not is_resident(X) and X.size > LARGEST_BLOCK:
        return ConvertedRows(X, unit_length)
    out = np.empty(X.shape, float_dtype(X))
    source = Source(X, n_threads=n_threads)
    source.fill(
        lambda rows, out: np.copyto(out, unit_length(np.asarray(rows))), out, row_cost(X, 99)
    )
    return out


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
    out = np.empty(X.shape[0], bool)

    def mark(rows: Any, out: Array) -> None:
        np.equal(np.einsum("ij,ij->i", rows, rows), 0, out=out)

    Source(X, n_threads=n_threads).fill(mark, out, row_cost(X, 1))
    return out


def on_the_sphere(source: Source) -> Source:
    """With unit rows. A zero row has no direction, so it loses its weight."""
    X, weights = unit_rows(source.X, source.n_threads), source.weights
    if (zero := zero_rows(X, source.n_threads)).any():
        weights = np.where(zero, 0, 1.0 if weights is None else weights)
    return replace(source, X=X, weights=weights)


def unit_centres(means: Array, centres: Array) -> Array:
    """The means at length 1. Where rows cancel, the centre stays."""
    return np.where(means.any(axis=1, keepdims=True), unit_length(means), centres)
