"""What the order of a history's rows shows: counters, and readings that resemble the last."""

from collections.abc import Hashable, Iterator

import numpy as np

from ..._tables.schema import Schema
from ..._types import Array
from .._cells import is_categorical, keys_of, relaid
from .._history import is_time_name

_FEWEST_STEPS, _ONE_WAY = 20, 0.95  # A sorted column takes this share of its steps one way.
_STRAIGHT = 0.99  # A counter's correlation with the row numbers. Sorted normal values have 0.98.
# The last steps between 1,000 sorted normal values are some 20 times as long as those before.
_MANY_STEPS, _THINNING = 1000, 5
_MOST_PAIRS, _MOST_GROUPINGS = 1024, 4
_LONG_LAG, _LAGS_IN_A_HISTORY = 64, 300
# By how much it must be likelier that the next reading is the nearer, than that a later one is.
# That is 0.12 for an autocorrelation of about 0.3. Chance gives 1 / √pairs.
_LEAST_LEAD, _STANDARD_ERRORS = 0.12, 4.5
_N_BLOCKS = 8


def _are_sorted(cells: Array) -> Array:
    """Marks the columns that nearly always rise, or nearly always fall."""
    n_rises, n_falls = (cells[1:] > cells[:-1]).sum(axis=0), (cells[1:] < cells[:-1]).sum(axis=0)
    return np.maximum(n_rises, n_falls) >= _ONE_WAY * (n_rises + n_falls)


def _is_counter(key: Hashable, values: Array) -> bool:
    """Whether the values are sorted, and advance as a counter's do or have the name of one."""
    values = values[~np.isnan(values)] / 4  # so that no difference overflows
    if not _are_sorted(values):
        return False
    steps = np.abs(np.diff(values))
    moves = steps[steps > 0]
    if len(moves) >= _FEWEST_STEPS and is_time_name(key):
        return True
    if len(moves) < max(_FEWEST_STEPS, len(steps) / 5):  # as in a table that is sorted by age
        return False
    if np.mean(np.abs(moves / np.median(moves) - 1) < 1e-6) > _ONE_WAY:
        return len(np.unique(values)) > 3 * _FEWEST_STEPS  # and not the hour of the day
    moves /= moves.max()
    if len(moves) < _MANY_STEPS:
        return bool(np.corrcoef(np.cumsum(moves), np.arange(len(moves)))[0, 1] > _STRAIGHT)
    # Sorted measurements thin out toward an end.
    ends = moves, moves[::-1]
    return all(it[:5].mean() < _THINNING * it[: len(it) // 4].mean() for it in ends)


def without_counters(cells: Array, schema: Schema) -> tuple[Array, Schema]:
    """Ignore the columns that only count rows or time, unless there is nothing else. Later rows
    would all be beyond their range."""
    (numbers,) = (~is_categorical(schema) & _are_sorted(cells[:256])).nonzero()
    keys = keys_of(schema)
    counters = [keys[at] for at in numbers if _is_counter(keys[at], cells[:, at])]
    if len(counters) in (0, cells.shape[1]):
        return cells, schema
    reduced = schema.ignoring(counters)
    return relaid(cells, schema, reduced), reduced


def series_times(cells: Array, groups: Array, has_clock: bool) -> Array | None:
    """If the rows are a series, each one's time from 0 to 1; and otherwise None.

    `groups` are the columns that may tell several series apart, as a host's name does.
    """
    n_rows = len(cells)
    times, groupings = np.arange(n_rows) / n_rows, [np.zeros(n_rows)]
    codes = np.nan_to_num(cells[:, groups[:_MOST_GROUPINGS]], nan=-1).T
    groupings += list(codes)
    for own in codes:
        _, firsts, places, sizes = np.unique_all(own)
        if not has_clock and 1 < len(sizes) == 1 + np.count_nonzero(np.diff(own)):
            # The table is sorted by this column, so time starts anew in each of its groups.
            times, groupings = (np.arange(n_rows) - firsts[places]) / sizes[places], [own]
    return times if any(_resembles_the_last(cells, it, has_clock) for it in groupings) else None


def _resembles_the_last(cells: Array, groups: Array, has_clock: bool) -> bool:
    """Whether, in some column, a group's next reading is nearer than a later one: a sign test.

    Without a clock the later one is close by, or rows that are sorted by class would pass.
    """
    order = np.argsort(groups, kind="stable")
    length = len(cells) // (1 + int(np.count_nonzero(np.diff(groups[order]))))
    lags = [min(max(length // _LAGS_IN_A_HISTORY, 8), _LONG_LAG)] + [length // 4] * has_clock
    for lag in (lag for lag in lags if 1 < lag < len(cells)):
        (starts,) = (groups[order[lag:]] == groups[order[:-lag]]).nonzero()
        starts = starts[:: 1 + len(starts) // (2 * _MOST_PAIRS)]
        first, second, later = (cells[order[starts + step]] / 2 for step in (0, 1, lag))
        leads = np.nan_to_num(np.sign(np.abs(later - first) - np.abs(second - first))).sum(axis=0)
        is_ahead = leads > max(_LEAST_LEAD * len(starts), _STANDARD_ERRORS * len(starts) ** 0.5)
        if is_ahead.any() and not _are_sorted(cells[np.ix_(order, is_ahead)]).all():
            return True
    return False


def blocks_in_time(times: Array) -> Iterator[tuple[Array, Array]]:
    """Marks for each block of a series, and for the rows that are at least half a block from it."""
    for block in range(_N_BLOCKS):
        offsets = times * _N_BLOCKS - block
        yield (offsets >= 0) & (offsets < 1), (offsets < -0.5) | (offsets >= 1.5)
