"""Columns whose values lie on a grid, as rounded measurements, counts and flags do.

A Gaussian that is narrower than the grid's step has a density at the grid's points that adds up to
more than 1. So it earns a likelihood that no real group would, and EM is drawn to it.
"""

import numpy as np
from scipy.special import entr

from ..._record import AMOUNT, Record, derived, saved
from ..._types import Array
from ..covariances import CovarianceModel


class RoundingGrid(Record):
    """Each column's step, or 0 if it has none, and the least variance that is allowed in it."""

    steps: Array = saved("grid_steps", "d", within=AMOUNT)
    least_variances: Array = saved("least_variances", "d", within=AMOUNT)
    flag_lows: Array | None = None  # the lesser value of a column that has two, and otherwise NaN

    @derived
    def is_flag(self) -> Array:
        """A mask of the flags, which are the columns that have just two values."""
        if self.flag_lows is None:
            return np.zeros(len(self.steps), bool)
        return ~np.isnan(self.flag_lows)

    def without_flags(self) -> "RoundingGrid":
        """Return the grid that treats the flags as continuous columns."""
        return RoundingGrid(self.steps * ~self.is_flag, self.least_variances * ~self.is_flag)

    def rounding_gain(
        self, kind: CovarianceModel, means: Array, covariances: Array, roots: Array
    ) -> Array:
        """Return, by component, how far a log-density overstates the log-probability on the grid.

        Along an axis of variance v, in steps, the densities at the grid's points add up to at most
        1 + 2 Σ exp(-2 π² m² v), by Poisson's summation formula. That is 1.39 at the floor of 1/12,
        and 1.0001 at v = 1/2.
        """
        squared_steps = np.where(self.is_flag, 0, self.steps**2)
        if kind.has_products:
            precisions = kind.floor_shares(roots, squared_steps)
        else:
            precisions = squared_steps / kind.variances(covariances)
        variances = 1 / np.maximum(precisions, 1e-3)
        # Under the floor more terms would count, but the density's peak is then nearly all.
        totals = 1 + 2 * np.exp(-2 * np.pi**2 * variances)
        totals = np.maximum(totals, 1 / np.sqrt(2 * np.pi * variances))
        return np.log(totals).sum(axis=-1) + self._unearned_by_flags(kind, means, covariances)

    def _unearned_by_flags(self, kind: CovarianceModel, means: Array, covariances: Array) -> Array:
        """Return, by component, the flags' Gaussian log-likelihood less their Bernoulli one.

        Once that is taken off, splitting a component by an unrelated flag gains nothing.
        """
        if self.flag_lows is None:
            return np.zeros(len(means))
        steps = self.steps[self.is_flag]
        lows = self.flag_lows[self.is_flag]
        shares = ((means[:, self.is_flag] - lows) / steps).clip(0, 1)  # of the higher value
        variances = np.broadcast_to(kind.variances(covariances), means.shape)[:, self.is_flag]
        variances = variances / steps**2
        gaussian = -(np.log(2 * np.pi * variances) + shares * (1 - shares) / variances) / 2
        bernoulli = -entr(shares) - entr(1 - shares)
        return (gaussian - bernoulli).sum(axis=1)
