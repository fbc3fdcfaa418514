"""Give each group of rows, such as those of one host or shop, its own usual values.

A few levels get a coordinate each, and the neighbours then keep them apart. Among hundreds of
levels, a row would have too few neighbours of its own. So one column is chosen whose levels explain
most variance, and each row's numbers are standardised by its level's centre and scale. Both are
shrunk toward those of all levels, as in a random-effects model.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ..._record import AMOUNT, FINITE, POSITIVE, Record, saved
from ..._types import Array
from .._embedding import MAX_INDICATORS, MIN_INDICATOR_SHARE

# The share of a numeric column's variance that the levels must explain. It is a heuristic.
_MIN_EXPLAINED = 0.3
# The same, for levels that are held as whole numbers. Those may be measurements: taking them for
# codes at the lower share cost 0.008 of mean AUC on 78 public tables.
_MIN_EXPLAINED_BY_NUMBERS = 0.9
# These two heuristics bound the time of the search for the column of groups.
_MAX_CANDIDATES = 4
_SCREENED_ROWS = 4096  # a long history is thinned to between this many rows and twice as many
# With fewer rows for each level on average, a column gives no baselines. It is a heuristic.
_MIN_ROWS_PER_LEVEL = 2.5
# The typical level's variance counts as this many of a level's own rows. It is a heuristic.
_PRIOR_ROWS = 4
# Values are clipped at this many deviations from their level's median. It is a heuristic, which
# keeps faults from moving a baseline far.
_CLIP_DEVIATIONS = 4
# A normal distribution's standard deviation is 1 / Φ⁻¹(3/4) times its median absolute deviation.
_DEVIATIONS_PER_MAD = 1.48
# Values are held under this, so that their squares can be summed.
_MAX_VALUE = 1e100


class Baselines(Record):
    """The centre and scale of some numeric columns, for each level of the column of groups.

    `centres` and `scales` have the shape (n_levels + 1, n_columns). Their last row is for a level
    that is new or missing.
    """

    group_column: int = saved("baseline_column", within=AMOUNT)
    levels: Array = saved("baseline_levels", "g", within=FINITE)  # sorted codes, or whole numbers
    columns: Array = saved("columns_with_baselines", "b", "i", within=AMOUNT)
    # A column with a positive floor is modelled by its logarithm.
    log_floors: Array = saved("logarithm_floors", "b", within=AMOUNT)
    centres: Array = saved("baseline_centres", "hb", within=FINITE)
    scales: Array = saved("baseline_scales", "hb", within=POSITIVE)

    def is_sound(self) -> bool:
        return len(self.centres) == len(self.levels) + 1

    def _groups(self, rows: Array) -> Array:
        """Return each row's index into `centres` and `scales`."""
        row_levels = rows[:, self.group_column]
        groups = np.searchsorted(self.levels, row_levels)
        is_known = np.append(self.levels, np.nan)[groups] == row_levels
        return np.where(is_known, groups, len(self.levels))

    def adjust(self, rows: Array) -> Array:
        """Return the rows with their numbers standardised by their own level's baseline."""
        groups = self._groups(rows)
        values = _clip_and_log(rows[:, self.columns], self.log_floors)
        adjusted = rows.copy()
        adjusted[:, self.columns] = (values - self.centres[groups]) / self.scales[groups]
        return adjusted

    @np.errstate(over="ignore")
    def restore(self, adjusted: Array) -> Array:
        """Undo `adjust`."""
        groups = self._groups(adjusted)
        values = adjusted[:, self.columns] * self.scales[groups] + self.centres[groups]
        exponentials = np.exp(values).clip(0, _MAX_VALUE)
        rows = adjusted.copy()
        rows[:, self.columns] = np.where(self.log_floors > 0, exponentials, values)
        return rows

    def likeliest_level(self, row: Array) -> float:
        """Return the level under whose baseline the row has the highest Gaussian likelihood."""
        values = _clip_and_log(row[self.columns], self.log_floors)
        losses = np.square((values - self.centres) / self.scales) / 2 + np.log(self.scales)
        return float(self.levels[np.nansum(losses[:-1], axis=1).argmin()])


def _clip_and_log(values: Array, log_floors: Array) -> Array:
    """Return the values within a safe range, and as logarithms in the columns that have a floor."""
    values = values.clip(-_MAX_VALUE, _MAX_VALUE)
    if log_floors.any():
        is_logged = log_floors > 0
        values[..., is_logged] = np.log(np.maximum(values[..., is_logged], log_floors[is_logged]))
    return values


