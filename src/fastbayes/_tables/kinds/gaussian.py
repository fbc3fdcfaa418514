"""Measurements, and those whose logarithms are Gaussian."""

from typing import ClassVar

import numpy as np

from ..._data.columns import Column
from ..._families.normal import Normals
from ..._record import derived
from ..._types import Array
from .kind import NumberKind

_ROWS_IN_A_TRUE_SPIKE = 30


class GaussianColumns(NumberKind, Normals):
    name: ClassVar[str] = "gaussian"

    @derived
    def floor(self) -> Array:
        floor = max(self.smoothing.var_smoothing, 1e-30) * self.overall.variance  # or it rounds
        if self.resolution is None:
            return floor
        return np.maximum(floor, np.square(self.resolution) / 12 * self.used)

    @derived
    def variances(self) -> Array:
        own, overall = self.statistics.variance, self.overall.variance
        if self.resolution is None:
            return np.where(own < self.floor, overall, own)
        return np.where(self.statistics.weight > 0, np.maximum(own, self.floor), overall)

    def is_collapsed(self, prior: Array, n_rows: float) -> bool:
        """A spike on a value that many rows share, such as 0, is part of the data."""
        is_spike = self.variances <= self.smoothing.var_smoothing * self.overall.variance
        return bool((is_spike & self.used)[prior * n_rows < _ROWS_IN_A_TRUE_SPIKE].any())

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.means) * int(self.used.sum())

    def parameters(self, at: int) -> dict[str, Array]:
        return {"mean": self.means[:, at], "sd": np.sqrt(self.variances[:, at])}


class LogNormalColumns(GaussianColumns):
    """Its matrix holds logarithms."""

    name: ClassVar[str] = "lognormal"
    demand: ClassVar[str] = "finite, positive numbers"

    def refuses(self, values: Array) -> Array:
        return np.isinf(values) | (values <= 0)

    def encode(self, at: int, column: Column, out: Array, is_learning: bool) -> None:
        super().encode(at, column, out, is_learning)
        np.log(out, out=out)

    def decode(self, at: int, cell: float) -> float:
        return float(np.exp(cell))

    def log_base(self, x: Array) -> Array:
        return -x * self.used

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return np.exp(super().draw(components, random))

    def parameters(self, at: int) -> dict[str, Array]:
        return {f"{name}_of_log": values for name, values in super().parameters(at).items()}
