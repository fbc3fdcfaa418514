"""Naive Bayes' Gaussian for each class and column."""

import numpy as np

from .._record import derived, saved
from .._types import Array
from .distribution import PENDING
from .moments import Moments
from .normal import Normals


class SmoothedNormals(Normals):
    """Every variance is raised by `var_smoothing` times the largest variance of any column."""

    var_smoothing: float = saved("var_smoothing")
    statistics: Moments = saved(default=PENDING)

    @derived
    def overall(self) -> Moments:
        return self.statistics.pooled()

    @derived
    def floor(self) -> float:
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
        return own + self.floor

    @derived
    def used_variances(self) -> Array:
        # Unsmoothed, a class with one value is a spike, as narrow as rounding allows. A column
        # with no variance at all, or with no values, is skipped.
        spike = self.overall.variance * np.finfo(np.float64).eps ** 2
        return np.where(self.variances > 0, self.variances, spike) * (self.overall.weight > 0)
