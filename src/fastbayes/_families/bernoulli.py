"""The Bernoulli family, for columns whose values are present (1) or absent (0)."""

from typing import ClassVar, Self

import numpy as np

from .._kernels import Density, Kernels
from .._record import AMOUNT, derived, saved
from .._types import Array
from .capabilities import Explains
from .counts import ByCounts, Counts, log_share
from .distribution import PENDING


class Bernoulli(ByCounts, Explains):
    """Independent binary columns, with additive smoothing. A missing value is skipped."""

    alpha: Array = saved("alpha", "?d", within=AMOUNT)
    threshold: float | None = saved("threshold")
    weight: Array = saved("class_count", "k", within=AMOUNT, default=PENDING)
    statistics: Counts = saved(default=PENDING)

    tracks_missing: ClassVar[bool] = True

    def estimate(self, weight: Array, statistics: Counts) -> Self:
        """Store the counts. Without a threshold, refuse sums that show a value above 1."""
        fitted = type(self)(self.alpha, self.threshold, weight, statistics)
        if fitted.threshold is None:
            largest_sums = fitted.observed + 1e-9 * weight[:, None]  # allows for rounding
            if (statistics.sums > largest_sums).any():
                raise ValueError("With binarize=None, X must hold values from 0 to 1.")
        return fitted

    @derived
    def observed(self) -> Array:
        """The weight of the rows that have a value, by component and column."""
        totals = self.weight[:, None]
        if self.statistics.missing is None:
            return totals
        return self._without_rounding(totals - self.statistics.missing)

    def _without_rounding(self, difference: Array) -> Array:
        """Set tiny differences to 0, as weights summed in different orders do not quite cancel."""
        return np.where(difference > 1e-13 * self.weight[:, None], difference, 0)

    @derived
    def log_present(self) -> Array:
        """The table of log P(present | component), of shape (k, d)."""
        return log_share(self.statistics.sums + self.alpha, self.observed + 2 * self.alpha, 2)

    @derived
    def log_absent(self) -> Array:
        """The table of log P(absent | component), of shape (k, d)."""
        absent = self._without_rounding(self.observed - self.statistics.sums)
        return log_share(absent + self.alpha, self.observed + 2 * self.alpha, 2)

    def listed(self, row: Array) -> Array:
        """Return a mask of the columns that are present or missing."""
        return ~(row <= (self.threshold or 0))

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        """Return x · log P(present) + (1 - x) · log P(absent), where 0 · log 0 is 0."""
        share = values if self.threshold is None else np.heaviside(values - self.threshold, 0)
        present = np.where(share == 0, 0, self.log_present[components, columns])
        absent = np.where(share == 1, 0, self.log_absent[components, columns])
        return share * present + (1 - share) * absent

    def log_rest(self, listed: Array) -> Array | None:
        """Return each component's log-probability that all the unlisted columns are absent."""
        absent = np.delete(self.log_absent, listed, axis=1)
        return absent.sum(axis=1) if absent.size else None

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """Build a linear score. Unsmoothed probabilities of 0 go in a second density."""

        def term(present: Array, absent: Array) -> Density:
            # Every column starts as absent. A 1 changes that, and a missing value takes it back.
            return kernels.Linear(present - absent, absent.sum(axis=1), self.threshold, -absent)

        if self.alpha.all():
            return [term(self.log_present, self.log_absent)]
        never = np.isneginf(self.log_present)
        always = np.isneginf(self.log_absent)
        return [
            term(np.where(never, 0, self.log_present), np.where(always, 0, self.log_absent)),
            kernels.ZeroProbability(term(never.astype(np.float64), always.astype(np.float64))),
        ]
