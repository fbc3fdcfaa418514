"""Define views of dense rows, which the kernels scale or pick as they read, with no copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._types import FLOAT32, FLOAT64, Array, DType, Rows


@dataclass(slots=True)
class ScaledRows:
    """A view of a matrix in which each row is multiplied by its own factor."""

    values: Array  # (n_rows, n_columns)
    factors: Array  # (n_rows,), in float64

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def dtype(self) -> DType:
        """Return the dtype of the values as they are stored."""
        return self.values.dtype

    def __getitem__(self, rows: slice | Array) -> "ScaledRows":
        return ScaledRows(self.values[rows], np.ascontiguousarray(self.factors[rows]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Return the scaled values, in float32 if they are stored so, and else in float64."""
        precision = FLOAT32 if self.dtype.char == "f" else FLOAT64
        scaled = np.multiply(self.values, self.factors[:, None], dtype=precision)
        return np.asarray(scaled, dtype)

    @staticmethod
    def joined(parts: list["ScaledRows"]) -> Array:
        """Return the scaled rows of all the parts as one plain array."""
        return np.concatenate(parts)


@dataclass(slots=True)
class ListedRows:
    """A view of the rows whose indices are `listed`.

    Only the kernels of mini-batches can read it. Other code needs the copy `rows[listed]`.
    """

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


def stored(X: Rows) -> Any:
    """Return the unscaled array under `ScaledRows`, and any other rows as they are."""
    return X.values if isinstance(X, ScaledRows) else X
