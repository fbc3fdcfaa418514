"""The four types of covariance, each with what it stores and how it is evaluated.

A root is the upper-triangular U with U Uᵀ = precision: scikit-learn's `precisions_cholesky_`.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._kernels import Kernels, float64
from .._types import Array
from .moments import ratio

if TYPE_CHECKING:
    from .._kernels.vector import Density

# A Cholesky pivot that keeps less of its variance than this is mostly rounding error.
LEAST_PIVOT = 1e-13
HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


def diagonal(matrices: Array) -> Array:
    """A view, which is writable if the matrices are."""
    view = matrices.diagonal(0, -2, -1)
    view.setflags(write=matrices.flags.writeable)
    return view


class Diagonal:
    """A variance for each component and column."""

    has_products: ClassVar[bool] = False

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d)

    def n_parameters(self, k: int, d: int) -> int:
        return int(np.prod(self.shape(k, d)))

    def estimate(self, weight: Array, squares: Array) -> Array:
        """Covariances, from each component's weight and centred squares."""
        return ratio(squares, weight[:, None])

    def variances(self, covariances: Array) -> Array:
        """A view that broadcasts to components by columns."""
        return covariances

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        """The roots, and which of the covariances are positive-definite beyond doubt."""
        sound = covariances > 0
        return 1 / np.sqrt(np.where(sound, covariances, 1)), sound

    def precisions(self, roots: Array) -> Array:
        return roots**2

    def draw(
        self, mean: Array, covariances: Array, component: int, n: int, random: np.random.RandomState
    ) -> Array:
        return mean + random.standard_normal((n, len(mean))) * np.sqrt(covariances[component])

    def density(self, kernels: Kernels, means: Array, roots: Array) -> "Density":
        roots = np.broadcast_to(self.variances(roots), means.shape)
        log_norms = np.log(roots) - HALF_LOG_2PI
        return kernels.DiagonalGaussian(means, roots * np.sqrt(0.5), log_norms, skip_gaps=False)


class Spherical(Diagonal):
    """One variance for each component."""

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k,)

    def estimate(self, weight: Array, squares: Array) -> Array:
        return ratio(squares.mean(axis=1), weight)

    def variances(self, covariances: Array) -> Array:
        return covariances[:, None]


class ScaledSpherical(Diagonal):
    """Spherical in standard units, and so diagonal in the user's."""

    def n_parameters(self, k: int, d: int) -> int:
        return k


class Full:
    """A matrix for each component. It has the methods of `Diagonal`."""

    has_products: ClassVar[bool] = True

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k, d, d)

    def n_parameters(self, k: int, d: int) -> int:
        return int(np.prod(self.shape(k, d))) * (d + 1) // (2 * d)

    def estimate(self, weight: Array, squares: Array) -> Array:
        return ratio(squares, weight[:, None, None])

    def variances(self, covariances: Array) -> Array:
        return diagonal(covariances)

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        stack = covariances.reshape(-1, *covariances.shape[-2:])
        count = 1 + 10**8 // stack.shape[-1] ** 3  # at a time, so that Ctrl-C is prompt
        roots, sound = float64.inverse_roots(stack[:count], LEAST_PIVOT)
        if count < len(stack):
            starts = range(count, len(stack), count)
            more = (float64.inverse_roots(stack[at : at + count], LEAST_PIVOT) for at in starts)
            roots, sound = map(np.concatenate, zip((roots, sound), *more, strict=True))
        return roots.reshape(covariances.shape), sound.reshape(*covariances.shape[:-2], 1)

    def precisions(self, roots: Array) -> Array:
        return roots @ roots.mT

    def draw(
        self, mean: Array, covariances: Array, component: int, n: int, random: np.random.RandomState
    ) -> Array:
        matrix = covariances if covariances.ndim == 2 else covariances[component]
        return random.multivariate_normal(mean, matrix, n, check_valid="ignore")

    def density(self, kernels: Kernels, means: Array, roots: Array) -> "Density":
        gaussian = kernels.TiedGaussian if roots.ndim == 2 else kernels.FullGaussian
        return gaussian(means, *float64.whitening(roots))


class Tied(Full):
    """One matrix for all components."""

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return (d, d)

    def estimate(self, weight: Array, squares: Array) -> Array:
        return squares.sum(axis=0) / weight.sum()


CovarianceType = Diagonal | Full
COVARIANCE_NAMES = ("full", "tied", "diag", "spherical")
SCALED_SPHERICAL = "scaled spherical"
COVARIANCE_TYPES: dict[str, CovarianceType] = {
    "full": Full(),
    "tied": Tied(),
    "diag": Diagonal(),
    "spherical": Spherical(),
    SCALED_SPHERICAL: ScaledSpherical(),
}


def inverse(kind: CovarianceType, values: Array, name: str) -> Array:
    """Precisions from covariances, or the reverse. `name` is what the user calls the values."""
    if kind.has_products:
        scale = np.sqrt(np.abs(diagonal(values)))
        symmetric = np.abs(values - values.mT) <= 1e-4 * scale[..., None] * scale[..., None, :]
        roots, sound = kind.roots((values + values.mT) / 2)
        if not (symmetric.all() and sound.all()):
            raise ValueError(f"{name!r} should be symmetric, positive-definite.")
        return kind.precisions(roots)
    if values.min() <= 0:
        raise ValueError(f"{name!r} should be positive.")
    return 1 / values
