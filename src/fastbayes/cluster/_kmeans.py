"""The `KMeans` estimator, which runs the exact or the approximate fit from each start."""

from collections.abc import Iterable
from dataclasses import field
from functools import partial
from itertools import starmap
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import Columns, float_dtype
from .._data.batches import in_memory
from .._em.loop import best_of
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Positive, Seed, generator_for
from .._estimator.base import estimator
from .._feedback import progress_bar, warn
from .._parallel import Block, Source, for_each, thread_count
from .._types import Array, Data
from ._base import BaseKMeans, Metric
from ._breaks import best_clustering
from ._breathing import breathe
from ._exact.lloyd import lloyd
from ._exact.state import Clustering
from ._seeding.starts import Init
from ._sizes import LimitedStop, SizeLimits, limited_lloyd
from ._state import KMeansResult, KMeansState
from ._stochastic.approximate import approximate_kmeans, is_worthwhile
from ._survey import mean_variance

# Under limits on size, the approximate fit ends with exact steps. They stop once the inertia is
# within this share of that without limits, or a step gains under half of it. Each costs a pass.
_APPROXIMATE_SLACK = 0.015
# Under limits, one start in five on a town's houses ended over 10% too high. So there are several,
# while that takes only about a second.
_LIMITED_ROWS_OF_ALL_STARTS = 100_000


