"""Each host's or shop's own usual values, against which its rows are judged.

A few levels get a coordinate each, and neighbours then keep them apart. Among hundreds, a row would
have too few neighbours of its own level. So its numbers are measured from that level's baseline.
"""

from typing import NamedTuple

import numpy as np

from ..._record import AMOUNT, FINITE, POSITIVE, Record, saved
from ..._types import Array
from .._embedding import LEAST_MARKED_SHARE, MOST_MARKED_LEVELS

# The share of a column's variance that the levels must account for. Whole numbers may be
# measurements: taking them for codes at the lower share cost 0.008 of mean AUC on 78 public tables.
_LEAST_EXPLAINED, _LEAST_EXPLAINED_BY_NUMBERS = 0.3, 0.9
_MOST_CANDIDATES, _SCREENED_ROWS, _FEWEST_ROWS_PER_LEVEL = 4, 4096, 2.5
_PRIOR_ROWS = 4  # The usual level's spread counts as so many of a level's own rows.
_CLIPPED_DEVIATIONS, _DEVIATIONS_PER_MAD = 4, 1.48
_LARGEST = 1e100  # Values are held under it, so that their squares can be summed.


class Baselines(Record):
    """By level and column. The last line is for a level that is new or missing."""

    column: int = saved("baseline_column", within=AMOUNT)
    levels: Array = saved("baseline_levels", "g", within=FINITE)  # sorted codes, or whole numbers
    columns: Array = saved("columns_with_baselines", "b", "i", within=AMOUNT)
    floors: Array = saved("logarithm_floors", "b", within=AMOUNT)  # 0 for no logarithm
    centres: Array = saved("baseline_centres", "hb", within=FINITE)
    scales: Array = saved("baseline_scales", "hb", within=POSITIVE)

    def is_sound(self) -> bool:
        return len(self.centres) == len(self.levels) + 1

    def _places(self, cells: Array) -> Array:
        own = cells[:, self.column]
        places = np.searchsorted(self.levels, own)
        return np.where(np.append(self.levels, np.nan)[places] == own, places, len(self.levels))

    def __call__(self, cells: Array) -> Array:
        """The rows, with their numbers in deviations from their own level's."""
        places, values = self._places(cells), _on_scale(cells[:, self.columns], self.floors)
        adjusted = cells.copy()
        adjusted[:, self.columns] = (values - self.centres[places]) / self.scales[places]
        return adjusted

    @np.errstate(over="ignore")
    def restored(self, adjusted: Array) -> Array:
        places, cells = self._places(adjusted), adjusted.copy()
        values = adjusted[:, self.columns] * self.scales[places] + self.centres[places]
        cells[:, self.columns] = np.where(self.floors > 0, np.exp(values).clip(0, _LARGEST), values)
        return cells

    def likeliest_level(self, row: Array) -> float:
        values = _on_scale(row[self.columns], self.floors)
        costs = np.square((values - self.centres) / self.scales) / 2 + np.log(self.scales)
        return float(self.levels[np.nansum(costs[:-1], axis=1).argmin()])


def _on_scale(values: Array, floors: Array) -> Array:
    values = values.clip(-_LARGEST, _LARGEST)
    if floors.any():
        values[..., floors > 0] = np.log(np.maximum(values[..., floors > 0], floors[floors > 0]))
    return values


