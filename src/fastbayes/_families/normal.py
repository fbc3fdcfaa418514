"""Gaussians whose columns are independent. Subclasses differ in how they floor the variances."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._kernels import Kernels
from .._record import derived
from .._types import Array
from .moments import ByMoments

if TYPE_CHECKING:
    from .._kernels.vector import Density


class Normals(ByMoments):
    """A subclass has `means` and `variances`, by component and column."""

    sparse_differs: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def variances(self) -> Array: ...

    @property
    def operations(self) -> float:
        return 2

    @property
    def used_variances(self) -> Array:
        """0 in a column that says nothing."""
        return self.variances

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        """A column's log-density is log_norm - ((x - mean) · scale)²."""
        used = self.used_variances > 0
        variances = np.where(used, self.used_variances, 1)
        log_norms = -0.5 * (np.log(2 * np.pi) + np.log(variances))
        return used * np.sqrt(0.5) / np.sqrt(variances), used * log_norms

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        if sparse:
            return [kernels.SparseGaussian(self.means, *self.scales_and_log_norms)]
        return [kernels.DiagonalGaussian(self.means, *self.scales_and_log_norms, self.skips_gaps)]

    def log_terms(self, values: Array, columns: Array | slice) -> Array:
        scales, log_norms = self.scales_and_log_norms
        return (log_norms - ((values - self.means) * scales) ** 2)[:, columns]

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        return random.normal(self.means[components], np.sqrt(self.variances[components]))
