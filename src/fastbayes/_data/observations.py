"""Estimate how many independent observations weighted rows stand for.

A table of frequencies, in which 40 means that 40 people gave these answers, holds as much evidence
as its weights add up to. A survey in which each respondent stands for 5,000 people does not. So
weights that look like frequencies are summed, and others give Kish's effective sample size.

Kish, L. (1965). Survey Sampling.
"""

import numpy as np

from .._types import Array
from .grids import distinct_spacings, grid_step

# A sample of this size is enough to meet the repeated rows of a survey.
SAMPLED_ROWS = 2000
# Counts of patterns that are too many to list in full include many that occurred once or twice.
SMALL_COUNT = 2
# Whole weights are taken for counts if at least this share of them are small. It is a heuristic.
SHARE_OF_SMALL_COUNTS = 0.05
# Random rows would repeat one another long before they filled this share of the possible patterns.
FULL_TABLE = 0.25
# This relative error allows for the rounding of weights that were scaled and scaled back.
_WHOLE_TOLERANCE = 1e-12


def effective_sample_size(weights: Array) -> float:
    """Return the number of rows of equal weight that would be as informative (Kish, 1965)."""
    shares = weights / weights.sum()
    return float(1 / np.square(shares).sum())


def are_whole(weights: Array) -> bool:
    """Return whether all the weights are whole numbers, to within rounding."""
    return bool((np.abs(weights - weights.round()) <= _WHOLE_TOLERANCE * weights).all())


def are_small_counts(weights: Array) -> bool:
    """Return whether positive weights are whole numbers, of which a fair share are 1 or 2."""
    share_of_small = float(np.mean(weights < SMALL_COUNT + 0.5))
    return are_whole(weights) and share_of_small >= SHARE_OF_SMALL_COUNTS


def n_observations(X: Array, weights: Array | None, n_rows: int, total_weight: float) -> float:
    """Estimate the number of observations in `n_rows` rows of positive weight.

    X (numbers or codes) and `weights` are a sample of those rows. `total_weight` covers them all.
    """
    if weights is None or are_small_counts(weights):
        return total_weight
    if are_whole(weights) and _is_frequency_table(X, n_rows):
        return total_weight
    return effective_sample_size(weights) * n_rows / len(weights)


def _is_frequency_table(X: Array, n_rows: int) -> bool:
    """Return whether the rows are distinct, yet a large share of those that the columns allow."""
    n_patterns = 1.0
    for column in X.T:
        values = np.sort(column[~np.isnan(column)])
        if len(values):
            spacings, counts = distinct_spacings(values)
            if len(spacings) and not grid_step(spacings, counts):
                return False  # the column is continuous
            n_patterns *= len(counts)
        if n_rows < FULL_TABLE * n_patterns:
            return False
    distinct_rows = np.unique(np.nan_to_num(X, nan=np.inf), axis=0)
    return len(distinct_rows) == len(X)
