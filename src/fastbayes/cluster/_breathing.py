"""Breathing k-means (Fritzke, 2020), which refines a clustering that has converged.

A breath adds a few centres to the clusters with the largest errors, runs Lloyd's algorithm, removes
as many of the least useful centres, and runs it again. A breath that lowers the inertia is kept,
and one that gains little or nothing makes the next ones shallower.

Unlike the other moves of centres (see `_utility`), this estimates no gain in advance. It tests each
move by running Lloyd's algorithm, so it takes the most passes.
"""

from collections.abc import Callable

import numpy as np

from .._families.centroids import Centroids
from .._parallel import Block, Source
from .._types import Array
from ._exact.state import Clustering
from ._stochastic.search import ApproximateSearch
from ._utility import least_useful

# Runs Lloyd's algorithm from some centres, for up to so many iterations.
RunLloyd = Callable[[Array, int], Clustering]

# The numbers of centres that a breath adds and removes. Each is used until a breath fails.
_DEPTHS = (5, 4, 3, 2, 1, 1)
# A breath fails unless it lowers the inertia by this share. A heuristic, against endless breaths.
_MIN_GAIN = 1e-4
# A new centre starts this share of its cluster's radius from the old one, just to break the tie.
_OFFSET_SHARE = 0.01
# A breath shows its worth long before it converges, so its two runs are cut short. Heuristics.
_ITERATIONS_IN = 8
_ITERATIONS_OUT = 25
# About so many values of the rows are searched at a time, which limits the memory for the results.
_VALUES_AT_ONCE = 2**22


def breathe(
    source: Source,
    start: Clustering,
    run_lloyd: RunLloyd,
    max_iter: int,
    random: np.random.RandomState,
) -> Clustering:
    """Return a clustering with a lower inertia than `start`, or `start` if no breath finds one."""
    k = len(start.errors)
    best = start
    for max_depth in _DEPTHS:
        depth = min(max_depth, k, source.n_weighted_rows - k)
        while depth and k > 1 and best.inertia:
            larger = run_lloyd(_breathe_in(best, depth, random), min(_ITERATIONS_IN, max_iter))
            centres = _breathe_out(source, larger.centroids, depth)
            trial = run_lloyd(centres, min(_ITERATIONS_OUT, max_iter))
            has_gained = trial.inertia < best.inertia * (1 - _MIN_GAIN)
            if trial.inertia < best.inertia:
                best = trial
            if not has_gained:
                break
    return start if best is start else run_lloyd(best.centroids.centres, max_iter)


def _breathe_in(clustering: Clustering, count: int, random: np.random.RandomState) -> Array:
    """Return the centres, with a new one beside each of the `count` with the largest errors."""
    centres = clustering.centroids.centres
    d = centres.shape[1]
    worst = np.argsort(-clustering.errors, kind="stable")[:count]
    mean_errors = clustering.errors[worst] / np.maximum(clustering.weights[worst], 1e-300)
    deviations = np.sqrt(mean_errors / d)  # in one column
    offsets = _OFFSET_SHARE * deviations[:, None] * random.standard_normal((count, d))
    return np.concatenate([centres, centres[worst] + offsets], dtype=centres.dtype)


def _breathe_out(source: Source, centroids: Centroids, count: int) -> Array:
    """Return the centres without the `count` least useful ones."""
    centres = centroids.centres
    utilities = source.apply(_measure_utilities, ApproximateSearch(centres))
    removed = least_useful(centres, utilities, np.ones(len(centres), bool), count, source.n_threads)
    return np.delete(centres, removed, axis=0)


def _measure_utilities(part: Block, search: ApproximateSearch) -> Array:
    """Return the utility of each of the search's centres, over all rows of a partition."""
    k = len(search.centres)
    length = 1 + _VALUES_AT_ONCE * part.n_rows // (part.size + part.n_rows)
    utilities = np.zeros(k)
    for start in range(0, part.n_rows, length):
        rows = part.block(slice(start, start + length), part.n_threads)
        labels, margins = search(rows)
        if rows.weights is not None:
            margins = margins * rows.weights
        utilities += np.bincount(labels, margins, k)
    return utilities
