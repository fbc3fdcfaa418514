"""Lloyd's iteration, from some centres until it converges."""

from typing import NamedTuple

from .._families.centroids import Centroids
from .._parallel import Source
from .._progress import Report
from .._types import Array
from ._iteration import Iteration, new_run
from ._passes import errors_of, last_labels
from ._shortcuts import held_rows, keeps_products
from ._sparse import SparseIteration


class Clustering(NamedTuple):
    centroids: Centroids
    labels: Array | None  # None if the rows are on other machines
    errors: Array  # by cluster, like the weights
    weights: Array
    n_iter: int

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


def clustering(source: Source, centroids: Centroids, n_iter: int, run: bytes = b"") -> Clustering:
    errors, weights = source.apply(errors_of, run or new_run(), centroids)
    return Clustering(centroids, last_labels(source), errors, weights, n_iter)


def lloyd(
    source: Source,
    centres: Array,
    max_iter: int,
    tolerance: float,
    report: Report | None = None,
    unit: bool = False,
) -> Clustering:
    """Iterate until no row moves, or the centres' squared shifts add up to at most `tolerance`.

    With `unit`, the centres are kept at length 1.
    """
    centroids, k = Centroids(centres), len(centres)
    kernels = centroids.kernels(source.X)
    is_plain = not (unit or report) and kernels.dtype == centres.dtype
    held = held_rows(source, kernels, k) if is_plain else None
    if held and (outcome := held.lloyd(centres, min(max_iter, 2**31 - 1), tolerance)):
        return Clustering(Centroids(outcome[0]), *outcome[1:])
    way = SparseIteration if keeps_products(source, k) else Iteration
    iteration, n_iter = way(source, centroids, unit), 0
    while True:
        shift, moved = iteration.step()
        n_iter += 1
        if report:
            report(shift)
        if not moved or shift <= tolerance or n_iter == max_iter:
            return clustering(source, iteration.centroids(), n_iter, iteration.run)
