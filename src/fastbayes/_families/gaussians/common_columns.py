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
    """Return the means and centred squares, refitted so that the `common` columns are alike.

    `means` has the shape (k, d). `squares` has (k, d, d), or (1, d, d) if the components share one
    matrix. `common` holds column indices.
    """
    matrix_weight = weight if len(squares) == len(weight) else weight.sum(keepdims=True)
    within = squares[:, common][:, :, common]  # common columns by common columns
    cross = squares[:, common]  # common columns by all columns

    # The one Gaussian of the common columns.
    mean = np.average(means[:, common], 0, weight)
    offsets = mean - means[:, common]
    covariance = (within.sum(axis=0) + (weight * offsets.T) @ offsets) / weight.sum()

    # A component's slopes lean toward the pooled ones by one row, so that they always exist.
    scale = ratio(np.ones(1), np.sqrt(covariance.diagonal()))
    pooled_slopes = _solve(within.sum(axis=0), cross.sum(axis=0), scale)
    slopes = _solve(within + covariance, cross + covariance @ pooled_slopes, scale)
    slopes[:, :, common] = np.eye(len(common))

    # Keep each regression's residuals, and give it the common Gaussian as its input.
    explained = slopes.mT @ cross
    residual = squares - explained - explained.mT + slopes.mT @ within @ slopes
    squares = residual + matrix_weight[:, None, None] * (slopes.mT @ covariance @ slopes)
    return means + (offsets[:, None] @ slopes)[:, 0], squares


def _solve(matrices: Array, targets: Array, scale: Array) -> Array:
    """Solve `matrices @ x = targets` in standard units.

    It uses least squares, because dummy columns that add up to 1 make a matrix singular.
    """
    inverses = np.linalg.pinv(matrices * np.outer(scale, scale), 1e-10, hermitian=True)
    return inverses * np.outer(scale, scale) @ targets
