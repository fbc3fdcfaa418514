"""Cells as points, between which distances make sense."""

from typing import Any

import numpy as np

from .._record import AMOUNT, FINITE, POSITIVE, Record, derived, saved
from .._types import Array
from ._ranges import Usual, float32_blur

MOST_MARKED_LEVELS, LEAST_MARKED_SHARE = 16, 0.01  # Other levels have no coordinate, and are alike.
_MARK = 1.5  # the height of a level's coordinate, and of a changed constant's
_LINEAR_RANGE = 30  # in scales. Beyond it, values grow as their logarithms.


class Embedding(Record):
    """A coordinate for each column of numbers that varies, and then for each value that is marked:
    a common level, or a constant."""

    numbers: Array = saved("scaled_columns", "n", "i", within=AMOUNT)
    centres: Array = saved("centres", "n", within=FINITE)
    scales: Array = saved("scales", "n", within=POSITIVE)
    marked: Array = saved("marked_columns", "m", "i", within=AMOUNT)
    marks: Array = saved("marked_values", "m", within=FINITE)

    @staticmethod
    def of(cells: Array, usual: Usual, n_levels: Array, is_used: Array) -> "Embedding":
        (numbers,) = ((usual.scale > 0) & (n_levels == 0) & is_used).nonzero()
        (constants,) = ((usual.scale == 0) & (n_levels == 0) & is_used).nonzero()
        marked, marks = [constants], [usual.median[constants]]
        for column in np.flatnonzero(n_levels * is_used):
            levels, counts = np.unique_counts(cells[~np.isnan(cells[:, column]), column])
            order = np.argsort(-counts, kind="stable")[:MOST_MARKED_LEVELS]
            marks.append(levels[order[counts[order] >= LEAST_MARKED_SHARE * counts.sum()]])
            marked.append(np.full(len(marks[-1]), column))
        scaling = usual.median[numbers], usual.scale[numbers]
        return Embedding(numbers, *scaling, np.concatenate(marked), np.concatenate(marks))

    @staticmethod
    def of_all(cells: Array, n_levels: Array) -> "Embedding":
        usual = Usual.of(np.sort(cells.T))
        return Embedding.of(cells, usual, n_levels, np.ones(len(n_levels), bool))

    @derived
    def columns(self) -> Array:
        """That of each coordinate."""
        return np.append(self.numbers, self.marked)

    @derived
    def _blur(self) -> Array:
        return float32_blur(self.marks)

    @np.errstate(over="ignore")
    def __call__(self, cells: Array) -> Array:
        """A gap stays NaN."""
        if not len(self.columns):
            return np.zeros((len(cells), 1))
        numbers = cells if len(self.numbers) == cells.shape[1] else cells[:, self.numbers]
        points: Any = np.subtract(numbers, self.centres, order="C")
        points /= self.scales
        if (is_far := np.abs(points) > _LINEAR_RANGE).any():
            far = points[is_far].clip(-1e300, 1e300)
            points[is_far] = np.sign(far) * (_LINEAR_RANGE + np.log(np.abs(far) / _LINEAR_RANGE))
        if not len(self.marked):
            return points
        differs = np.heaviside(np.abs(cells[:, self.marked] - self.marks) - self._blur, 0)
        return np.ascontiguousarray(np.hstack([points, _MARK * (1 - differs)]))
