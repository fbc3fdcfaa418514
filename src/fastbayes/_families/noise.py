"""A mixture with one more component, which is uniform over the box of the training rows."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._kernels import Density, Kernels, Scorer, float64
from .._record import FINITE, Record, derived, saved
from .._types import Array, Rows, Shaped
from .gaussians.multivariate import Gaussians
from .model import Model


class Noise(Record):
    """A uniform component, with its share of the prior and the corners of its box.

    Its density is the same outside the box, so that a row which is further out is noise too.
    """

    share: float = saved("noise_weight", within=(0, 1))
    lows: Array = saved("noise_lows", "d", within=FINITE)
    highs: Array = saved("noise_highs", "d", within=FINITE)

    def is_sound(self) -> bool:
        return bool((self.lows < self.highs).all())

    @derived
    def density(self) -> Density:
        """The kernel: a Gaussian with a precision of 0, which is flat and skips missing values."""
        zeros = np.zeros((1, len(self.lows)))
        log_heights = -np.log(self.highs - self.lows)
        return float64.DiagonalGaussian(zeros, zeros, log_heights[None], True)


class NoisyModel(Model[Gaussians]):
    """A Gaussian mixture with a noise component.

    The noise comes last among the posteriors and the weights, and has the label -1.
    """

    family: Gaussians = saved()
    noise: Noise = saved(default=None)

    @property
    def shares(self) -> Array:
        return np.append(self.prior * ((1 - self.noise.share) / self.prior.sum()), self.noise.share)

    def with_shares(self, family: Gaussians, shares: Array) -> Self:
        noise = replace(self.noise, share=min(float(shares[-1]), 1))
        return replace(self, family=family, prior=shares[:-1], noise=noise)

    def kernels(self, X: Shaped) -> Kernels:
        return float64

    @np.errstate(divide="ignore")
    def scorer(self, kernels: Kernels, densities: list[Density]) -> Scorer:
        return kernels.Scorer(densities, np.log(self.shares), True, self.noise.density)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. Like mclust, it counts the noise's share and volume."""
        return super().n_parameters + 2

    def evaluate(self, X: Rows, output: str, n_threads: int | None) -> Array:
        answers = super().evaluate(X, output, n_threads)
        if output == "label":
            answers[answers == len(self.prior)] = -1
        return answers
