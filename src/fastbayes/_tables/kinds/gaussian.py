"""Measurements, and those whose logarithms are Gaussian."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._data.columns import Column
from ..._families.moments import Moments
from ..._families.normal import Normals, without_constants
from ..._record import derived
from ..._types import Array
from .kind import NumberKind, Use, is_plain_number

_ROWS_IN_A_TRUE_SPIKE = 30
_MOST_WIDENING = 20  # of a variance, in one extrapolation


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
            has_values = (self.statistics.weight > 0) & self.smoothing.constant_takes_least
            return without_constants(own, overall, self.floor, has_values)
        return np.where(self.statistics.weight > 0, np.maximum(own, self.floor), overall)

    def plain_cell(self, at: int, value: Any) -> float | None:
        return float(value) if self.name == "gaussian" and is_plain_number(value) else None

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """A spike on a value that many rows share, such as 0, is part of the data."""
        is_spike = self.variances <= self.smoothing.var_smoothing * self.overall.variance
        return (is_spike & self.used).any(axis=1) & (prior * n_rows < _ROWS_IN_A_TRUE_SPIKE)

    def widened(self, marks: Array, prior: Array) -> Self:
        own, more = self.statistics, np.average(self.variances[~marks], 0, prior[~marks])
        squares = own.squares + np.outer(marks, more) * own.weight
        return replace(self, statistics=replace(own, squares=squares))

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        variances, roots = np.where(self.used, self.variances, 1), np.outer(prior**0.5, self.used)
        scales = roots / np.sqrt(variances), roots * np.sqrt(0.5)
        return np.array([self.means, np.log(variances)]), np.array(scales)

    def moved(self, values: Array, prior: Array) -> Self:
        own, (means, logs) = self.statistics, values.reshape(2, len(prior), -1)
        squares = np.minimum(np.exp(logs), _MOST_WIDENING * self.variances) * own.weight
        moments = Moments(own.weight, np.where(self.used, means, own.mean), squares * self.used)
        return replace(self, statistics=moments)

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

    def encode(self, at: int, column: Column, out: Array, use: Use) -> None:
        super().encode(at, column, out, use)
        np.log(out, out=out)

    def decode(self, at: int, cell: float) -> float:
        return float(np.exp(cell))

    def log_base(self, x: Array) -> Array:
        return -x * self.used

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return np.exp(super().draw(components, random))

    def parameters(self, at: int) -> dict[str, Array]:
        return {f"{name}_of_log": values for name, values in super().parameters(at).items()}
