"""The M-step of Gaussians that all have the same distribution in some columns.

Each component is then a regression of the other columns on those. So none can gain by holding one
value of a flag, as it otherwise does without bound.
"""

import numpy as np

from ..._types import Array
from ..moments import ratio


def with_common_columns(
    weight: Array, means: Array, squares: Array, common: Array
) -> tuple[Array, Array]:
    """The means and the matrices of squares, which may be one for all, under that constraint."""
    own_weight = weight if len(squares) == len(weight) else weight.sum(keepdims=True)
    within, cross = squares[:, common][:, :, common], squares[:, common]
    mean = np.average(means[:, common], 0, weight)
    offsets = mean - means[:, common]
    covariance = (within.sum(axis=0) + (weight * offsets.T) @ offsets) / weight.sum()
    # A component's slopes lean toward the pooled ones by one row, so that they always exist.
    scale = ratio(np.ones(1), np.sqrt(covariance.diagonal()))
    pooled = _solved(within.sum(axis=0), cross.sum(axis=0), scale)
    slopes = _solved(within + covariance, cross + covariance @ pooled, scale)
    slopes[:, :, common] = np.eye(len(common))
    explained = slopes.mT @ cross
    residual = squares - explained - explained.mT + slopes.mT @ within @ slopes
    squares = residual + own_weight[:, None, None] * (slopes.mT @ covariance @ slopes)
    return means + (offsets[:, None] @ slopes)[:, 0], squares


def _solved(matrices: Array, targets: Array, scale: Array) -> Array:
    """In standard units, and by least squares, because dummies may add up to 1."""
    inverses = np.linalg.pinv(matrices * np.outer(scale, scale), 1e-10, hermitian=True)
    return inverses * np.outer(scale, scale) @ targets
