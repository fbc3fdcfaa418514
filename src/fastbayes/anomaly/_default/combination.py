"""Combine the views' scores into one, by how rare each is among normal rows.

Each view's score becomes a p-value, by interpolation between quantiles of normal rows' scores. The
view's surprise is -log p. The combined score is minus the weighted 4-norm of the surprises.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array

# The quantiles come from up to this many rows. It is a heuristic, which bounds the model's size.
MAX_VIEW_SCORES = 2048
# The weights of the views: neighbours, core, relations and columns. They were chosen on 109 public
# data sets, with and without faults in the history, and either half of the sets picks much the
# same.
# In a 4-norm the most surprised view nearly decides alone, which beat Fisher's sum there.
_WEIGHTS = np.array([1, 1, 0.65, 0.62])
# The quantiles from the lowest to the median are evenly spaced in the logarithm of the probability.
_TAIL_STEPS = np.linspace(0, 1, 10)
# This many rows lie under the lowest quantile. It is a heuristic: fewer would make it noisier.
_MIN_TAIL_ROWS = 4
# The most surprise that is added under that quantile, so that no score falls by a fence's penalty.
_MAX_EXTRA_SURPRISE = 60


class ViewCombiner(NamedTuple):
    """Quantiles of normal rows' scores in each view, which turn a score into a p-value."""

    quantiles: Array  # (n_views, n_quantiles)
    log_probabilities: Array  # (n_quantiles,)
    slopes: Array  # (n_views,): of log p against the score, under the lowest quantile

    @staticmethod
    def of(view_scores: Array) -> "ViewCombiner":
        """Measure the quantiles of scores that have the shape (n_rows, n_views)."""
        lowest = min(_MIN_TAIL_ROWS / len(view_scores), 0.1)
        probabilities = np.append(lowest * (0.5 / lowest) ** _TAIL_STEPS, [0.75, 0.9, 1])
        ranks = np.rint(probabilities * (len(view_scores) - 1)).astype(np.intp)
        quantiles = np.sort(view_scores.T)[:, ranks].astype(np.float64)
        quantiles -= 1e-5 * (1 + np.abs(quantiles))  # so that rounding cannot break a tie

        # The tail is extended with the slope that it has over its first seven quantiles. A little
        # of the bulk's width is added, in case those are tied.
        tail_width = quantiles[:, 6] - quantiles[:, 0]
        bulk_width = quantiles[:, -2] - quantiles[:, 0]
        log_ratio = np.log(probabilities[6] / probabilities[0])
        slopes = log_ratio / (tail_width + 0.05 * bulk_width + 0.01)
        return ViewCombiner(np.ascontiguousarray(quantiles), np.log(probabilities), slopes)

    def combine(self, scores: Array) -> Array:
        """Return each row's combined score, from scores that have the shape (n_views, n_rows)."""
        extra = np.maximum(self.quantiles[:, :1] - scores, 0) * self.slopes[:, None]
        surprises = _MAX_EXTRA_SURPRISE * extra / (_MAX_EXTRA_SURPRISE + extra)
        for in_view, quantiles, surprise in zip(scores, self.quantiles, surprises, strict=True):
            surprise -= np.interp(in_view, quantiles, self.log_probabilities)
        fourth_powers = np.square(np.square(_WEIGHTS[:, None] * surprises))
        return -np.sqrt(np.sqrt(fourth_powers.sum(axis=0)))
