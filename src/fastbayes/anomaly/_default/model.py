"""The fitted default detector: a sample of normal rows, and the scores that calibrate it."""

from math import inf

import numpy as np

from ..._record import AMOUNT, FINITE, Record, derived, saved
from ..._tables.schema import Schema
from ..._types import Array, Shaped
from .._calibration import CalibratedModel
from .._matrix import is_categorical, level_counts
from .._neighbours import CORE, RIDGE
from .combination import ViewCombiner
from .preprocessing import Preprocessor
from .views import N_VIEWS, ViewScorer

# This is taken off a row's score for each fence that it crosses. It exceeds the scores' whole
# range.
CROSSING_PENALTY = 100.0
# An explanation tries this many columns. It is a heuristic, which bounds the work on wide rows.
_MAX_EXPLAINED_COLUMNS = 24


class Reservoir(Record):
    """A sample of the rows seen so far, in time order and with their missing values imputed.

    Each row has a priority from 0 to 1. As a stream goes on, the lowest priorities stay.
    """

    rows: Array = saved("rows", "rd")
    positions: Array = saved("row_numbers", "r", "i", within=AMOUNT)  # among all the rows seen
    priorities: Array = saved("row_lots", "r", within=(0, 1))
    n_seen: int = saved("n_seen", within=AMOUNT)
    # The value of `n_seen` when the preprocessor was last fitted.
    n_seen_at_refit: int = saved("n_seen_at_scaling", within=AMOUNT)
    is_core: Array | None = saved("row_is_core", "r", "b", default=None)  # False for a suspect
    # Each row's held-out score, which it gets again whenever it is scored.
    scores: Array | None = saved("row_scores", "r", within=FINITE, default=None)


