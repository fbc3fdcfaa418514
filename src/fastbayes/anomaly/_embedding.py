"""Map rows to points between which Euclidean distances make sense.

Numeric columns are standardised by a median and a scale that wild values do not move. Each common
level gets an indicator coordinate, as in one-hot encoding, and so does each constant column.
"""

import numpy as np

from .._record import AMOUNT, FINITE, POSITIVE, Record, derived, saved
from .._types import Array
from ._ranges import ColumnRanges, float32_tolerance

# These two heuristics limit the width of the points. Levels without an indicator are all alike.
# A column has indicators for at most this many of its commonest levels.
MAX_INDICATORS = 16
# A level needs this share of the column's values to get an indicator.
MIN_INDICATOR_SHARE = 0.01

# The value of an indicator that is on. It is a heuristic, which weighs levels against numbers.
_INDICATOR_HEIGHT = 1.5
# Beyond this many scales, a coordinate grows as its logarithm, so that its square stays moderate.
_LINEAR_RANGE = 30


class Embedding(Record):
    """A map from rows to points: first the standardised columns, and then the indicators.

    Indicator i is on where the column `indicator_columns[i]` holds `indicator_values[i]`.
    """

    scaled_columns: Array = saved("scaled_columns", "n", "i", within=AMOUNT)
    centres: Array = saved("centres", "n", within=FINITE)
    scales: Array = saved("scales", "n", within=POSITIVE)
    indicator_columns: Array = saved("marked_columns", "m", "i", within=AMOUNT)
    indicator_values: Array = saved("marked_values", "m", within=FINITE)

    @staticmethod
    def of(rows: Array, ranges: ColumnRanges, n_levels: Array, is_used: Array) -> "Embedding":
        """Fit an embedding of the columns that `is_used` marks."""
        is_numeric = (n_levels == 0) & is_used
        (varying,) = (is_numeric & (ranges.scale > 0)).nonzero()
        (constants,) = (is_numeric & (ranges.scale == 0)).nonzero()
        indicator_columns = [constants]
        indicator_values = [ranges.median[constants]]
        for column in np.flatnonzero((n_levels > 0) & is_used):
            levels, counts = np.unique_counts(rows[~np.isnan(rows[:, column]), column])
            commonest = np.argsort(-counts, kind="stable")[:MAX_INDICATORS]
            chosen = commonest[counts[commonest] >= MIN_INDICATOR_SHARE * counts.sum()]
            indicator_columns.append(np.full(len(chosen), column))
            indicator_values.append(levels[chosen])
        return Embedding(
            scaled_columns=varying,
            centres=ranges.median[varying],
            scales=ranges.scale[varying],
            indicator_columns=np.concatenate(indicator_columns),
            indicator_values=np.concatenate(indicator_values),
        )

    @staticmethod
    def of_all_columns(rows: Array, n_levels: Array) -> "Embedding":
        """Fit an embedding of every column."""
        ranges = ColumnRanges.of(np.sort(rows.T))
        return Embedding.of(rows, ranges, n_levels, is_used=np.ones(len(n_levels), bool))

    @derived
    def columns(self) -> Array:
        """The column that each coordinate comes from."""
        return np.append(self.scaled_columns, self.indicator_columns)

    @derived
    def _tolerances(self) -> Array:
        return float32_tolerance(self.indicator_values)

    @np.errstate(over="ignore")
    def transform(self, rows: Array) -> Array:
        """Return the rows' points, which have at least one coordinate. NaN stays NaN."""
        if not len(self.columns):
            return np.zeros((len(rows), 1))
        scales_all = len(self.scaled_columns) == rows.shape[1]
        numbers = rows if scales_all else rows[:, self.scaled_columns]
        points: Array = np.subtract(numbers, self.centres, order="C")
        points /= self.scales
        is_far = np.abs(points) > _LINEAR_RANGE
        if is_far.any():
            far = points[is_far].clip(-1e300, 1e300)
            points[is_far] = np.sign(far) * (_LINEAR_RANGE + np.log(np.abs(far) / _LINEAR_RANGE))
        if not len(self.indicator_columns):
            return points
        differences = np.abs(rows[:, self.indicator_columns] - self.indicator_values)
        differs = np.heaviside(differences - self._tolerances, 0)  # a comparison would lose NaN
        return np.ascontiguousarray(np.hstack([points, _INDICATOR_HEIGHT * (1 - differs)]))
