"""The default detector: some normal rows, and the scores of rows that were judged by others."""

from math import floor, inf
from typing import Any

import numpy as np

from .._record import AMOUNT, Record, derived, saved
from .._tables.schema import Schema
from .._types import Array
from ._calibration import Judge
from ._cells import is_categorical, level_counts
from ._embedding import Embedding
from ._ranges import Fences
from ._space import RIDGE, Space

CROSSING_COST = 100.0  # more than the scores' whole range
_MOST_SUSPECTS = 24


class Kept(Record):
    """A sample of the rows so far, in order, with their gaps filled. Each has a lot from 0 to 1,
    and the lowest lots are those that stay."""

    rows: Array = saved("rows", "rd")
    numbers: Array = saved("row_numbers", "r", "i", within=AMOUNT)
    lots: Array = saved("row_lots", "r", within=(0, 1))
    n_seen: int = saved("n_seen", within=AMOUNT)
    n_seen_at_scaling: int = saved("n_seen_at_scaling", within=AMOUNT)


class Neighbours(Judge):
    schema: Schema = saved()
    embedding: Embedding = saved()
    fences: Fences = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    trim: float = saved("trim", within=(0, 0.5))
    history: Array = saved("scores_in_order", "s", within=(-inf, inf))  # with those of faults
    kept: Kept = saved()

    def is_sound(self) -> Any:
        d = len(level_counts(self.schema))
        fits = self.kept.rows.shape[1] == d > self.embedding.columns.max(initial=-1)
        codes = np.nan_to_num(self.kept.rows[:, is_categorical(self.schema)])
        sizes = level_counts(self.schema)[is_categorical(self.schema)]
        are_levels = ((codes >= 0) & (codes < np.maximum(sizes, 1))).all()
        return fits and are_levels and self.rate < 1 and len(self.history) and self.space

    @derived
    def scores(self) -> Array:
        return np.sort(self.history)[floor(self.trim * len(self.history) + 1e-9) :]

    @derived
    def space(self) -> Space:
        return Space(self.embedding(self.kept.rows), self.embedding.columns)

    def cost(self, cells: Any) -> float:
        return self.space.cost

    def score(self, cells: Array) -> Array:
        crossings = self.fences.crossings(cells)
        return self.space.scores(self.embedding(cells)) - CROSSING_COST * crossings

    def suspects(self, row: Array) -> tuple[Array, Array]:
        point = self.embedding(row[None])
        (numbers,), _ = self.space.neighbours(point)
        near = self.space.points[numbers[numbers >= 0]]
        residuals = np.nan_to_num(point[0] - near.mean(axis=0))[: len(self.embedding.columns)]
        oddness = np.bincount(self.embedding.columns, residuals**2, len(row))
        oddness = np.where((row < self.fences.lowest) | (row > self.fences.highest), inf, oddness)
        (columns,) = (~np.isnan(row)).nonzero()
        columns = columns[np.argsort(-oddness[columns], kind="stable")]
        return np.sort(columns[:_MOST_SUSPECTS]), self.kept.rows[numbers[0]]

    def expected(self, rows: Array, columns: Array) -> Array:
        """By the neighbours' own regression, or their commonest level."""
        points, words, values = self.embedding(rows), is_categorical(self.schema), []
        for point, numbers, at in zip(
            points, self.space.neighbours(points)[0], columns, strict=True
        ):
            numbers, given = numbers[numbers >= 0], ~np.isnan(point)
            seen = self.kept.rows[numbers, at]
            if np.isnan(seen).any() or (seen == seen[0]).all():
                values.append(seen[0])
            elif words[at]:
                values.append(np.bincount(seen.astype(np.intp)).argmax())
            else:
                near = self.space.points[numbers][:, given]
                offset, near = point[given] - near.mean(axis=0), near - near.mean(axis=0)
                gram = np.einsum("ij,kj->ik", near, near)
                gram += np.eye(len(near)) * (RIDGE * np.trace(gram) / len(near) + 1e-12)
                shares = np.linalg.solve(gram, np.einsum("ij,j->i", near, offset))
                values.append(((shares - shares.mean() + 1 / len(near)) * seen).sum())
        return np.array(values, np.float64)
