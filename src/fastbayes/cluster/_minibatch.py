"""The `MiniBatchKMeans` estimator (after Sculley, 2010).

Each step assigns a small batch to the nearest centres, and each centre is a running mean of the
rows that it was given. Now and then, centres with very few rows are moved to split other clusters.
"""

from collections.abc import Iterator
from dataclasses import field, replace
from itertools import count, islice
from math import ceil, inf
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import Columns, float_dtype
from .._data.overflow import without_overflow
from .._data.views import stored
from .._em.loop import best_of
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Seed, generator_for
from .._estimator.base import estimator
from .._families.centroids import Centroids, search_cost
from .._feedback import progress_bar, warn
from .._parallel import Block, Source
from .._types import Array, Data
from ._base import BaseKMeans, Metric, fit_summary
from ._exact.lloyd import assign_rows
from ._exact.state import Clustering
from ._exact.sums import squared_shift
from ._seeding.plusplus import check_enough_rows
from ._seeding.starts import Init
from ._state import KMeansResult, KMeansState
from ._stochastic.batches import BatchSums, Strata, batch_sums, working_dtype
from ._stochastic.relocation import fill_empty_clusters, move_to_farthest_rows
from ._stochastic.running_centres import Revival, RunningCentres
from ._stochastic.search import ApproximateSearch
from ._survey import mean_variance

# Rows that are not in memory are fetched about so many values at a time: 16 MB in float64.
_FETCHED_VALUES = 2**21
# They are fetched at most so many batches ahead, since the fit may stop before it needs them.
_MAX_FETCHED_BATCHES = 256
# The steps toward each cluster's principal axis before a split. A heuristic: a rough axis will do.
_POWER_ITERATIONS = 3
# A new record needs batches that cost about this share less than the smoothed cost. A heuristic.
_MIN_GAIN = 0.03
# In `fit`, step t keeps t / (t + this) of the past, whose labels are outdated. A heuristic.
_FORGETTING = 3


