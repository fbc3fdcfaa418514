"""Dense rows that stay where they are, and that the kernels change or pick as they read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import FLOAT32, FLOAT64, Array, DType


@dataclass(slots=True)
class ScaledRows:
    """Each row is multiplied by its factor."""

    values: Array
    factors: Array  # float64

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def dtype(self) -> DType:
        """That of the values as they are stored."""
        return self.values.dtype

    def __getitem__(self, rows: slice | Array) -> "ScaledRows":
        return ScaledRows(self.values[rows], np.ascontiguousarray(self.factors[rows]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        precision = FLOAT32 if self.dtype.char == "f" else FLOAT64
        return np.asarray(np.multiply(self.values, self.factors[:, None], dtype=precision), dtype)

    @staticmethod
    def joined(parts: list[Any]) -> Array:
        return np.concatenate(parts)


@dataclass(slots=True)
class ListedRows:
    """Only the kernels of mini-batches read these. Others need `rows[listed]`."""

    rows: Array | ScaledRows
    listed: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.listed), self.rows.shape[1]

    @property
    def size(self) -> int:
        return len(self.listed) * self.rows.shape[1]

    @property
    def dtype(self) -> DType:
        return self.rows.dtype

    def __getitem__(self, rows: slice | Array) -> "ListedRows":
        return ListedRows(self.rows, self.listed[rows])


def stored(X: Any) -> Any:
    """The array under some rows, if they are scaled."""
    return X.values if isinstance(X, ScaledRows) else X
