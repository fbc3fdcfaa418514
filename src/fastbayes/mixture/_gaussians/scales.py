"""Each column's own scales, by which a Gaussian mixture's floors and starts are free of units."""

from typing import NamedTuple

import numpy as np

from ..._data.grids import distinct_spacings, grid_step
from ..._estimator.arguments import generator_for
from ..._families.gaussians.grid import Grid
from ..._families.moments import Moments
from ..._parallel import Source
from ..._types import Array

_SAMPLED_ROWS = 4096
# A twentieth of a Gaussian's values span 0.157 standard deviations, at the median of all places.
_WINDOWS, _GAUSSIAN_WINDOW = 20, 0.157
# As shares of a variance. With 1e-10, rounding errors in the log-likelihood of collinear columns
# would exceed the gain at which EM stops. A single Gaussian needs no such test.
_FLOOR, _FLOOR_OF_ONE_GAUSSIAN = 1e-8, 1e-10
_FLOOR_OF_A_CONSTANT = 1e-6  # higher, or another value there would swamp a row's other columns


class Scales(NamedTuple):
    overall: Moments
    local_deviations: Array  # about those within a group, even if the groups are far apart
    grid: Grid | None

    @staticmethod
    def of(source: Source) -> "Scales":
        overall = Moments.of(source, 1, skip_missing=True)
        sample = np.asarray(source.sample(_SAMPLED_ROWS, generator_for(0)).X, np.float64)
        columns = np.sort(np.ascontiguousarray(sample.T))  # with NaN last
        n_present = len(sample) - np.isnan(columns).sum(axis=1)
        local, steps = units_of(overall), np.zeros(len(columns))
        flag_lows = np.full(len(columns), np.nan)
        for at in np.flatnonzero(n_present > 1).tolist():
            values = columns[at, : n_present[at]]
            gaps, counts = distinct_spacings(values)
            steps[at] = grid_step(gaps, counts)
            local[at] = min(local[at], _local_deviation(values) or np.inf)
            if steps[at] and len(counts) == 2:
                flag_lows[at] = values[0]
        # Rounding to a step adds a variance of step² / 12. A column with less is mostly constant.
        least_variances = np.minimum(steps**2 / 12, overall.variance[0])
        return Scales(
            overall, local, Grid(steps, least_variances, flag_lows) if steps.any() else None
        )

    def floor(self, is_one_gaussian: bool) -> Array:
        """What is added to each column's variances, so that no covariance is singular."""
        share = _FLOOR_OF_ONE_GAUSSIAN if is_one_gaussian else _FLOOR
        shares = np.where(self.overall.variance[0] > 0, share, _FLOOR_OF_A_CONSTANT)
        return np.maximum(shares * self.local_deviations**2, np.finfo(np.float64).tiny)


def lowered_floor(floor: Array | float, variances: Array) -> Array:
    """A stream's floor, once its columns have shown these variances."""
    has_spread = (variances > 1e-12 * floor) | np.isinf(floor)  # or it is the floor's rounding
    return np.where(has_spread, np.minimum(floor, _FLOOR * variances), floor)


def units_of(overall: Moments) -> Array:
    """Each column's standard deviation. A constant column has only its size to go by."""
    size = np.where(overall.mean[0] == 0, 1, np.abs(overall.mean[0]))
    return np.where(overall.variance[0] > 0, np.sqrt(overall.variance[0]), size)


def _local_deviation(ordered: Array) -> float:
    """The standard deviation of a Gaussian whose values are as dense as these mostly are."""
    length = max(len(ordered) // _WINDOWS, 3)
    if len(ordered) < 3 * length:
        return 0.0
    widths = ordered[length:] - ordered[:-length]
    width = np.partition(widths, len(widths) // 2)[len(widths) // 2]
    is_tied = width <= 1e-9 * (ordered[-1] - ordered[0]) and width <= 1e-12 * np.abs(ordered).max()
    return 0.0 if is_tied else float(width) * len(ordered) / length / _WINDOWS / _GAUSSIAN_WINDOW