def baselines_for(cells: Array, n_levels: Array) -> tuple[Baselines | None, Array]:
    """Those of the column whose levels explain most, if any does; and the rows, each measured from
    the baseline that the other rows give."""
    screened = cells[:: 1 + len(cells) // (2 * _SCREENED_ROWS)]
    candidates = _candidates(screened, n_levels)
    (numbers,) = (n_levels == 0).nonzero()
    if not (candidates and len(numbers)):
        return None, cells
    ordered = np.sort(screened[:, numbers], axis=0)
    ranks = ((~np.isnan(ordered)).sum(axis=0) * np.c_[[0.01, 0.5, 0.99]]).astype(np.intp)
    low, median, high = np.take_along_axis(ordered, ranks, axis=0).clip(-_LARGEST, _LARGEST)
    floors = np.where((low > 0) & (high - median > 3 * (median - low)), low * 1e-6, 0)
    tamed = _on_scale(screened[:, numbers].clip(low, high), floors)
    shares = [
        _explained(screened[:, at], tamed, is_number=not n_levels[at]) * (numbers != at)
        for at in candidates
    ]
    best = int(np.argmax(np.sum(shares, axis=1)))
    if not (is_explained := shares[best] > 0).any():
        return None, cells
    return _fitted(cells, candidates[best], numbers[is_explained], floors[is_explained])


def _candidates(cells: Array, n_levels: Array) -> list[int]:
    """Columns with more levels than get coordinates; and whole numbers that may be such codes."""
    found = []
    are_whole = (cells[:64] == np.rint(cells[:64])).all(axis=0)
    for at in sorted(np.flatnonzero((n_levels > 0) | are_whole), key=lambda at: not n_levels[at]):
        counts = np.unique_counts(cells[~np.isnan(cells[:, at]), at]).counts
        if len(counts) < 2 or counts.mean() < _FEWEST_ROWS_PER_LEVEL:
            continue
        are_many, tenth = len(counts) > MOST_MARKED_LEVELS, 1 + len(counts) // 10
        if n_levels[at]:
            is_candidate = are_many or counts.min() < LEAST_MARKED_SHARE * counts.sum()
        else:  # unlike a measurement's, the least and greatest codes are not rare
            ends = counts[:tenth].mean(), counts[-tenth:].mean()
            is_candidate = are_many and min(ends) > counts.mean() / 3
        found += [int(at)] * bool(is_candidate)
        if len(found) == _MOST_CANDIDATES:
            break
    return found


class _Moments(NamedTuple):
    """By level and column, or by row and column."""

    counts: Array
    means: Array
    squares: Array  # about the means

    @staticmethod
    def of(places: Array, values: Array) -> "_Moments":
        def sums(terms: Array) -> Array:
            return np.array([np.bincount(places, np.nan_to_num(it)) for it in terms.T]).T

        counts = sums(~np.isnan(values))
        means = sums(values) / np.maximum(counts, 1)
        return _Moments(counts, means, sums(np.square(values - means[places])))

    def without(self, places: Array, values: Array) -> "_Moments":
        """For each row, those of the other rows of its level."""
        counts, offsets = self.counts[places] - 1, np.nan_to_num(values - self.means[places])
        steps = offsets / np.maximum(counts, 1)
        squares = np.maximum(self.squares[places] - offsets * (offsets + steps), 0)
        return _Moments(np.maximum(counts, 0), self.means[places] - steps, squares)

    def predictive(self, mean: Array, between: Array, within: Array) -> tuple[Array, Array]:
        """The centre and scale of a level's next value, given how levels and rows vary overall."""
        degrees = np.maximum(self.counts - 1, 0) + _PRIOR_ROWS
        variances = (self.squares + _PRIOR_ROWS * within) / degrees
        own_share = self.counts * between / (self.counts * between + variances)
        centres = mean + own_share * (self.means - mean)
        return centres, np.sqrt(variances + (1 - own_share) * between)


@np.errstate(all="ignore")
def _explained(codes: Array, values: Array, is_number: bool) -> Array:
    """The share of each column's variance that lies between levels, or 0 if that is little."""
    has_level = ~np.isnan(codes)
    counts, means, squares = _Moments.of(
        np.unique_inverse(codes[has_level]).inverse_indices, values[has_level]
    )
    n_values, within = counts.sum(axis=0), squares.sum(axis=0)
    offsets = means - (counts * means).sum(axis=0) / n_values
    total = within + (counts * offsets**2).sum(axis=0)
    shares = 1 - (within / (n_values - (counts > 0).sum(axis=0))) / (total / (n_values - 1))
    is_enough = shares > (_LEAST_EXPLAINED_BY_NUMBERS if is_number else _LEAST_EXPLAINED)
    if is_number:  # a measurement's neighbouring values have like means, and codes do not
        roughness = np.square(np.diff(means, axis=0)).mean(axis=0)
        is_enough &= roughness > np.square(offsets).mean(axis=0)
    return np.where(is_enough, shares, 0)


def _medians(places: Array, values: Array) -> Array:
    """By level and column. NaN where a level has no value."""
    sizes, medians = np.bincount(places), []
    for own in values.T:
        n_present = np.bincount(places, ~np.isnan(own)).astype(np.intp)
        medians.append(own[np.lexsort((own, places))][np.cumsum(sizes) - sizes + n_present // 2])
    return np.transpose(medians)


def _fitted(
    cells: Array, column: int, columns: Array, floors: Array
) -> tuple[Baselines | None, Array]:
    (rows,) = (~np.isnan(cells[:, column])).nonzero()
    levels, places = np.unique_inverse(cells[rows, column])
    values = _on_scale(cells[np.ix_(rows, columns)], floors)
    medians = _medians(places, values)
    spreads = _DEVIATIONS_PER_MAD * _medians(places, np.abs(values - medians[places]))
    # A column that is mostly constant within a level only describes it.
    varies = (spreads > 1e-100).sum(axis=0) > len(levels) / 2
    if not varies.any():
        return None, cells
    columns, floors, values = columns[varies], floors[varies], values[:, varies]
    medians, spreads = medians[:, varies], spreads[:, varies]

    # Faults in the history are pulled in, so that they move no baseline far.
    usual_spread = np.nanmedian(spreads, axis=0)
    reach = _CLIPPED_DEVIATIONS * np.maximum(spreads, usual_spread)[places]
    clipped = values.clip(medians[places] - reach, medians[places] + reach)
    moments = _Moments.of(places, clipped)
    overall = np.nanmean(medians, axis=0), np.nanvar(medians, axis=0), usual_spread**2
    with_new_level = _Moments(*(np.vstack([it, np.zeros(len(columns))]) for it in moments))
    baselines = Baselines(column, levels, columns, floors, *with_new_level.predictive(*overall))
    centres, scales = moments.without(places, clipped).predictive(*overall)
    adjusted = baselines(cells)
    adjusted[np.ix_(rows, columns)] = (values - centres) / scales
    return baselines, adjusted
