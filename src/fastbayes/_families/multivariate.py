"""Multivariate Gaussians: the components of a Gaussian mixture, and their statistics."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._kernels import Kernels
from .._record import derived
from .._types import Array, Rows
from .covariances import COVARIANCE_TYPES, CovarianceType, diagonal
from .model import Components, within_float32
from .moments import TOO_LARGE, ratio

if TYPE_CHECKING:
    from .._kernels.vector import Density, Scorer
    from .._kernels.vector import Scatter as Sums

# float32 sums give a covariance to about 1e-7 of its diagonal. That leaves three digits in a
# Cholesky pivot that keeps this share of its variance.
_LEAST_FLOAT32_PIVOT = 1e-4
_RAISED_FLOORS = 10.0 ** np.arange(-12, 1)  # as shares of each variance, tried in turn


class Scatter(NamedTuple):
    """For each component, about some centre: Σ w, Σ w (x - centre), and Σ w (x - centre)².

    The squares are matrices if the covariance type has products. Only those that share their
    centres are added.
    """

    weight: Array
    sums: Array
    squares: Array
    log_likelihood: float

    @staticmethod
    def of(
        kernels: Kernels,
        scorer: "Scorer",
        inputs: Rows,
        X: Rows,
        weights: Array | None,
        centres: Array,
        has_products: bool,
    ) -> "Scatter":
        """The sums of X under the posteriors that the scorer gives for `inputs`."""
        accumulator: Sums = kernels.Scatter(centres, has_products)
        log_likelihood = scorer.expect(inputs, weights, accumulator, X)
        return Scatter(*accumulator.totals(), log_likelihood)

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Scatter") -> "Scatter":
        """Adds in place."""
        for mine, theirs in zip(self[:3], other[:3], strict=True):
            mine += theirs
        return self._replace(log_likelihood=self.log_likelihood + other.log_likelihood)

    @np.errstate(over="ignore", invalid="ignore")
    def centred(self) -> tuple[Array, Array]:
        """How far each mean is from its centre, and the squares about the mean."""
        shift = ratio(self.sums, self.weight[:, None])
        if self.squares.ndim == 2:
            squares = np.maximum(self.squares - shift * self.sums, 0)
        else:
            lower = self.squares - shift[:, :, None] * self.sums[:, None, :]
            squares = np.where(np.tri(shift.shape[1], dtype=bool), lower, lower.mT)
            np.maximum(diagonal(squares), 0, out=diagonal(squares))
        if not np.isfinite(squares).all():
            raise ValueError(TOO_LARGE)
        return shift, squares


class Gaussians(Components):
    covariance_type: str
    means: Array
    covariances: Array
    roots: Array
    raised_floor: bool = False

    @staticmethod
    def regularised(
        covariance_type: str, means: Array, covariances: Array, reg_covar: float
    ) -> "Gaussians":
        """With `reg_covar` added to the variances, in place, and more if rounding swallows it."""
        kind = COVARIANCE_TYPES[covariance_type]
        variances = kind.variances(covariances)
        variances += reg_covar
        roots, sound = kind.roots(covariances)
        if sound.all():
            return Gaussians(covariance_type, means, covariances, roots)
        for floor in _RAISED_FLOORS if reg_covar else ():
            variances *= np.where(sound, 1, 1 + floor)
            roots, sound = kind.roots(covariances)
            if sound.all():
                return Gaussians(covariance_type, means, covariances, roots, raised_floor=True)
        raise ValueError(
            "A component has an ill-defined empirical covariance, because its rows are too few, "
            "repeated or collinear. Raise reg_covar, or use fewer components."
        )

    @property
    def kind(self) -> CovarianceType:
        return COVARIANCE_TYPES[self.covariance_type]

    @property
    def operations(self) -> float:
        return 2 + (self.means.shape[1] / 2 if self.covariance_type == "full" else 0)

    @derived
    def suits_float32(self) -> bool:
        if self.kind.has_products:
            kept = 1 / (diagonal(self.roots) ** 2 * diagonal(self.covariances))
            if kept.min() < _LEAST_FLOAT32_PIVOT:
                return False
        return within_float32(self.means) and within_float32(self.roots)

    @property
    def n_parameters(self) -> int:
        return self.means.size + self.kind.n_parameters(*self.means.shape)

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        return [self.kind.density(kernels, self.means, self.roots)]
