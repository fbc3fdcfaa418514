"""Conformal calibration: a row's score is ranked among those of rows that were left out."""

from math import ceil, floor
from typing import Any

import numpy as np

from .._feedback import warn
from .._record import Record
from .._types import Array

HELD_OUT_ALARMS = 500  # rows beyond so many false alarms would improve little
SLACK = 1e-3  # is taken off those scores, so that rounding cannot break a tie with them
_HELD_OUT_SHARE = 0.2


def rows_to_hold_out(rate: float) -> int:
    """The fewest for which the least p-value, 1 / (n + 1), is within the rate."""
    return ceil(1 / rate - 1e-9) - 1


def threshold(scores: Array, rate: float) -> float:
    """A score under this has a p-value within the rate; or failing that, the least there is."""
    n_alarms = floor(rate * (len(scores) + 1) + 1e-9)
    return float(scores[min(max(n_alarms, 1), len(scores)) - 1])


def held_out_count(n: int, rate: float) -> int:
    wanted = min(int(n * _HELD_OUT_SHARE), int(HELD_OUT_ALARMS / rate))
    # With a whole number of alarms among n + 1 ranks, the rate is met and not just bounded.
    alarms = max(round((wanted + 1) * rate), 1)
    return min(max(rows_to_hold_out(rate / alarms), 1), n // 2)


def warn_of_few_scores(n_scores: int, rate: float, n_rows: int, rows_per_score: int) -> None:
    if n_scores < (needed := rows_to_hold_out(rate)):
        warn(
            f"A false-alarm rate of {rate} needs at least {rows_per_score * needed} rows that are "
            f"not trimmed. With {n_rows}, the rate is {1 / (n_scores + 1):.3g}."
        )


def ranked(scores: Array, others: Array, rate: float, output: str) -> Array:
    if output == "p_value":
        return (1 + np.searchsorted(others, scores, "right")) / (len(others) + 1)
    return scores - threshold(others, rate) if output == "margin" else scores


class Judge(Record):
    """A subclass has a `schema`, a `rate`, and the sorted `scores` that set the threshold."""

    def cost(self, cells: Any) -> float:
        raise NotImplementedError

    def score(self, cells: Array) -> Array:
        raise NotImplementedError

    def judge(self, cells: Array, output: str, n_threads: int | None) -> Array:
        """Each row's "score", its "p_value", or its "margin" over the threshold."""
        own: Any = self
        return ranked(self.score(cells), own.scores, own.rate, output)

    def suspects(self, row: Array) -> tuple[Array, Array]:
        """The columns that are worth trying one by one, and values to expect in any others."""
        return np.flatnonzero(~np.isnan(row)), row

    def expected(self, rows: Array, columns: Array) -> Array:
        """For each row, the mean or the likeliest level of one column, in which it has a gap."""
        raise NotImplementedError
