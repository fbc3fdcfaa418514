"""The statistics of the multinomial and Bernoulli families."""

from typing import Any, ClassVar

import numpy as np

from .._kernels import Kernels, float64
from .._parallel import Block, row_cost
from .._record import AMOUNT, Record, saved
from .._types import Array, Rows, is_sparse
from .distribution import PENDING, Accumulators, Collected, Distribution, Totals
from .tally import regrouped, subtracted, tally


class Counts(Record):
    """For each component and column: Σ w x, and the weight of the gaps, if any are tracked."""

    sums: Array = saved("counts", "kd", within=AMOUNT)
    gaps: Array | None = saved("gap_weight", "kd", within=AMOUNT, default=None)

    @staticmethod
    def of(rows: Block, k: int, threshold: float | None, track_missing: bool = False) -> "Counts":
        """With a threshold, x is 1 above it and 0 otherwise."""
        cost, size = row_cost(rows, 1), k * rows.n_columns
        task = _block_counts, k, threshold, track_missing
        return rows.map_reduce(*task, cost=cost, result_size=size, streams=True)

    def regrouped(self, positions: Array, n_labels: int) -> "Counts":
        gaps = None if self.gaps is None else regrouped(self.gaps, positions, n_labels)
        return Counts(regrouped(self.sums, positions, n_labels), gaps)

    def of_classes(self, kept: Array) -> "Counts":
        return Counts(self.sums[kept], None if self.gaps is None else self.gaps[kept])

    @property
    def class_totals(self) -> Array:
        return self.sums.sum(axis=1)

    @np.errstate(over="ignore")
    def __add__(self, other: "Counts") -> "Counts":
        gaps = other.gaps if self.gaps is None else self.gaps
        if self.gaps is not None and other.gaps is not None:
            gaps = self.gaps + other.gaps
        return Counts(self.sums + other.sums, gaps)


def _block_counts(
    block: Block, n_labels: int, threshold: float | None, track_missing: bool
) -> Counts:
    labels, d = block.labels, block.n_columns
    assert labels is not None
    sums = float64.new_lines(n_labels, d)
    found = tally(block, labels, n_labels, lambda rows, at: rows.add_counts(sums[at], threshold))
    if not (track_missing and any(found)):
        return Counts(sums[:, :d])
    gaps = float64.new_lines(n_labels, d)
    tally(block, labels, n_labels, lambda rows, at: rows.add_counts(gaps[at], gaps=True))
    return Counts(sums[:, :d], gaps[:, :d])


class ByCounts(Distribution):
    """Its statistics are `Counts`."""

    tracks_missing: ClassVar[bool] = False
    threshold = PENDING  # above which a value is 1, and else 0. None takes values as they are.

    def tally(self, block: Block, k: int, layout: Any) -> Counts:
        return Counts.of(block, k, self.threshold, self.tracks_missing)

    def less(
        self, statistics: Counts, taken: Counts, weight: Array, largest_taken: float
    ) -> Counts:
        sums, gaps = subtracted(statistics.sums, taken.sums, largest_taken), statistics.gaps
        if taken.gaps is not None:
            gaps = subtracted(
                np.zeros_like(sums) if gaps is None else gaps, taken.gaps, largest_taken
            )
        if self.tracks_missing:  # what is absent is counted too
            subtracted(weight[:, None], sums if gaps is None else sums + gaps, largest_taken)
        return Counts(sums, gaps if gaps is not None and gaps.any() else None)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        reading = self.threshold, self.tracks_missing
        return [(kernels.CountSums(k, X.shape[1], is_sparse(X), *reading), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        sums, *gaps = totals[0]
        return Collected(Counts(sums, gaps[0] if gaps and gaps[0].any() else None))


@np.errstate(divide="ignore", invalid="ignore")
def log_share(counts: Array, totals: Array, n_outcomes: Array | int) -> Array:
    """log(counts / totals), written over `counts`.

    With no counts and no smoothing, the outcomes are equally likely, as in the limit of little
    smoothing.
    """
    if not np.isfinite(totals).all():
        raise ValueError("The counts are so large that their sum overflows. Rescale X.")
    float64.take_logarithms(counts)
    counts -= float64.take_logarithms(np.array(totals, np.float64))
    if not totals.all():
        np.copyto(counts, -np.log(n_outcomes), where=totals == 0)
    return counts
