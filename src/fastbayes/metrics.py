"""Measures of a regression's error, and of a clustering."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._estimator.arguments import NonNegative, Positive, check_arguments, finite_array
from ._types import Array
from .cluster._silhouette import silhouette_samples, silhouette_score

__all__ = ["mallows_cp", "prediction_error", "silhouette_samples", "silhouette_score"]


class PredictionError(NamedTuple):
    mspe: float
    rmspe: float
    sspe: float
    bias: float
    variance: float


def prediction_error(y_true: ArrayLike, y_pred: ArrayLike) -> PredictionError:
    """The mean squared prediction error, and its parts: mspe = bias² + variance.

    Returns
    -------
    named tuple
        `mspe`, its root `rmspe`, the sum of squares `sspe`, the mean of prediction minus truth
        `bias`, and the `variance` of that difference.
    """
    errors = _errors(y_true, y_pred)
    sspe = float(np.square(errors).sum())
    mspe = sspe / errors.size
    return PredictionError(mspe, sqrt(mspe), sspe, float(errors.mean()), float(errors.var()))


def mallows_cp(
    y_true: ArrayLike, y_pred: ArrayLike, n_parameters: NonNegative, noise_variance: Positive
) -> float:
    """SSE / noise_variance - n + 2 · n_parameters. An adequate model's is near n_parameters."""
    check_arguments(mallows_cp, locals())
    errors = _errors(y_true, y_pred)
    return float(np.square(errors).sum() / noise_variance - errors.size + 2 * n_parameters)


def _errors(y_true: ArrayLike, y_pred: ArrayLike) -> Array:
    """A column is taken as a flat list, and never broadcast against one."""
    truth, predicted = finite_array(y_true, "y_true"), finite_array(y_pred, "y_pred")
    if truth.squeeze().shape != predicted.squeeze().shape:
        raise ValueError(f"y_true has shape {truth.shape}, but y_pred has {predicted.shape}.")
    return predicted.squeeze() - truth.squeeze()