@estimator
class KMeans(BaseKMeans):
    """Find the centres that minimise the squared distances from the rows to their nearest one.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How the centres start. A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and for a
        callable, and otherwise 1. In an exact fit under limits on size, it falls from 10 to 1 as
        the rows go from 10,000 to 100,000.
    max_iter : int, default=300
        The most iterations of one run.
    tol : float, default=1e-4
        A run ends once the centres' squared shifts add up to no more than this times the
        columns' mean variance.
    verbose : int, default=0
        If positive, a progress bar is shown.
    random_state : int or RandomState, default=None
        The seed of all random draws.
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan", "approximate"}, default="lloyd"
        The first two give the plain iteration's clustering, and skip work by bounds where that
        pays. "approximate" seeks the lowest cost in `n_passes`, from mini-batches. It starts
        from random rows in place of k-means++. Then `max_iter` applies only to `refine` and to
        limits on size, and `tol` only to `refine`. On small data, such as 4,096 rows or fewer, it
        takes the exact fit instead.
    n_passes : float, default=3
        For "approximate": about how many times it reads the rows, before it labels them. It
        takes at most 256 batches, which on many millions of rows may be less than that.
    refine : bool, default=False
        Whether to look for a better optimum, by moving centres from where they help least to
        where the error is largest. On one column, it gives the exact optimum.
    size_min : int, default=None
        The fewest rows that a cluster may have in `labels_`.
    size_max : int, default=None
        The most rows that a cluster may have in `labels_`. Under either limit, each step takes
        the best assignment that meets them. `predict` still gives the nearest centre.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", only the rows' directions count, and the centres have length 1.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres. Assign it to load centres, on a fitted or an unfitted model.
    labels_ : ndarray of shape (n_samples,)
        The index of each row's nearest centre, or under limits on size, of its cluster.
    inertia_ : float
        The weighted sum of the squared distances to the rows' centres, or of 1 - cosine.
    n_iter_ : int
        The iterations of the run that was kept, or for "approximate", its passes.

    References
    ----------
    Lloyd, S. P. (1982). Least squares quantization in PCM. IEEE Transactions on Information
    Theory, 28(2).

    Arthur, D. and Vassilvitskii, S. (2007). k-means++: the advantages of careful seeding.
    Proceedings of the 18th ACM-SIAM Symposium on Discrete Algorithms.

    Bradley, P. S., Bennett, K. P. and Demiriz, A. (2000). Constrained k-means clustering.
    Microsoft Research, MSR-TR-2000-65.

    Fritzke, B. (2020). Breathing k-means. arXiv:2006.15666.

    Examples
    --------
    Each of the four rows ends at a distance of 1 from its centre.

    >>> from fastbayes import KMeans
    >>> X = [[0, 0], [0, 2], [10, 0], [10, 2]]
    >>> model = KMeans(2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [10.0, 1.0]]
    >>> model.inertia_
    4.0
    >>> model.cluster_centers_[model.predict([[9, 5]])].tolist()
    [[10.0, 1.0]]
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
    size_min: Natural | None = None
    size_max: Count | None = None
    metric: Metric = "euclidean"
    n_threads: Count | None = None

    @property
    def _limits_sizes(self) -> bool:
        return bool(self.size_min) or self.size_max is not None

    def _automatic_starts(self, source: Source) -> int:
        is_drawn = isinstance(self.init, str) or callable(self.init)
        if self._limits_sizes and is_drawn and self.algorithm != "approximate":
            return min(max(_LIMITED_ROWS_OF_ALL_STARTS // source.n_rows, 1), self._random_starts)
        return super()._automatic_starts(source)

    def _read_source(
        self,
        X: Data,
        sample_weight: ArrayLike | None,
        state: KMeansState | None,
        may_be_weightless: bool = False,
    ) -> tuple[Source, Columns, float]:
        if state is None and self._limits_sizes:
            if sample_weight is not None:
                raise ValueError("size_min and size_max count rows, so they take no sample_weight.")
            if self.refine:
                raise ValueError("refine=True cannot keep to size_min and size_max. Raise n_init.")
            X, _, _ = in_memory(X, None, None)  # the assignment weighs all rows against each other
        return super()._read_source(X, sample_weight, state, may_be_weightless)

    def _cluster(self, source: Source) -> KMeansResult:
        if self.algorithm == "elkan" and self.n_clusters == 1:
            message = "algorithm='elkan' has nothing to skip with a single cluster."
            warn(message, RuntimeWarning)
        random = generator_for(self.random_state)
        spherical = self.metric == "cosine"
        if self.refine and source.n_columns == 1 and not spherical:
            return KMeansResult(best_clustering(source, self.n_clusters, float_dtype(source)))
        limits = SizeLimits.checked(self.size_min, self.size_max, source.n_rows, self.n_clusters)
        is_approximate = self.algorithm == "approximate" and is_worthwhile(source, self.n_clusters)
        needs_tolerance = self.tol and (self.refine or not is_approximate)  # which takes a pass
        tolerance = self.tol * mean_variance(source) if needs_tolerance else 0
        run_lloyd = partial(lloyd, source, tolerance=tolerance, spherical=spherical)

        def run(title: str, centres: Array) -> Clustering:
            if is_approximate:
                return approximate_kmeans(
                    source, centres, self.n_passes, spherical, random, self.verbose, title
                )
            if not self.verbose:  # with nothing to report, one kernel call may run all iterations
                return run_lloyd(centres, self.max_iter)
            with progress_bar(self.verbose, title, self.max_iter, "shift") as report:
                return run_lloyd(centres, self.max_iter, report=report)

        def run_under_limits(title: str, centres: Array) -> Clustering:
            assert isinstance(source, Block)
            stop = LimitedStop(self.max_iter, tolerance)
            n_passes = 0
            if is_approximate:
                free = run(title, centres)
                centres, n_passes = free.centroids.centres, free.n_iter
                low_enough = (1 + _APPROXIMATE_SLACK) * free.inertia
                stop = stop._replace(min_gain=_APPROXIMATE_SLACK / 2, low_enough=low_enough)
            with progress_bar(self.verbose, title, self.max_iter, "shift") as report:
                limited = limited_lloyd(source, centres, limits, stop, spherical, report)
            return limited._replace(n_iter=n_passes + limited.n_iter)

        starts = self._starts(source, random, quick=is_approximate)
        runs: Iterable[Clustering] = starmap(
            run_under_limits if self._limits_sizes else run, starts
        )
        if self._limits_sizes and not (is_approximate or self.verbose):
            # Half of such a run is on one thread, and it draws nothing. So runs go side by side.
            n_threads = thread_count(self.n_threads)
            runs = for_each(lambda start: run_under_limits(*start), list(starts), n_threads)
        best = best_of(runs, _is_better)
        if self.refine:
            best = breathe(source, best, run_lloyd, self.max_iter, random)
        return KMeansResult(best)


def _is_better(new: Clustering, best: Clustering) -> bool:
    """Return whether a new clustering has a lower inertia, and not merely by rounding."""
    return new.inertia < best.inertia and not _is_same_partition(new, best)


def _is_same_partition(first: Clustering, second: Clustering) -> bool:
    """Return whether two clusterings differ only in how they number the clusters.

    If the labels are on other machines, this goes by whether the inertias are nearly equal.
    """
    if first.labels is None or second.labels is None:
        return bool(np.isclose(first.inertia, second.inertia, rtol=1e-10, atol=0))
    renumbering = np.empty(len(first.centroids.centres), np.int32)
    renumbering[first.labels] = second.labels
    has_more_clusters = np.count_nonzero(first.weights) > np.count_nonzero(second.weights)
    return not has_more_clusters and np.array_equal(renumbering[first.labels], second.labels)
