"""The multinomial family and its complement, for counts such as those of words."""

from typing import ClassVar

import numpy as np

from .._kernels import Density, Kernels
from .._record import AMOUNT, derived, saved
from .._types import Array
from .capabilities import Explains
from .counts import ByCounts, Counts, log_share
from .distribution import PENDING


class LinearInCounts(ByCounts, Explains):
    """The base of the families that score a row by its dot product with each row of `weights`."""

    alpha: Array = saved("alpha", "?d", within=AMOUNT)  # one number, or one for each column
    statistics: Counts = saved(default=PENDING)

    zeros_say_nothing: ClassVar[bool] = True

    @derived
    def weights(self) -> Array:
        """The score of one count, by component and column."""
        raise NotImplementedError

    def listed(self, row: Array) -> Array:
        return row != 0

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        return np.where(values == 0, 0, self.weights[components, columns]) * values


class Multinomial(LinearInCounts):
    """A multinomial distribution over the columns for each component, with additive smoothing."""

    @derived
    def weights(self) -> Array:
        """The table of log P(column | component)."""
        smoothed = self.statistics.sums + self.alpha
        return log_share(smoothed, smoothed.sum(axis=1, keepdims=True), smoothed.shape[1])

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """Build a linear score. Unsmoothed probabilities of 0 go in a second density."""
        if self.alpha.all():
            return [kernels.Linear(self.weights, 0)]
        never = np.isneginf(self.weights)
        finite = kernels.Linear(np.where(never, 0, self.weights), 0)
        return [finite, kernels.ZeroProbability(kernels.Linear(never, 0))]


class Complement(LinearInCounts):
    """Scores a row by how badly all other classes together explain it (Rennie et al., 2003)."""

    norm: bool = saved("norm", default=False)

    adds_prior: ClassVar[bool] = False

    @derived
    def column_totals(self) -> Array:
        return self.statistics.sums.sum(axis=0)

    @derived
    def weights(self) -> Array:
        """The table of -log P(column | any other component). With `norm`, each row sums to 1."""
        others = self.column_totals - self.statistics.sums
        others += self.alpha
        # Unsmoothed, a word of just one class would weigh infinitely, and two such could not
        # be compared. The least positive count keeps the weights finite.
        np.maximum(others, np.finfo(np.float64).tiny, out=others)
        weights = log_share(others, others.sum(axis=1, keepdims=True), others.shape[1])
        scale = weights.sum(axis=1, keepdims=True) if self.norm else np.array(-1.0)
        weights /= np.where(scale == 0, 1, scale)
        return weights

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.Linear(self.weights, 0)]
