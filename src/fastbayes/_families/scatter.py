"""The statistics of multivariate Gaussians."""

from math import isnan
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._kernels import Kernels, float64
from .._types import Array, Rows
from .moments import TOO_LARGE

if TYPE_CHECKING:
    from .._kernels.vector import Scorer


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
        accumulator = kernels.Scatter(centres, has_products)
        log_likelihood, weight = scorer.expect(inputs, weights, [accumulator], [X])
        sums, squares = accumulator.totals()
        return Scatter(weight, sums, squares, log_likelihood)

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Scatter") -> "Scatter":
        """Adds in place."""
        for mine, theirs in zip(self[:3], other[:3], strict=True):
            mine += theirs
        return self._replace(log_likelihood=self.log_likelihood + other.log_likelihood)

    def centred(self, floor: Array | float) -> tuple[Array, Array, float]:
        """How far each mean is from its centre, the squares about the mean, and the largest of
        those shifts' squares over the floored variance."""
        shift, squares, reach = float64.centre_sums(self.weight, self.sums, self.squares, floor)
        if isnan(reach):
            raise ValueError(TOO_LARGE)
        return shift, squares, reach
