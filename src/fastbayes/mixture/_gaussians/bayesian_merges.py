"""Merge a variational mixture's spare components, for as long as that raises its bound.

Two components that share one group fade into one only over thousands of iterations if the rows are
many, and sometimes never. Merging them is the move of Hughes and Sudderth (2013).
"""

from collections.abc import Callable

import numpy as np

from ..._em.loop import Limits, Run
from ..._em.steps import expect
from ..._estimator.arguments import generator_for
from ..._families.gaussians.variational import Posterior
from ..._parallel import Block
from .moves import overlapping_pairs
from .training import Training

Climb = Callable[[Posterior, Limits], Run[Posterior]]

# Between merges the run need only be near its optimum: a spare component costs tens of nats.
_NEARLY, _AFTER_A_MERGE = Limits(max_iter=30, tol=0.1), Limits(max_iter=12, tol=0.5)
_SAMPLED_ROWS, _PAIRS_TRIED = 4096, 4
_FADED = 0.1  # rows. A component with less needs no merge.


def with_spares_merged(
    data: Training, start: Posterior, climb: Climb, limits: Limits
) -> Run[Posterior]:
    """A run to the optimum, at which no merge that was tried gains."""
    sample = data.source.sample(_SAMPLED_ROWS, generator_for(0))
    nearly = _NEARLY._replace(max_iter=min(_NEARLY.max_iter, limits.max_iter))
    best, is_final = climb(start, nearly), False
    while True:
        merged = _better_merge(data, sample, best, climb, limits.max_iter)
        if merged is None and is_final:
            return best
        is_final = merged is None
        best = climb((merged or best).model.family, limits if is_final else nearly)


def _better_merge(
    data: Training, sample: Block, best: Run[Posterior], climb: Climb, max_iter: int
) -> Run[Posterior] | None:
    pairs = overlapping_pairs(best.model, sample, best.model.family.counts > _FADED)[:_PAIRS_TRIED]
    if not pairs:
        return None
    found, family = expect(data.source, best.model), best.model.family
    limits = _AFTER_A_MERGE._replace(max_iter=min(_AFTER_A_MERGE.max_iter, max_iter))
    for first, second in pairs:
        weight, (means, squares) = found.weight.copy(), map(np.copy, found.statistics)
        # Chan's formula, with the second's rows given to the first.
        shift = (means[second] - means[first])[None]
        step = shift * weight[second] / (weight[first] + weight[second])
        between = family.kind.products(weight[first] * step, shift)[0]
        means[first] += step[0]
        weight[first], weight[second] = weight[first] + weight[second], 0
        # Breaking a stick favours the earlier components, so the largest come first.
        order = np.argsort(-weight, kind="stable")
        if family.kind.is_shared:
            squares[0] += between
        else:
            squares[first], squares[second] = squares[first] + squares[second] + between, 0
            squares = squares[order]
        trial = climb(family.estimate(weight[order], (means[order], squares)), limits)
        if _earned(trial, data) > _earned(best, data) + limits.tol:
            return trial
    return None


def _earned(run: Run[Posterior], data: Training) -> float:
    family = run.model.family
    return run.lower_bound - data.weight * family.unearned(family.counts / family.counts.sum())
