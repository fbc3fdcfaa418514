"""How many observations weighted rows stand for.

A table of frequencies, in which 40 means that 40 people gave these answers, holds as much evidence
as its weights add up to. A survey in which each respondent stands for 5,000 people does not.
"""

import numpy as np

from .._types import Array
from .grids import distinct_spacings, grid_step

SAMPLED_ROWS = 2000  # enough to meet the repeated rows of a survey
# Counts of patterns that are too many to list in full include many that occurred once or twice.
SMALL_COUNT, SHARE_OF_SMALL_COUNTS = 2, 0.05
# Random rows would repeat one another long before they filled so much of the possible patterns.
FULL_TABLE = 0.25


def effective_count(weights: Array) -> float:
    """Kish's effective sample size: so many rows of equal weight would be as informative."""
    shares = weights / weights.sum()
    return float(1 / np.square(shares).sum())


def are_whole(weights: Array) -> bool:
    """To within the rounding of weights that were scaled and scaled back."""
    return bool((np.abs(weights - weights.round()) <= 1e-12 * weights).all())


def are_small_counts(weights: Array) -> bool:
    """Whether some positive weights are whole numbers, of which a fair share are 1 or 2."""
    share_of_small = float(np.mean(weights < SMALL_COUNT + 0.5))
    return are_whole(weights) and share_of_small >= SHARE_OF_SMALL_COUNTS


def n_observations(X: Array, weights: Array | None, n_rows: int, total_weight: float) -> float:
    """Of `n_rows` rows of positive weight, from a sample of them as numbers or codes."""
    if weights is None or are_small_counts(weights):
        return total_weight
    if are_whole(weights) and _lists_patterns(X, n_rows):
        return total_weight
    return effective_count(weights) * n_rows / len(weights)


def _lists_patterns(X: Array, n_rows: int) -> bool:
    """Whether the rows are distinct, and yet a large share of those that the columns allow."""
    n_patterns = 1.0
    for column in X.T:
        values = np.sort(column[~np.isnan(column)])
        gaps, counts = distinct_spacings(values) if len(values) else (values, values)
        if len(gaps) and not grid_step(gaps, counts):
            return False
        n_patterns *= max(len(counts), 1)
        if n_rows < FULL_TABLE * n_patterns:
            return False
    return len(np.unique(np.nan_to_num(X, nan=np.inf), axis=0)) == len(X)
