"""Find the values of a numeric column that may mean something else than their neighbours do.

Codes such as 9999 or -7, infinities, a heap at 0 and a far group of rows each get a bin of their
own, and a basis function for just that bin. They keep their place in the order, so to take an
ordinary value for a special one costs only a parameter. The rules use no unit and no origin.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array

# These are heuristics, set so that smooth and heavy-tailed samples hardly ever have a special
# value.
_NEIGHBOURS = 5  # the values on one side that a gap or a weight is compared with
_GAP_RATIO = 1.5  # a gap is wide if it is so many times the range of the neighbours beside it
_REPEATS = 3  # a value is repeated if it weighs so many rows, and a group has so many
_HEAP_RATIO = 6  # a heap weighs more than so many times the median of its neighbours
_MOST_CODES = 4  # at either end
_MOST_HEAPS = 4
_STANDING_OUT = 1.21  # a heap also weighs so many times the ninth heaviest value
_FEW_VALUES = 128  # with no more distinct values, each is taken to be repeated


class SpecialRun(NamedTuple):
    """The distinct values from `start` to before `stop`, which get one bin."""

    start: int
    stop: int
    is_code: bool  # if so, the empty stretch beside it belongs to the ordinary values


def special_runs(values: Array, weights: Array, weight_unit: float) -> list[SpecialRun]:
    """Return the special runs among a column's sorted distinct values, which have these weights.

    `weight_unit` is the weight of one observation.
    """
    n = len(values)
    first = int(np.isinf(values[0]) and n > 1)
    stop = n - int(np.isinf(values[-1]) and n > 1)
    runs = [SpecialRun(at, at + 1, False) for at in (*range(first), *range(stop, n))]
    values, weights = values[first:stop] / 2, weights[first:stop]  # so that no gap overflows
    n = len(values)
    if n <= _NEIGHBOURS + 1:
        return runs

    once = min(weights.min(), weight_unit)
    is_repeated = (weights >= _REPEATS * (1 - 1e-9) * once) | (n <= _FEW_VALUES)
    cumulative = np.cumsum(weights)
    lower, upper = values[np.searchsorted(cumulative, np.array([0.25, 0.75]) * cumulative[-1])]
    found = _far_runs(values, is_repeated, upper - lower)
    mirrored = _far_runs(-values[::-1], is_repeated[::-1], upper - lower)
    found += [SpecialRun(n - run.stop, n - run.start, run.is_code) for run in mirrored]
    found += [
        SpecialRun(heap, heap + 1, False)
        for heap in _heaps(weights)
        if not any(run.start <= heap < run.stop for run in found)
    ]
    return runs + [SpecialRun(first + run.start, first + run.stop, run.is_code) for run in found]


def _far_runs(values: Array, is_repeated: Array, interquartile_range: float) -> list[SpecialRun]:
    """Return the codes, or the group, that a wide gap sets apart at the low end."""
    n_outer = max(min(len(values) // 20, 1000), min(_MOST_CODES, len(values) - _NEIGHBOURS))
    gaps = np.diff(values[: n_outer + 1])
    ranges = values[_NEIGHBOURS : _NEIGHBOURS + n_outer] - values[1 : 1 + n_outer]
    for size in reversed((np.flatnonzero(gaps / _GAP_RATIO > ranges) + 1).tolist()):
        if size <= _MOST_CODES and is_repeated[:size].all():
            return [SpecialRun(at, at + 1, True) for at in range(size)]
        if size >= _REPEATS and gaps[size - 1] > interquartile_range > 0:
            return [SpecialRun(0, size, False)]
    return []


def _heaps(weights: Array) -> list[int]:
    """Return the indices of the heaviest values that far outweigh their neighbours."""
    least_ratio = _HEAP_RATIO * (1 + 1e-9)
    typical = np.median(weights[:: 1 + len(weights) // 1000])
    (candidates,) = (weights > least_ratio * typical).nonzero()
    order = np.argsort(-(weights[candidates] / typical).round(6), kind="stable")
    heaviest, others = np.split(candidates[order], [2 * _MOST_HEAPS])
    if len(others):  # where many values are heavy, as weighted rows make them, that is not special
        heaviest = heaviest[weights[heaviest] > _STANDING_OUT * weights[others[0]]]
    heaps = []
    for at in heaviest.tolist():
        around = sorted(weights[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1].tolist())
        if weights[at] > least_ratio * around[len(around) // 2]:
            heaps.append(at)
    return heaps[:_MOST_HEAPS]