class NeighbourDetector(CalibratedModel):
    """The default model, which scores a row against a reservoir of normal rows."""

    schema: Schema = saved()
    preprocessor: Preprocessor = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    # The calibration scores, oldest first.
    past_scores: Array = saved("scores_in_order", "s", within=(-inf, inf))
    reservoir: Reservoir = saved()
    # Some calibration rows' scores in each view. If this is None, the first view is the score.
    view_scores: Array | None = saved(
        "view_scores", f"v{N_VIEWS}", within=(-1e9, 1e9), default=None
    )
    # How many more rows a stream may trim.
    trim_budget: float = saved("spare_trims", within=AMOUNT, default=0.0)
    # The checksums of the levels that a stream has lately seen once.
    levels_seen_once: Array | None = saved("lone_levels", "l", "u", default=None)

    def is_sound(self) -> bool:
        preprocessor = self.preprocessor
        reservoir = self.reservoir
        has_levels = is_categorical(self.schema)
        n_levels = level_counts(self.schema)
        used_columns = [preprocessor.columns]
        if (baselines := preprocessor.baselines) is not None:
            used_columns += [baselines.columns, np.array([baselines.group_column])]
        last_used = np.concatenate(used_columns).max(initial=-1)
        if reservoir.rows.shape[1] != len(n_levels) or last_used >= len(n_levels):
            return False

        codes = np.nan_to_num(reservoir.rows[:, has_levels])
        has_valid_codes = ((codes >= 0) & (codes <= n_levels[has_levels])).all()
        if self.view_scores is None:
            views_agree = preprocessor.copula is None
        else:
            views_agree = preprocessor.copula is not None and len(self.view_scores) > 0
        has_core = reservoir.is_core is None or reservoir.is_core.any()
        has_threshold = self.rate < 1 and len(self.past_scores) > 0
        # The last term builds the scorer, so that any error in doing so is raised on loading.
        return bool(has_valid_codes and views_agree and has_core and has_threshold and self.scorer)

    @derived
    def calibration_scores(self) -> Array:
        """The calibration scores, sorted."""
        return np.sort(self.past_scores)

    @derived
    def scorer(self) -> ViewScorer:
        """The scorer of adjusted rows, which holds the index of the reservoir."""
        combiner = None if self.view_scores is None else ViewCombiner.of(self.view_scores)
        training_rows = self.preprocessor.adjust(self.reservoir.rows)
        return ViewScorer(self.preprocessor, training_rows, self.reservoir.is_core, combiner)

    def cost(self, rows: Shaped) -> float:
        return self.scorer.index.cost

    def score(self, rows: Array) -> Array:
        return self.scores_by_view(rows)[0]

    def scores_by_view(self, rows: Array) -> Array:
        """Return the overall scores and then each view's, in the shape (1 + n_views, n_rows)."""
        adjusted = self.preprocessor.adjust(rows)
        scores, copy_of = self.scorer.scores(adjusted)
        reservoir = self.reservoir
        if reservoir.scores is not None and len(copies := np.flatnonzero(copy_of >= 0)):
            is_exact = (rows[copies] == reservoir.rows[copy_of[copies]]).all(axis=1)
            copies = copies[is_exact]
            scores[0, copies] = reservoir.scores[copy_of[copies]]
        scores[0] -= CROSSING_PENALTY * self.preprocessor.fences.crossings(adjusted)
        return scores

    def columns_to_explain(self, row: Array) -> tuple[Array, Array]:
        """Return the columns that deviate most, and the values of the nearest core row."""
        preprocessor = self.preprocessor
        index = self.scorer.index
        (adjusted,) = preprocessor.adjust(row[None])
        point = preprocessor.embedding.transform(adjusted[None])
        (neighbours,) = index.neighbours(point).indices[CORE]

        # Add up each column's squared deviations from the neighbours and from the copula.
        source_columns = preprocessor.embedding.columns
        local_mean = index.points[neighbours[neighbours >= 0]].mean(axis=0)
        residuals = np.nan_to_num(point[0] - local_mean)[: len(source_columns)]
        deviations = np.bincount(source_columns, residuals**2, len(row)).astype(np.float64)
        if preprocessor.copula is not None:
            deviations[preprocessor.copula.columns] += preprocessor.copula.deviations(adjusted)
        fences = preprocessor.fences
        deviations[(adjusted < fences.lowest) | (adjusted > fences.highest)] = inf

        typical = self.scorer.training_rows[neighbours[0]].copy()
        is_candidate = ~np.isnan(row)
        if preprocessor.baselines is not None:
            # Another group could excuse any reading, so the group is tried only beyond its fence.
            group_column = preprocessor.baselines.group_column
            typical[group_column] = row[group_column]
            is_candidate[group_column] = deviations[group_column] == inf
        (candidates,) = is_candidate.nonzero()
        worst_first = candidates[np.argsort(-deviations[candidates], kind="stable")]
        return np.sort(worst_first[:_MAX_EXPLAINED_COLUMNS]), preprocessor.restore(typical[None])[0]

    def expected(self, rows: Array, columns: Array) -> Array:
        """Predict `rows[i, columns[i]]` by the neighbours, or by the copula if it scores higher."""
        if not len(rows):
            return np.zeros(0)
        preprocessor = self.preprocessor
        adjusted = preprocessor.adjust(rows)
        missing = (np.arange(len(rows)), columns)

        def complete_with(values: Array) -> Array:
            completed = adjusted.copy()
            completed[missing] = values
            return preprocessor.restore(completed)

        best = complete_with(self._expected_by_neighbours(adjusted, columns))
        if preprocessor.copula is not None:
            by_copula = complete_with(preprocessor.copula.expected(adjusted, columns))
            scores_higher = self.score(by_copula) > self.score(best) + 1
            is_better = ~np.isnan(by_copula[missing]) & scores_higher
            best[is_better] = by_copula[is_better]
        values = best[missing]
        if preprocessor.baselines is not None:
            for row in np.flatnonzero(columns == preprocessor.baselines.group_column):
                values[row] = preprocessor.baselines.likeliest_level(rows[row])
        return values

    def _expected_by_neighbours(self, adjusted: Array, columns: Array) -> Array:
        """Predict by a regression on the core neighbours, or by their commonest level."""
        index = self.scorer.index
        has_levels = is_categorical(self.schema)
        points = self.preprocessor.embedding.transform(adjusted)
        all_neighbours = index.neighbours(points).indices[CORE]
        values = []
        for point, padded, column in zip(points, all_neighbours, columns, strict=True):
            neighbours = padded[padded >= 0]
            observed = self.scorer.training_rows[neighbours, column]
            if np.isnan(observed).any() or (observed == observed[0]).all():
                values.append(observed[0])
            elif has_levels[column]:
                values.append(np.bincount(observed.astype(np.intp)).argmax())
            else:
                values.append(_local_regression(point, index.points[neighbours], observed))
        return np.array(values, np.float64)


def _local_regression(point: Array, neighbours: Array, targets: Array) -> float:
    """Predict the point's target by a ridge regression on the coordinates that it has.

    The regression is solved in its dual form, which has one unknown for each neighbour.
    """
    n_neighbours = len(neighbours)
    is_present = ~np.isnan(point)
    neighbours = neighbours[:, is_present]
    centre = neighbours.mean(axis=0)
    centred = neighbours - centre
    gram = np.einsum("ij,kj->ik", centred, centred)
    gram += np.eye(n_neighbours) * (RIDGE * np.trace(gram) / n_neighbours + 1e-12)
    dual = np.linalg.solve(gram, np.einsum("ij,j->i", centred, point[is_present] - centre))
    weights = dual - dual.mean() + 1 / n_neighbours
    return (weights * targets).sum()
