"""Columns that are present or absent."""

from typing import TYPE_CHECKING

import numpy as np

from .._kernels import Kernels
from .._record import derived
from .._types import Array
from .counts import Counts, log_share
from .model import Family

if TYPE_CHECKING:
    from .._kernels.vector import Density


class Bernoulli(Family):
    counts: Counts
    totals: Array  # each component's weight
    alpha: Array
    threshold: float | None

    @derived
    def observed(self) -> Array:
        """The weight of the rows that have a value, by component and column."""
        totals = self.totals[:, None]
        if self.counts.gaps is None:
            return totals
        return self._less_rounding(totals - self.counts.gaps)

    def _less_rounding(self, difference: Array) -> Array:
        """Weights that were summed in different orders do not quite cancel."""
        return np.where(difference > 1e-13 * self.totals[:, None], difference, 0)

    @derived
    def log_present(self) -> Array:
        return log_share(self.counts.sums + self.alpha, self.observed + 2 * self.alpha, 2)

    @derived
    def log_absent(self) -> Array:
        absent = self._less_rounding(self.observed - self.counts.sums)
        return log_share(absent + self.alpha, self.observed + 2 * self.alpha, 2)

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        def term(present: Array, absent: Array) -> "Density":
            # Every column starts as absent. A value changes that, and a gap takes it back.
            return kernels.Linear(present - absent, absent.sum(axis=1), self.threshold, -absent)

        if self.alpha.all():
            return [term(self.log_present, self.log_absent)]
        never, always = np.isneginf(self.log_present), np.isneginf(self.log_absent)
        return [
            term(np.where(never, 0, self.log_present), np.where(always, 0, self.log_absent)),
            kernels.Veto(term(never.astype(np.float64), always.astype(np.float64))),
        ]
