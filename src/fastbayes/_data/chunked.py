"""Read arrays a block at a time: those of zarr and h5py, or any that slice like NumPy's."""

import threading
from collections.abc import Callable
from functools import lru_cache
from math import prod
from mmap import mmap
from typing import Any, Protocol, TypeGuard, cast

import numpy as np
from scipy.sparse import issparse

from .._parallel.costs import LARGEST_BLOCK
from .._types import Array, DType, Rows, holds_numbers
from .containers import as_numbers, open_frame

# A slab is a range of rows that is read at once. These three heuristics trade memory against the
# number of reads. A slab has as many whole chunks as fit in this size, and at least one.
_SLAB_BYTES = 2**22
# If one row of chunks is larger than this, a slab holds only part of it.
_MAX_SLAB_BYTES = 2**24
# This many slabs are cached, because neighbouring blocks of rows share slabs.
_CACHED_SLABS = 3


class SliceableArray(Protocol):
    """A 2D array of another library, from which ranges of rows can be read."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType: ...
    def __getitem__(self, rows: slice, /) -> object: ...


def is_resident(X: Rows) -> bool:
    """Return whether the rows are dense and in memory, so that tables of their size will fit."""
    owner: object = X
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    return isinstance(X, np.ndarray) and not isinstance(owner, mmap)


def is_outsized(X: object) -> TypeGuard[Rows]:
    """Return whether X holds numbers outside memory, and too many to convert at once."""
    if not isinstance(X, np.ndarray):
        return isinstance(X, ChunkedRows)
    is_plain_matrix = not np.ma.isMA(X) and holds_numbers(X.dtype) and X.ndim == 2
    return is_plain_matrix and X.size > LARGEST_BLOCK and not is_resident(X)


def read_chunked(X: object) -> object:
    """Return another library's numeric 2D array as rows, and anything else as it is.

    A small array is read at once. A large one becomes `ChunkedRows`.
    """
    if isinstance(X, np.ndarray | list) or issparse(X) or open_frame(X):
        return X
    dtype = getattr(X, "dtype", None)
    is_numeric = isinstance(dtype, np.dtype) and holds_numbers(dtype) and hasattr(X, "__getitem__")
    if not is_numeric or len(getattr(X, "shape", ())) != 2:
        return X
    array = cast(SliceableArray, X)
    if prod(array.shape) > LARGEST_BLOCK:
        return ChunkedRows(array)
    return as_numbers(array[0 : array.shape[0]])


class ConvertedRows:
    """A view of other rows, which pass through the function `convert` as they are read."""

    def __init__(self, rows: Rows, convert: Callable[[Any], Rows]) -> None:
        self.rows = rows
        self.convert = convert
        first_row = self[:1]
        self.shape = rows.shape[0], first_row.shape[1]
        self.size = prod(rows.shape)
        self.dtype = first_row.dtype

    @staticmethod
    def over(rows: Rows, convert: Callable[[Any], Rows]) -> Rows:
        """Return a converting view of many rows, or convert a few rows at once."""
        return ConvertedRows(rows, convert) if prod(rows.shape) > LARGEST_BLOCK else convert(rows)

    def __getitem__(self, rows: slice | Array) -> Rows:
        return self.convert(self.rows[rows])


class ChunkedRows:
    """Reads slabs of whole chunks and keeps the last few, so that a pass unpacks a chunk once."""

    def __init__(self, array: SliceableArray) -> None:
        self.shape: tuple[int, ...] = tuple(map(int, array.shape))
        self.size = self.shape[0] * self.shape[1]
        self.dtype = np.dtype(array.dtype)
        self.slab_rows = slab_rows = _rows_per_slab(array, self.shape[1] * self.dtype.itemsize)

        @lru_cache(_CACHED_SLABS)
        def read_slab(number: int) -> Array:
            return as_numbers(array[number * slab_rows : (number + 1) * slab_rows])

        self._read_slab = read_slab
        self._lock = threading.Lock()  # not every such array may be read by two threads

    def _slab(self, number: int) -> Array:
        with self._lock:
            return self._read_slab(number)

    def __getitem__(self, rows: slice | Array) -> Array:
        if not isinstance(rows, slice):
            return self._take(rows)
        start, stop, step = rows.indices(self.shape[0])
        if step != 1:
            return self._take(np.arange(start, stop, step))
        parts = []
        for slab_start in range(start - start % self.slab_rows, stop, self.slab_rows):
            slab = self._slab(slab_start // self.slab_rows)
            parts.append(slab[max(start - slab_start, 0) : stop - slab_start])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _take(self, rows: Array) -> Array:
        """Return a copy of the listed rows. They are read in sorted order, so each slab once."""
        order = np.argsort(rows, kind="stable")
        slab_of_row, offsets = np.divmod(rows[order], self.slab_rows)
        boundaries = np.flatnonzero(np.diff(slab_of_row)) + 1
        slab_numbers = slab_of_row[np.r_[0, boundaries]].tolist()
        parts = [
            self._slab(number)[slab_offsets]
            for number, slab_offsets in zip(
                slab_numbers, np.split(offsets, boundaries), strict=True
            )
        ]
        return np.concatenate(parts)[order.argsort()]


def _rows_per_slab(array: SliceableArray, row_bytes: int) -> int:
    """Return the height of a slab, which is a whole number of chunks unless that is too large."""
    chunks = getattr(array, "chunks", None) or (1,)
    chunk_rows = int(np.max(chunks[0]))  # xarray lists the height of every chunk
    n_chunks = max(_SLAB_BYTES // row_bytes // chunk_rows, 1)
    return max(min(n_chunks * chunk_rows, _MAX_SLAB_BYTES // row_bytes), 1)
