"""Find the pairs of columns whose counts the additive model gets most wrong."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import numpy as np

from .._kernels import float64
from .._types import Array
from .cells import Counting, Grid
from .shrinkage import log_bayes_factors

_VARIANCES = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1])
_CELLS_AT_ONCE = 2**16  # values, which stay in cache
_LEAST_EVIDENCE = 1.5  # beyond the logarithm of the number of candidates


class Pair(NamedTuple):
    log_bayes_factor: float
    variance: float  # of its coefficients
    axes: tuple[int, int]


def best_pairs(rows: Counting, grid: Grid, table: Array, bases: dict[int, Any]) -> list[Pair]:
    """Those that stand out from chance, best first, among the axes that have bases."""
    found: list[Pair] = []
    for pairs in _batches(list(combinations(bases, 2)), grid.sizes, table.shape[1]):
        counted = Grid(grid.sizes, np.array(pairs))
        firsts, seconds = ([bases[pair[side]] for pair in pairs] for side in (0, 1))
        expansion = float64.Expansion(firsts, seconds)
        expected, variances = rows.expected(grid, table, counted, True)[1]
        evidence = expansion.project(rows.observed(counted) - expected)
        curvature = expansion.project(variances, True)
        sizes = np.array([len(bases[first]) * len(bases[second]) for first, second in pairs])
        each = [log_bayes_factors(evidence, curvature, variance) for variance in _VARIANCES]
        factors = np.add.reduceat(each, np.cumsum(sizes) - sizes, axis=1)
        found += map(Pair, factors.max(0).tolist(), _VARIANCES[factors.argmax(0)].tolist(), pairs)
    least = _LEAST_EVIDENCE + log(max(len(found), 1))
    return sorted((it for it in found if it[0] > least), key=lambda it: -round(it[0], 6))


def _batches(pairs: Sequence[tuple[int, int]], sizes: Array, width: int) -> Iterator[list[Any]]:
    batch, size = [], 0
    for pair in pairs:
        batch.append(pair)
        size += int(sizes[pair[0]] * sizes[pair[1]]) * width
        if size >= _CELLS_AT_ONCE or pair is pairs[-1]:
            yield batch
            batch, size = [], 0
