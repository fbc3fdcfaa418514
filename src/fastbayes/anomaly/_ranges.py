"""Measure each column's usual range, and set fences beyond which a value is an alarm by itself.

A range leaves out the column's wild values, such as a code of 999 for "unknown". The fences are set
as closely as the training rows allow: each row is compared with the range of the other rows, and
only a small share of them may fall outside.
"""

from typing import NamedTuple

import numpy as np

from .._record import Record, saved
from .._types import Array

# The next three constants are heuristics. They trade missing a sentinel against cutting a real
# tail.
# A column with fewer distinct values than this has no wild ones.
_MIN_DISTINCT_VALUES = 10
# Wild values are sought in this share of the distinct values, at each end.
_TAIL_SHARE = 0.05
# A value is wild if it is this many times as far out as the one before it.
_WILD_JUMP = 4

# A fence lies beyond the range by at least this multiple of the side, which is the distance from
# the median to that end. It is a heuristic, which trades sensitivity against false alarms.
_MIN_FENCE_FACTOR = 0.75
# A side counts as at least this share of the range, because the median may lie at one end.
_MIN_SIDE_SHARE = 1e-3


class ColumnRanges(NamedTuple):
    """Statistics of each column without its wild values. They are NaN for an empty column."""

    low: Array
    second_low: Array
    median: Array
    second_high: Array
    high: Array
    scale: Array  # the standard deviation, which is 0 for a constant

    @staticmethod
    def of(sorted_columns: Array) -> "ColumnRanges":
        """Measure an array of shape (n_columns, n_rows), whose columns are sorted with NaN last."""
        return ColumnRanges(*np.transpose([_column_range(values) for values in sorted_columns]))


