"""Covariances that are diagonal."""

from typing import Any, ClassVar

import numpy as np

from ..._kernels import Accumulator, Density, Kernels
from ..._record import derived
from ..._types import Array
from ..distribution import PENDING, Totals
from ..normal import Normals
from .model import TINY, BaseCovariance


class _Complete(Normals):
    means: Array
    roots: Array = PENDING

    skips_missing: ClassVar[bool] = False

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        return self.roots * np.sqrt(0.5), np.log(self.roots) - 0.5 * np.log(2 * np.pi)


class _Marginal(Normals):
    means: Array
    variances: Array

    def totals(self, accumulators: list[Accumulator], weight: Array, origins: Array) -> Totals:
        sums, squares, observed = accumulators[0].totals()
        missing, shifts = np.maximum(weight[:, None] - observed, 0), self.means - origins
        return [(sums + missing * shifts, squares + missing * (self.variances + shifts**2))]

    def conditionals(self, X: Array, posteriors: Array) -> tuple[Array, Array]:
        means = np.einsum("nc,cj->nj", posteriors, self.means)
        parts = zip(posteriors.T, self.means, self.variances, strict=True)
        spread = (share[:, None] * (own + (mean - means) ** 2) for share, mean, own in parts)
        return means, sum(spread, np.zeros_like(means))


class Diagonal(BaseCovariance):
    """A variance for each component and column."""

    name, stored_as, has_products = "diag", "diag", False

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        """Covariances, from each component's weight and centred squares."""
        return squares / np.maximum(weight, TINY)[:, None]

    def products(self, first: Array, second: Array) -> Array:
        return first * second

    def as_squares(self, covariances: Array, k: int, d: int) -> Array:
        return np.broadcast_to(self.variances(covariances), (k, d))

    def as_matrices(self, covariances: Array, k: int, d: int) -> Array:
        return self.as_squares(covariances, k, d)[:, None] * np.eye(d)

    def variances(self, covariances: Array) -> Array:
        """A view that broadcasts to components by columns."""
        return covariances

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        """The roots, and which of the covariances are positive-definite beyond doubt."""
        sound = covariances > 0
        return 1 / np.sqrt(np.where(sound, covariances, 1)), sound

    def precisions(self, roots: Array) -> Array:
        return roots**2

    def inverse(self, values: Array, name: str) -> Array:
        """Precisions from covariances, or the reverse. `name` is what the user calls them."""
        if values.min() <= 0:
            raise ValueError(f"{name!r} should be positive.")
        return 1 / values

    def roots_of(self, precisions: Array, given: Array | None = None) -> Array:
        """Any `given` P with P Pᵀ = precision is kept if it has the kernels' form."""
        return np.sqrt(precisions) if given is None else np.abs(given)

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        """The likeliest covariances that are nowhere narrower than the columns' least variances."""
        return np.maximum(covariances, least)

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        """The floor's share of the variance along each principal axis."""
        return self.variances(roots**2) * floor

    def suits_float32(self, covariances: Array, roots: Array) -> bool:
        return True

    def density(self, kernels: Kernels, means: Array, roots: Array) -> Density:
        return _Complete(means, self.variances(roots)).densities(kernels, False)[0]

    def marginal(self, means: Array, covariances: Array, roots: Array) -> Any:
        """For rows with gaps. Its sums take each gap's conditional mean and variance."""
        return _Marginal(means, self.as_squares(covariances, *means.shape))

    def draw(self, mean: Array, square: Array, n: int, random: np.random.RandomState) -> Array:
        return mean + random.standard_normal((n, len(mean))) * np.sqrt(square)


class Spherical(Diagonal):
    """One variance for each component."""

    name, stored_as, in_standard_units = "spherical", "spherical", "scaled spherical"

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
    """Spherical in standard units, and so diagonal in the user's."""

    name, argument = "scaled spherical", "spherical"

    def n_parameters(self, k: int, d: int) -> int:
        return k

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        least = least if units is None else (least / units**2).mean() * units**2
        return np.maximum(covariances, least)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        variances = squares / np.maximum(weight, TINY)[:, None]
        return variances if units is None else (variances / units**2).mean(1)[:, None] * units**2
