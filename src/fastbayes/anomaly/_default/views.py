"""Score a row in four ways, called views, and combine those scores into one.

| view | asks how far the row is from | and so sees |
|---|---|---|
| neighbours | its nearest training rows | any shape, on a clean history |
| core | its nearest training rows that are not suspect | faults that hide one another |
| relations | one Gaussian on the normal scores | a broken relation among many columns |
| columns | the columns' medians, in normal scores | rare values |
"""

import numpy as np

from ..._record import derived
from ..._types import Array
from .._matrix import rows_by_missing_pattern
from .._neighbours import ALL, BEST_SCORE, NeighbourIndex
from .combination import ViewCombiner
from .preprocessing import Preprocessor
from .quantile_mapping import ProbeRows, QuantileMap

N_VIEWS = 4  # as in the table above
# The quantile maps of this many patterns of missing values are cached. It bounds the memory.
_MAX_CACHED_PATTERNS = 2**14


class ViewScorer:
    """Scores adjusted rows against the adjusted training rows. Lower is more unusual.

    Without a `combiner`, the first view is the overall score.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        training_rows: Array,
        is_core: Array | None,
        combiner: ViewCombiner | None = None,
    ) -> None:
        self.preprocessor = preprocessor
        self.training_rows = training_rows
        self.combiner = combiner
        self.is_core = np.ones(len(training_rows), bool) if is_core is None else is_core
        self.index = NeighbourIndex(preprocessor.embedding.transform(training_rows), self.is_core)
        self._maps_by_pattern: dict[bytes, list[QuantileMap]] = {}

    def raw_scores(self, rows: Array, left_out: Array | None = None) -> tuple[Array, Array]:
        """Score the rows in each view, with no correction for their missing values.

        `left_out` has, for each row, its own index among the training rows, or -1. Returns the
        scores in the shape (n_views, n_rows), and the training row that each is a copy of, or -1.
        """
        points = self.preprocessor.embedding.transform(rows)
        near = self.index.neighbours(points, left_out)
        by_neighbours = self.index.scores(points, near)
        copula = self.preprocessor.copula
        if copula is None:
            return by_neighbours[:1], near.copy_of
        was_fitted = False if left_out is None else (left_out >= 0) & self.is_core[left_out]
        by_copula = copula.scores(rows, was_fitted, self._n_core)
        return np.vstack([by_neighbours, by_copula]), near.copy_of

    def held_out_scores(self, rows: Array, left_out: Array | None, n_threads: int | None) -> Array:
        """Compute the scores of `raw_scores` in parallel, in the shape (n_rows, n_views)."""

        def score_block(indices: Array) -> Array:
            block = slice(indices[0, 0], indices[-1, 0] + 1)
            scores, _ = self.raw_scores(rows[block], None if left_out is None else left_out[block])
            return scores.T

        return self.index.map_blocks(score_block, np.arange(len(rows))[:, None], n_threads)

    def scores(self, rows: Array) -> tuple[Array, Array]:
        """Score the rows overall and in each view, so that all rows are comparable.

        A row with missing values gets the scores that are as rare among complete rows. Returns the
        scores in the shape (1 + n_views, n_rows), with the overall score first, and the training
        row that each row is a copy of, or -1.
        """
        raw, copy_of = self.raw_scores(rows)
        scores = self._prepend_overall(raw)
        columns = self.preprocessor.columns
        if not len(columns):
            return scores, copy_of
        scored_values = rows if len(columns) == rows.shape[1] else rows[:, columns]
        for indices, is_missing in rows_by_missing_pattern(scored_values):
            if is_missing.all():
                scores[:, indices] = self._prepend_overall(np.full((len(raw), 1), BEST_SCORE))
            elif is_missing.any():
                overall_map, *view_maps = self._quantile_maps(is_missing)
                scores[:, indices] = self._map_and_combine(raw[:, indices], view_maps)
                if self.combiner is not None:
                    scores[0, indices] = overall_map.transform(scores[0, indices])
        return scores, copy_of

    def _prepend_overall(self, by_view: Array) -> Array:
        """Stack the overall scores on top of the views' scores."""
        overall = by_view[ALL] if self.combiner is None else self.combiner.combine(by_view)
        return np.vstack([overall, by_view])

    def _map_and_combine(self, raw: Array, view_maps: list[QuantileMap]) -> Array:
        """Pass each view's scores through its map, and stack the overall scores on top."""
        mapped = [view_map.transform(view) for view_map, view in zip(view_maps, raw, strict=True)]
        return self._prepend_overall(np.array(mapped))

    @derived
    def _n_core(self) -> int:
        return int(self.is_core.sum())

    @derived
    def _training_scores(self) -> tuple[Array, Array]:
        """The training rows' leave-one-out scores, and their indices from the most unusual on."""
        raw, _ = self.raw_scores(self.training_rows, np.arange(len(self.training_rows)))
        scores = self._prepend_overall(raw)
        return scores, np.argsort(scores[0], kind="stable")

    def _quantile_maps(self, is_missing: Array) -> list[QuantileMap]:
        """Return a pattern's map for the overall score, followed by its map for each view.

        Missing values also change how far the views agree. So the overall score is mapped too,
        after it has been combined from the mapped views.
        """
        pattern = is_missing.tobytes()
        if maps := self._maps_by_pattern.get(pattern):
            return maps
        probes = ProbeRows.for_pattern(is_missing, len(self.training_rows))
        training_scores, order = self._training_scores
        indices = order[probes.ranks]
        complete_overall, *complete_by_view = training_scores[:, indices]

        rows = self.training_rows[indices]
        rows[:, self.preprocessor.columns[is_missing]] = np.nan
        raw, _ = self.raw_scores(rows, left_out=indices)
        view_maps = [
            probes.quantile_map(with_missing, complete)
            for with_missing, complete in zip(raw, complete_by_view, strict=True)
        ]
        overall = self._map_and_combine(raw, view_maps)[0]
        maps = [probes.quantile_map(overall, complete_overall), *view_maps]
        if len(self._maps_by_pattern) < _MAX_CACHED_PATTERNS:
            self._maps_by_pattern[pattern] = maps
        return maps
