"""Breathing k-means (Fritzke, 2020): add centres where the error is largest, and then remove
those that help least. A breath that lowers the cost is kept, and one that does not makes the
next ones shallower."""

from collections.abc import Callable

import numpy as np

from .._families.centroids import Centroids
from .._parallel import Source
from .._types import Array
from ._lloyd import Clustering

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
            trial = lloyd(
                _breathe_out(source, larger.centroids, depth), min(_ITERATIONS_OUT, max_iter)
            )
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
    """A centre that goes leaves its rows to its neighbour, so that one has to stay."""
    centres = centroids.centres
    centroids.prepare(source.X)
    utility = source.map_reduce(_block_utility, centroids, cost=1.5 * centroids.cost(source.X))
    kept, needed = np.ones(len(centres), bool), np.zeros(len(centres), bool)
    for _ in range(count):
        least = np.argmin(np.where(kept & ~needed, utility, np.inf))
        kept[least] = False
        gaps = np.subtract(centres, centres[least], dtype=np.float64)
        needed[np.argmin(np.where(kept, np.einsum("ij,ij->i", gaps, gaps), np.inf))] = True
    return centres[kept]


def errors_and_losses(block: Source, centroids: Centroids) -> tuple[Array, Array, Array]:
    """Each row's label, its cost, and what it would add by going to its second nearest centre."""
    labels, nearest, second = centroids.two_nearest(block.X)
    errors, seconds = np.square([nearest, second], dtype=np.float64)
    weights = 1 if block.weights is None else block.weights
    return labels, errors * weights, (seconds - errors) * weights


def _block_utility(block: Source, centroids: Centroids) -> Array:
    labels, _, losses = errors_and_losses(block, centroids)
    return np.bincount(labels, losses, len(centroids.centres))
