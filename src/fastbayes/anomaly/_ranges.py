"""What each column usually holds, and the values that no normal row had."""

from typing import Any, NamedTuple

import numpy as np

from .._record import Record, saved
from .._types import Array

_FEWEST_DISTINCT, _TAIL_SHARE = 10, 0.05
_WILD_JUMP = 4  # a value is wild if it is so many times as far out as the one before it
_LEAST_REACH, _LEAST_SIDE = 0.75, 1e-3


class Usual(NamedTuple):
    """Of each column, without its wild values. They are NaN where it has none."""

    low: Array
    next_low: Array
    median: Array
    next_high: Array
    high: Array
    scale: Array  # 0 for a constant

    @staticmethod
    def of(ordered: Array) -> "Usual":
        """From each column's sorted values, with NaN last."""
        return Usual(*np.transpose([_usual(values) for values in ordered]))


def _usual(ordered: Array) -> list[float]:
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    if not len(ordered):
        return [np.nan] * len(Usual._fields)
    # By distinct values, so that a sentinel is as wild however often it comes.
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(distinct) >= _FEWEST_DISTINCT:
        low, high = -_tame_end(-distinct[::-1]), _tame_end(distinct)
        ordered = ordered[np.searchsorted(ordered, low) : np.searchsorted(ordered, high, "right")]
    median, step = ordered[len(ordered) // 2], int(len(ordered) > 1)
    size = max(ordered[-1] / 2 - median / 2, median / 2 - ordered[0] / 2)
    scale = size and size * float(np.std((ordered / 2 - median / 2) / size))
    return [ordered[0], ordered[step], median, ordered[-1 - step], ordered[-1], 2 * scale]


def _tame_end(distinct: Array) -> float:
    tail = distinct[-2 - int(_TAIL_SHARE * len(distinct)) :]
    distances = tail / 2 - distinct[len(distinct) // 4] / 2
    is_wild = np.append(distances[1:] / _WILD_JUMP > distances[:-1], True)
    return float(tail[is_wild.argmax()])


def float32_blur(values: Array) -> Array:
    """float32 blurs a fraction, but a whole number may be a date or a code."""
    return 2e-7 * np.abs(values) * (values != np.round(values))


class Fences(Record):
    """A value beyond one is an alarm by itself: far out of range, a changed constant, or a new
    level. Each kind is fenced only as closely as the training rows, left out in turn, allow."""

    lowest: Array = saved("lowest_allowed", "d")
    highest: Array = saved("highest_allowed", "d")

    def crossings(self, cells: Array) -> Array:
        """How many each row has."""
        beyond = (cells < self.lowest) | (cells > self.highest)
        return beyond.sum(axis=1) if beyond.any() else np.zeros(len(cells), np.intp)


@np.errstate(all="ignore")
def fences_for(cells: Array, usual: Usual, n_levels: Array, rate: float) -> tuple[Fences, Array]:
    """And the rows that would cross them, were they new. `n_levels` is 0 for numbers."""
    allowed, words = max(int(rate / 3 * len(cells)), 1), n_levels > 0
    least = _LEAST_SIDE * (usual.high - usual.low)
    below, above = np.maximum([usual.median - usual.low, usual.high - usual.median], least)
    # How far out of the others' range each value is, in that range's own side.
    inner = _LEAST_SIDE * (usual.next_high - usual.next_low)
    sides = np.maximum([usual.median - usual.next_low, usual.next_high - usual.median], inner)
    reach = np.fmax((usual.next_low - cells) / sides[0], (cells - usual.next_high) / sides[1])
    reach[:, words] = 0
    is_constant = ~words & (usual.next_low == usual.next_high)
    changes = (reach[:, is_constant] > 0).any(axis=1)
    reach = np.fmax.reduce(reach[:, ~is_constant], axis=1, initial=0)
    factor = max(np.sort(reach)[-min(allowed + 1, len(reach))], _LEAST_REACH)
    lowest = usual.low - factor * below - float32_blur(usual.low)
    highest = usual.high + factor * above + float32_blur(usual.high)
    is_open = words | (is_constant & (changes.sum() > allowed))
    lowest[is_open], highest[is_open] = -np.inf, np.inf
    closed, novelties = _closed_columns(cells, n_levels, allowed)
    highest[closed] = n_levels[closed] - 0.5  # an unseen level has the next code
    crosses = (reach > factor) | (changes & (changes.sum() <= allowed)) | novelties
    return Fences(lowest, highest), crosses


def _closed_columns(cells: Array, n_levels: Array, allowed: int) -> tuple[Any, Array]:
    """The categorical ones that seldom bring a new level; and the rows whose level is alone."""
    columns = np.flatnonzero(n_levels)
    is_alone = np.zeros((len(columns), len(cells)), bool)
    for own, codes, unseen in zip(is_alone, cells.T[columns], n_levels[columns], strict=True):
        is_unseen = codes == unseen
        codes = np.nan_to_num(codes, nan=-1).astype(np.intp) + 1
        # Where levels that occur once have been dropped, one of a pair would go the same way.
        own[:] = is_unseen | ((np.bincount(codes)[codes] <= 1 + is_unseen.any()) & (codes > 0))
    counts = is_alone.sum(axis=1)
    # Those with none may have had luck, so they are closed only together with those that have one.
    for most in np.unique(np.maximum(counts, 1))[::-1]:
        if (rows := is_alone[counts <= most].any(axis=0)).sum() <= allowed:
            return columns[counts <= most], rows
    return columns[:0], np.zeros(len(cells), bool)