@estimator
class MiniBatchKMeans(BaseKMeans):
    """Cluster by k-means on small random batches, each of which moves the centres toward it.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How the centres start. A callable is called as `init(X, n_clusters, random_state=...)`.
    max_iter : int, default=100
        The most rows that are drawn, in multiples of all rows.
    batch_size : int, default=1024
        The number of rows in each step of `fit`.
    verbose : int, default=0
        If positive, a progress bar is shown.
    compute_labels : bool, default=True
        Whether a last pass sets `labels_` and `inertia_`. Without it, `inertia_` is an estimate.
    random_state : int or RandomState, default=None
        The seed of all random draws.
    tol : float, default=0.0
        If positive, `fit` ends once a step's squared shifts add up to no more than this times
        the columns' mean variance.
    max_no_improvement : int or None, default=10
        `fit` ends after so many steps in which the smoothed cost of the batches sets no record.
    init_size : int, default=None
        The rows that the starts are drawn from. By default three batches.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is run. "auto" is 3 for "random" and for a
        callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest one's weight moves to split a
        cluster with a long axis, unless the batch shows that it is of use.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", only the rows' directions count, and the centres have length 1.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres. Assign it to load centres, on a fitted or an unfitted model.
    labels_ : ndarray of shape (n_samples,)
        The index of each row's nearest centre. After `partial_fit`, these are the batch's.
    inertia_ : float
        The weighted sum of the squared distances to the nearest centre, or of 1 - cosine. After
        `partial_fit`, this is the batch's.
    n_iter_ : int
        The number of passes over the rows that `fit` began.
    n_steps_ : int
        The number of batches.

    References
    ----------
    Sculley, D. (2010). Web-scale k-means clustering. Proceedings of the 19th International
    Conference on World Wide Web.

    Examples
    --------
    With `partial_fit`, each centre is the mean of all rows that it has been given.

    >>> from fastbayes import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model = model.partial_fit([[0], [10]]).partial_fit([[2], [14]])
    >>> model.cluster_centers_.tolist()
    [[1.0], [12.0]]
    >>> model.predict([[3], [9]]).tolist()
    [0, 1]
    """

    n_clusters: Count = field(default=8, kw_only=False)
    init: Init = "k-means++"
    max_iter: Count = 100
    batch_size: Count = 1024
    verbose: Natural | bool = 0
    compute_labels: bool = True
    random_state: Seed = None
    tol: NonNegative = 0.0
    max_no_improvement: Natural | None = 10
    init_size: Count | None = None
    n_init: Count | Auto = "auto"
    reassignment_ratio: NonNegative = 0.01
    metric: Metric = "euclidean"
    n_threads: Count | None = None

    _random_starts = 3  # as in scikit-learn

    n_steps_ = fit_summary("n_steps", int)

    def partial_fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step on all rows of X. Each centre is the mean of all rows that it was given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The updated estimator.
        """
        with self._learning():
            state = self._state
            source, columns, zero_weight = self._read_source(
                X, sample_weight, state, may_be_weightless=state is not None
            )
            if state is None:
                check_enough_rows(source, self.n_clusters, "n_clusters", bool(zero_weight))
            if source.n_weighted_rows:
                dtype = float_dtype(source if state is None else state.centroids.centres)
                state = without_overflow(
                    lambda rows: self._step(rows, columns, zero_weight), source
                )
                self._state = replace(state, centroids=state.centroids.astype(dtype))
        return self

    def _step(self, source: Source, columns: Columns, zero_weight: float) -> KMeansState:
        """Return the state after one step of `partial_fit`."""
        random = generator_for(self.random_state)
        state = self._state
        if state is None:
            start = self._best_start(self._init_sample(source, random), random)
            state = KMeansState(columns, start.centroids, self.metric == "cosine")
        n_steps = (state.n_steps or 0) + 1
        running = _running_centres(source, state.centroids.centres, state.counts, state.cosine)
        running.update(source.apply(_exact_sums, running.centres, running.means), decay=1)
        if self._is_time_to_reassign(n_steps, source.n_rows):
            self._reassign(running, source.sample(10**4 + 20 * self.n_clusters, random))

        centroids = Centroids(running.centres.astype(state.centroids.centres.dtype))
        if not running.counts.all():  # some centres have never had a row
            is_empty = (running.counts == 0) & (assign_rows(source, centroids).weights == 0)
            if is_empty.any():
                centroids = move_to_farthest_rows(source, centroids, np.flatnonzero(is_empty))

        labels = inertia = None
        if self.compute_labels:
            clustering = assign_rows(source, centroids)
            labels = clustering.labels
            inertia = self._inertia(clustering, state.cosine, zero_weight)
        return replace(
            state,
            centroids=centroids,
            labels=labels,
            inertia=inertia,
            counts=running.counts,
            n_steps=n_steps,
        )

    def _cluster(self, source: Source) -> KMeansResult:
        random = generator_for(self.random_state)
        batch_size = min(self.batch_size, source.n_weighted_rows)
        sample = self._init_sample(source, random)
        start = self._best_start(sample, random).centroids.centres
        running = _running_centres(source, start, None, spherical=self.metric == "cosine")
        n_steps, mean_cost = self._descend(source, running, batch_size, random)

        centroids = Centroids(running.centres.astype(start.dtype))
        # Without labels, the last pass is skipped if the sample shows that no cluster is empty.
        clustering = None if self.compute_labels else assign_rows(sample, centroids)
        if clustering is None or not clustering.weights.all():
            clustering = fill_empty_clusters(source, centroids)
        else:
            to_estimate = mean_cost * source.total_weight / (clustering.inertia or 1)
            clustering = clustering._replace(errors=clustering.errors * to_estimate)
        clustering = clustering._replace(n_iter=ceil(n_steps * batch_size / source.n_weighted_rows))
        return KMeansResult(
            clustering, counts=running.counts, n_steps=n_steps, keeps_labels=self.compute_labels
        )

    def _descend(
        self,
        source: Source,
        running: RunningCentres,
        batch_size: int,
        random: np.random.RandomState,
    ) -> tuple[int, float]:
        """Update the running centres from batches, until one of the rules for stopping is met.

        Returns the number of steps, and the smoothed cost of the batches for each unit of weight.
        """
        n = source.n_weighted_rows
        max_steps = self.max_iter * n // batch_size
        tolerance = self.tol * mean_variance(source) if self.tol else 0
        patience = inf if self.max_no_improvement is None else self.max_no_improvement
        smoothing = min(2 * batch_size / (n + 1), 1)  # a moving average that spans about one pass
        record_factor = 1 - min(smoothing, 0.03) * _MIN_GAIN
        smoothed_cost = record_cost = inf
        record_step, step = 1, 0

        batches = islice(_batches(source, batch_size, random), max_steps)
        with progress_bar(self.verbose, "MiniBatchKMeans", max_steps, "cost", 10) as report:
            for step, batch in enumerate(batches, start=1):
                old_centres = running.centres.copy() if tolerance else running.centres
                sums = _exact_sums(batch, running.centres, running.means)
                running.update(sums, decay=step / (step + _FORGETTING))
                cost = float(sums.errors.sum()) / batch.total_weight
                if self._is_time_to_reassign(step, batch_size):
                    self._reassign(running, batch)

                # The first batch only measures the start, so the average begins with the second.
                if step <= 2:
                    smoothed_cost = cost
                else:
                    smoothed_cost += smoothing * (cost - smoothed_cost)
                report(smoothed_cost)
                if step == 1:
                    continue
                if smoothed_cost < record_cost * record_factor:
                    record_cost, record_step = smoothed_cost, step
                if step - record_step >= patience:
                    break
                if tolerance and squared_shift(old_centres, running.centres) <= tolerance:
                    break
        return step, smoothed_cost

    def _is_time_to_reassign(self, step: int, batch_size: int) -> bool:
        """Return True once in every stretch of steps that gives each cluster some tens of rows."""
        return step % ceil(max(20 * self.n_clusters, 4000) / batch_size) == 0

    def _reassign(self, running: RunningCentres, batch: Block) -> None:
        """Revive the centres that have too little weight, where this batch shows that it pays.

        Unlike the approximate fit, this keeps no estimates between steps. So the utilities and the
        principal axes are found from this batch alone.
        """
        is_light = running.counts < self.reassignment_ratio * running.counts.max()
        if not is_light.any():
            return
        revival = Revival(running)
        labels_and_margins = ApproximateSearch(running.centres)(batch)
        for _ in range(_POWER_ITERATIONS):
            sums = batch_sums(batch, lambda _: labels_and_margins, running.means, revival.axes)
            revival.observe(sums, axes_decay=0, utility_decay=0)
        revival.revive(is_light, batch.n_threads)

    def _init_sample(self, source: Source, random: np.random.RandomState) -> Block:
        """Return the random rows that the starts are drawn from, and compared on."""
        size = self.init_size or 3 * self.batch_size
        if size < self.n_clusters:
            if self.init_size:
                message = f"init_size={size} is under n_clusters, so 3 * n_clusters rows are used."
                warn(message, RuntimeWarning)
            size = 3 * self.n_clusters
        return source.sample(size, random)

    def _best_start(self, sample: Block, random: np.random.RandomState) -> Clustering:
        """Return the start with the lowest inertia on the sample."""
        starts = self._starts(sample, random)
        clusterings = (assign_rows(sample, Centroids(centres)) for _, centres in starts)
        return best_of(clusterings, lambda new, best: new.inertia < best.inertia)


def _running_centres(
    source: Source, centres: Array, counts: Array | None, spherical: bool
) -> RunningCentres:
    """Return running centres in a precision that holds both the centres and the rows."""
    wanted = np.promote_types(centres.dtype, float_dtype(source))
    return RunningCentres(centres, counts, spherical, working_dtype(source, centres, wanted))


def _exact_sums(part: Block, centres: Array, means: Array) -> BatchSums:
    """Return the sums of any number of rows, in memory or not, each under its nearest centre."""
    centroids = Centroids(centres)
    centroids.prepare(part.X)

    def search(block: Block) -> tuple[Array, None]:
        return centroids.nearest(block.X, block.n_threads), None

    return part.map_reduce(
        lambda block: batch_sums(block, search, means, axes=None),
        cost=search_cost(part.X, len(centres)),
        result_size=means.size // 2,
    )


def _batches(source: Source, batch_size: int, random: np.random.RandomState) -> Iterator[Block]:
    """Yield batches without end. Rows that are not in memory are fetched many batches at a time."""
    n = source.n_weighted_rows
    strata = Strata(n, batch_size, seed=random.randint(2**31))
    batch_ranks = (strata.ranks(step * batch_size / n) for step in count())
    if source.if_whole(lambda block: block.is_sparse or isinstance(stored(block.X), np.ndarray)):
        yield from map(source.pick, batch_ranks)
    else:
        batch_values = batch_size * (1 + source.size // source.n_rows)
        n_fetched = max(min(_FETCHED_VALUES // batch_values, _MAX_FETCHED_BATCHES), 1)
        while True:
            rows = source.pick(np.concatenate(list(islice(batch_ranks, n_fetched))))
            for start in range(0, rows.n_rows, batch_size):
                yield rows.block(slice(start, start + batch_size), rows.n_threads)
