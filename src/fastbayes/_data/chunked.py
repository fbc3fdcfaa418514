"""Arrays that are read a block at a time: zarr's, h5py's, or any that slice like NumPy's."""

import threading
from collections.abc import Callable
from functools import lru_cache
from math import prod
from mmap import mmap
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._parallel.costs import LARGEST_BLOCK
from .._types import Array, DType, Rows, holds_numbers
from .containers import as_numbers, open_frame

_SLAB_BYTES, _LARGEST_SLAB_BYTES, _KEPT_SLABS = 2**22, 2**24, 3


def is_resident(X: Rows) -> bool:
    """Whether the rows are dense and in memory, so that there is room for tables of their size."""
    owner: Any = X
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    return isinstance(X, np.ndarray) and not isinstance(owner, mmap)


def is_outsized(X: Any) -> bool:
    """Whether these are numbers outside memory, and too many to convert at once."""
    is_plain = isinstance(X, np.ndarray) and not np.ma.isMA(X) and holds_numbers(X.dtype)
    is_mapped = is_plain and X.ndim == 2 and X.size > LARGEST_BLOCK and not is_resident(X)
    return is_mapped or isinstance(X, ChunkedRows)


def read_chunked(X: Any) -> Any:
    """An array that is not NumPy's, as rows. Anything else stays as it is."""
    if isinstance(X, np.ndarray | list) or issparse(X) or open_frame(X):
        return X
    dtype = getattr(X, "dtype", None)
    is_numeric = isinstance(dtype, np.dtype) and holds_numbers(dtype) and hasattr(X, "__getitem__")
    if not is_numeric or len(getattr(X, "shape", ())) != 2:
        return X
    return ChunkedRows(X) if prod(X.shape) > LARGEST_BLOCK else as_numbers(X[0 : X.shape[0]])


class ConvertedRows:
    """Other rows, which pass through a function as they are read."""

    def __init__(self, rows: Rows, convert: Callable[[Any], Any]) -> None:
        self.rows, self.convert = rows, convert
        first = self[:1]
        self.shape, self.size = (rows.shape[0], first.shape[1]), prod(rows.shape)
        self.dtype: DType = first.dtype

    @staticmethod
    def over(rows: Rows, convert: Callable[[Any], Any]) -> Rows:
        """Or, if they are few, the converted rows themselves."""
        return ConvertedRows(rows, convert) if prod(rows.shape) > LARGEST_BLOCK else convert(rows)

    def __getitem__(self, rows: slice | Array) -> Any:
        return self.convert(self.rows[rows])


class ChunkedRows:
    """Reads slabs of whole chunks and keeps the last few, so a pass unpacks each chunk once."""

    def __init__(self, array: Any) -> None:
        self.shape: tuple[int, ...] = tuple(map(int, array.shape))
        self.size, self.dtype = self.shape[0] * self.shape[1], np.dtype(array.dtype)
        row_bytes = self.shape[1] * self.dtype.itemsize
        chunk = int(np.max((getattr(array, "chunks", None) or (1,))[0]))  # xarray lists each
        whole = max(_SLAB_BYTES // row_bytes // chunk, 1) * chunk
        self.height = height = max(min(whole, _LARGEST_SLAB_BYTES // row_bytes), 1)
        self._read = lru_cache(_KEPT_SLABS)(
            lambda at: as_numbers(array[at * height : (at + 1) * height])
        )
        self._reading = threading.Lock()  # not every such array may be read by two threads

    def _slab(self, at: int) -> Array:
        with self._reading:
            return self._read(at)

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.shape[0])
            if step != 1:
                return self[np.arange(start, stop, step)]
            parts = [
                self._slab(first // self.height)[max(start - first, 0) : stop - first]
                for first in range(start - start % self.height, stop, self.height)
            ]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        order = np.argsort(rows, kind="stable")
        slabs, places = np.divmod(rows[order], self.height)
        cuts = np.flatnonzero(np.diff(slabs)) + 1
        pairs = zip(slabs[np.r_[0, cuts]].tolist(), np.split(places, cuts), strict=True)
        return np.concatenate([self._slab(at)[picked] for at, picked in pairs])[order.argsort()]
