"""Join the views' scores into one, by how rare each is among normal rows."""

from typing import NamedTuple

import numpy as np

from ..._types import Array

MOST_VIEW_SCORES = 2048  # rows whose scores show how rare a score is in each view
# These were chosen on 109 public sets, with and without faults in the history, and either half of
# the sets picks much the same. In a norm of the fourth power the most surprised view nearly decides
# alone, which beat Fisher's sum there.
_WEIGHTS = np.array([1, 1, 0.65, 0.62])
_TAIL_STEPS = np.linspace(0, 1, 10)  # from the least level to the median, in logarithms
_FEWEST_BEYOND = 4  # rows under the least level
_MOST_SURPRISE = 60  # beyond that level, so that no score falls by the cost of crossing a fence


class Rarity(NamedTuple):
    """Some quantiles of normal rows' scores in each view, which turn a score into a p-value."""

    quantiles: Array  # by view and level
    log_levels: Array
    slopes: Array  # of the log p-value, beyond the first quantile

    @staticmethod
    def of(view_scores: Array) -> "Rarity":
        """From rows × views."""
        least_level = min(_FEWEST_BEYOND / len(view_scores), 0.1)
        levels = np.append(least_level * (0.5 / least_level) ** _TAIL_STEPS, [0.75, 0.9, 1])
        ranks = np.rint(levels * (len(view_scores) - 1)).astype(np.intp)
        quantiles = np.sort(view_scores.T)[:, ranks].astype(np.float64)
        quantiles -= 1e-5 * (1 + np.abs(quantiles))  # so that rounding cannot break a tie
        # The tail goes on as it runs over its first levels. The bulk's width counts for ties.
        tail, bulk = quantiles[:, 6] - quantiles[:, 0], quantiles[:, -2] - quantiles[:, 0]
        slopes = np.log(levels[6] / levels[0]) / (tail + 0.05 * bulk + 0.01)
        return Rarity(np.ascontiguousarray(quantiles), np.log(levels), slopes)

    def combined(self, scores: Array) -> Array:
        """From views × rows: minus the norm of the views' weighted surprises, which are -log p."""
        beyond = np.maximum(self.quantiles[:, :1] - scores, 0) * self.slopes[:, None]
        surprises = _MOST_SURPRISE * beyond / (_MOST_SURPRISE + beyond)
        for own, quantiles, out in zip(scores, self.quantiles, surprises, strict=True):
            out -= np.interp(own, quantiles, self.log_levels)
        fourth_powers = np.square(np.square(_WEIGHTS[:, None] * surprises))
        return -np.sqrt(np.sqrt(fourth_powers.sum(axis=0)))
