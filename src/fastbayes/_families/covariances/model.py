"""What a model of covariance decides: what is stored, and how it is estimated and evaluated.

A root is the upper-triangular U with U Uᵀ = precision: scikit-learn's `precisions_cholesky_`.
Squares have a matrix or a row of variances for each component, whatever the model stores.
"""

from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..._kernels import Kernels
from ..._types import Array

if TYPE_CHECKING:
    from ..._kernels.vector import Density


class CovarianceModel:
    name: ClassVar[str]  # in saved models
    has_products: ClassVar[bool]  # whether the squares are matrices
    is_shared: ClassVar[bool] = False  # by all components

    @property
    def argument(self) -> str:
        """The `covariance_type` that asks for it."""
        return self.name

    @property
    def in_standard_units(self) -> str:
        return self.name

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        raise NotImplementedError

    def n_parameters(self, k: int, d: int) -> int:
        return prod(self.shape(k, d))

    def fewest_rows(self, d: int) -> int:
        """That a sound component has."""
        return 2

    def operations(self, d: int) -> float:
        """The density's multiply-adds for each value and component."""
        return 2

    def estimate(self, weight: Array, squares: Array, units: Array | None) -> Array:
        """Covariances, from each component's weight and centred squares."""
        raise NotImplementedError

    def products(self, first: Array, second: Array) -> Array:
        """Of a pair of rows for each component, as squares."""
        raise NotImplementedError

    def as_squares(self, covariances: Array, k: int, d: int) -> Array:
        raise NotImplementedError

    def as_matrices(self, covariances: Array, k: int, d: int) -> Array:
        raise NotImplementedError

    def variances(self, covariances: Array) -> Array:
        """A view that broadcasts to components by columns."""
        raise NotImplementedError

    def roots(self, covariances: Array) -> tuple[Array, Array]:
        """The roots, and which of the covariances are positive-definite beyond doubt."""
        raise NotImplementedError

    def precisions(self, roots: Array) -> Array:
        raise NotImplementedError

    def inverse(self, values: Array, name: str) -> Array:
        """Precisions from covariances, or the reverse. `name` is what the user calls the values."""
        raise NotImplementedError

    def roots_of(self, precisions: Array, given: Array | None = None) -> Array:
        """Any `given` P with P Pᵀ = precision is kept if it has the kernels' form."""
        raise NotImplementedError

    def floor_shares(self, roots: Array, floor: Array) -> Array:
        """The floor's share of the variance along each principal axis."""
        raise NotImplementedError

    def suits_float32(self, covariances: Array, roots: Array) -> bool:
        return True

    def density(self, kernels: Kernels, means: Array, roots: Array) -> "Density":
        raise NotImplementedError

    def marginal(self, means: Array, covariances: Array, roots: Array) -> Any:
        """The distribution of rows with gaps. Its sums take each gap's conditional moments, and
        its `conditionals(X, posteriors)` are each gap's mean and variance under the mixture."""
        raise NotImplementedError

    def draw(self, mean: Array, square: Array, n: int, random: np.random.RandomState) -> Array:
        raise NotImplementedError
