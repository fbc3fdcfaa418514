"""Covariances that are whole matrices: one for each component, or one for all."""

from typing import TYPE_CHECKING

import numpy as np

from ..._kernels import Density, Kernels, float64
from ..._types import Array, Rows
from ..capabilities import Accumulators, LearnsByEM
from ..distribution import Distribution
from .model import TINY, BaseCovariance

if TYPE_CHECKING:
    from ..._kernels.vector import MarginalGaussian

# A Cholesky pivot that keeps less of its variance than this is mostly rounding error.
_LEAST_PIVOT = 1e-13
# float32 sums give a covariance to about 1e-7 of its diagonal, so such a pivot has three digits.
_LEAST_FLOAT32_PIVOT = 1e-4


class FullMarginal(Distribution, LearnsByEM[tuple[Array, Array], Array]):
    """Full Gaussians for rows with missing values, which the density integrates out."""

    means: Array
    density: "MarginalGaussian"

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self.density]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        """Return an accumulator that uses each missing value's conditional mean and covariance."""
        return [(float64.CompletedScatter(self.density, self.means - origins), X)]

    def conditionals(self, X: Array, posteriors: Array) -> tuple[Array, Array]:
        """Return the mean and variance of each missing value, given the rest of its row."""
        return self.density.impute(X, posteriors)


class Full(BaseCovariance):
    """A matrix for each component. Its methods match those of `Diagonal`, which documents them."""

    name = "full"
    stored_as = "full"
    has_products = True

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d, d)

    def n_parameters(self, k: int, d: int) -> int:
        """Count the d (d + 1) / 2 free entries of each stored matrix."""
        return super().n_parameters(k, d) * (d + 1) // (2 * d)

    def fewest_rows(self, d: int) -> int:
        return 2 if self.is_shared else d + 2

    def operations(self, d: int) -> float:
        return 2 if self.is_shared else 2 + d / 2

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        return squares / np.maximum(weight, TINY)[:, None, None]

    def products(self, first: Array, second: Array) -> Array:
        return first[:, :, None] * second[:, None]

    def as_squares(self, covariances: Array, k: int, d: int) -> Array:
        return covariances.reshape(-1, d, d)

    def as_matrices(self, covariances: Array, k: int, d: int) -> Array:
        return np.broadcast_to(covariances, (k, d, d))

    def variances(self, covariances: Array) -> Array:
        """Return a view of the diagonals, which is writable if the matrices are."""
        view = covariances.diagonal(0, -2, -1)
        view.setflags(write=covariances.flags.writeable)
        return view

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        """Return the roots, and a mask of the matrices that are clearly positive-definite."""
        stack = covariances.reshape(-1, *covariances.shape[-2:])
        roots, is_definite = float64.inverse_roots(stack, _LEAST_PIVOT)
        return roots.reshape(covariances.shape), is_definite.reshape(*covariances.shape[:-2], 1)

    def precisions(self, roots: Array) -> Array:
        if roots.shape[-1] != roots.shape[-2]:
            raise ValueError(f"Expected square matrices, but got the shape {roots.shape}.")
        return roots @ roots.mT

    def inverse(self, values: Array, name: str) -> Array:
        """Invert a user's matrices, or raise unless they are symmetric and positive-definite."""
        if values.shape[-1] != values.shape[-2]:
            raise ValueError(f"{name} must hold square matrices, but has shape {values.shape}.")
        scale = np.sqrt(np.abs(self.variances(values)))
        is_symmetric = np.abs(values - values.mT) <= 1e-4 * scale[..., None] * scale[..., None, :]
        roots, is_definite = self.roots((values + values.mT) / 2)
        if not (is_symmetric.all() and is_definite.all()):
            raise ValueError(f"{name!r} should be symmetric, positive-definite.")
        return self.precisions(roots)

    def roots_of(self, precisions: Array, given: Array | None = None) -> Array:
        """Return the roots of the precisions, keeping any `given` ones that have the right form."""
        if given is not None and self.variances(given).min() > 0 and not np.tril(given, -1).any():
            return given
        # Reversing rows and columns turns Cholesky's lower factor into the upper one.
        return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        """Widen each matrix along the axes where it is narrower than the `least` variances.

        With G = diag(least), an axis v of G^½ Σ⁻¹ G^½ with an eigenvalue μ > 1 is too narrow.
        Adding (1 - 1 / μ) G^½ v vᵀ G^½ to Σ brings it to 1, and changes no other axis.
        """
        stack = self.as_squares(covariances, 0, len(least))
        roots, is_definite = self.roots(stack)
        least_deviations = np.sqrt(least)[:, None]
        scaled_roots = least_deviations * roots
        # The sum of the eigenvalues rules most matrices out.
        eigenvalue_sums = np.einsum("cij,cij->c", scaled_roots, scaled_roots)
        (narrow,) = (is_definite[:, 0] & (eigenvalue_sums > 1)).nonzero()
        if not len(narrow):
            return covariances
        eigenvalues, axes = np.linalg.eigh(self.precisions(scaled_roots[narrow]))
        additions = least_deviations * axes * np.sqrt(1 - 1 / eigenvalues.clip(1))[:, None]
        stack = stack.copy()
        stack[narrow] += additions @ additions.mT
        return stack.reshape(covariances.shape)

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        return np.linalg.eigvalsh(self.precisions(roots) * np.outer(np.sqrt(floor), np.sqrt(floor)))

    def suits_float32(self, covariances: Array, roots: Array) -> bool:
        """Return whether every Cholesky pivot keeps enough of its variance for float32."""
        pivot_shares = 1 / (self.variances(roots) ** 2 * self.variances(covariances))
        return bool(pivot_shares.min() >= _LEAST_FLOAT32_PIVOT)

    def density(self, kernels: Kernels, means: Array, roots: Array) -> Density:
        gaussian = kernels.TiedGaussian if self.is_shared else kernels.FullGaussian
        return gaussian(means, *float64.whitening(roots))

    def marginal(self, means: Array, covariances: Array, roots: Array) -> FullMarginal:
        roots = self.as_squares(roots, *means.shape)
        return FullMarginal(means, float64.MarginalGaussian(means, roots))

    def draw(self, mean: Array, square: Array, n: int, random: np.random.RandomState) -> Array:
        return random.multivariate_normal(mean, square, n, check_valid="ignore")


class Tied(Full):
    """One matrix for all components."""

    name = "tied"
    stored_as = "tied"
    is_shared = True

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (d, d)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        return squares[0] / weight.sum()

    def products(self, first: Array, second: Array) -> Array:
        """Return the outer products summed over the components, with the shape (1, d, d)."""
        return np.einsum("ci,cj->ij", first, second)[None]
