from collections.abc import Iterator
from dataclasses import field, replace
from itertools import count, islice
from math import ceil, inf
from typing import Any, Self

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
from .._types import Array
from ._base import BaseKMeans, Init, KMeansState, Metric, report
from ._exact.lloyd import clustering
from ._exact.state import Clustering
from ._exact.sums import squared_shift
from ._seeding.plusplus import check_enough_rows
from ._stochastic.batches import BatchSums, Strata, batch_sums, working_dtype
from ._stochastic.relocation import relocated, without_empty_clusters
from ._stochastic.running_centres import Revival, RunningCentres
from ._stochastic.search import RoughSearch
from ._survey import mean_variance

_FETCHED_VALUES = 2**21
_POWER_ITERATIONS = 3
_LEAST_GAIN = 0.03  # a record needs batches that cost this share less than the smoothed cost
_MEMORY = 3  # in `fit`, step t keeps t / (t + this) of the past, whose labels are outdated


@estimator
class MiniBatchKMeans(BaseKMeans):
    """k-means from small random batches, each of which moves the centres toward its rows.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, metric, n_threads
        As for `KMeans`.
    max_iter : int, default=100
        The most rows that are drawn, in multiples of all rows.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether a last pass sets `labels_` and `inertia_`. Without it, `inertia_` is an estimate.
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

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As for `KMeans`. After `partial_fit`, the labels and inertia are the batch's.
    n_steps_ : int
        The number of batches.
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

    _random_starts = 3

    n_steps_ = report("n_steps", int)

    def partial_fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step, on all rows of X. Each centre is the mean of all rows it was given."""
        with self._learning():
            state = self._state
            source, columns, idle = self._source(X, sample_weight, state, state is not None)
            if state is None:
                check_enough_rows(source, self.n_clusters, "n_clusters", bool(idle))
            if source.n_weighted_rows:
                dtype = float_dtype(source if state is None else state.centroids.centres)
                state = without_overflow(lambda rows: self._step(rows, columns, idle), source)
                self._state = replace(state, centroids=state.centroids.astype(dtype))
        return self

    def _step(self, source: Source, columns: Columns, idle: float) -> KMeansState:
        state, random = self._state, generator_for(self.random_state)
        if state is None:
            start = self._best_start(self._sample(source, random), random)
            state = KMeansState(columns, start.centroids, self.metric == "cosine")
        n_steps = (state.n_steps or 0) + 1
        running = _running(source, state.centroids.centres, state.counts, state.cosine)
        running.absorb(source.apply(_exact_sums, running.centres, running.means), 1)
        if self._is_time_to_reassign(n_steps, source.n_rows):
            self._reassign(running, source.sample(10**4 + 20 * self.n_clusters, random))
        centroids = Centroids(running.centres.astype(state.centroids.centres.dtype))
        if not running.counts.all():
            empty = (running.counts == 0) & (clustering(source, centroids, 0).weights == 0)
            if empty.any():
                centroids = relocated(source, centroids, np.flatnonzero(empty))
        labels = inertia = None
        if self.compute_labels:
            run = clustering(source, centroids, 0)
            labels, inertia = run.labels, self._inertia(run, state.cosine, idle)
        state = replace(state, centroids=centroids, labels=labels, inertia=inertia)
        return replace(state, counts=running.counts, n_steps=n_steps)

    def _cluster(self, source: Source) -> tuple[Clustering, dict[str, Any]]:
        random, unit = generator_for(self.random_state), self.metric == "cosine"
        n, sample = source.n_weighted_rows, self._sample(source, random)
        size = min(self.batch_size, n)
        start = self._best_start(sample, random).centroids.centres
        running = _running(source, start, None, unit)
        tolerance, most = self.tol and self.tol * mean_variance(source), self.max_iter * n // size
        smoothed, record, record_step, n_steps = inf, inf, 1, 0
        with progress_bar(self.verbose, "MiniBatchKMeans", most, "cost", 10) as show:
            for n_steps, batch in enumerate(islice(_batches(source, size, random), most), 1):
                before = running.centres.copy() if tolerance else running.centres
                sums = _exact_sums(batch, running.centres, running.means)
                running.absorb(sums, n_steps / (n_steps + _MEMORY))
                cost = float(sums.errors.sum()) / batch.total_weight
                if self._is_time_to_reassign(n_steps, size):
                    self._reassign(running, batch)
                # The first batch judges only the start.
                share = min(2 * size / (n + 1), 1)
                smoothed = cost if n_steps <= 2 else smoothed + share * (cost - smoothed)
                if n_steps > 1 and smoothed < record * (1 - min(share, 0.03) * _LEAST_GAIN):
                    record, record_step = smoothed, n_steps
                show(smoothed)
                patience = inf if self.max_no_improvement is None else self.max_no_improvement
                if n_steps > 1 and (
                    n_steps - record_step >= patience
                    or (tolerance and squared_shift(before, running.centres) <= tolerance)
                ):
                    break
        more: dict[str, Any] = {"counts": running.counts, "n_steps": n_steps}
        centroids = Centroids(running.centres.astype(start.dtype))
        run = None if self.compute_labels else clustering(sample, centroids, 0)
        if run is None or not run.weights.all():
            run = without_empty_clusters(source, centroids)
        else:
            scale = smoothed * source.total_weight / (run.inertia or 1)
            run = run._replace(errors=run.errors * scale)
        run = run._replace(n_iter=ceil(n_steps * size / n))
        return run, more if self.compute_labels else more | {"labels": None}

    def _is_time_to_reassign(self, n_steps: int, batch_size: int) -> bool:
        """Once in every stretch that gives each cluster some tens of rows."""
        return n_steps % ceil(max(20 * self.n_clusters, 4000) / batch_size) == 0

    def _reassign(self, running: RunningCentres, batch: Block) -> None:
        """No axes are kept between steps, so they are learned from this batch."""
        light = running.counts < self.reassignment_ratio * running.counts.max()
        if light.any():
            revival, found = Revival(running), RoughSearch(running.centres)(batch)
            for _ in range(_POWER_ITERATIONS):
                sums = batch_sums(batch, lambda _: found, running.means, revival.axes)
                revival.observe(sums, 0, 0)
            revival.revive(light, batch.n_threads)

    def _sample(self, source: Source, random: np.random.RandomState) -> Block:
        size = self.init_size or 3 * self.batch_size
        if size < self.n_clusters and self.init_size:
            message = f"init_size={size} is under n_clusters, so 3 * n_clusters rows are used."
            warn(message, RuntimeWarning)
        return source.sample(3 * self.n_clusters if size < self.n_clusters else size, random)

    def _best_start(self, sample: Block, random: np.random.RandomState) -> Clustering:
        starts = (clustering(sample, Centroids(it), 0) for _, it in self._starts(sample, random))
        return best_of(starts, lambda run, other: run.inertia < other.inertia)


