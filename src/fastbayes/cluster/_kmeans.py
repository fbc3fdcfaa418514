from dataclasses import field
from functools import partial
from itertools import starmap
from typing import Any, Literal

import numpy as np

from .._em.loop import best_of
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Positive, Seed, generator_for
from .._estimator.base import estimator
from .._feedback import progress_bar, warn
from .._parallel import Source
from .._types import Array
from ._base import BaseKMeans, Init, Metric
from ._breathing import breathe
from ._exact.lloyd import lloyd
from ._exact.state import Clustering
from ._stochastic.approximate import approximate, is_worthwhile
from ._survey import mean_variance


@estimator
class KMeans(BaseKMeans):
    """Find the centres that make the rows' squared distances to their nearest one least.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How the centres start. A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and for a
        callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run ends once the centres' squared shifts add up to no more than this times the
        columns' mean variance.
    verbose : int, default=0
        If positive, a progress bar is shown.
    random_state : int or RandomState, default=None
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan", "approximate"}, default="lloyd"
        The first two give the plain iteration's clustering, and skip work by bounds where that
        pays. "approximate" seeks the lowest cost in `n_passes`, from mini-batches. It starts
        from random rows in place of k-means++, and has no use for `max_iter` and `tol`.
    n_passes : float, default=3
        For "approximate": about how many times it reads the rows, before it labels them.
    refine : bool, default=False
        Whether to look for a better optimum, by moving centres from where they help least to
        where the error is largest.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", only the rows' directions count, and the centres have length 1.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Assign it to load centres, on a fitted or an unfitted model.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the squared distances to the nearest centre, or of 1 - cosine.
    n_iter_ : int
    """

    n_clusters: Count = field(default=8, kw_only=False)
    init: Init = "k-means++"
    n_init: Count | Auto = "auto"
    max_iter: Count = 300
    tol: NonNegative = 1e-4
    verbose: Natural | bool = 0
    random_state: Seed = None
    copy_x: bool = True
    algorithm: Literal["lloyd", "elkan", "approximate"] = "lloyd"
    n_passes: Positive = 3
    refine: bool = False
    metric: Metric = "euclidean"
    n_threads: Count | None = None

    def _cluster(self, source: Source) -> tuple[Clustering, dict[str, Any]]:
        if self.algorithm == "elkan" and self.n_clusters == 1:
            message = "algorithm='elkan' has nothing to skip with a single cluster."
            warn(message, RuntimeWarning)
        random, unit = generator_for(self.random_state), self.metric == "cosine"
        is_rough = self.algorithm == "approximate" and is_worthwhile(source, self.n_clusters)
        needs_tolerance = self.tol and (self.refine or not is_rough)
        tolerance = self.tol * mean_variance(source) if needs_tolerance else 0

        def run(title: str, centres: Array) -> Clustering:
            if is_rough:
                bar = self.verbose, title
                return approximate(source, centres, self.n_passes, unit, random, bar)
            if not self.verbose:
                return lloyd(source, centres, self.max_iter, tolerance, None, unit)
            with progress_bar(self.verbose, title, self.max_iter, "shift") as report:
                return lloyd(source, centres, self.max_iter, tolerance, report, unit)

        best = best_of(starmap(run, self._starts(source, random, not is_rough)), _beats)
        if self.refine:
            converge = partial(lloyd, source, tolerance=tolerance, unit=unit)
            best = breathe(source, best, converge, self.max_iter, random)
        return best, {}


def _beats(run: Clustering, other: Clustering) -> bool:
    return run.inertia < other.inertia and not _same_groups(run, other)


def _same_groups(run: Clustering, other: Clustering) -> bool:
    """Whether the clusters differ only in their numbering, and so in cost only by rounding."""
    if run.labels is None or other.labels is None:
        return bool(np.isclose(run.inertia, other.inertia, 1e-10, 0))
    numbering = np.empty(len(run.centroids.centres), np.int32)
    numbering[run.labels] = other.labels
    is_finer = np.count_nonzero(run.weights) > np.count_nonzero(other.weights)
    return not is_finer and np.array_equal(numbering[run.labels], other.labels)
