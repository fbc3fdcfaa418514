"""Row weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._types import Array


def read_weights(sample_weight: Any, n_rows: int, may_be_all_zero: bool = False) -> Array | None:
    """One finite, non-negative float64 for each row; or None, where each is 1."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight, dtype=np.float64)
    if type(sample_weight) is not np.ndarray or sample_weight.dtype.kind not in "fiub":
        if np.ma.is_masked(sample_weight):
            raise ValueError("sample_weight has masked values. Fill them in, with 0 to drop a row.")
        options = {"ensure_2d": False, "dtype": np.float64, "input_name": "sample_weight"}
        sample_weight = check_array(sample_weight, **options)
    weights: Array = np.require(sample_weight, np.float64, ["C", "A"])
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have 1 dimension, but has shape {weights.shape}.")
    check_weight_count(len(weights), n_rows)
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not np.isfinite(total):
        raise ValueError("sample_weight contains NaN or infinity, or its sum overflows.")
    if weights.min() < 0:
        raise ValueError("Negative values in sample_weight: a weight must be at least 0.")
    if not may_be_all_zero:
        check_some_weight(total)
    return weights


def check_weight_count(count: int, n_rows: int) -> None:
    if count != n_rows:
        raise ValueError(f"sample_weight has shape ({count},), but X has {n_rows} rows.")


def check_some_weight(total: float) -> None:
    if total == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be positive.")
