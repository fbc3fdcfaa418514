"""The default detector: some normal rows, and the scores of rows that were judged by others."""

from math import inf
from typing import Any

import numpy as np

from ..._record import AMOUNT, FINITE, Record, derived, saved
from ..._tables.schema import Schema
from ..._types import Array
from .._calibration import Judge
from .._cells import is_categorical, level_counts
from .._space import CORE, RIDGE
from .rarity import Rarity
from .scaling import Scaling
from .views import N_VIEWS, Views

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
    is_core: Array | None = saved("row_is_core", "r", "b", default=None)  # or else suspect
    # Each one's score when it was left out, which it gets whenever it is asked about.
    scores: Array | None = saved("row_scores", "r", within=FINITE, default=None)


class Neighbours(Judge):
    schema: Schema = saved()
    scaling: Scaling = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    history: Array = saved("scores_in_order", "s", within=(-inf, inf))  # that set the threshold
    kept: Kept = saved()
    # Of some of the same rows, by view. Without them, the neighbours' view is the score.
    view_scores: Array | None = saved(
        "view_scores", f"v{N_VIEWS}", within=(-1e9, 1e9), default=None
    )
    # For a stream: how many more rows it may trim, and the levels that it has lately met once.
    spare_trims: float = saved("spare_trims", within=AMOUNT, default=0.0)
    lone_levels: Array | None = saved("lone_levels", "l", "u", default=None)

    def is_sound(self) -> Any:
        scaling, words, sizes = self.scaling, is_categorical(self.schema), level_counts(self.schema)
        columns = [scaling.columns]
        if scaling.baselines is not None:
            columns += [scaling.baselines.columns, np.array([scaling.baselines.column])]
        if not self.kept.rows.shape[1] == len(sizes) > np.concatenate(columns).max(initial=-1):
            return False
        codes = np.nan_to_num(self.kept.rows[:, words])
        are_levels = ((codes >= 0) & (codes <= sizes[words])).all()
        if self.view_scores is None:
            views_agree = scaling.normal is None
        else:
            views_agree = scaling.normal is not None and len(self.view_scores) > 0
        has_core = self.kept.is_core is None or self.kept.is_core.any()
        has_threshold = self.rate < 1 and len(self.history) > 0
        return are_levels and views_agree and has_core and has_threshold and self.views

    @derived
    def scores(self) -> Array:
        return np.sort(self.history)

    @derived
    def views(self) -> Views:
        rarity = None if self.view_scores is None else Rarity.of(self.view_scores)
        return Views(self.scaling, self.scaling.adjusted(self.kept.rows), self.kept.is_core, rarity)

    def cost(self, cells: Any) -> float:
        return self.views.space.cost

    def score(self, cells: Array) -> Array:
        return self.scores_by_view(cells)[0]

    def scores_by_view(self, cells: Array) -> Array:
        """A line of the rows' scores, and then one for each view."""
        adjusted = self.scaling.adjusted(cells)
        scores, twins = self.views.scores(adjusted)
        if self.kept.scores is not None and len(rows := np.flatnonzero(twins >= 0)):
            rows = rows[(cells[rows] == self.kept.rows[twins[rows]]).all(axis=1)]
            scores[0, rows] = self.kept.scores[twins[rows]]
        scores[0] -= CROSSING_COST * self.scaling.fences.crossings(adjusted)
        return scores

    def suspects(self, row: Array) -> tuple[Array, Array]:
        scaling, space = self.scaling, self.views.space
        (adjusted,) = scaling.adjusted(row[None])
        point, coordinates = scaling.embedding(adjusted[None]), scaling.embedding.columns
        (numbers,) = space.neighbours(point).numbers[CORE]
        near = space.points[numbers[numbers >= 0]]
        residuals = np.nan_to_num(point[0] - near.mean(axis=0))[: len(coordinates)]
        oddness = np.bincount(coordinates, residuals**2, len(row)).astype(np.float64)
        if scaling.normal is not None:
            oddness[scaling.normal.columns] += scaling.normal.surprises(adjusted)
        oddness[(adjusted < scaling.fences.lowest) | (adjusted > scaling.fences.highest)] = inf

        usual, is_tried = self.views.kept[numbers[0]].copy(), ~np.isnan(row)
        if scaling.baselines is not None:  # another host could excuse any reading
            column = scaling.baselines.column
            usual[column], is_tried[column] = row[column], oddness[column] == inf
        (columns,) = is_tried.nonzero()
        columns = columns[np.argsort(-oddness[columns], kind="stable")]
        return np.sort(columns[:_MOST_SUSPECTS]), scaling.restored(usual[None])[0]

    def expected(self, rows: Array, columns: Array) -> Array:
        """What the neighbours predict, or the Gaussian if that makes the row the more usual."""
        scaling, places = self.scaling, (np.arange(len(rows)), columns)
        if not len(rows):
            return np.zeros(0)
        adjusted = scaling.adjusted(rows)

        def completed(values: Array) -> Array:
            own = adjusted.copy()
            own[places] = values
            return scaling.restored(own)

        best = completed(self._expected_by_neighbours(adjusted, columns))
        if scaling.normal is not None:
            other = completed(scaling.normal.expected(adjusted, columns))
            is_better = ~np.isnan(other[places]) & (self.score(other) > self.score(best) + 1)
            best[is_better] = other[is_better]
        values = best[places]
        if scaling.baselines is not None:
            for at in np.flatnonzero(columns == scaling.baselines.column):
                values[at] = scaling.baselines.likeliest_level(rows[at])
        return values

    def _expected_by_neighbours(self, adjusted: Array, columns: Array) -> Array:
        """By their own regression, or their commonest level."""
        points, space = self.scaling.embedding(adjusted), self.views.space
        words, values = is_categorical(self.schema), []
        neighbours = space.neighbours(points).numbers[CORE]
        for point, numbers, at in zip(points, neighbours, columns, strict=True):
            numbers, given = numbers[numbers >= 0], ~np.isnan(point)
            seen = self.views.kept[numbers, at]
            if np.isnan(seen).any() or (seen == seen[0]).all():
                values.append(seen[0])
            elif words[at]:
                values.append(np.bincount(seen.astype(np.intp)).argmax())
            else:
                near = space.points[numbers][:, given]
                offset, near = point[given] - near.mean(axis=0), near - near.mean(axis=0)
                gram = np.einsum("ij,kj->ik", near, near)
                gram += np.eye(len(near)) * (RIDGE * np.trace(gram) / len(near) + 1e-12)
                shares = np.linalg.solve(gram, np.einsum("ij,j->i", near, offset))
                values.append(((shares - shares.mean() + 1 / len(near)) * seen).sum())
        return np.array(values, np.float64)
