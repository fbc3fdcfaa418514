"""The two-loop recursion of L-BFGS (Nocedal, 1980), for accelerated EM and for scorecards."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ._types import Array


class SecantPair(NamedTuple):
    """One past step, and what it showed of the curvature."""

    step: Array  # s, the change in the parameters
    gradient_change: Array  # y
    curvature: float  # s · y, which must be positive


def inverse_hessian_times(
    vector: Array,
    pairs: Sequence[SecantPair],
    initial_scale: Array | float,
    dot: Callable[[Array, Array], float],
) -> Array:
    """Multiply a vector by the estimate of the inverse Hessian that some past steps give.

    `pairs` run from the oldest to the newest. `initial_scale` is the diagonal estimate that they
    update, and `dot` is the inner product.
    """
    result = vector.copy()
    coefficients = []
    for pair in reversed(pairs):
        coefficients.append(dot(pair.step, result) / pair.curvature)
        result -= coefficients[-1] * pair.gradient_change

    result *= initial_scale

    for pair in pairs:
        correction = dot(pair.gradient_change, result) / pair.curvature
        result += (coefficients.pop() - correction) * pair.step
    return result
