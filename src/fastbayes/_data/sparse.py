"""Sparse input. The kernels check CSR indices as they read; SciPy's converters do not."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, vstack

from .._types import FLOAT32, FLOAT64, Array, DType

_READ_IN_PLACE = (FLOAT32, FLOAT64, np.dtype(np.int32), np.dtype(np.int64))


@dataclass(slots=True)
class SparseRows:
    """A CSR matrix, or some rows of one, that shares the matrix's arrays."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, ...]
    may_repeat: bool = True  # a column within a row. The kernels then add those entries up.

    is_sparse: ClassVar[bool] = True

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def size(self) -> int:
        return int(self.indptr[-1]) - int(self.indptr[0])

    def __getitem__(self, rows: slice | Array) -> "SparseRows":
        """A view of a slice, or a copy of the listed rows."""
        if not isinstance(rows, slice):
            sizes = self.indptr[rows + 1] - self.indptr[rows]
            indptr = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
            stored = np.repeat(self.indptr[rows] - indptr[:-1], sizes)
            stored += np.arange(len(stored))
            shape = len(rows), self.shape[1]
            return SparseRows(self.data[stored], self.indices[stored], indptr, shape)
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        shape = stop - start, self.shape[1]
        return SparseRows(self.data, self.indices, indptr, shape, self.may_repeat)

    @staticmethod
    def joined(parts: list["SparseRows"]) -> "SparseRows":
        return read_sparse(vstack([part.to_scipy() for part in parts], format="csr"))

    def to_scipy(self) -> Any:
        """With its indices checked, because SciPy trusts them."""
        stored = slice(self.indptr[0], self.indptr[-1])
        _check_range(self.indices[stored], self.shape[1])
        parts = self.data[stored], self.indices[stored], self.indptr - self.indptr[0]
        return csr_array(parts, self.shape)

    def canonical(self) -> "SparseRows":
        """A whole matrix in which no cell is stored twice."""
        X = self.to_scipy()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return SparseRows(X.data, X.indices, X.indptr, X.shape)

    def row_sums(self, values: Array) -> Array:
        """Of some values that are laid out like `data`, for a whole matrix."""
        sums, filled = np.zeros(self.shape[0]), np.diff(self.indptr) > 0
        sums[filled] = np.add.reduceat(values, self.indptr[:-1][filled])
        return sums

    def with_columns(self, numbers: Array, n_columns: int) -> "SparseRows":
        """A whole matrix with its columns renumbered. Those that become -1 are dropped."""
        indices = numbers[self.indices]
        (kept,) = (indices >= 0).nonzero()
        indptr = np.searchsorted(kept, self.indptr)
        return SparseRows(self.data[kept], indices[kept], indptr, (self.shape[0], n_columns))

    def take_dense(self, rows: Array) -> Array:
        dense = np.zeros((len(rows), self.shape[1]))
        for line, row in zip(dense, rows, strict=True):
            stored = slice(*self.indptr[row : row + 2])
            _check_range(self.indices[stored], self.shape[1])
            np.add.at(line, self.indices[stored], self.data[stored])
        return dense


def read_sparse(X: Any) -> SparseRows:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D sparse matrix, got shape {X.shape}. Reshape your data.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    if X.format != "csr":
        _check_before_converting(X)
        X = X.tocsr()
    _check_pointers(X.indptr, X.shape[0], min(len(X.indices), len(X.data)))
    if X.dtype == bool and not X.has_canonical_format:  # True and True in one cell make True
        _check_range(X.indices[: X.indptr[-1]], X.shape[1])
        X = X.copy()
        X.sum_duplicates()
    data = X.data if X.dtype in _READ_IN_PLACE else X.data.astype(np.float64)
    return SparseRows(data, np.ascontiguousarray(X.indices), X.indptr, X.shape)


def _check_before_converting(X: Any) -> None:
    if X.format == "coo":
        for coordinates, limit in zip(X.coords, X.shape, strict=True):
            _check_range(coordinates, limit)
    elif X.format in ("csc", "bsr"):
        lines, limit = X.shape[::-1] if X.format == "csc" else np.floor_divide(X.shape, X.blocksize)
        _check_pointers(X.indptr, lines, min(len(X.indices), len(X.data)))
        _check_range(X.indices[: X.indptr[-1]], limit)


def _check_pointers(indptr: Array, n_lines: int, n_stored: int) -> None:
    fits = len(indptr) == n_lines + 1 and indptr[0] == 0 and 0 <= indptr[-1] <= n_stored
    if not fits or (n_lines > 1 and (indptr[1:] < indptr[:-1]).any()):
        raise ValueError("The sparse matrix X has an index pointer that is out of range.")


def _check_range(indices: Array, limit: int) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < limit:
        raise ValueError("The sparse matrix X has an index that is out of range.")
