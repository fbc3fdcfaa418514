"""What a model of covariance decides: what is stored, and how it is estimated and evaluated.

A root is the upper-triangular U with U Uᵀ = precision: scikit-learn's `precisions_cholesky_`.
Squares have a matrix or a row of variances for each component, whatever the model stores. Where
all share a covariance, there is one matrix for all.
"""

from math import prod
from typing import ClassVar

import numpy as np

from ..._types import Array

TINY = np.finfo(np.float64).tiny  # stands in for a weight of 0, whose squares are 0 too


class BaseCovariance:
    """A model extends `Diagonal` or `Full`, which have the algebra, and gives its `estimate`.

    One that ties components together gives `constrained` instead.
    """

    name: str  # in saved models
    stored_as: ClassVar[str]  # scikit-learn's type that has the same shape
    has_products: ClassVar[bool]  # whether the squares are matrices
    is_shared: ClassVar[bool] = False  # by all components
    is_constrained = False  # whether it has `constrained`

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

    def constrained(self, shares: Array, own: Array, last: Array | None) -> Array:
        """The likeliest covariances that it allows, from each component's own and any last ones."""
        return own

    def fewest_rows(self, d: int) -> int:
        """That a sound component has."""
        return 2

    def operations(self, d: int) -> float:
        """The density's multiply-adds for each value and component."""
        return 2
