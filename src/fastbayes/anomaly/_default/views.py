"""Four views of a row, and the one score that they make.

| view | asks how far the row is from | and so sees |
|---|---|---|
| neighbours | its nearest normal rows | any shape, on a clean history |
| core | its nearest rows that are not suspect | faults that vouch for one another |
| relations | one Gaussian on the normal scores | a broken relation among many columns |
| columns | the columns' medians, in normal scores | rare values |
"""

import numpy as np

from ..._record import derived
from ..._types import Array
from .._cells import rows_by_missing_pattern
from .._space import ALL, BEST_SCORE, Space
from .rarity import Rarity
from .scaling import Scaling
from .translation import Translation, Trials

N_VIEWS = 4
_MOST_PATTERNS = 2**14  # of gaps, whose translations are remembered


class Views:
    """It scores adjusted rows against the kept ones. Lower is more unusual."""

    def __init__(
        self, scaling: Scaling, kept: Array, is_core: Array | None, rarity: Rarity | None = None
    ) -> None:
        self.scaling, self.kept, self.rarity = scaling, kept, rarity
        self.is_core = np.ones(len(kept), bool) if is_core is None else is_core
        self.space = Space(scaling.embedding(kept), self.is_core)
        self._translations: dict[bytes, list[Translation]] = {}

    def raw_scores(self, rows: Array, own: Array | None = None) -> tuple[Array, Array]:
        """The scores as views × rows, and the kept row that each row is a copy of, or -1.

        `own` names any kept row that a row itself is, which is left out. The scores of rows with
        different gaps cannot be compared.
        """
        points, normal = self.scaling.embedding(rows), self.scaling.normal
        near = self.space.neighbours(points, own)
        scores = self.space.scores(points, near)
        if normal is None:
            return scores[:1], near.twins
        is_fitted = False if own is None else (own >= 0) & self.is_core[own]
        others = normal.scores(rows, is_fitted, self._n_core)
        return np.vstack([scores, others]), near.twins

    def held_out_scores(self, rows: Array, own: Array | None, n_threads: int | None) -> Array:
        """Those of `raw_scores` as rows × views, on all threads."""

        def score(numbers: Array) -> Array:
            run = slice(numbers[0, 0], numbers[-1, 0] + 1)
            return self.raw_scores(rows[run], None if own is None else own[run])[0].T

        return self.space.in_blocks(score, np.arange(len(rows))[:, None], n_threads)

    def scores(self, rows: Array) -> tuple[Array, Array]:
        """As `raw_scores`, with the one score as a first line. A row with gaps gets the scores that
        are as rare among complete rows."""
        (raw, twins), columns = self.raw_scores(rows), self.scaling.columns
        scores = self._with_combined(raw)
        judged = rows if len(columns) == rows.shape[1] else rows[:, columns]
        for alike, gaps in rows_by_missing_pattern(judged) if len(columns) else ():
            if gaps.all():
                scores[:, alike] = self._with_combined(np.full((len(raw), 1), BEST_SCORE))
            elif gaps.any():
                overall, *by_view = self._translations_for(gaps)
                scores[:, alike] = self._translated(raw[:, alike], by_view)
                if self.rarity is not None:
                    scores[0, alike] = overall(scores[0, alike])
        return scores, twins

    def _with_combined(self, raw: Array) -> Array:
        return np.vstack([raw[ALL] if self.rarity is None else self.rarity.combined(raw), raw])

    def _translated(self, raw: Array, by_view: list[Translation]) -> Array:
        pairs = zip(by_view, raw, strict=True)
        return self._with_combined(np.array([translation(own) for translation, own in pairs]))

    @derived
    def _n_core(self) -> int:
        return int(self.is_core.sum())

    @derived
    def _complete(self) -> tuple[Array, Array]:
        """The kept rows' own scores, and their numbers from the most unusual on."""
        scores = self._with_combined(self.raw_scores(self.kept, np.arange(len(self.kept)))[0])
        return scores, np.argsort(scores[0], kind="stable")

    def _translations_for(self, gaps: Array) -> list[Translation]:
        """One for the one score, and one for each view. MissingValues also change how far the views agree,
        so the first is for what the others give together."""
        if found := self._translations.get(gaps.tobytes()):
            return found
        trials, (complete, order) = Trials.for_pattern(gaps, len(self.kept)), self._complete
        numbers = order[trials.ranks]
        rows, (overall, *views) = self.kept[numbers], complete[:, numbers]
        rows[:, self.scaling.columns[gaps]] = np.nan
        raw, _ = self.raw_scores(rows, numbers)
        by_view = [trials.translation(*pair) for pair in zip(raw, views, strict=True)]
        found = [trials.translation(self._translated(raw, by_view)[0], overall), *by_view]
        if len(self._translations) < _MOST_PATTERNS:
            self._translations[gaps.tobytes()] = found
        return found
