"""Names for the types that the package passes around."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class HasShape(Protocol):
    """A container of another library: a sparse matrix, a frame, or a Dask, zarr or h5py array."""

    @property
    def shape(self) -> tuple[object, ...]: ...


# What users may pass as X, y or the weights. The iterables are of texts, of rows or of dicts.
Data = ArrayLike | HasShape | Iterable[object]


class Shaped(Protocol):
    """Anything with the shape and dtype of some rows. `size` counts the stored values."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> DType: ...


class Rows(Shaped, Protocol):
    """Validated input that can be cut into blocks: an array, or a view of a sparse matrix."""

    def __getitem__(self, rows: slice | Array, /) -> "Rows": ...


def kind_of(dtype: DType) -> str:
    """Return NumPy's letter for a dtype's kind. bfloat16, which NumPy lacks, is a float too."""
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def holds_numbers(dtype: DType) -> bool:
    """Return whether it is a dtype of floats, integers or booleans."""
    return kind_of(dtype) in "fiub"


def is_sparse(rows: Shaped) -> bool:
    return getattr(rows, "is_sparse", False)


def is_dask(value: object) -> bool:
    """Return whether the value is a Dask collection, without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "to_delayed")


def is_dask_array(value: object) -> bool:
    """Return whether the value is a Dask array, and not a Dask frame."""
    # Only the type is asked, because a frame has its columns as attributes.
    return is_dask(value) and hasattr(type(value), "chunks")
