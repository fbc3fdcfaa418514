"""The sufficient statistics of the multinomial and Bernoulli families: sums of values by class."""

from typing import ClassVar

import numpy as np

from .._kernels import Kernels, float64
from .._parallel import Block, row_cost
from .._record import AMOUNT, Record, saved
from .._types import Array, Rows, is_sparse
from .capabilities import Accumulators, Collected, LearnsByEM, LearnsFromLabels, Totals
from .distribution import PENDING, Distribution
from .tally import regrouped, subtracted, tally


class Counts(Record):
    """For each component and column: Σ w x, and the weight of the rows whose value is missing.

    `missing` is None if no value was missing, or if the family does not track them.
    """

    sums: Array = saved("counts", "kd", within=AMOUNT)
    missing: Array | None = saved("gap_weight", "kd", within=AMOUNT, default=None)

    @staticmethod
    def of(rows: Block, k: int, threshold: float | None, track_missing: bool = False) -> "Counts":
        """Count labelled rows. With a threshold, x is 1 above it and 0 otherwise."""
        return rows.map_reduce(
            _block_counts,
            k,
            threshold,
            track_missing,
            cost=row_cost(rows, 1),
            result_size=k * rows.n_columns,
            streams=True,
        )

    def regrouped(self, positions: Array, n_labels: int) -> "Counts":
        """Return counts for `n_labels` classes, of which the present ones are at `positions`."""
        missing = None if self.missing is None else regrouped(self.missing, positions, n_labels)
        return Counts(regrouped(self.sums, positions, n_labels), missing)

    def of_classes(self, kept: Array) -> "Counts":
        """Return the counts of only the classes that `kept` selects."""
        return Counts(self.sums[kept], None if self.missing is None else self.missing[kept])

    @property
    def class_totals(self) -> Array:
        return self.sums.sum(axis=1)

    @np.errstate(over="ignore")
    def __add__(self, other: "Counts") -> "Counts":
        missing = other.missing if self.missing is None else self.missing
        if self.missing is not None and other.missing is not None:
            missing = self.missing + other.missing
        return Counts(self.sums + other.sums, missing)


def _block_counts(
    block: Block, n_labels: int, threshold: float | None, track_missing: bool
) -> Counts:
    """Count one block. Missing values take a second pass, if the first has found any."""
    labels = block.labels
    assert labels is not None
    d = block.n_columns
    sums = float64.new_padded_table(n_labels, d)  # padded beyond d columns
    found_missing = tally(
        block, labels, n_labels, lambda kernel, span: kernel.add_counts(sums[span], threshold)
    )
    if not (track_missing and any(found_missing)):
        return Counts(sums[:, :d])
    missing = float64.new_padded_table(n_labels, d)
    tally(
        block, labels, n_labels, lambda kernel, span: kernel.add_counts(missing[span], missing=True)
    )
    return Counts(sums[:, :d], missing[:, :d])


class ByCounts(Distribution, LearnsFromLabels[Counts], LearnsByEM[Counts, None]):
    """The base of the families whose sufficient statistics are `Counts`."""

    tracks_missing: ClassVar[bool] = False
    threshold = PENDING  # above which a value is 1, and else 0. None takes values as they are.

    def tally(self, block: Block, k: int, layout: object) -> Counts:
        return Counts.of(block, k, self.threshold, self.tracks_missing)

    def less(
        self, statistics: Counts, taken: Counts, weight: Array, largest_taken: float
    ) -> Counts:
        """Subtract the counts of some rows, or raise `ValueError` if one would become negative."""
        sums = subtracted(statistics.sums, taken.sums, largest_taken)
        missing = statistics.missing
        if taken.missing is not None:
            before = np.zeros_like(sums) if missing is None else missing
            missing = subtracted(before, taken.missing, largest_taken)
        if self.tracks_missing:
            # The implied counts of absences must not become negative either.
            subtracted(weight[:, None], sums if missing is None else sums + missing, largest_taken)
        return Counts(sums, missing if missing is not None and missing.any() else None)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        sums = kernels.CountSums(k, X.shape[1], is_sparse(X), self.threshold, self.tracks_missing)
        return [(sums, X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        sums, *missing = totals[0]  # the second table exists only if missing values are tracked
        return Collected(Counts(sums, missing[0] if missing and missing[0].any() else None))


@np.errstate(divide="ignore", invalid="ignore")
def log_share(counts: Array, totals: Array, n_outcomes: Array | int) -> Array:
    """Return log(counts / totals), which is written over `counts`.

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
