"""k-means in a few passes over the rows, after e-means (Bessa and others, 2026).

The fit has three stages.

1. Stochastic descent. Each step assigns one large batch to the centres, and each centre is an
   exponential moving average of the rows that it was given. At first the averages forget quickly,
   and their noise shakes the centres out of poor optima. They then forget ever less. In the earlier
   steps, centres of little use are revived, by moving them to split elongated clusters.
2. Averaging. Each centre ends as the plain mean of the rows that it was given in the last pass,
   which has less noise. The repairs may move it again.
3. Repair. Exact passes label all rows, and mend what batches tend to miss: empty clusters,
   and clusters that are far wider than the rest.

So the centres are approximate, but the labels and the inertia are exact for those centres.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from ..._families.centroids import Centroids, quantising_pays, search_cost
from ..._families.moments import ratio
from ..._families.quantisation import frame_around
from ..._feedback import Report, progress_bar
from ..._parallel import Block, Source
from ..._parallel.costs import ONE_BLOCK_COST
from ..._types import FLOAT32, Array, DType
from .._exact.state import Clustering, new_run_id
from .._survey import kernels_of
from .batches import BatchSums, PrincipalAxes, Strata, batch_sums, pick_in_place, working_dtype
from .relocation import fill_empty_clusters, split_wide_clusters
from .running_centres import Revival, RunningCentres
from .schedule import Schedule
from .search import ApproximateSearch, InvertedIndex

# With no more rows than this, the batches would be too small. A heuristic.
_FEW_ROWS = 4096
# The index of the centres is rebuilt every so many steps. A heuristic, which trades the cost of
# that against rows that miss their nearest centre because it has moved.
_STEPS_PER_REINDEXING = 3
# The 8-bit search is used from this estimated speed-up on. It is lower than the exact search needs,
# because no row is searched twice here. A heuristic.
_MIN_QUANTISED_SPEEDUP = 0.8


def is_worthwhile(source: Source, k: int) -> bool:
    """Return whether to approximate. On small input the exact fit is about as quick."""
    n = source.n_weighted_rows
    return n > _FEW_ROWS and n * search_cost(source, k) > ONE_BLOCK_COST


def approximate_kmeans(
    source: Source,
    centres: Array,
    n_passes: float,
    spherical: bool,
    random: RandomState,
    verbose: int,
    title: str,
) -> Clustering:
    """Cluster the rows from the given centres, reading them about `n_passes` times in batches.

    If `spherical`, the centres are kept at length 1. `verbose` and `title` set the progress bar.
    """
    schedule = Schedule.plan(source, len(centres), n_passes)
    scaled, _ = source.with_unit_weights()
    with progress_bar(verbose, title, schedule.n_steps, "cost") as report:
        descended = _descend(scaled, centres, schedule, spherical, random, report)
    centroids = Centroids(descended.astype(centres.dtype))

    run_id = new_run_id()
    clustering = fill_empty_clusters(source, centroids, run_id)
    clustering = split_wide_clusters(source, clustering, spherical, run_id)
    return clustering._replace(n_iter=ceil(schedule.n_steps / schedule.steps_per_pass))


def _descend(
    source: Source,
    centres: Array,
    schedule: Schedule,
    spherical: bool,
    random: RandomState,
    report: Report,
) -> Array:
    """Run the stochastic descent and the averaging, and return the centres."""
    sampler = _BatchSampler(new_run_id(), random.randint(2**31), schedule.steps_per_pass)
    running = RunningCentres(centres, None, spherical, _descent_dtype(source, centres))
    revival = Revival(running)
    last_pass = _LastPassMeans(running)
    # On dense rows, only the 8-bit search reads batches in place and applies the noise factors.
    is_quantised = quantising_pays(source, len(centres), _MIN_QUANTISED_SPEEDUP)
    frame = frame_around(centres) if is_quantised else None
    index = InvertedIndex.initial(centres) if frame else None

    for step in range(schedule.n_steps):
        if index and (step < 2 or step % _STEPS_PER_REINDEXING == 0):
            index = index.updated(running.centres, source.n_threads)
        search = ApproximateSearch(running.centres, running.noise_factors, frame, index)
        is_observed = step <= schedule.last_observed_step
        axes = revival.axes if is_observed else None
        sums = source.apply(_sum_next_batch, sampler, step, search, running.means, axes)

        decay = schedule.decay(step)
        running.update(sums, decay)
        if step >= schedule.last_pass_start:
            last_pass.add(sums)
        if is_observed:
            revival.observe(sums, axes_decay=decay, utility_decay=schedule.utility_decay)
        if step in schedule.revival_steps:
            last_pass.forget(revival.revive(may_move=True, n_threads=source.n_threads))
        report(float(ratio(sums.errors.sum(), sums.weight.sum())))

    running.move(last_pass.residuals, last_pass.weights)
    return running.centres


class _LastPassMeans:
    """The mean of the rows that each centre is given in the last pass.

    It is kept as Σ w (x - centre) about the moving centre, and is centre + residuals / weights.
    """

    def __init__(self, running: RunningCentres) -> None:
        self.running = running
        self.residuals = np.zeros(running.means.shape, running.means.dtype)
        self.weights = np.zeros(len(running.means))

    def add(self, sums: BatchSums) -> None:
        """Add a batch, which the running centres must have just been updated from."""
        # That update moved each centre by sums.residuals / counts. So it took as much off the
        # residual of every unit of weight so far, this batch's included.
        self.weights += sums.weight
        rates = 1 - ratio(self.weights, self.running.counts)
        kernels_of(self.residuals).blend(self.residuals, 1, sums.residuals, rates)

    def forget(self, clusters: Array) -> None:
        """Drop the rows so far of the listed clusters, whose centres have jumped."""
        self.residuals[clusters] = 0
        self.weights[clusters] = 0


def _descent_dtype(source: Source, centres: Array) -> DType:
    """Return the precision of the running centres: float32 if that holds the rows exactly."""
    fits_float32 = np.can_cast(source.dtype, FLOAT32)
    return working_dtype(source, centres, FLOAT32 if fits_float32 else centres.dtype)


class _BatchSampler(NamedTuple):
    """What a partition needs in order to draw its share of any step's batch."""

    run_id: bytes
    seed: int
    steps_per_pass: int

    def ranks(self, part: Block, step: int) -> Array:
        """Return the batch's rows in this partition, by rank among those of positive weight."""
        strata = part.memo.take(Strata, self.run_id)
        if strata is None:
            n = part.n_weighted_rows
            strata = Strata(n, ceil(n / self.steps_per_pass), seed=[self.seed, part.position])
        part.memo.leave(strata, self.run_id)
        return strata.ranks(step / self.steps_per_pass)


def _sum_next_batch(
    part: Block,
    sampler: _BatchSampler,
    step: int,
    search: ApproximateSearch,
    means: Array,
    axes: PrincipalAxes | None,
) -> BatchSums:
    """Assign one partition's share of a step's batch to the centres, and return its sums."""
    ranks = sampler.ranks(part, step)
    if not len(ranks):
        return BatchSums.empty(means, has_axes=axes is not None)
    batch = pick_in_place(part, ranks) if search.frame else part.pick(ranks)
    return batch_sums(batch, search, means, axes)
