"""Model columns of counts by Poisson distributions."""

from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from ..._families.moments import ratio
from ..._kernels import Density, Kernels
from ..._record import derived
from ..._types import Array
from .kind import NumberKind

# Rates are raised to this before their logarithm is taken, so that it stays finite.
_MIN_RATE = 1e-300


class PoissonColumns(NumberKind):
    """A group of count columns, with a Poisson rate for each component and column.

    The log-density of a count x is x log(rate) - rate - log(x!).
    """

    name: ClassVar[str] = "poisson"
    requirement: ClassVar[str] = "counts: whole numbers from 0"

    def is_invalid(self, values: Array) -> Array:
        return np.isinf(values) | (values < 0) | (np.floor(values) < values)

    @derived
    def rates(self) -> Array:
        """Return the rates, of shape (n_components, n_columns).

        A rate of 0 would make a count of 1 impossible. Under EM the rates have a floor. In a
        classifier, a class that has had only zeros is given half a count, or else the overall rate
        if that is less.
        """
        if self.resolution is not None:
            return np.maximum(self.means, self.smoothing.var_smoothing * self.overall.mean)
        half_a_count = ratio(np.array(0.5), self.statistics.weight)
        return np.where(self.means > 0, self.means, np.minimum(half_a_count, self.overall.mean))

    @derived
    def log_rates(self) -> Array:
        return np.log(np.where(self.used, np.maximum(self.rates, _MIN_RATE), 1))

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        rates = self.rates * self.used
        return [kernels.Linear(self.log_rates, -rates.sum(axis=1), missing_weights=rates)]

    def log_base(self, x: Array) -> Array:
        return -gammaln(x + 1) * self.used

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        rates = self.rates[components, columns] * self.used[columns]
        return values * self.log_rates[components, columns] - rates

    @property
    def n_parameters(self) -> int:
        return len(self.rates) * int(self.used.sum())

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return random.poisson(self.rates[components])

    def parameters(self, index: int) -> dict[str, Array]:
        return {"rate": self.rates[:, index]}
