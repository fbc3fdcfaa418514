"""Diagonal and spherical covariances, under which a component's columns are independent."""

from typing import ClassVar

import numpy as np

from ..._kernels import Accumulator, Density, Kernels
from ..._record import derived
from ..._types import Array
from ..distribution import PENDING, Totals
from ..normal import Normals
from .model import TINY, BaseCovariance


class _CompleteNormals(Normals):
    """Diagonal Gaussians for rows with no missing value, given the roots of their precisions."""

    means: Array
    roots: Array = PENDING

    skips_missing: ClassVar[bool] = False

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        return self.roots * np.sqrt(0.5), np.log(self.roots) - 0.5 * np.log(2 * np.pi)


class DiagonalMarginal(Normals):
    """Diagonal Gaussians for rows with missing values, which the density skips."""

    means: Array
    variances: Array

    def totals(self, accumulators: list[Accumulator], weight: Array, origins: Array) -> Totals:
        """Return the sums and squares, with each missing value's expected part added."""
        sums, squares, observed_weight = accumulators[0].totals()
        missing_weight = np.maximum(weight[:, None] - observed_weight, 0)
        shifts = self.means - origins
        sums = sums + missing_weight * shifts
        squares = squares + missing_weight * (self.variances + shifts**2)
        return [(sums, squares)]

    def conditionals(self, X: Array, posteriors: Array) -> tuple[Array, Array]:
        """Return the mean and variance that each cell would have if it were missing."""
        means = np.einsum("nc,cj->nj", posteriors, self.means)
        variances = np.zeros_like(means)
        for share, mean, variance in zip(posteriors.T, self.means, self.variances, strict=True):
            variances += share[:, None] * (variance + (mean - means) ** 2)
        return means, variances


class Diagonal(BaseCovariance):
    """A variance for each component and column."""

    name = "diag"
    stored_as = "diag"
    has_products = False

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        """Return the covariances, from each component's weight and centred squares."""
        return squares / np.maximum(weight, TINY)[:, None]

    def products(self, first: Array, second: Array) -> Array:
        """Return the products of two (k, d) arrays, in the layout of squares."""
        return first * second

    def as_squares(self, covariances: Array, k: int, d: int) -> Array:
        """Return a view of the covariances in the layout of squares."""
        return np.broadcast_to(self.variances(covariances), (k, d))

    def as_matrices(self, covariances: Array, k: int, d: int) -> Array:
        """Return the covariances as whole matrices, of shape (k, d, d)."""
        return self.as_squares(covariances, k, d)[:, None] * np.eye(d)

    def variances(self, covariances: Array) -> Array:
        """Return a view of the variances that broadcasts to (k, d)."""
        return covariances

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        """Return the roots, and a mask of the covariances that are clearly positive-definite."""
        is_definite = covariances > 0
        return 1 / np.sqrt(np.where(is_definite, covariances, 1)), is_definite

    def precisions(self, roots: Array) -> Array:
        """Return the precisions that have these roots."""
        return roots**2

    def inverse(self, values: Array, name: str) -> Array:
        """Check and invert a user's covariances or precisions. `name` is for the error message."""
        if values.min() <= 0:
            raise ValueError(f"{name!r} should be positive.")
        return 1 / values

    def roots_of(self, precisions: Array, given: Array | None = None) -> Array:
        """Return the roots of the precisions.

        Any `given` P with P Pᵀ = precision is kept if it has the kernels' form.
        """
        return np.sqrt(precisions) if given is None else np.abs(given)

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        """Return the likeliest covariances that are nowhere narrower than the `least` variances."""
        return np.maximum(covariances, least)

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        """Return the floor's share of the variance along each principal axis."""
        return self.variances(roots**2) * floor

    def suits_float32(self, covariances: Array, roots: Array) -> bool:
        """Return whether the covariances are conditioned well enough for float32."""
        return True

    def density(self, kernels: Kernels, means: Array, roots: Array) -> Density:
        """Build the kernel that scores rows with no missing value."""
        return _CompleteNormals(means, self.variances(roots)).densities(kernels, False)[0]

    def marginal(self, means: Array, covariances: Array, roots: Array) -> DiagonalMarginal:
        """Return the distribution that scores and sums rows with missing values."""
        return DiagonalMarginal(means, self.as_squares(covariances, *means.shape))

    def draw(self, mean: Array, square: Array, n: int, random: np.random.RandomState) -> Array:
        """Draw n rows from one component, whose covariance `square` is in the layout of squares."""
        return mean + random.standard_normal((n, len(mean))) * np.sqrt(square)


class Spherical(Diagonal):
    """One variance for each component."""

    name = "spherical"
    stored_as = "spherical"
    in_standard_units = "scaled spherical"

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k,)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        return squares.mean(axis=1) / np.maximum(weight, TINY)

    def variances(self, covariances: Array) -> Array:
        return covariances[:, None]

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        return np.maximum(covariances, least.mean())

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        return super().floor_shares(roots, floor[:1])


class ScaledSpherical(Diagonal):
    """A covariance that is spherical in standard units, and so diagonal in the user's."""

    name = "scaled spherical"
    argument = "spherical"

    def n_parameters(self, k: int, d: int) -> int:
        return k

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        least = least if units is None else (least / units**2).mean() * units**2
        return np.maximum(covariances, least)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        variances = squares / np.maximum(weight, TINY)[:, None]
        if units is None:
            return variances
        standard_variances = (variances / units**2).mean(axis=1)
        return standard_variances[:, None] * units**2
