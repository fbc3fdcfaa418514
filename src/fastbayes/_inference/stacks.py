"""Refit a Gaussian or t mixture to many resamples in one run of EM.

On few rows, an iteration spends nearly all of its time in Python. So copies of the mixture are
stacked into one model, and each copy weighs the rows as its own resample does. Each component's
M-step uses only its own sums, so one step of the stack updates every copy.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from .._families.gaussians.multivariate import Gaussians
from .._families.gaussians.student import Students
from .._families.model import Model
from .._families.noise import NoisyModel
from .._kernels import Density, Kernels, Scorer, float64
from .._types import Array, Rows

# A larger stack saves more Python, but all its copies run until the slowest has converged. On 16
# problems of 82 to 20,000 rows, the speed-up levelled off near these two limits.
_MOST_COST = 800e3  # of one iteration, in the rough nanoseconds of `row_cost`
_MOST_COMPONENTS = 400  # in all the copies together
# A stack scores nearly all the rows and a single refit only 63%, so a shorter stack gains nothing.
_FEWEST_COPIES = 4


def stack_size(model: Model[Gaussians], pass_cost: float) -> int:
    """Return the number of copies to stack, given the cost of one copy's iteration.

    It is 1 if the components share a parameter, if one of them is noise, or if the limits leave
    room for too few copies.
    """
    family = model.family
    kind = family.kind
    share_parameters = kind.is_shared or kind.is_constrained or family.common is not None
    if share_parameters or isinstance(model, NoisyModel):
        return 1
    n_copies = min(int(_MOST_COST / pass_cost), _MOST_COMPONENTS // len(model.prior))
    return n_copies if n_copies >= _FEWEST_COPIES else 1


class StackedModel(Model[Gaussians]):
    """Several mixtures of k components each, held as one model.

    The first k components are the first mixture's, the next k are the second's, and so on. Each
    mixture's prior sums to 1. The E-step takes weights of shape (n_rows, n_mixtures).
    """

    n_mixtures: int = 1

    @classmethod
    def of(cls, model: Model[Gaussians], n_copies: int) -> Self:
        """Stack copies of a mixture."""

        def repeated(by_component: Array) -> Array:
            return np.concatenate([by_component] * n_copies)

        family = model.family
        stacked = replace(
            family,
            means=repeated(family.means),
            covariances=repeated(family.covariances),
            roots=repeated(family.roots),
        )
        if isinstance(family, Students):
            stacked = replace(stacked, dofs=repeated(family.component_dofs))  # type: ignore[call-arg]
        prior = repeated(model.prior)
        return cls(stacked, prior, least_prior=model.least_prior, n_mixtures=n_copies)

    def with_shares(self, family: Gaussians, shares: Array) -> Self:
        by_mixture = shares.reshape(self.n_mixtures, -1)
        prior = by_mixture / by_mixture.sum(axis=1, keepdims=True)
        return replace(self, family=family, prior=prior.ravel())

    def scorer(self, kernels: Kernels, densities: list[Density]) -> Scorer:
        return float64.StackedScorer(densities, self.log_prior, self.n_mixtures)

    def labels(self, X: Rows) -> Array:
        """Return each row's component in each mixture, with the shape (n_rows, n_mixtures)."""
        joint = self.evaluate(X, "joint", 1)
        return joint.reshape(len(joint), self.n_mixtures, -1).argmax(axis=2)
