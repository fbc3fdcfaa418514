"""A detector whose score is a mixture's log-density, and whose threshold is from held-out rows."""

from math import ceil, inf
from typing import Any

import numpy as np

from .._data.arrays import Columns
from .._estimator.base import checked_clone
from .._parallel import Block, for_each, thread_count
from .._record import derived, saved
from .._tables.encoding import Parts
from .._tables.schema import Schema
from .._types import Array
from ..mixture import Mixture
from ..mixture._gaussians.fit import fit_gaussians
from ..mixture._tables.fit import fit_table
from ._calibration import SLACK, Judge, held_out_count, ranked, rows_to_hold_out, warn_of_few_scores
from ._cells import is_categorical, keys_of, level_counts, rows_by_missing_pattern, to_parts
from ._default.fit import room_for
from ._density import Ensemble, with_unseen_as_evidence
from ._embedding import Embedding
from ._faults import stand_apart, suspect_rows
from ._filling import filled
from ._history import History
from ._levels import with_recurring_levels

_MOST_REMEMBERED_SCORES = 2**21
_TRAINING_VALUES, _LEAST_TRAINING_ROWS = 2**20, 20_000  # where the rows are not in memory


class MixtureJudge(Judge):
    ensemble: Ensemble = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    scores: Array = saved("held_out_scores", "s", within=(-inf, inf))  # on all columns, sorted
    reference: Array = saved("reference", "rd")  # held-out rows, gaps filled, for fewer columns

    def is_sound(self) -> bool:
        has_rows = self.rate < 1 and len(self.scores) > 0 and len(self.reference) > 0
        return has_rows and not np.isnan(self.ensemble.log_density(self.reference)).any()

    @property
    def schema(self) -> Schema:
        return self.ensemble.schema

    def cost(self, cells: Any) -> float:
        return self.ensemble.cost(cells)

    def score(self, cells: Array) -> Array:
        return self.ensemble.log_density(cells)

    def expected(self, rows: Array, columns: Array) -> Array:
        return self.ensemble.expected(rows, columns, self.reference)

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
        scores = self.score(cells)
        if output == "score":
            return scores

        def judge_alike(alike: tuple[Array | slice, Array]) -> None:
            rows, gaps = alike
            if gaps.all():  # there is nothing to judge, only rounding
                scores[rows] = 1 if output == "p_value" else 0
            else:
                scores[rows] = ranked(scores[rows], self.scores_without(gaps), self.rate, output)

        for_each(judge_alike, list(rows_by_missing_pattern(cells)), thread_count(n_threads))
        return scores


def fit_mixture(
    settings: Any, history: History, numbers: range, random: np.random.RandomState
) -> MixtureJudge:
    """On the numbered rows. `settings` has the detector's arguments."""
    rate, threads, n = float(settings.false_alarm_rate), settings.n_threads, len(numbers)
    source = history.source
    n_held_out = held_out_count(n, rate)
    n_training = n - n_held_out
    if not source.if_whole(lambda it: isinstance(it.X, Parts)):
        n_training = min(
            n_training, max(_TRAINING_VALUES // source.n_columns, _LEAST_TRAINING_ROWS)
        )
    if settings.shuffle:
        rows = np.random.default_rng(random.randint(2**31)).choice(
            n, n_training + n_held_out, False
        )
        rows = np.append(np.sort(rows[:n_training]), np.sort(rows[n_training:]))
    else:
        rows = np.linspace(0, n - n_held_out - 1, n_training).round().astype(np.intp)
        rows = np.append(rows, np.arange(n - n_held_out, n))
    cells, schema, _ = with_recurring_levels(history.cells(numbers.start + rows), history.schema)
    n_levels = level_counts(schema)
    training, held_out = np.split(cells, [n_training])
    if settings.trim:
        points = Embedding.of_all(training, n_levels)(training)
        training = training[~suspect_rows(points, settings.trim, threads)]
    ensemble = _fitted_density(settings, training, schema, random)
    # All of the first rows are used, and not just the complete ones, which may differ.
    if np.isnan(held_out).any():
        donors = held_out[:: ceil(len(held_out) / room_for(source.n_columns))]
        held_out = filled(held_out, donors, Embedding.of_all(donors, n_levels), threads)
    scores = ensemble.log_density(held_out) - SLACK
    kept = np.argsort(scores, kind="stable")[stand_apart(scores, settings.trim, rate).sum() :]
    warn_of_few_scores(len(kept), rate, n, 2)
    step = ceil(len(kept) / max(2000, 10 * rows_to_hold_out(rate)))
    return MixtureJudge(ensemble, rate, scores[kept], held_out[np.sort(kept)[::step]])


def _fitted_density(
    detector: Any, cells: Array, schema: Schema, random: np.random.RandomState
) -> Ensemble:
    settings = checked_clone(detector.estimator, detector.estimator.n_threads or detector.n_threads)
    if settings.random_state is None:
        settings.random_state = random
    d = cells.shape[1]
    no_constants = np.full(d, np.nan)
    if isinstance(settings, Mixture):
        source = Block(to_parts(cells, schema), n_threads=settings.n_threads)
        table = with_unseen_as_evidence(fit_table(settings, source, schema).model)
        return Ensemble(schema, (), np.arange(0), (table,), no_constants, 0.0)
    if (words := is_categorical(schema)).any():
        raise ValueError(
            f"Column {keys_of(schema)[words.argmax()]!r} is categorical, but GaussianMixture "
            "takes only numbers. Use Mixture, or the default."
        )
    source = Block(cells, n_threads=settings.n_threads)
    model = fit_gaussians(settings, source, Columns(d)).model
    return Ensemble(schema, (model,), np.arange(d), (), no_constants, 0.0)
