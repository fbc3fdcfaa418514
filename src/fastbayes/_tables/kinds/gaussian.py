"""Model numeric columns by independent Gaussians, of the values or of their logarithms."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ..._data.columns import Column
from ..._families.moments import Moments
from ..._families.normal import Normals, without_constants
from ..._record import derived
from ..._types import Array
from .kind import NumberKind, Use, as_plain_number

# A component with almost no variance is real if it has at least this many rows. It is a heuristic.
_ROWS_IN_A_TRUE_SPIKE = 30
# One extrapolation of EM may multiply a variance by at most this. It is a heuristic, which trades
# the length of a step against the risk of overshooting.
_MAX_WIDENING = 20
# `var_smoothing` counts as at least this, because a smaller variance would be only rounding error.
_MIN_VAR_SMOOTHING = 1e-30


class GaussianColumns(NumberKind, Normals):
    """A group of columns with a mean and a variance for each component and column."""

    name: ClassVar[str] = "gaussian"

    @derived
    def floor(self) -> Array:
        """Return the least variance of each column.

        Under EM it is at least the variance of rounding to the column's step, which is step² / 12.
        """
        floor = max(self.smoothing.var_smoothing, _MIN_VAR_SMOOTHING) * self.overall.variance
        if self.resolution is None:
            return floor
        return np.maximum(floor, np.square(self.resolution) / 12 * self.used)

    @derived
    def variances(self) -> Array:
        """Return the variances, of shape (n_components, n_columns).

        EM raises a small variance to the floor. A classifier replaces it by that of other classes.
        """
        observed = self.statistics.variance
        overall = self.overall.variance
        has_values = self.statistics.weight > 0
        if self.resolution is None:
            takes_least = has_values & self.smoothing.constant_takes_least
            return without_constants(observed, overall, self.floor, takes_least)
        return np.where(has_values, np.maximum(observed, self.floor), overall)

    def plain_cell(self, index: int, value: object) -> float | None:
        # Log-normal columns inherit this method, and their values always need a check.
        return as_plain_number(value) if self.name == "gaussian" else None

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Mark the components that have few rows, and almost no variance in some column.

        A spike on a value that many rows share, such as 0, is part of the data.
        """
        is_spike = self.variances <= self.smoothing.var_smoothing * self.overall.variance
        has_few_rows = prior * n_rows < _ROWS_IN_A_TRUE_SPIKE
        return (is_spike & self.used).any(axis=1) & has_few_rows

    def widened(self, marks: Array, prior: Array) -> Self:
        """Return a copy with the others' mean variance added to the marked components."""
        moments = self.statistics
        added_variance = np.average(self.variances[~marks], axis=0, weights=prior[~marks])
        squares = moments.squares + np.outer(marks, added_variance) * moments.weight
        return replace(self, statistics=replace(moments, squares=squares))

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the means and log-variances, and the root of a row's Fisher information on each.

        Both have the shape (2, n_components, n_columns). The information is prior / variance for a
        mean, and prior / 2 for a log-variance.
        """
        variances = np.where(self.used, self.variances, 1)
        root_prior = np.outer(prior**0.5, self.used)
        mean_scales = root_prior / np.sqrt(variances)
        log_variance_scales = root_prior * np.sqrt(0.5)
        values = np.array([self.means, np.log(variances)])
        return values, np.array([mean_scales, log_variance_scales])

    def moved(self, values: Array, prior: Array) -> Self:
        """Return a copy with the given means and log-variances, in the order of `coordinates`."""
        old = self.statistics
        means, log_variances = values.reshape(2, len(prior), -1)
        variances = np.minimum(np.exp(log_variances), _MAX_WIDENING * self.variances)
        squares = variances * old.weight
        moments = Moments(old.weight, np.where(self.used, means, old.mean), squares * self.used)
        return replace(self, statistics=moments)

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.means) * int(self.used.sum())

    def parameters(self, index: int) -> dict[str, Array]:
        return {"mean": self.means[:, index], "sd": np.sqrt(self.variances[:, index])}


class LogNormalColumns(GaussianColumns):
    """A group of positive columns whose logarithms are Gaussian. Its cells are the logarithms."""

    name: ClassVar[str] = "lognormal"
    requirement: ClassVar[str] = "finite, positive numbers"

    def is_invalid(self, values: Array) -> Array:
        return np.isinf(values) | (values <= 0)

    def encode(self, index: int, column: Column, out: Array, use: Use) -> None:
        super().encode(index, column, out, use)
        np.log(out, out=out)

    def decode(self, index: int, cell: float) -> float:
        return float(np.exp(cell))

    def log_base(self, x: Array) -> Array:
        """Return the log of the Jacobian, which is minus the logarithm of each value."""
        return -x * self.used

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return np.exp(super().draw(components, random))

    def parameters(self, index: int) -> dict[str, Array]:
        return {f"{name}_of_log": values for name, values in super().parameters(index).items()}
