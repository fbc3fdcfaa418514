"""Read what the order of the rows shows: which columns are counters, and whether it is a series.

A counter only numbers the rows or the time, so later rows would all be beyond its range. A time
series has readings that resemble the last one, so it must be cross-validated in blocks.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from ..._tables.schema import Schema
from ..._types import Array
from .._history import is_time_name
from .._matrix import column_keys, is_categorical, recode

# A counter must move this many times. It is a heuristic, against columns that are sorted by chance.
_MIN_MOVES = 20
# "Nearly all" of a column's moves is this share. It is a heuristic, which allows for a few resets.
_NEARLY_ALL = 0.95
# A counter has over this correlation with the row numbers. Sorted normal values have 0.98.
_MIN_CORRELATION = 0.99
# From this many moves on, a counter is told from sorted measurements by the moves at its ends.
_MANY_MOVES = 1000
# Those may be this many times as long as the moves before. Among 1,000 sorted normal values, the
# last moves are some 20 times as long.
_MAX_THINNING = 5

# These two heuristics bound the time of the test for a series.
_N_PAIRS = 1024  # a long history is thinned to between this many comparisons and twice as many
_MAX_GROUP_COLUMNS = 4  # the columns that are tried for telling several series apart
# These two heuristics set the lag of the later reading, which grows with the length of the series.
_ROWS_PER_LAG = 300
_MAX_LAG = 64
# By how much it must be likelier that the next reading is the nearer, than that a later one is.
# That is 0.12 for an autocorrelation of about 0.3.
_MIN_ADVANTAGE = 0.12
# The advantage must also be this many standard errors. Chance gives one of 1 / √pairs.
_MIN_STANDARD_ERRORS = 4.5
# The folds of a series. It is a heuristic: each costs a fit, and more leave more rows to fit to.
_N_FOLDS = 8


def _are_sorted(rows: Array) -> Array:
    """Mark the columns that nearly always rise, or nearly always fall."""
    n_rises = (rows[1:] > rows[:-1]).sum(axis=0)
    n_falls = (rows[1:] < rows[:-1]).sum(axis=0)
    return np.maximum(n_rises, n_falls) >= _NEARLY_ALL * (n_rises + n_falls)


def _is_counter(key: Hashable, values: Array) -> bool:
    """Return whether a column is sorted, and either advances steadily or has a counter's name."""
    values = values[~np.isnan(values)] / 4  # so that no difference overflows
    if not _are_sorted(values):
        return False
    steps = np.abs(np.diff(values))
    moves = steps[steps > 0]
    if len(moves) >= _MIN_MOVES and is_time_name(key):
        return True
    if len(moves) < max(_MIN_MOVES, len(steps) / 5):  # as in a table that is sorted by age
        return False
    is_usual_move = np.abs(moves / np.median(moves) - 1) < 1e-6
    if np.mean(is_usual_move) > _NEARLY_ALL:
        return len(np.unique(values)) > 3 * _MIN_MOVES  # the hour of the day has too few values

    moves /= moves.max()
    if len(moves) < _MANY_MOVES:
        correlation = np.corrcoef(np.cumsum(moves), np.arange(len(moves)))[0, 1]
        return bool(correlation > _MIN_CORRELATION)
    # Sorted measurements thin out toward an end.
    return all(
        from_end[:5].mean() < _MAX_THINNING * from_end[: len(moves) // 4].mean()
        for from_end in (moves, moves[::-1])
    )


def drop_counters(rows: Array, schema: Schema) -> tuple[Array, Schema]:
    """Return the rows and the schema without their counters, unless there is no other column."""
    starts_sorted = _are_sorted(rows[:256])  # a cheap screen
    (candidates,) = (~is_categorical(schema) & starts_sorted).nonzero()
    keys = column_keys(schema)
    counters = [keys[column] for column in candidates if _is_counter(keys[column], rows[:, column])]
    if len(counters) in (0, rows.shape[1]):
        return rows, schema
    reduced = schema.ignoring(counters)
    return recode(rows, schema, reduced), reduced


def series_times(rows: Array, group_columns: Array, has_timestamps: bool) -> Array | None:
    """Return each row's time from 0 to 1 if the rows are a time series, and otherwise None.

    `group_columns` may tell several series apart, as the name of a host does.
    """
    n_rows = len(rows)
    times = np.arange(n_rows) / n_rows
    candidates = np.nan_to_num(rows[:, group_columns[:_MAX_GROUP_COLUMNS]], nan=-1).T
    groupings = [np.zeros(n_rows), *candidates]  # the first has all the rows in one group
    if not has_timestamps:
        for groups in candidates:
            _, firsts, codes, sizes = np.unique_all(groups)
            n_stretches = 1 + np.count_nonzero(np.diff(groups))
            if len(sizes) > 1 and n_stretches == len(sizes):
                # The table is sorted by this column, so time starts anew in each of its groups.
                times = (np.arange(n_rows) - firsts[codes]) / sizes[codes]
                groupings = [groups]
    is_series = any(_is_autocorrelated(rows, groups, has_timestamps) for groups in groupings)
    return times if is_series else None


def _is_autocorrelated(rows: Array, groups: Array, has_timestamps: bool) -> bool:
    """Test whether, in some column, a group's next reading is usually nearer than a later one.

    This is a sign test. Without timestamps the later reading is close by, or rows that are sorted
    by class would pass. A sorted column does not count.
    """
    order = np.argsort(groups, kind="stable")
    n_groups = 1 + int(np.count_nonzero(np.diff(groups[order])))
    series_length = len(rows) // n_groups
    lags = [min(max(series_length // _ROWS_PER_LAG, 8), _MAX_LAG)]
    if has_timestamps:
        lags.append(series_length // 4)

    for lag in lags:
        if not 1 < lag < len(rows):
            continue
        (starts,) = (groups[order[lag:]] == groups[order[:-lag]]).nonzero()
        starts = starts[:: 1 + len(starts) // (2 * _N_PAIRS)]
        # The values are halved, so that no difference overflows.
        current = rows[order[starts]] / 2
        following = rows[order[starts + 1]] / 2
        later = rows[order[starts + lag]] / 2
        signs = np.sign(np.abs(later - current) - np.abs(following - current))
        advantages = np.nan_to_num(signs).sum(axis=0)
        needed = max(_MIN_ADVANTAGE * len(starts), _MIN_STANDARD_ERRORS * len(starts) ** 0.5)
        passes = advantages > needed
        if passes.any() and not _are_sorted(rows[np.ix_(order, passes)]).all():
            return True
    return False


def time_folds(times: Array) -> Iterator[tuple[Array, Array]]:
    """Yield masks of the test rows and the training rows, for blocked cross-validation.

    The test rows are one block of time. The training rows are at least half a block from it.
    """
    for fold in range(_N_FOLDS):
        offsets = times * _N_FOLDS - fold
        is_test = (offsets >= 0) & (offsets < 1)
        is_training = (offsets < -0.5) | (offsets >= 1.5)
        yield is_test, is_training
