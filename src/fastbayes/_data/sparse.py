"""Read SciPy's sparse matrices as rows in CSR format.

The kernels check column indices as they read. SciPy's converters do not, so indices are checked
here before any of those runs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array, sparray, spmatrix, vstack

from .._types import FLOAT32, FLOAT64, Array, DType

# The kernels read stored values of these dtypes where they are. Others are copied to float64.
_READ_IN_PLACE = (FLOAT32, FLOAT64, np.dtype(np.int32), np.dtype(np.int64))


@dataclass(slots=True)
class SparseRows:
    """A CSR matrix, or a range of its rows, that shares the matrix's arrays.

    A range keeps all of `data` and `indices`, so its `indptr` need not start at 0.
    """

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, ...]
    # Whether a row may store one column twice. The kernels then add those entries up.
    may_repeat: bool = True

    is_sparse: ClassVar[bool] = True

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def size(self) -> int:
        """Return the number of stored values."""
        return int(self.indptr[-1]) - int(self.indptr[0])

    def __getitem__(self, rows: slice | Array) -> "SparseRows":
        """Return a view of a slice of the rows, or a copy of the listed rows."""
        if not isinstance(rows, slice):
            row_sizes = self.indptr[rows + 1] - self.indptr[rows]
            indptr = np.concatenate([[0], np.cumsum(row_sizes, dtype=np.int64)])
            # An entry's old position is its new one, plus the distance that its row moves.
            entries = np.repeat(self.indptr[rows] - indptr[:-1], row_sizes)
            entries += np.arange(len(entries))
            shape = len(rows), self.shape[1]
            return SparseRows(self.data[entries], self.indices[entries], indptr, shape)
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        shape = stop - start, self.shape[1]
        return SparseRows(self.data, self.indices, indptr, shape, self.may_repeat)

    @staticmethod
    def joined(parts: list["SparseRows"]) -> "SparseRows":
        """Return the rows of all the parts, one part after another."""
        return read_sparse(vstack([part.to_scipy() for part in parts], format="csr"))

    def to_scipy(self) -> csr_array:
        """Return the rows as SciPy's array, after checking the indices, which SciPy does not."""
        entries = slice(self.indptr[0], self.indptr[-1])
        indices = self.indices[entries]
        _check_range(indices, self.shape[1])
        return csr_array((self.data[entries], indices, self.indptr - self.indptr[0]), self.shape)

    def canonical(self) -> "SparseRows":
        """Return the rows as a whole matrix, in which no cell is stored twice."""
        X = self.to_scipy()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return SparseRows(X.data, X.indices, X.indptr, X.shape)

    def row_sums(self, values: Array) -> Array:
        """Sum, by row, values that are laid out like `data`. The matrix must be a whole one."""
        sums = np.zeros(self.shape[0])
        has_entries = np.diff(self.indptr) > 0
        sums[has_entries] = np.add.reduceat(values, self.indptr[:-1][has_entries])
        return sums

    def with_columns(self, numbers: Array, n_columns: int) -> "SparseRows":
        """Return a whole matrix with each column j moved to `numbers[j]`, or dropped for -1."""
        indices = numbers[self.indices]
        (kept,) = (indices >= 0).nonzero()
        indptr = np.searchsorted(kept, self.indptr)
        return SparseRows(self.data[kept], indices[kept], indptr, (self.shape[0], n_columns))

    def take_dense(self, rows: Array) -> Array:
        """Return a dense float64 copy of the listed rows."""
        dense = np.zeros((len(rows), self.shape[1]))
        for dense_row, row in zip(dense, rows, strict=True):
            start, stop = self.indptr[row : row + 2]
            columns = self.indices[start:stop]
            _check_range(columns, self.shape[1])
            np.add.at(dense_row, columns, self.data[start:stop])
        return dense


def read_sparse(X: "sparray | spmatrix") -> SparseRows:
    """Validate a sparse matrix of any format, and return it as CSR rows."""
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


def _check_before_converting(X: "sparray | spmatrix") -> None:
    """Check the indices of a COO, CSC or BSR matrix, which `tocsr` would use unchecked."""
    if X.format == "coo":
        for coordinates, limit in zip(X.coords, X.shape, strict=True):
            _check_range(coordinates, limit)
    elif X.format in ("csc", "bsr"):
        # The major axis is the compressed one: CSC's columns, or BSR's rows of blocks.
        if X.format == "csc":
            n_minor, n_major = X.shape
        else:
            n_major, n_minor = np.floor_divide(X.shape, X.blocksize)
        _check_pointers(X.indptr, n_major, min(len(X.indices), len(X.data)))
        _check_range(X.indices[: X.indptr[-1]], n_minor)


def _check_pointers(indptr: Array, n_major: int, n_stored: int) -> None:
    """Check that `indptr` has the right length, starts at 0, never falls, and stays in range."""
    has_valid_ends = len(indptr) == n_major + 1 and indptr[0] == 0 and 0 <= indptr[-1] <= n_stored
    if not has_valid_ends or (n_major > 1 and (indptr[1:] < indptr[:-1]).any()):
        raise ValueError("The sparse matrix X has an index pointer that is out of range.")


def _check_range(indices: Array, limit: int) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < limit:
        raise ValueError("The sparse matrix X has an index that is out of range.")
