"""Turn scores into p-values and a threshold, by conformal calibration.

A new row's score is ranked among n calibration scores, each of a row that the model had not
learned:

    p = (1 + the number of calibration scores that are no higher) / (n + 1).

If the new row is exchangeable with those rows, the chance that p <= rate is at most the rate
(Vovk, Gammerman and Shafer, 2005).
"""

from math import ceil, floor
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._feedback import warn
from .._record import Record
from .._tables.schema import Schema
from .._types import Array, Shaped

# A margin is the score less the threshold.
Output = Literal["score", "margin", "p_value"]

# Calibration uses enough rows for at most this many false alarms. The achieved rate then has a
# relative error of about 1 / √500, or 4%, and more rows would improve it little.
MAX_CALIBRATION_ALARMS = 500
# This is taken off the calibration scores, so that rounding cannot break a tie with them.
TIE_MARGIN = 1e-3
# The share of rows that are held out. It is a heuristic, which trades the model's rows for a more
# exact threshold.
_HELD_OUT_SHARE = 0.2


def min_calibration_size(rate: float) -> int:
    """Return the smallest n for which the least p-value, 1 / (n + 1), is within the rate."""
    return ceil(1 / rate - 1e-9) - 1


def threshold(calibration_scores: Array, rate: float) -> float:
    """Return the score under which the p-value is within the rate, from sorted scores.

    If the scores are too few for the rate, this is the lowest of them.
    """
    n_scores = len(calibration_scores)
    n_alarms = floor(rate * (n_scores + 1) + 1e-9)
    rank = min(max(n_alarms, 1), n_scores)
    return float(calibration_scores[rank - 1])


def held_out_count(n_rows: int, rate: float) -> int:
    """Return how many rows to hold out for calibration, which is at most half of them."""
    wanted = min(int(n_rows * _HELD_OUT_SHARE), int(MAX_CALIBRATION_ALARMS / rate))
    # With a whole number of alarms among n + 1 ranks, the rate is met and not just bounded.
    n_alarms = max(round((wanted + 1) * rate), 1)
    count = max(min_calibration_size(rate / n_alarms), 1)
    return min(count, n_rows // 2)


def warn_of_few_scores(n_scores: int, rate: float, n_rows: int, rows_per_score: int) -> None:
    """Warn if the calibration scores are too few to reach the rate."""
    needed = min_calibration_size(rate)
    if n_scores < needed:
        warn(
            f"A false-alarm rate of {rate} needs at least {rows_per_score * needed} rows that are "
            f"not trimmed. With {n_rows}, the rate is {1 / (n_scores + 1):.3g}."
        )


def calibrate(scores: Array, calibration_scores: Array, rate: float, output: Output) -> Array:
    """Convert scores to the requested output, given the sorted calibration scores."""
    if output == "p_value":
        n_no_higher = np.searchsorted(calibration_scores, scores, "right")
        return (1 + n_no_higher) / (len(calibration_scores) + 1)
    if output == "margin":
        return scores - threshold(calibration_scores, rate)
    return scores


class CalibratedModel(Record):
    """A fitted model that scores rows, together with the scores that set its threshold."""

    if TYPE_CHECKING:  # Each subclass has these, as saved fields or as computed attributes.

        @property
        def schema(self) -> Schema: ...
        @property
        def rate(self) -> float: ...
        @property
        def calibration_scores(self) -> Array: ...

    def cost(self, rows: Shaped) -> float:
        """Estimate the work of scoring one row, by which the rows are shared among threads."""
        raise NotImplementedError

    def score(self, rows: Array) -> Array:
        """Return each row's score, which is lower for a more unusual row."""
        raise NotImplementedError

    def evaluate(self, rows: Array, output: Output, n_threads: int | None) -> Array:
        """Return each row's score, its margin over the threshold, or its p-value."""
        return calibrate(self.score(rows), self.calibration_scores, self.rate, output)

    def columns_to_explain(self, row: Array) -> tuple[Array, Array]:
        """Return the columns that an explanation should try, and values to expect in the others."""
        return np.flatnonzero(~np.isnan(row)), row

    def expected(self, rows: Array, columns: Array) -> Array:
        """Predict the missing value `rows[i, columns[i]]` of each row, as a mean or a level."""
        raise NotImplementedError
