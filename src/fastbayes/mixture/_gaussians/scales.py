"""Measure each column's scales, by which a Gaussian mixture's floors and starts are free of units.

The standard deviation overstates the spread within groups that are far apart. So a column also gets
a *local* deviation, from how densely its sorted values mostly lie, and a step if they are rounded.
"""

from typing import NamedTuple

import numpy as np

from ..._data.grids import distinct_spacings, grid_step
from ..._estimator.arguments import generator_for
from ..._families.gaussians.grid import RoundingGrid
from ..._families.moments import Moments
from ..._parallel import Source
from ..._types import Array

# The rows that are sorted for local deviations and steps. A heuristic that limits the time.
_SAMPLED_ROWS = 4096
# Density is measured over windows that each hold one part in this many of the values. A heuristic:
# a window should fit inside a group.
_N_WINDOWS = 20
# A twentieth of a Gaussian's values span this many standard deviations, at the median place.
_GAUSSIAN_WINDOW = 0.157
# The floor, as a share of the local variance. With 1e-10, rounding errors in the log-likelihood of
# collinear columns would exceed the gain at which EM stops.
_FLOOR = 1e-8
# A single Gaussian needs no such test of the gain, so its floor can be lower.
_FLOOR_OF_ONE_GAUSSIAN = 1e-10
# A constant column's floor is higher, or another value there would swamp a row's other columns.
_FLOOR_OF_A_CONSTANT = 1e-6


class ColumnScales(NamedTuple):
    """The scales of all the columns."""

    overall: Moments
    local_deviations: Array  # about the deviations within a group, even if groups are far apart
    grid: RoundingGrid | None  # None if no column's values are rounded

    @staticmethod
    def of(source: Source) -> "ColumnScales":
        """Measure the moments on all the rows, and the rest on a sample."""
        overall = Moments.of(source, 1, skip_missing=True)
        sample = np.asarray(source.sample(_SAMPLED_ROWS, generator_for(0)).X, np.float64)
        columns = np.sort(np.ascontiguousarray(sample.T))  # with NaN last
        n_present = len(sample) - np.isnan(columns).sum(axis=1)
        deviations = standard_units(overall)
        steps = np.zeros(len(columns))
        flag_lows = np.full(len(columns), np.nan)  # the lesser value of each two-valued column
        for column in np.flatnonzero(n_present > 1).tolist():
            values = columns[column, : n_present[column]]
            spacings, counts = distinct_spacings(values)
            steps[column] = grid_step(spacings, counts)
            deviations[column] = min(deviations[column], _local_deviation(values) or np.inf)
            if steps[column] and len(counts) == 2:
                flag_lows[column] = values[0]
        # Rounding to a step adds a variance of step² / 12. A column with less is mostly constant.
        least_variances = np.minimum(steps**2 / 12, overall.variance[0])
        grid = RoundingGrid(steps, least_variances, flag_lows) if steps.any() else None
        return ColumnScales(overall, deviations, grid)

    def floor(self, is_one_gaussian: bool) -> Array:
        """Return what to add to each column's variances, so that no covariance is singular."""
        share = _FLOOR_OF_ONE_GAUSSIAN if is_one_gaussian else _FLOOR
        shares = np.where(self.overall.variance[0] > 0, share, _FLOOR_OF_A_CONSTANT)
        return np.maximum(shares * self.local_deviations**2, np.finfo(np.float64).tiny)


def lowered_floor(floor: Array | float, variances: Array) -> Array:
    """Return a stream's floor, once its columns have shown these variances."""
    # A smaller variance is only the rounding error of taking the floor off.
    has_spread = (variances > 1e-12 * floor) | np.isinf(floor)
    return np.where(has_spread, np.minimum(floor, _FLOOR * variances), floor)


def standard_units(overall: Moments) -> Array:
    """Return each column's standard deviation. A constant column gets its size, or 1 if it is 0."""
    size = np.where(overall.mean[0] == 0, 1, np.abs(overall.mean[0]))
    return np.where(overall.variance[0] > 0, np.sqrt(overall.variance[0]), size)


def _local_deviation(values: Array) -> float:
    """Return the deviation of a Gaussian that is as dense as these sorted values mostly are.

    Returns 0 if the values are too few or mostly tied.
    """
    window = max(len(values) // _N_WINDOWS, 3)
    if len(values) < 3 * window:
        return 0.0
    widths = values[window:] - values[:-window]
    middle = len(widths) // 2
    width = np.partition(widths, middle)[middle]
    if width <= 1e-9 * (values[-1] - values[0]) and width <= 1e-12 * np.abs(values).max():
        return 0.0
    return float(width) * len(values) / window / _N_WINDOWS / _GAUSSIAN_WINDOW
