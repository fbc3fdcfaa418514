"""Find the pairs of columns whose counts the additive model predicts worst.

For each candidate pair, the residual counts (observed less expected) in its cells give the slope
and curvature of the log-likelihood in the coefficients that its term would have. Those give a Bayes
factor for adding the term, so no candidate has to be fitted.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import log
from typing import NamedTuple

import numpy as np

from .._kernels import float64
from .._types import Array
from .cells import BinnedRows, CellLayout
from .shrinkage import log_bayes_factors, sum_by_group

# The prior variances that are tried for a pair's coefficients: a heuristic, wide range.
_VARIANCES = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1])
_SCORES_IN_A_PASS = 2**16  # about so many are counted at once, so that they stay in cache
# A pair's log Bayes factor must exceed the log of the number of candidates by a margin.
_LOG_MARGIN = 1.5  # a heuristic


class CandidatePair(NamedTuple):
    """Two axes, and the evidence for giving them a term."""

    log_bayes_factor: float
    variance: float  # the prior variance of its coefficients that gives that factor
    axes: tuple[int, int]


def best_pairs(
    rows: BinnedRows, layout: CellLayout, table: Array, bases: dict[int, float64.Basis]
) -> list[CandidatePair]:
    """Return the pairs that stand out from chance, best first.

    `layout` and `table` are the present model's. `bases` has the axes that may be paired.
    """
    all_pairs = list(combinations(bases, 2))
    candidates: list[CandidatePair] = []
    for pairs in _in_batches(all_pairs, layout.axis_sizes, width=table.shape[1]):
        candidates += _score_pairs(rows, layout, table, bases, pairs)
    threshold = _LOG_MARGIN + log(max(len(candidates), 1))
    chosen = [pair for pair in candidates if pair.log_bayes_factor > threshold]
    # The factors are rounded, so that their last bits cannot decide a tie.
    return sorted(chosen, key=lambda pair: -round(pair.log_bayes_factor, 6))


def _score_pairs(
    rows: BinnedRows,
    layout: CellLayout,
    table: Array,
    bases: dict[int, float64.Basis],
    pairs: list[tuple[int, int]],
) -> Iterator[CandidatePair]:
    """Count the cells of some pairs together, and give each pair its best Bayes factor."""
    counted = CellLayout(layout.axis_sizes, np.array(pairs))
    first_bases = [bases[first] for first, _ in pairs]
    second_bases = [bases[second] for _, second in pairs]
    expansion = float64.Expansion(first_bases, second_bases)

    _, (expected, variances) = rows.expected_counts(layout, table, counted, with_variances=True)
    slope = expansion.project(rows.observed_counts(counted) - expected)
    curvature = expansion.project(variances, squared=True)

    by_coefficient = [log_bayes_factors(slope, curvature, variance) for variance in _VARIANCES]
    pair_sizes = np.array([len(bases[first]) * len(bases[second]) for first, second in pairs])
    factors = sum_by_group(np.array(by_coefficient), pair_sizes)  # by variance and pair
    best_factors = factors.max(axis=0).tolist()
    best_variances = _VARIANCES[factors.argmax(axis=0)].tolist()
    return map(CandidatePair, best_factors, best_variances, pairs)


def _in_batches(
    pairs: Sequence[tuple[int, int]], axis_sizes: Array, width: int
) -> Iterator[list[tuple[int, int]]]:
    """Split the pairs into runs that have about `_SCORES_IN_A_PASS` scores."""
    batch = []
    n_scores = 0
    for first, second in pairs:
        batch.append((first, second))
        n_scores += int(axis_sizes[first] * axis_sizes[second]) * width
        if n_scores >= _SCORES_IN_A_PASS:
            yield batch
            batch = []
            n_scores = 0
    if batch:
        yield batch
