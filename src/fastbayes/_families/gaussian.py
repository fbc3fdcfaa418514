"""A Gaussian for each class and column, in which NaN is a gap."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._kernels import Kernels
from .._record import derived
from .._types import Array
from .model import Family
from .moments import Moments

if TYPE_CHECKING:
    from .._kernels.vector import Density


class IndependentGaussians(Family):
    """Every variance is raised by `var_smoothing` times the largest variance of any column."""

    moments: Moments
    var_smoothing: float

    sparse_differs: ClassVar[bool] = True

    @property
    def operations(self) -> float:
        return 2

    @derived
    def overall(self) -> Moments:
        return self.moments.pooled()

    @derived
    def epsilon(self) -> float:
        return self.var_smoothing * self.overall.variance.max()

    @derived
    def unobserved(self) -> Array:
        """Where a class has rows, but no value in the column. It takes the overall moments."""
        empty = self.moments.weight == 0
        return empty & ~empty.all(axis=1, keepdims=True)

    @derived
    def means(self) -> Array:
        return np.where(self.unobserved, self.overall.mean, self.moments.mean)

    @derived
    def variances(self) -> Array:
        own = np.where(self.unobserved, self.overall.variance, self.moments.variance)
        return own + self.epsilon

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        # Unsmoothed, a class with one value is a spike, as narrow as rounding allows. A column
        # with no variance at all, or with no values, says nothing and is skipped.
        spike = self.overall.variance * np.finfo(np.float64).eps ** 2
        variances = np.where(self.variances > 0, self.variances, spike)
        used = (variances > 0) & (self.overall.weight > 0)
        variances[~used] = 1
        scales = used * np.sqrt(0.5) / np.sqrt(variances)
        log_norms = used * -0.5 * (np.log(2 * np.pi) + np.log(variances))
        if sparse:
            return [kernels.SparseGaussian(self.means, scales, log_norms)]
        return [kernels.DiagonalGaussian(self.means, scales, log_norms, skip_gaps=True)]
