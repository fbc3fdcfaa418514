"""The base of the models of covariance, which decide what is stored and how it is estimated.

These terms are used throughout the folder, for k components and d columns:

- *Covariances* are in the model's own `shape`, which is that of scikit-learn's `covariances_`.
- A *root* is the upper-triangular U with U Uᵀ = precision: scikit-learn's `precisions_cholesky_`.
- *Squares* are weighted sums of centred squares. They have the shape (k, d) for a diagonal model,
  (k, d, d) for a full one, and (1, d, d) if all components share one matrix.
"""

from math import prod
from typing import ClassVar

import numpy as np

from ..._types import Array

TINY = np.finfo(np.float64).tiny  # stands in for a weight of 0, whose squares are 0 too


class BaseCovariance:
    """The properties that every model of covariance has.

    A model extends `Diagonal` or `Full`, which have the algebra, and overrides `estimate`. One that
    ties components together overrides `constrained` instead.
    """

    name: str  # the name in saved models
    stored_as: ClassVar[str]  # scikit-learn's type that has the same shape
    has_products: ClassVar[bool]  # whether the squares are matrices
    is_shared: ClassVar[bool] = False  # whether all components have the same matrix
    is_constrained = False  # whether `constrained` must be applied after `estimate`

    @property
    def argument(self) -> str:
        """The value of `covariance_type` that asks for this model."""
        return self.name

    @property
    def in_standard_units(self) -> str:
        """The name of the model to use in place of this one if the fit is in standard units."""
        return self.name

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        """Return the shape of the stored covariances."""
        raise NotImplementedError

    def n_parameters(self, k: int, d: int) -> int:
        """Return the number of free parameters in all the covariances."""
        return prod(self.shape(k, d))

    def constrained(self, shares: Array, empirical: Array, previous: Array | None) -> Array:
        """Return the likeliest covariances that the model allows, given the `empirical` ones.

        `shares` are the components' weights, which sum to 1. An iterative fit starts from any
        `previous` covariances.
        """
        return empirical

    def fewest_rows(self, d: int) -> int:
        """Return the fewest rows that a component needs if it is not to count as collapsed."""
        return 2

    def operations(self, d: int) -> float:
        """Return the density's number of multiply-adds for each value and component."""
        return 2
