"""k-means in a few passes, after e-means (Bessa and others, 2026).

Centres are moving averages over large batches. At first they forget quickly, and the noise shakes
them out of poor optima, while idle ones are revived. They forget ever less, and each ends as the
mean of the rows that it was given in the last pass.
"""

from dataclasses import dataclass, replace
from math import ceil, cos, pi, sqrt
from typing import Any

import numpy as np
from numpy.random import RandomState

from ..._families.centroids import search_cost, suits_rounding
from ..._families.moments import ratio
from ..._families.quantisation import frame_around
from ..._feedback import progress_bar
from ..._parallel import Block, Source
from ..._parallel.costs import ONE_BLOCK_COST
from ..._types import FLOAT32, Array, DType
from .._exact.state import Clustering, new_run
from .batches import Axes, BatchSums, Strata, batch_sums, in_place, kernels_of, working_dtype
from .relocation import with_strays_served, with_wide_clusters_split, without_empty_clusters
from .running_centres import Revival, RunningCentres
from .search import Districts, RoughSearch

_FEWEST_STEPS, _MOST_STEPS, _LARGEST_BATCH = 16, 256, 2**22  # the last in values
_FEW_ROWS = 4096
_REVIVING = 0.55  # the share of the steps after which no centre is revived
# Rows for each centre: between two revivals, and in the memory of what a centre is worth.
_REVIVAL_ROWS, _LOSS_ROWS = 22, 160
_REGROUPING = 3  # steps

Bar = tuple[int, str]  # the verbosity, and the title


def is_worthwhile(source: Source, k: int) -> bool:
    """On small input the exact fit is about as quick, and batches would be too small."""
    n = source.n_weighted_rows
    return n > _FEW_ROWS and n * search_cost(source, k) > ONE_BLOCK_COST


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    steps_per_pass: int
    rows_per_centre: float  # in a batch

    @staticmethod
    def of(source: Source, k: int, n_passes: float) -> "Schedule":
        """More rows go equally to more steps and to larger batches. Narrow rows settle slowly,
        and get more steps. A step sweeps all centres, so its batch must hold more values."""
        n, width = source.n_weighted_rows, max(source.size / source.n_rows, 1)
        size = 0.24 * sqrt(n * n_passes * k * min(source.n_columns / 64, 1))
        size = max(size, 1.8 * k * source.n_columns / width, n * n_passes / _MOST_STEPS)
        size = min(size, n * n_passes / _FEWEST_STEPS, max(_LARGEST_BATCH / width, 16 * k))
        steps_per_pass = max(round(n / max(size, 1)), 2)
        n_steps = max(round(min(steps_per_pass * n_passes, _MOST_STEPS)), 1)
        return Schedule(n_steps, steps_per_pass, n / steps_per_pass / k)

    def kept(self, step: int) -> float:
        """The share of the past that a step keeps. Larger batches and more passes can afford
        more noise. The rate falls along a cosine."""
        n_passes = self.n_steps / self.steps_per_pass
        first_rate = min(0.16 * self.rows_per_centre**0.22 * sqrt(n_passes), 0.9)
        return 1 - first_rate * (0.54 + 0.46 * cos(pi * (step + 1) / self.n_steps))

    @property
    def revivals(self) -> range:
        """The steps that end with one."""
        last = int(_REVIVING * self.n_steps)
        interval = max(min(ceil(_REVIVAL_ROWS / self.rows_per_centre), last), 3)
        return range(interval - 1, last, interval)

    @property
    def losses_kept(self) -> float:
        return 1 - min(self.rows_per_centre / _LOSS_ROWS, 0.28)

    @property
    def last_pass(self) -> int:
        """Its first step. A very short fit leaves out the batches of its start."""
        return max(self.n_steps - self.steps_per_pass, self.n_steps // 3)


def approximate(
    source: Source, centres: Array, n_passes: float, unit: bool, random: RandomState, bar: Bar
) -> Clustering:
    schedule = Schedule.of(source, len(centres), n_passes)
    scaled = source.with_unit_weights()[0]
    search, loss = _descend(scaled, centres, schedule, unit, random, bar)
    search, run = replace(search, centres=search.centres.astype(centres.dtype)), new_run()
    centroids = with_strays_served(source, search, loss * source.total_weight, unit, run)
    final = without_empty_clusters(source, centroids, run)
    final = with_wide_clusters_split(source, final, unit, run)
    return final._replace(n_iter=ceil(schedule.n_steps / schedule.steps_per_pass))


def _descend(
    source: Source, centres: Array, schedule: Schedule, unit: bool, random: RandomState, bar: Bar
) -> tuple[RoughSearch, float]:
    """The last centres, and what a typical one is worth for each unit of all rows' weight."""
    k, run, seed = len(centres), new_run(), random.randint(2**31)
    running = RunningCentres(centres, None, unit, _precision(source, centres))
    # Only the rounded search reads batches in place and applies the noise factors.
    frame = frame_around(centres) if suits_rounding(source, k, 0.8) else None
    districts, revival = Districts.among(centres) if frame else None, Revival(running)
    last_pulls, last_weights = np.zeros(running.means.shape, running.means.dtype), np.zeros(k)
    with progress_bar(*bar, schedule.n_steps, "cost") as report:
        for step in range(schedule.n_steps):
            if districts and (step < 2 or step % _REGROUPING == 0):
                districts = districts.regrouped(running.centres, source.n_threads)
            is_watched = step <= max(schedule.revivals, default=schedule.n_steps // 2)
            search = RoughSearch(running.centres, running.noise_factors, frame, districts)
            axes = revival.axes if is_watched else None
            draw = run, seed, schedule.steps_per_pass, step
            sums = source.apply(_step_sums, draw, search, running.means, axes)
            running.absorb(sums, schedule.kept(step))
            if step >= schedule.last_pass:
                # The pulls are about the centres, which have just gone some of the way.
                last_weights += sums.weight
                rates = 1 - ratio(last_weights, running.counts)
                kernels_of(last_pulls).blend(last_pulls, 1, sums.pulls, rates)
            if is_watched:
                revival.observe(sums, schedule.kept(step), schedule.losses_kept)
            if step in schedule.revivals:
                halves = revival.revive(True, source.n_threads)
                last_pulls[halves] = last_weights[halves] = 0
            report(float(ratio(sums.errors.sum(), sums.weight.sum())))
    running.move(last_pulls, last_weights)
    return RoughSearch(running.centres, None, frame, districts), float(np.median(revival.worth))


def _precision(source: Source, centres: Array) -> DType:
    """Rows that float32 holds exactly cost no more than float32 rows."""
    is_narrow = np.can_cast(source.dtype, FLOAT32)
    return working_dtype(source, centres, FLOAT32 if is_narrow else centres.dtype)


def _step_sums(
    part: Block, draw: tuple[Any, ...], search: RoughSearch, means: Array, axes: Axes | None
) -> BatchSums:
    """Each partition gives the same share of its rows."""
    run, seed, steps_per_pass, step = draw
    n = part.n_weighted_rows
    strata = part.memo.take(Strata, run)
    strata = strata or Strata(n, ceil(n / steps_per_pass), [seed, part.position])
    part.memo.leave(strata, run)
    ranks = strata.ranks(step / steps_per_pass)
    if not len(ranks):
        return BatchSums(0 * means, axes and 0 * means, *np.zeros((4, len(means))))
    batch = in_place(part, ranks) if search.frame else part.pick(ranks)
    return batch_sums(batch, search, means, axes)