def _column_range(values: Array) -> list[float]:
    """Return the fields of `ColumnRanges` for one column's sorted values."""
    values = values[: np.searchsorted(values, np.nan)]
    if not len(values):
        return [np.nan] * len(ColumnRanges._fields)
    # Only distinct values count, so that a sentinel is as wild however often it comes.
    distinct = values[np.append(True, values[1:] != values[:-1])]
    if len(distinct) >= _MIN_DISTINCT_VALUES:
        low = -_highest_before_wild(-distinct[::-1])
        high = _highest_before_wild(distinct)
        values = values[np.searchsorted(values, low) : np.searchsorted(values, high, "right")]

    # The values are halved and normalised, so that no difference or square overflows.
    median = values[len(values) // 2]
    half_extent = max(values[-1] / 2 - median / 2, median / 2 - values[0] / 2)
    half_scale = half_extent
    if half_extent:
        half_scale = half_extent * float(np.std((values / 2 - median / 2) / half_extent))
    second = 1 if len(values) > 1 else 0
    return [values[0], values[second], median, values[-1 - second], values[-1], 2 * half_scale]


def _highest_before_wild(distinct: Array) -> float:
    """Return the highest of the sorted distinct values that is not wild.

    Distances are measured from the lower quartile. All values after the first jump are wild.
    """
    tail = distinct[-2 - int(_TAIL_SHARE * len(distinct)) :]
    distances = tail / 2 - distinct[len(distinct) // 4] / 2
    is_before_jump = np.append(distances[1:] / _WILD_JUMP > distances[:-1], True)
    return float(tail[is_before_jump.argmax()])


def float32_tolerance(values: Array) -> Array:
    """Return a bound on how far rounding to float32 may move each value.

    A whole number gets no tolerance, because it may be a date or a code.
    """
    return 2e-7 * np.abs(values) * (values != np.round(values))


class ColumnFences(Record):
    """The limits of each column, beyond which a value is an alarm by itself.

    They catch a number that is far out of range, a changed constant, and a new level.
    """

    lowest: Array = saved("lowest_allowed", "d")
    highest: Array = saved("highest_allowed", "d")

    def crossings(self, rows: Array) -> Array:
        """Count each row's values that are beyond a fence."""
        is_beyond = (rows < self.lowest) | (rows > self.highest)
        return is_beyond.sum(axis=1) if is_beyond.any() else np.zeros(len(rows), np.intp)


@np.errstate(all="ignore")
def fit_fences(
    rows: Array, ranges: ColumnRanges, n_levels: Array, rate: float
) -> tuple[ColumnFences, Array]:
    """Return the fences, and a mask of the rows that would cross them if they were new.

    Each of the three kinds of fence may flag a third of the rate. `n_levels` is 0 for numbers.
    """
    n_allowed = max(int(rate / 3 * len(rows)), 1)
    has_levels = n_levels > 0

    # Measure how far each value is outside the range of the other rows, in units of that side.
    inner_below, inner_above = _sides(ranges.second_low, ranges.median, ranges.second_high)
    excess = np.fmax(
        (ranges.second_low - rows) / inner_below, (rows - ranges.second_high) / inner_above
    )
    excess[:, has_levels] = 0
    is_constant = ~has_levels & (ranges.second_low == ranges.second_high)

    # Numbers: widen all ranges by one factor, which at most `n_allowed` rows exceed.
    row_excess = np.fmax.reduce(excess[:, ~is_constant], axis=1, initial=0)
    factor = max(np.sort(row_excess)[-min(n_allowed + 1, len(rows))], _MIN_FENCE_FACTOR)
    below, above = _sides(ranges.low, ranges.median, ranges.high)
    lowest = ranges.low - factor * below - float32_tolerance(ranges.low)
    highest = ranges.high + factor * above + float32_tolerance(ranges.high)
    crosses = row_excess > factor

    # Constants: fence them only if few rows change one.
    changes_constant = (excess[:, is_constant] > 0).any(axis=1)
    if changes_constant.sum() <= n_allowed:
        crosses |= changes_constant
        is_unfenced = has_levels
    else:
        is_unfenced = has_levels | is_constant
    lowest[is_unfenced] = -np.inf
    highest[is_unfenced] = np.inf

    # Levels: an unseen level has the code `n_levels`, so the fence goes just under that.
    fenced, has_new_level = _categorical_columns_to_fence(rows, n_levels, n_allowed)
    highest[fenced] = n_levels[fenced] - 0.5
    return ColumnFences(lowest, highest), crosses | has_new_level


def _sides(low: Array, median: Array, high: Array) -> tuple[Array, Array]:
    """Return the distances from the median down to `low` and up to `high`, with a floor."""
    floor = _MIN_SIDE_SHARE * (high - low)
    return np.maximum(median - low, floor), np.maximum(high - median, floor)


def _categorical_columns_to_fence(
    rows: Array, n_levels: Array, n_allowed: int
) -> tuple[Array, Array]:
    """Choose the categorical columns that seldom bring a new level.

    Returns their positions, and a mask of the rows that would bring one if they were new. At most
    `n_allowed` rows are marked.
    """
    columns = np.flatnonzero(n_levels)
    is_new = np.zeros((len(columns), len(rows)), bool)
    for index, column in enumerate(columns):
        codes = rows[:, column]
        is_unseen = codes == n_levels[column]
        bins = np.nan_to_num(codes, nan=-1).astype(np.intp) + 1  # bin 0 is for missing values
        # Where levels that occur once have been dropped, one of a pair would go the same way.
        max_count = 2 if is_unseen.any() else 1
        is_rare = (np.bincount(bins)[bins] <= max_count) & (bins > 0)
        is_new[index] = is_unseen | is_rare

    # A column with no new level may have had luck, so it is fenced only with those that have one.
    n_new = is_new.sum(axis=1)
    for limit in np.unique(np.maximum(n_new, 1))[::-1]:
        is_fenced = n_new <= limit
        has_new_level = is_new[is_fenced].any(axis=0)
        if has_new_level.sum() <= n_allowed:
            return columns[is_fenced], has_new_level
    return columns[:0], np.zeros(len(rows), bool)
