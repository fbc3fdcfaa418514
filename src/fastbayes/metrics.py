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
    """The mean squared prediction error and its parts, as `prediction_error` returns them."""

    mspe: float
    rmspe: float
    sspe: float
    bias: float
    variance: float


def prediction_error(y_true: ArrayLike, y_pred: ArrayLike) -> PredictionError:
    """Compute the mean squared prediction error, and its parts: mspe = bias² + variance.

    Parameters
    ----------
    y_true : array-like
        The true values.
    y_pred : array-like
        The predictions, in the same shape. A single column counts as a flat list.

    Returns
    -------
    PredictionError
        A named tuple of `mspe`, its root `rmspe`, the sum of squares `sspe`, the mean of prediction
        minus truth `bias`, and the `variance` of that difference.

    Examples
    --------
    >>> from fastbayes import prediction_error
    >>> error = prediction_error([0, 0], [1, 3])
    >>> error.mspe, error.bias, error.variance
    (5.0, 2.0, 1.0)
    """
    errors = _errors(y_true, y_pred)
    sspe = float(np.square(errors).sum())
    mspe = sspe / errors.size
    return PredictionError(mspe, sqrt(mspe), sspe, float(errors.mean()), float(errors.var()))


def mallows_cp(
    y_true: ArrayLike, y_pred: ArrayLike, n_parameters: NonNegative, noise_variance: Positive
) -> float:
    """Compute Mallows' Cp, which is SSE / noise_variance - n + 2 · n_parameters.

    Parameters
    ----------
    y_true : array-like
        The true values.
    y_pred : array-like
        The predictions, in the same shape. A single column counts as a flat list.
    n_parameters : float
        The number of parameters that the model fitted.
    noise_variance : float
        An estimate of the variance of the noise, usually from the largest model.

    Returns
    -------
    float
        It is near `n_parameters` for an adequate model, and higher for one that lacks a term.

    References
    ----------
    Mallows (1973), "Some comments on Cp", Technometrics 15.

    Examples
    --------
    >>> from fastbayes import mallows_cp
    >>> mallows_cp([1, 2, 3, 4], [2, 1, 3, 4], n_parameters=2, noise_variance=1.0)
    2.0
    """
    check_arguments(mallows_cp, locals())
    errors = _errors(y_true, y_pred)
    return float(np.square(errors).sum() / noise_variance - errors.size + 2 * n_parameters)


def _errors(y_true: ArrayLike, y_pred: ArrayLike) -> Array:
    """Return prediction minus truth. A column is never broadcast against a flat list."""
    truth, predicted = finite_array(y_true, "y_true"), finite_array(y_pred, "y_pred")
    if truth.squeeze().shape != predicted.squeeze().shape:
        raise ValueError(f"y_true has shape {truth.shape}, but y_pred has {predicted.shape}.")
    return predicted.squeeze() - truth.squeeze()
