"""Covariances that are whole matrices."""

from typing import Any

import numpy as np

from ..._kernels import Density, Kernels, float64
from ..._types import Array, Rows
from ..distribution import Accumulators, Distribution
from .model import TINY, BaseCovariance

# A Cholesky pivot that keeps less of its variance than this is mostly rounding error. float32 sums
# give a covariance to about 1e-7 of its diagonal, which leaves three digits in the second.
_LEAST_PIVOT, _LEAST_FLOAT32_PIVOT = 1e-13, 1e-4


class _Marginal(Distribution):
    means: Array
    density: Any

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self.density]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        return [(float64.CompletedScatter(self.density, self.means - origins), X)]

    def conditionals(self, X: Array, posteriors: Array) -> tuple[Array, Array]:
        return self.density.impute(X, posteriors)


class Full(BaseCovariance):
    """A matrix for each component. It has the methods of `Diagonal`."""

    name, stored_as, has_products = "full", "full", True

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d, d)

    def n_parameters(self, k: int, d: int) -> int:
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
        view = covariances.diagonal(0, -2, -1)
        view.setflags(write=covariances.flags.writeable)
        return view

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        stack = covariances.reshape(-1, *covariances.shape[-2:])
        roots, sound = float64.inverse_roots(stack, _LEAST_PIVOT)
        return roots.reshape(covariances.shape), sound.reshape(*covariances.shape[:-2], 1)

    def precisions(self, roots: Array) -> Array:
        if roots.shape[-1] != roots.shape[-2]:
            raise ValueError(f"Expected square matrices, but got the shape {roots.shape}.")
        return roots @ roots.mT

    def inverse(self, values: Array, name: str) -> Array:
        if values.shape[-1] != values.shape[-2]:
            raise ValueError(f"{name} must hold square matrices, but has shape {values.shape}.")
        scale = np.sqrt(np.abs(self.variances(values)))
        symmetric = np.abs(values - values.mT) <= 1e-4 * scale[..., None] * scale[..., None, :]
        roots, sound = self.roots((values + values.mT) / 2)
        if not (symmetric.all() and sound.all()):
            raise ValueError(f"{name!r} should be symmetric, positive-definite.")
        return self.precisions(roots)

    def roots_of(self, precisions: Array, given: Array | None = None) -> Array:
        if given is not None and self.variances(given).min() > 0 and not np.tril(given, -1).any():
            return given
        # Reversing rows and columns turns Cholesky's lower factor into the upper one.
        return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()

    def lifted(self, covariances: Array, least: Array, units: Array | None) -> Array:
        """With G = diag(least), an axis v of G^½ Σ⁻¹ G^½ with an eigenvalue μ > 1 is too narrow.
        Adding (1 - 1 / μ) G^½ v vᵀ G^½ to Σ brings it to 1, and changes no other axis."""
        stack = self.as_squares(covariances, 0, len(least))
        roots, sound = self.roots(stack)
        halves = np.sqrt(least)[:, None] * roots
        # The sum of the eigenvalues rules most matrices out.
        (narrow,) = (sound[:, 0] & (np.einsum("cij,cij->c", halves, halves) > 1)).nonzero()
        if not len(narrow):
            return covariances
        eigenvalues, axes = np.linalg.eigh(self.precisions(halves[narrow]))
        additions = np.sqrt(least)[:, None] * axes * np.sqrt(1 - 1 / eigenvalues.clip(1))[:, None]
        stack = stack.copy()
        stack[narrow] += additions @ additions.mT
        return stack.reshape(covariances.shape)

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        return np.linalg.eigvalsh(self.precisions(roots) * np.outer(np.sqrt(floor), np.sqrt(floor)))

    def suits_float32(self, covariances: Array, roots: Array) -> bool:
        kept = 1 / (self.variances(roots) ** 2 * self.variances(covariances))
        return bool(kept.min() >= _LEAST_FLOAT32_PIVOT)

    def density(self, kernels: Kernels, means: Array, roots: Array) -> Density:
        gaussian = kernels.TiedGaussian if self.is_shared else kernels.FullGaussian
        return gaussian(means, *float64.whitening(roots))

    def marginal(self, means: Array, covariances: Array, roots: Array) -> Any:
        roots = self.as_squares(roots, *means.shape)
        return _Marginal(means, float64.MarginalGaussian(means, roots))

    def draw(self, mean: Array, square: Array, n: int, random: np.random.RandomState) -> Array:
        return random.multivariate_normal(mean, square, n, check_valid="ignore")


class Tied(Full):
    """One matrix for all components."""

    name, stored_as, is_shared = "tied", "tied", True

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (d, d)

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        return squares[0] / weight.sum()

    def products(self, first: Array, second: Array) -> Array:
        return np.einsum("ci,cj->ij", first, second)[None]
