"""Validate `sample_weight`, the weights of the rows."""

from numbers import Real

import numpy as np

from .._types import Array, kind_of
from .containers import as_numbers


def read_weights(sample_weight: object, n_rows: int, may_be_all_zero: bool = False) -> Array | None:
    """Return a finite, non-negative float64 for each row, or None if no weights were given.

    A single number is the weight of every row.
    """
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight, dtype=np.float64)
    given = as_numbers(sample_weight)
    if kind_of(given.dtype) not in "fiubU":
        raise ValueError(f"sample_weight must hold real numbers, not {given.dtype}.")
    weights: Array = np.require(given, np.float64, ["C", "A"])
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have 1 dimension, but has shape {weights.shape}.")
    check_weight_count(len(weights), n_rows)
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not np.isfinite(total):
        raise ValueError(
            "sample_weight contains NaN, infinity, nulls or masked values, or its sum overflows. "
            "A weight of 0 drops a row."
        )
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight: a weight must be at least 0.")
    if not may_be_all_zero:
        check_some_weight(total)
    return weights


def check_weight_count(count: int, n_rows: int) -> None:
    """Raise an error unless there is one weight for each row."""
    if count != n_rows:
        raise ValueError(f"sample_weight has shape ({count},), but X has {n_rows} rows.")


def check_some_weight(total: float) -> None:
    """Raise an error if the weights add up to 0."""
    if total == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be positive.")
