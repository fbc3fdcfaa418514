"""Soft k-means' components: Gaussians that share the variance 1 / (2 · beta)."""

from math import exp, isfinite, log, pi, sqrt
from typing import ClassVar, Self

import numpy as np

from .._feedback import TooLargeError
from .._record import derived
from .._types import FLOAT32, Array
from .capabilities import Extrapolates
from .distribution import within_float32
from .model import Model
from .moments import Moments
from .normal import Normals


class SoftCentroids(Normals, Extrapolates):
    """Spherical Gaussians whose log-density is -beta · ‖x - mean‖², plus a constant."""

    means: Array  # float32 or float64
    beta: float = 1  # the stiffness
    least_variance: float | None = None  # None keeps beta as it is

    skips_missing: ClassVar[bool] = False

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        """The tables that `Normals` describes, with beta capped so that the scores stay finite."""
        beta = min(self.beta, 1e250 / max(float(np.abs(self.means).max()) ** 2, 1e-50))
        shape = self.means.shape
        return np.full(shape, sqrt(beta)), np.full(shape, (log(beta) - log(pi)) / 2)

    @property
    def floor(self) -> float:
        return np.inf if self.least_variance is None else 0.5 / self.beta

    @property
    def suits_float32(self) -> bool:
        return within_float32(self.means) and 1e-12 < self.beta < 1e12

    def estimate(self, weight: Array, statistics: Moments) -> Self:
        """Move the centres to the weighted means, and update beta if it is being learned."""
        means = self._constrained(statistics.mean.astype(self.means.dtype, copy=False))
        squares = statistics.squares.sum()
        if self.least_variance is not None and means is not statistics.mean:
            # Rounding or a constraint has moved the centres off the means.
            squares += weight @ np.square(means - statistics.mean).sum(axis=1)
        if not isfinite(squares):
            raise TooLargeError
        return self.at(means, float(squares / weight.sum()))

    def at(self, means: Array, mean_square: float) -> Self:
        """Return the family with these centres.

        If beta is being learned, it follows from `mean_square`, the rows' mean squared distance.
        """
        if self.least_variance is None:
            return type(self)(means, self.beta)
        variance = max(mean_square / self._freedom(means.shape[1]), self.least_variance)
        return type(self)(means, 0.5 / variance, self.least_variance)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the centres followed by log(beta), and the scale of each."""
        k, d = self.means.shape
        scales = np.append(np.full(k * d, sqrt(2 * self.beta / k)), sqrt(d / 2))
        return np.append(self.means, log(self.beta)), scales

    def moved(self, values: Array, prior: Array) -> Self:
        """Return the family at other coordinates. Beta changes by a factor of e at most."""
        means = self._constrained(values[:-1].reshape(self.means.shape))
        if self.least_variance is None:
            return type(self)(means, self.beta)
        growth = exp(np.clip(values[-1] - log(self.beta), -1, 1))
        beta = min(self.beta * growth, 0.5 / self.least_variance)
        return type(self)(means, beta, self.least_variance)

    def _constrained(self, means: Array) -> Array:
        """Return the nearest centres that are allowed. A subclass may restrict them."""
        return means

    def _freedom(self, d: int) -> int:
        """Return the number of dimensions in which a row of d columns can differ from a centre."""
        return d


def soft_model(family: SoftCentroids) -> Model[SoftCentroids]:
    """Return the model that gives every centre the same, fixed prior."""
    k = len(family.means)
    return Model(family, np.full(k, 1 / k), family.means.dtype == FLOAT32)
