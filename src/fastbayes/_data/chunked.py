"""Arrays that are read a block at a time: zarr's, h5py's, or any that slice like NumPy's."""

import threading
from collections.abc import Callable
from functools import lru_cache
from mmap import mmap
from typing import Any

import numpy as np

from .._types import Array, DType, Rows

_SLAB_BYTES, _LARGEST_SLAB_BYTES, _KEPT_SLABS = 2**22, 2**24, 3


def is_resident(X: Rows) -> bool:
    """Whether the rows are dense and in memory, so that there is room for tables of their size."""
    owner: Any = X
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    return isinstance(X, np.ndarray) and not isinstance(owner, mmap)


class ConvertedRows:
    """Other rows, which pass through a function as they are read."""

    def __init__(self, rows: Rows, convert: Callable[[Any], Any]) -> None:
        self.rows, self.convert = rows, convert
        self.shape, self.size = rows.shape, rows.size
        self.dtype: DType = self[:1].dtype

    def __getitem__(self, rows: slice | Array) -> Any:
        return self.convert(self.rows[rows])


class ChunkedRows:
    """Reads slabs of whole chunks and keeps the last few, so a pass unpacks each chunk once."""

    def __init__(self, array: Any) -> None:
        self.shape: tuple[int, ...] = tuple(map(int, array.shape))
        self.size, self.dtype = self.shape[0] * self.shape[1], np.dtype(array.dtype)
        row_bytes = self.shape[1] * self.dtype.itemsize
        chunk = (getattr(array, "chunks", None) or (1,))[0]
        whole = max(_SLAB_BYTES // row_bytes // chunk, 1) * chunk
        self.height = height = max(min(whole, _LARGEST_SLAB_BYTES // row_bytes), 1)
        self._read = lru_cache(_KEPT_SLABS)(
            lambda at: np.ma.filled(
                _floats_if_masked(array[at * height : (at + 1) * height]), np.nan
            )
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


def _floats_if_masked(values: Any) -> Any:
    return values.astype(np.float64) if np.ma.is_masked(values) else np.asarray(values)
