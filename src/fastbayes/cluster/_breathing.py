"""Breathing k-means (Fritzke, 2020): add centres where the error is largest, and then remove
those that help least. A breath that lowers the cost is kept, and one that does not makes the
next ones shallower."""

from collections.abc import Callable

import numpy as np

from .._families.centroids import Centroids
from .._parallel import Source
from .._types import Array
from ._exact.state import Clustering
from ._stochastic.search import RoughSearch, losses_of

Lloyd = Callable[[Array, int], Clustering]  # from some centres, up to so many iterations

_DEPTHS = (5, 4, 3, 2, 1, 1)
_LEAST_GAIN = 1e-4
_SPLIT = 0.01  # a new centre's distance from the old, as a share of that cluster's radius
_ITERATIONS_IN, _ITERATIONS_OUT = 8, 25  # a breath shows its worth long before it converges


def breathe(
    source: Source, best: Clustering, lloyd: Lloyd, max_iter: int, random: np.random.RandomState
) -> Clustering:
    k, start = len(best.errors), best
    for depth in _DEPTHS:
        depth = min(depth, k, source.n_weighted_rows - k)
        while depth and k > 1 and best.inertia:
            larger = lloyd(_breathe_in(best, depth, random), min(_ITERATIONS_IN, max_iter))
            smaller = _breathe_out(source, larger.centroids, depth)
            trial = lloyd(smaller, min(_ITERATIONS_OUT, max_iter))
            gained = trial.inertia < best.inertia * (1 - _LEAST_GAIN)
            best = min(best, trial, key=lambda run: run.inertia)
            if not gained:
                break
    return best if best is start else lloyd(best.centroids.centres, max_iter)


def _breathe_in(run: Clustering, count: int, random: np.random.RandomState) -> Array:
    centres, worst = run.centroids.centres, np.argsort(-run.errors, kind="stable")[:count]
    radii = np.sqrt(run.errors[worst] / np.maximum(run.weights[worst], 1e-300) / centres.shape[1])
    offsets = _SPLIT * radii[:, None] * random.standard_normal((count, centres.shape[1]))
    return np.concatenate([centres, centres[worst] + offsets], dtype=centres.dtype)


def _breathe_out(source: Source, centroids: Centroids, count: int) -> Array:
    centres = centroids.centres
    utility = source.apply(losses_of, RoughSearch(centres))
    gone = least_useful(centres, utility, np.ones(len(centres), bool), count, source.n_threads)
    return np.delete(centres, gone, axis=0)


def least_useful(
    centres: Array, utility: Array, may_go: Array, count: int, n_threads: int | None
) -> Array:
    """Up to so many centres. One that goes leaves its rows to its neighbour, so that one stays."""
    (listed,) = may_go.nonzero()
    listed = listed[np.argsort(utility[listed], kind="stable")[: 2 * count]]
    if not len(listed):
        return listed
    points, others = centres[listed], np.delete(centres, listed, axis=0)
    distances = Centroids(points).distances(points, n_threads)
    outside = np.full(len(listed), np.inf)
    if len(others):
        rest = Centroids(others)
        outside = np.sqrt(rest.squared_errors(points, rest.nearest(points, n_threads)))
    gone, needed = np.zeros(len(listed), bool), np.zeros(len(listed), bool)
    for at, line in enumerate(distances):
        if count and not needed[at]:
            gone[at], count = True, count - 1
            line[gone] = np.inf
            needed[line.argmin()] |= line.min() < outside[at]
    return listed[gone]