def _running(source: Source, centres: Array, counts: Array | None, unit: bool) -> RunningCentres:
    wanted = np.promote_types(centres.dtype, float_dtype(source))
    return RunningCentres(centres, counts, unit, working_dtype(source, centres, wanted))


def _exact_sums(part: Block, centres: Array, means: Array) -> BatchSums:
    """Of any number of rows, in memory or not."""
    centroids = Centroids(centres)
    centroids.prepare(part.X)
    return part.map_reduce(
        batch_sums,
        lambda block: (centroids.nearest(block.X, block.n_threads), None),
        means,
        None,
        cost=search_cost(part.X, len(centres)),
        result_size=means.size // 2,
    )


def _batches(source: Source, size: int, random: np.random.RandomState) -> Iterator[Block]:
    """Rows that are not in memory are fetched many batches at a time."""
    n = source.n_weighted_rows
    strata = Strata(n, size, random.randint(2**31))
    draws = (strata.ranks(step * size / n) for step in count())
    if source.if_whole(lambda it: it.is_sparse or isinstance(stored(it.X), np.ndarray)):
        yield from map(source.pick, draws)
    n_fetched = max(min(_FETCHED_VALUES // (size * (1 + source.size // source.n_rows)), 256), 1)
    while True:
        rows = source.pick(np.concatenate(list(islice(draws, n_fetched))))
        for start in range(0, rows.n_rows, size):
            yield rows.block(slice(start, start + size), rows.n_threads)
