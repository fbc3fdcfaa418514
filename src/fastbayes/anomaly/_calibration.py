"""Split conformal calibration: a row's score is ranked among those of held-out rows."""

from collections.abc import Iterator
from math import ceil, floor, inf

import numpy as np

from .._kernels.encoding import encode_items
from .._parallel import for_each, thread_count
from .._record import Record, derived, saved
from .._types import Array
from ._cells import completed
from ._density import Ensemble

_MOST_REMEMBERED_SCORES = 2**21


def rows_to_hold_out(rate: float) -> int:
    """The fewest for which the least p-value, 1 / (n + 1), is within the rate."""
    return ceil(1 / rate - 1e-9) - 1


def threshold(scores: Array, rate: float) -> float:
    """A score under this has a p-value within the rate; or failing that, the least there is."""
    return float(scores[max(floor(rate * (len(scores) + 1) + 1e-9), 1) - 1])


class Calibration(Record):
    ensemble: Ensemble = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    scores: Array = saved("held_out_scores", "s", within=(-inf, inf))  # on all columns, sorted
    reference: Array = saved("reference", "rd")  # held-out rows, gaps filled, for fewer columns

    def is_sound(self) -> bool:
        has_rows = self.rate < 1 and len(self.scores) > 0 and len(self.reference) > 0
        return has_rows and not np.isnan(self.ensemble.log_density(self.reference)).any()

    @staticmethod
    def of(ensemble: Ensemble, rate: float, held_out: Array) -> "Calibration":
        # All of the first rows are used, and not just the complete ones, which may differ.
        n_kept = max(2000, 10 * rows_to_hold_out(rate))
        kept = held_out[:: ceil(len(held_out) / n_kept)]
        reference = completed(kept, ensemble.schema)
        everything = reference if np.isnan(held_out).any() else held_out
        return Calibration(ensemble, rate, np.sort(ensemble.log_density(everything)), reference)

    @derived
    def _remembered(self) -> dict[bytes, Array]:
        return {}

    def scores_without(self, gaps: Array) -> Array:
        """Those of the held-out rows, sorted, when the marked columns are hidden."""
        if not gaps.any():
            return self.scores
        scores = self._remembered.get(gaps.tobytes())
        if scores is None:
            scores = np.sort(self.ensemble.log_density(np.where(gaps, np.nan, self.reference)))
            if len(self._remembered) * len(scores) < _MOST_REMEMBERED_SCORES:
                self._remembered[gaps.tobytes()] = scores
        return scores

    def judge(self, cells: Array, output: str, n_threads: int | None) -> Array:
        """Each row's "score", its "p_value", or its "margin" over the threshold."""
        scores = self.ensemble.log_density(cells)
        if output == "score":
            return scores

        def judge_alike(rows: Array | slice) -> None:
            gaps = np.isnan(cells[rows][0])
            others = self.scores_without(gaps)
            if gaps.all():  # there is nothing to judge, only rounding
                scores[rows] = 1 if output == "p_value" else 0
            elif output == "p_value":
                ranks = 1 + np.searchsorted(others, scores[rows], "right")
                scores[rows] = ranks / (len(others) + 1)
            else:
                scores[rows] -= threshold(others, self.rate)

        for_each(judge_alike, list(_rows_by_gaps(cells)), thread_count(n_threads))
        return scores


def _rows_by_gaps(cells: Array) -> Iterator[Array | slice]:
    gaps = np.isnan(cells)
    if not gaps.any():
        yield slice(None)
        return
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    codes, _ = encode_items(packed.view(f"V{packed.shape[1]}").ravel())
    yield from np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
