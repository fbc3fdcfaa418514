"""Give the columns' terms the shapes that the user asks for: few bins, or one direction.

Both start from a fit without those limits. Its scores are replaced by the nearest that have the
shape, by least squares weighted with each bin's information. The new axes are then fitted afresh.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from .._types import Array
from .axes import TrainingAxis

# Levels with fewer observations are pooled before any are grouped by their scores. With so few
# rows, a level's own labels would decide its group, and the group would then overfit.
_RARE_LEVEL = 30
_MOST_GROUPED_LEVELS = 256  # the others count as rare too, which bounds the time
# A merged bin of numbers needs this many observations, or this share of all if that is fewer. The
# score of a smaller bin would be too uncertain for a published card.
_FEWEST_IN_A_BIN = 20
_SMALL_SHARE = 0.02
# Where the scores are flat, this small a slope over the bins makes the merged ones even.
_TIE_SLOPE = 1e-4


def in_direction(scores: Array, information: Array, direction: int) -> Array:
    """Return the nearest scores that never fall, for a direction of 1, or never rise, for -1.

    `scores` has the shape (n_bins, 1). A direction of 0 leaves them as they are.
    """
    if not direction:
        return scores
    nearest = isotonic_regression(scores[:, 0], weights=information, increasing=direction > 0)
    return nearest.x[:, None]


def merged(
    fine: TrainingAxis, scores: Array, information: Array, max_bins: int, n_observations: float
) -> TrainingAxis:
    """Return an axis of at most `max_bins` bins, counting that of the missing values.

    The values always get two, because with one they would say nothing.
    `scores` has the shape (n_bins, width), for the bins of the values.
    """
    n_bins = max(max_bins - fine.axis.has_missing, 2)
    if fine.positions is not None and (fine.is_smooth or len(scores) > n_bins):
        ranks = np.cumsum(information) / information.sum()
        points = scores + _TIE_SLOPE * ranks[:, None]
        is_allowed = _large_enough_runs(fine, n_observations)
        return fine.regrouped(_best_runs(points, information, n_bins, is_allowed))
    if len(scores) <= n_bins:
        return fine

    # Levels come from the commonest down. Pool the rare ones, and sort by the scores' main axis.
    n_common = int(np.count_nonzero(fine.axis.value_shares * n_observations >= _RARE_LEVEL))
    last = min(max(n_common, n_bins - 1), _MOST_GROUPED_LEVELS)
    pool_of_bin = np.minimum(np.arange(len(scores)), last)
    weights = np.bincount(pool_of_bin, information)
    sums = [np.bincount(pool_of_bin, information * by_bin) for by_bin in scores.T]
    pooled = np.array(sums).T / weights[:, None]
    centred = pooled - np.average(pooled, axis=0, weights=weights)
    main_axis = np.linalg.svd(centred * np.sqrt(weights)[:, None], full_matrices=False).Vh[0]
    main_axis *= np.sign(main_axis[np.abs(main_axis).argmax()])  # an axis' sign is arbitrary
    order = np.argsort(centred @ main_axis, kind="stable")
    group_of_pool = np.empty(len(order), np.intp)
    group_of_pool[order] = _best_runs(pooled[order], weights[order], n_bins)
    return fine.regrouped(group_of_pool[pool_of_bin])


def _large_enough_runs(fine: TrainingAxis, n_observations: float) -> Array:
    """Mark, by start and stop, the runs of bins that have enough rows or are one special value."""
    shares = fine.axis.value_shares
    share_before = np.append(0, np.cumsum(shares))
    least_share = min(_FEWEST_IN_A_BIN / n_observations, _SMALL_SHARE * share_before[-1])
    is_allowed = share_before[None, :] - share_before[:, None] >= least_share * (1 - 1e-9)
    for special_bin in fine.special:
        is_allowed[special_bin, special_bin + 1] = True
    return is_allowed


def _best_runs(
    points: Array, weights: Array, n_runs: int, is_allowed: Array | bool = True
) -> Array:
    """Cut a sequence of weighted points into runs, with the least squared error (Fisher, 1958).

    Returns each point's run. There are fewer than `n_runs` if `is_allowed`, which is by start and
    stop, leaves no better way. A run's squared error is Σ w ‖x‖² - ‖Σ w x‖² / Σ w, and the first
    part is the same for all cuts.
    """
    n = len(points)
    points = points - np.average(points, axis=0, weights=weights)
    weight_before = np.append(0, np.cumsum(weights))
    run_weights = weight_before[None, :] - weight_before[:, None]  # by start and stop
    gains = np.zeros(run_weights.shape)
    for coordinates in points.T:
        sum_before = np.append(0, np.cumsum(weights * coordinates))
        gains += np.square(sum_before[None, :] - sum_before[:, None])
    is_run = np.triu(np.ones(gains.shape, bool), 1) & is_allowed
    gains = np.where(is_run, gains / np.maximum(run_weights, 1e-300), -np.inf)
    np.fill_diagonal(gains, 0)  # a run may be empty

    best = gains[0]  # for the points before each stop, in the runs so far
    last_starts = []
    for _ in range(min(n_runs, n) - 1):
        totals = best[:, None] + gains
        last_starts.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    starts_a_run = np.zeros(n + 1, np.intp)
    stop = n
    for starts in reversed(last_starts):
        stop = starts[stop]
        starts_a_run[stop] = 1
    return np.append(0, np.cumsum(starts_a_run[1:n]))
