"""A Gaussian for each class and column, in which NaN is a gap."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._kernels import Kernels
from .._record import derived, saved
from .._types import Array
from .model import Components
from .moments import Moments

if TYPE_CHECKING:
    from .._kernels.vector import Density


class IndependentGaussians(Components):
    """Every variance is raised by `var_smoothing` times the largest variance of any column."""

    statistics: Moments = saved()
    var_smoothing: float = saved("var_smoothing")

    sparse_differs: ClassVar[bool] = True

    @property
    def operations(self) -> float:
        return 2

    @derived
    def overall(self) -> Moments:
        return self.statistics.pooled()

    @derived
    def epsilon(self) -> float:
        return self.var_smoothing * self.overall.variance.max()

    @derived
    def unobserved(self) -> Array:
        """Where a class has rows, but no value in the column. It takes the overall moments."""
        empty = self.statistics.weight == 0
        return empty & ~empty.all(axis=1, keepdims=True)

    @derived
    def means(self) -> Array:
        return np.where(self.unobserved, self.overall.mean, self.statistics.mean)

    @derived
    def variances(self) -> Array:
        own = np.where(self.unobserved, self.overall.variance, self.statistics.variance)
        return own + self.epsilon

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        # Unsmoothed, a class with one value is a spike, as narrow as rounding allows. A column
        # with no variance at all, or with no values, says nothing and is skipped.
        spike = self.overall.variance * np.finfo(np.float64).eps ** 2
        variances = np.where(self.variances > 0, self.variances, spike)
        used = (variances > 0) & (self.overall.weight > 0)
        return scales_and_log_norms(variances, used)

    def log_terms(self, values: Array, columns: Array | slice) -> Array:
        scales, log_norms = self.scales_and_log_norms
        return (log_norms - ((values - self.means) * scales) ** 2)[:, columns]

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        if sparse:
            return [kernels.SparseGaussian(self.means, *self.scales_and_log_norms)]
        return [kernels.DiagonalGaussian(self.means, *self.scales_and_log_norms, skip_gaps=True)]


def scales_and_log_norms(variances: Array, used: Array) -> tuple[Array, Array]:
    """A column's log-density is log_norm - ((x - mean) · scale)², and 0 where it is not used."""
    variances = np.where(used, variances, 1)
    log_norms = -0.5 * (np.log(2 * np.pi) + np.log(variances))
    return used * np.sqrt(0.5) / np.sqrt(variances), used * log_norms
