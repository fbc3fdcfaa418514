"""Gaussians whose columns are independent. Subclasses differ in how they floor the variances."""

from typing import ClassVar

import numpy as np

from .._kernels import Density, Kernels
from .._record import AMOUNT, derived, saved
from .._types import Array
from .capabilities import Explains, Samples
from .distribution import PENDING
from .moments import ByMoments, Moments


class Normals(ByMoments, Explains, Samples):
    """Diagonal Gaussians. A subclass provides `means` and `variances`, of shape (k, d)."""

    sparse_differs: ClassVar[bool] = True

    variances = PENDING

    operations = 2

    @property
    def used_variances(self) -> Array:
        """The variances that scoring uses. A 0 means that the column is skipped."""
        return self.variances

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        """Two tables, such that a column's log-density is log_norm - ((x - mean) · scale)²."""
        variances = self.used_variances
        is_used = variances > 0
        variances = np.where(is_used, variances, 1)
        log_norms = -0.5 * (np.log(2 * np.pi) + np.log(variances))
        return is_used * np.sqrt(0.5) / np.sqrt(variances), is_used * log_norms

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        shape = self.means.shape
        scales, log_norms = (
            table if table.shape == shape else np.full(shape, table)
            for table in self.scales_and_log_norms
        )
        if sparse:
            return [kernels.SparseGaussian(self.means, scales, log_norms)]
        return [kernels.DiagonalGaussian(self.means, scales, log_norms, self.skips_missing)]

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        scales, log_norms = (table[components, columns] for table in self.scales_and_log_norms)
        with np.errstate(over="ignore"):
            return log_norms - ((values - self.means[components, columns]) * scales) ** 2

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return random.normal(self.means[components], np.sqrt(self.variances[components]))


def without_constants(
    variances: Array, overall: Array, floor: Array | float, has_values: Array
) -> Array:
    """Replace the variances that are under the floor, as one such column would decide alone.

    A class that is constant in a column gets the least variance that another class has there, or
    the `overall` one if that is less. A class with no values there gets the overall one.
    """
    is_constant = variances < floor
    least = np.minimum(np.where(is_constant, np.inf, variances).min(axis=0), overall)
    return np.where(is_constant, np.where(has_values, least, overall), variances)


class SmoothedNormals(Normals):
    """The family of `GaussianNB`.

    As in scikit-learn, every variance is raised by `var_smoothing` times the largest variance of
    any column. With `is_by_column`, each column goes by its own variance instead, and a class that
    is constant in a column borrows a variance from the others.
    """

    var_smoothing: float = saved("var_smoothing", within=AMOUNT)
    is_by_column: bool = saved("smooths_by_column", default=False)
    statistics: Moments = saved(default=PENDING)

    @derived
    def overall(self) -> Moments:
        """The moments of all classes together."""
        return self.statistics.pooled()

    @derived
    def floor(self) -> Array | float:
        """The amount that is added to the variances."""
        variances = self.overall.variance
        return self.var_smoothing * (variances if self.is_by_column else variances.max())

    @derived
    def unobserved(self) -> Array:
        """A (k, d) mask of where a class has rows but no value, and takes the overall moments."""
        empty = self.statistics.weight == 0
        return empty & ~empty.all(axis=1, keepdims=True)

    @derived
    def means(self) -> Array:
        return np.where(self.unobserved, self.overall.mean, self.statistics.mean)

    @derived
    def variances(self) -> Array:
        variances = np.where(self.unobserved, self.overall.variance, self.statistics.variance)
        if self.is_by_column:
            has_values = self.statistics.weight > 0
            variances = without_constants(variances, self.overall.variance, self.floor, has_values)
        return variances + self.floor

    @property
    def used_variances(self) -> Array:
        # Unsmoothed, a class with one value is a spike, as narrow as rounding allows. A column
        # with no variance at all, or with no values, is skipped.
        spike = self.overall.variance * np.finfo(np.float64).eps ** 2
        return np.where(self.variances > 0, self.variances, spike) * (self.overall.weight > 0)
