"""Gaussians whose columns are independent. Subclasses differ in how they floor the variances."""

from typing import ClassVar

import numpy as np

from .._kernels import Density, Kernels
from .._record import AMOUNT, derived, saved
from .._types import Array
from .distribution import PENDING
from .moments import ByMoments, Moments


class Normals(ByMoments):
    """A subclass has `means` and `variances`, by component and column."""

    sparse_differs: ClassVar[bool] = True

    variances = PENDING

    operations = 2

    @property
    def used_variances(self) -> Array:
        """0 in a column that says nothing."""
        return self.variances

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        """A column's log-density is log_norm - ((x - mean) · scale)²."""
        variances = self.used_variances
        used, variances = variances > 0, np.where(variances > 0, variances, 1)
        log_norms = -0.5 * (np.log(2 * np.pi) + np.log(variances))
        return used * np.sqrt(0.5) / np.sqrt(variances), used * log_norms

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        shape, both = self.means.shape, self.scales_and_log_norms
        terms = (it if it.shape == shape else np.full(shape, it) for it in both)
        if sparse:
            return [kernels.SparseGaussian(self.means, *terms)]
        return [kernels.DiagonalGaussian(self.means, *terms, self.skips_missing)]

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        scales, log_norms = (it[components, columns] for it in self.scales_and_log_norms)
        with np.errstate(over="ignore"):
            return log_norms - ((values - self.means[components, columns]) * scales) ** 2

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return random.normal(self.means[components], np.sqrt(self.variances[components]))


def without_constants(
    variances: Array, overall: Array, floor: Array | float, has_values: Array
) -> Array:
    """Give a class that is constant in a column the least variance that another class has there,
    or else the overall one. With a variance near 0, that one column would decide alone."""
    is_constant = variances < floor
    least = np.minimum(np.where(is_constant, np.inf, variances).min(axis=0), overall)
    return np.where(is_constant, np.where(has_values, least, overall), variances)


class SmoothedNormals(Normals):
    """Every variance is raised by `var_smoothing` times the largest variance of any column, as in
    scikit-learn. If it `is_by_column`, each column goes by its own, and no class is constant."""

    var_smoothing: float = saved("var_smoothing", within=AMOUNT)
    is_by_column: bool = saved("smooths_by_column", default=False)
    statistics: Moments = saved(default=PENDING)

    @derived
    def overall(self) -> Moments:
        return self.statistics.pooled()

    @derived
    def floor(self) -> Array | float:
        variances = self.overall.variance
        return self.var_smoothing * (variances if self.is_by_column else variances.max())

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
        if self.is_by_column:
            has_values = self.statistics.weight > 0
            own = without_constants(own, self.overall.variance, self.floor, has_values)
        return own + self.floor

    @property
    def used_variances(self) -> Array:
        # Unsmoothed, a class with one value is a spike, as narrow as rounding allows. A column
        # with no variance at all, or with no values, is skipped.
        spike = self.overall.variance * np.finfo(np.float64).eps ** 2
        return np.where(self.variances > 0, self.variances, spike) * (self.overall.weight > 0)
