"""Merge a variational mixture's spare components, for as long as that raises its bound.

Two components that share one group fade into one only over thousands of iterations if the rows are
many, and sometimes never. Merging them is the move of Hughes and Sudderth (2013).
"""

from collections.abc import Callable

import numpy as np

from ..._em.loop import Limits, Run
from ..._em.steps import Expectation, expect
from ..._estimator.arguments import generator_for
from ..._families.gaussians.variational import Posterior
from ..._parallel import Block
from .moves import overlapping_pairs
from .training import Training

# A function that runs variational EM from a start, to some limits.
RunEM = Callable[[Posterior, Limits], Run[Posterior]]

# Between merges the run need only be near its optimum: a spare component costs tens of nats.
_BETWEEN_MERGES = Limits(max_iter=30, tol=0.1)
# The short run by which a merge is judged. A heuristic that keeps a failed merge cheap.
_AFTER_A_MERGE = Limits(max_iter=12, tol=0.5)
# The rows on which overlaps are measured. A heuristic that limits the time.
_SAMPLED_ROWS = 4096
# The most overlapping pairs that are tried before giving up. A heuristic that limits the time.
_PAIRS_TRIED = 4
# A component with fewer rows than this has faded, and needs no merge.
_FADED_COUNT = 0.1


def run_with_merges(
    data: Training, start: Posterior, run_em: RunEM, limits: Limits
) -> Run[Posterior]:
    """Run to an optimum at which none of the merges that are tried gains."""
    sample = data.source.sample(_SAMPLED_ROWS, generator_for(0))
    loose_limits = _capped(_BETWEEN_MERGES, limits.max_iter)
    best = run_em(start, loose_limits)
    is_at_optimum = False
    while True:
        merged = _find_better_merge(data, sample, best, run_em, limits.max_iter)
        if merged is not None:
            best = run_em(merged.model.family, loose_limits)
            is_at_optimum = False
        elif not is_at_optimum:
            best = run_em(best.model.family, limits)
            is_at_optimum = True
        else:
            return best


def _capped(limits: Limits, max_iter: int) -> Limits:
    return limits._replace(max_iter=min(limits.max_iter, max_iter))


def _find_better_merge(
    data: Training, sample: Block, best: Run[Posterior], run_em: RunEM, max_iter: int
) -> Run[Posterior] | None:
    """Return a short run from the first merge that raises the bound, or None."""
    is_live = best.model.family.counts > _FADED_COUNT
    pairs = overlapping_pairs(best.model, sample, is_live)[:_PAIRS_TRIED]
    if not pairs:
        return None
    expectation = expect(data.source, best.model)
    limits = _capped(_AFTER_A_MERGE, max_iter)
    for first, second in pairs:
        trial = run_em(_merge(best.model.family, expectation, first, second), limits)
        if _fair_bound(trial, data) > _fair_bound(best, data) + limits.tol:
            return trial
    return None


def _merge(
    family: Posterior, expectation: Expectation[Posterior], first: int, second: int
) -> Posterior:
    """Return the posterior after all the second component's rows are given to the first."""
    weights = expectation.weight.copy()
    means, squares = map(np.copy, expectation.statistics)
    # The moments are joined by the formula of Chan, Golub and LeVeque (1979).
    shift = (means[second] - means[first])[None]
    step = shift * weights[second] / (weights[first] + weights[second])
    between = family.kind.products(weights[first] * step, shift)[0]
    means[first] += step[0]
    weights[first] += weights[second]
    weights[second] = 0
    # The stick-breaking prior favours the earlier components, so the largest come first.
    order = np.argsort(-weights, kind="stable")
    if family.kind.is_shared:
        squares[0] += between
    else:
        squares[first] = squares[first] + squares[second] + between
        squares[second] = 0
        squares = squares[order]
    return family.estimate(weights[order], (means[order], squares))


def _fair_bound(run: Run[Posterior], data: Training) -> float:
    """Return a run's bound, less what its components gain only by fitting rounded values."""
    family = run.model.family
    return run.lower_bound - data.weight * family.rounding_gain(family.counts / family.counts.sum())