def fit_baselines(rows: Array, n_levels: Array) -> tuple[Baselines | None, Array]:
    """Fit baselines for the column whose levels explain most variance, if any explains enough.

    Returns the baselines or None, and the adjusted rows. Each row is measured from the baseline
    that the other rows give.
    """
    screened = rows[:: 1 + len(rows) // (2 * _SCREENED_ROWS)]
    candidates = _candidate_columns(screened, n_levels)
    (numeric,) = (n_levels == 0).nonzero()
    if not (candidates and len(numeric)):
        return None, rows

    # Clip each column to its 1st and 99th percentiles. If it is positive and skewed, take
    # logarithms.
    ordered = np.sort(screened[:, numeric], axis=0)
    n_present = (~np.isnan(ordered)).sum(axis=0)
    ranks = (n_present * np.array([[0.01], [0.5], [0.99]])).astype(np.intp)
    low, median, high = np.take_along_axis(ordered, ranks, axis=0).clip(-_MAX_VALUE, _MAX_VALUE)
    is_skewed = (low > 0) & (high - median > 3 * (median - low))
    log_floors = np.where(is_skewed, low * 1e-6, 0)
    values = _clip_and_log(screened[:, numeric].clip(low, high), log_floors)

    explained = []
    for column in candidates:
        shares = _explained_variance(screened[:, column], values, is_numeric=not n_levels[column])
        shares[numeric == column] = 0  # a column does not count as explaining itself
        explained.append(shares)
    best = int(np.argmax(np.sum(explained, axis=1)))
    is_explained = explained[best] > 0
    if not is_explained.any():
        return None, rows
    return _fit_groups(rows, candidates[best], numeric[is_explained], log_floors[is_explained])


def _candidate_columns(rows: Array, n_levels: Array) -> list[int]:
    """Return the columns that may name groups, with the categorical ones first.

    They have levels that get no coordinate in the embedding, or whole numbers that look like codes.
    """
    is_whole = (rows[:64] == np.rint(rows[:64])).all(axis=0)
    discrete = np.flatnonzero((n_levels > 0) | is_whole)
    candidates = []
    for column in sorted(discrete, key=lambda column: not n_levels[column]):
        counts = np.unique_counts(rows[~np.isnan(rows[:, column]), column]).counts
        if len(counts) < 2 or counts.mean() < _MIN_ROWS_PER_LEVEL:
            continue
        has_many_levels = len(counts) > MAX_INDICATORS
        if n_levels[column]:
            is_candidate = has_many_levels or counts.min() < MIN_INDICATOR_SHARE * counts.sum()
        else:  # unlike a measurement's values, the least and greatest codes are not rare
            tenth = 1 + len(counts) // 10
            count_at_rarer_end = min(counts[:tenth].mean(), counts[-tenth:].mean())
            is_candidate = has_many_levels and count_at_rarer_end > counts.mean() / 3
        if is_candidate:
            candidates.append(int(column))
        if len(candidates) == _MAX_CANDIDATES:
            break
    return candidates


class _GroupMoments(NamedTuple):
    """The sufficient statistics of each group. Each array has the shape (n_groups, n_columns)."""

    counts: Array
    means: Array
    squares: Array  # the sums of squared deviations from the means

    @staticmethod
    def of(groups: Array, values: Array) -> "_GroupMoments":
        """Sum up the values by each row's group, skipping missing values."""
        n_rows = len(groups)
        members = csc_array((np.ones(n_rows), groups, np.arange(n_rows + 1)))  # by group and row
        is_present = ~np.isnan(values)
        counts = members @ is_present
        means = members @ np.where(is_present, values, 0) / np.maximum(counts, 1)
        squares = members @ np.where(is_present, np.square(values - means[groups]), 0)
        return _GroupMoments(counts, means, squares)

    def with_empty_group(self) -> "_GroupMoments":
        """Append a group without rows, which stands for a new level."""
        zeros = np.zeros(self.counts.shape[1])
        return _GroupMoments(*(np.vstack([statistic, zeros]) for statistic in self))

    def leave_one_out(self, groups: Array, values: Array) -> "_GroupMoments":
        """Return, for each row, the statistics of the other rows of its group."""
        counts = self.counts[groups] - 1
        offsets = np.nan_to_num(values - self.means[groups])
        shifts = offsets / np.maximum(counts, 1)
        squares = np.maximum(self.squares[groups] - offsets * (offsets + shifts), 0)
        return _GroupMoments(np.maximum(counts, 0), self.means[groups] - shifts, squares)

    def predictive(self, mean: Array, between: Array, within: Array) -> tuple[Array, Array]:
        """Return the centre and the scale of each group's next value.

        The groups' centres have the given `mean` and the variance `between`. Rows typically have
        the variance `within` about their group's centre.
        """
        degrees_of_freedom = np.maximum(self.counts - 1, 0) + _PRIOR_ROWS
        variances = (self.squares + _PRIOR_ROWS * within) / degrees_of_freedom
        reliability = self.counts * between / (self.counts * between + variances)
        centres = mean + reliability * (self.means - mean)
        return centres, np.sqrt(variances + (1 - reliability) * between)


@np.errstate(all="ignore")
def _explained_variance(levels: Array, values: Array, is_numeric: bool) -> Array:
    """Return the adjusted R² of each column of values on the levels, or 0 where it is too low."""
    has_level = ~np.isnan(levels)
    groups = np.unique_inverse(levels[has_level]).inverse_indices
    counts, means, squares = _GroupMoments.of(groups, values[has_level])
    n_values = counts.sum(axis=0)
    n_groups = (counts > 0).sum(axis=0)
    offsets = means - (counts * means).sum(axis=0) / n_values
    within = squares.sum(axis=0)
    total = within + (counts * offsets**2).sum(axis=0)
    shares = 1 - (within / (n_values - n_groups)) / (total / (n_values - 1))
    is_enough = shares > (_MIN_EXPLAINED_BY_NUMBERS if is_numeric else _MIN_EXPLAINED)
    if is_numeric:  # a measurement's neighbouring values have like means, and codes do not
        roughness = np.square(np.diff(means, axis=0)).mean(axis=0)
        is_enough &= roughness > np.square(offsets).mean(axis=0)
    return np.where(is_enough, shares, 0)


def _group_medians(groups: Array, values: Array) -> Array:
    """Return the medians in the shape (n_groups, n_columns), with NaN where there is no value."""
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    medians = []
    for column in values.T:
        n_present = np.bincount(groups, ~np.isnan(column)).astype(np.intp)
        ordered = column[np.lexsort((column, groups))]  # by group, then by value with NaN last
        medians.append(ordered[starts + n_present // 2])
    return np.transpose(medians)


def _fit_groups(
    rows: Array, group_column: int, columns: Array, log_floors: Array
) -> tuple[Baselines | None, Array]:
    """Fit the baselines of the chosen columns. The result is as for `fit_baselines`."""
    (grouped,) = (~np.isnan(rows[:, group_column])).nonzero()
    levels, groups = np.unique_inverse(rows[grouped, group_column])
    values = _clip_and_log(rows[np.ix_(grouped, columns)], log_floors)
    medians = _group_medians(groups, values)
    spreads = _DEVIATIONS_PER_MAD * _group_medians(groups, np.abs(values - medians[groups]))

    # A column that is constant within most levels only describes them, and gets no baseline.
    varies = (spreads > 1e-100).sum(axis=0) > len(levels) / 2
    if not varies.any():
        return None, rows
    columns = columns[varies]
    log_floors = log_floors[varies]
    values = values[:, varies]
    medians = medians[:, varies]
    spreads = spreads[:, varies]

    # Faults in the history are pulled in, so that they move no baseline far.
    typical_spread = np.nanmedian(spreads, axis=0)
    limits = _CLIP_DEVIATIONS * np.maximum(spreads, typical_spread)[groups]
    clipped = values.clip(medians[groups] - limits, medians[groups] + limits)
    moments = _GroupMoments.of(groups, clipped)
    mean = np.nanmean(medians, axis=0)
    between = np.nanvar(medians, axis=0)
    within = typical_spread**2
    centres, scales = moments.with_empty_group().predictive(mean, between, within)
    baselines = Baselines(group_column, levels, columns, log_floors, centres, scales)

    of_other_rows = moments.leave_one_out(groups, clipped)
    row_centres, row_scales = of_other_rows.predictive(mean, between, within)
    adjusted = baselines.adjust(rows)
    adjusted[np.ix_(grouped, columns)] = (values - row_centres) / row_scales
    return baselines, adjusted
