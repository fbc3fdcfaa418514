"""Decide which centres are worth moving elsewhere.

Lloyd's algorithm only moves a centre a little at a time, so it can leave centres where they are of
little use. A centre's utility is how much the inertia would grow if its rows had to go to their
second nearest centres. Several methods move centres of low utility, each at another point of a fit:

- `_exact.lloyd` refills an empty cluster with a far row, within an iteration.
- `_stochastic.running_centres.Revival` splits elongated clusters between mini-batches, from
  estimates alone.
- `_stochastic.relocation` repairs the result of mini-batches with exact passes. It fills empty
  clusters, and splits wide clusters.
- `_breathing` refines a converged clustering, and tests each move by running Lloyd's algorithm.

An empty cluster's centre has no utility, so it can always go. The other methods choose the centres
to take with the functions here, and differ in where they put them.
"""

import numpy as np

from .._families.centroids import Centroids
from .._types import Array


def least_useful(
    centres: Array, utilities: Array, may_move: Array, count: int, n_threads: int | None
) -> Array:
    """Return the indices of up to `count` centres that can go together, the least useful first.

    Two centres that are close both have a low utility, but only as long as the other is there. So
    when a centre is taken, its nearest neighbour is frozen in place (Fritzke, 2020). Only the
    centres that `may_move` marks are considered.
    """
    (candidates,) = may_move.nonzero()
    # Each centre that is taken freezes at most one other, so twice the count is enough.
    candidates = candidates[np.argsort(utilities[candidates], kind="stable")[: 2 * count]]
    if not len(candidates):
        return candidates

    points = centres[candidates]
    between_candidates = Centroids(points).distances(points, n_threads)
    other_centres = np.delete(centres, candidates, axis=0)
    if len(other_centres):
        others = Centroids(other_centres)
        to_others = np.sqrt(others.squared_errors(points, others.nearest(points, n_threads)))
    else:
        to_others = np.full(len(candidates), np.inf)

    is_taken = np.zeros(len(candidates), bool)
    is_frozen = np.zeros(len(candidates), bool)
    for candidate, distances in enumerate(between_candidates):
        if count and not is_frozen[candidate]:
            is_taken[candidate] = True
            count -= 1
            distances[is_taken] = np.inf
            if distances.min() < to_others[candidate]:  # its nearest neighbour is a candidate too
                is_frozen[distances.argmin()] = True
    return candidates[is_taken]


def profitable_moves(
    movers: Array, utilities: Array, targets: Array, gains: Array
) -> tuple[Array, Array]:
    """Pair centres with places to go, in order, and keep the pairs that gain more than they lose.

    `movers` indexes `utilities`, the least useful first. `targets` indexes `gains`, the best first.
    Returns the movers and the targets of the pairs that are kept.
    """
    n_pairs = min(len(movers), len(targets))
    movers, targets = movers[:n_pairs], targets[:n_pairs]
    is_profitable = utilities[movers] < gains[targets]
    return movers[is_profitable], targets[is_profitable]
