"""Move the default detector along a stream."""

from dataclasses import replace
from math import ceil

import numpy as np

from ..._tables.schema import IGNORED, Schema
from ..._types import Array
from .._calibration import HELD_OUT_ALARMS, SLACK
from .._cells import level_counts, relaid
from .._faults import SUSPECT_SHARE, limit_of_the_normal
from .._history import History
from .._levels import NO_FINGERPRINTS, with_recurring_levels
from .._space import CORE
from .bursts import without_past_bursts
from .fit import Sample, Settings, fit_sample, lots_for, room_for
from .model import CROSSING_COST, Kept, Neighbours
from .order import without_counters
from .rarity import MOST_VIEW_SCORES
from .scaling import Scaled, Scaling

_RESCALING_SHARE = 1 / 16  # of the kept rows, that are new
_FEWEST_ALARMS = 50  # among the scores that a stream remembers. They come in runs.
_NO_SCORES = np.full(1, -np.inf)  # Under this history nothing is flagged.


def restarted(settings: Settings, cells: Array, schema: Schema, n_seen: int) -> Neighbours:
    """From an even sample of so many rows."""
    cells, schema, lone = with_recurring_levels(*without_counters(cells, schema))
    numbers = np.linspace(0, n_seen - 1, len(cells)).round().astype(np.int64)
    sample = Sample(cells, schema, numbers, np.ones(len(cells), bool))
    model = fit_sample(settings._replace(shuffle=True), sample, range(n_seen))
    return replace(model, lone_levels=lone)


def first_batch(settings: Settings, history: History) -> Neighbours:
    """Its first half starts the model, and the rest comes as a stream."""
    n = history.source.n_rows
    start = max(n - 2 * (settings.window or n), 0)
    ends = np.unique(np.linspace((start + n + 1) // 2, n, 9).astype(np.intp)).tolist()
    count = min(room_for(history.source.n_columns), ends[0] - start)
    cells = history.cells(np.linspace(start, ends[0] - 1, count).round().astype(np.intp))
    model = replace(restarted(settings, cells, history.schema, ends[0] - start), history=_NO_SCORES)
    for rows in map(range, ends, ends[1:]):
        model = later_batch(settings, model, history, rows)
    return model


def later_batch(settings: Settings, model: Neighbours, history: History, rows: range) -> Neighbours:
    """The rows are scored first, and then learned."""
    old, window, rate = model.kept, settings.window, settings.rate
    n_seen = old.n_seen + len(rows)
    span = min(window or n_seen, n_seen)
    n_scores = min(max(window or n_seen, ceil(_FEWEST_ALARMS / rate)), ceil(HELD_OUT_ALARMS / rate))
    highest_lot = room_for(history.source.n_columns) / span
    numbers = np.arange(max(old.n_seen, n_seen - max(span, n_scores)), n_seen)
    stays = (lots_for(numbers) <= highest_lot) & (numbers >= n_seen - span)
    is_read = stays | (numbers >= n_seen - n_scores)
    numbers, stays = numbers[is_read], stays[is_read]
    cells = history.cells(rows.start + numbers - old.n_seen)

    as_known = relaid(cells, history.schema, model.schema)
    scores = model.views.space.in_blocks(
        lambda run: model.scores_by_view(run).T, as_known, settings.n_threads
    )
    spare_trims = min(model.spare_trims + settings.trim * len(cells), settings.trim * span + 1)
    is_trimmed = _trimmed(settings, model, scores, int(spare_trims))
    counts = ~np.isnan(as_known).all(axis=1) & ~is_trimmed
    stays &= ~np.isnan(cells).all(axis=1) & ~is_trimmed
    assert model.view_scores is not None and old.is_core is not None
    view_scores = np.vstack([model.view_scores, scores[counts, 1:]], dtype=np.float32)
    view_scores = view_scores[-MOST_VIEW_SCORES:]
    # A row that is far from the core stays out of it, until such rows have become common.
    n_suspects = int(max(SUSPECT_SHARE, settings.trim) * len(view_scores))
    least_of_core = np.sort(view_scores[:, CORE])[n_suspects]
    joins_core = scores[:, 1 + CORE].astype(np.float32) >= least_of_core

    is_left = (old.lots <= highest_lot) & (old.numbers >= n_seen - span)
    is_left = is_left if is_left.any() or stays.any() else np.ones(len(is_left), bool)
    is_core = np.append(old.is_core[is_left], joins_core[stays])
    is_core |= is_core.mean() < 0.5
    schema = _with_levels_of(history.schema, model.schema)
    left = relaid(old.rows[is_left], model.schema, schema)
    kept_rows = np.vstack([left, relaid(cells[stays], history.schema, schema)])
    met = NO_FINGERPRINTS if model.lone_levels is None else model.lone_levels
    kept_rows, schema, lone = with_recurring_levels(kept_rows, schema, model.schema, met)

    scaling: Scaling | None = model.scaling
    scaled_at = old.n_seen_at_scaling
    if schema is not model.schema or n_seen - scaled_at >= _RESCALING_SHARE * span:
        (kept_rows, schema), scaling, scaled_at = without_counters(kept_rows, schema), None, n_seen
    kept_rows, scaling = _filled_and_scaled(settings, kept_rows, schema, is_core, scaling)
    numbers = np.append(old.numbers[is_left], numbers[stays])
    lots = np.append(old.lots[is_left], lots_for(numbers[len(left) :]))
    model = Neighbours(
        schema,
        scaling,
        rate,
        _remembered(model.history, scores[counts, 0] - SLACK)[-n_scores:],
        Kept(kept_rows, numbers, lots, n_seen, scaled_at, is_core),
        view_scores,
        spare_trims - np.count_nonzero(is_trimmed),
        np.append(met, lone)[-min(span, room_for(1)) :],
    )
    return without_past_bursts(settings, model, span)


def _with_levels_of(batch: Schema, model: Schema) -> Schema:
    """The batch's schema, with what the model has come to know since that was read."""
    ignored = [key for key, kind in model.kind_of.items() if kind == IGNORED != batch.kind_of[key]]
    return batch.ignoring(ignored)


def _trimmed(settings: Settings, model: Neighbours, scores: Array, most: int) -> Array:
    """Marks up to so many rows that stand apart, from the scores that `scores_by_view` gives."""
    marks = np.zeros(len(scores), bool)
    if most and settings.trim and model.view_scores is not None:
        by_core = scores[:, 1 + CORE] - CROSSING_COST * (scores[:, 0] <= -CROSSING_COST)
        limit = limit_of_the_normal(model.view_scores[:, CORE], settings.trim, settings.rate)
        worst = np.argsort(by_core, kind="stable")[:most]
        marks[worst] = by_core[worst] < limit
    return marks


def _remembered(history: Array, new: Array) -> Array:
    if len(new) and np.array_equal(history, _NO_SCORES):
        return new
    return np.append(history, new)


def _filled_and_scaled(
    settings: Settings, rows: Array, schema: Schema, is_core: Array, scaling: Scaling | None
) -> tuple[Array, Scaling]:
    """The kept rows without gaps, and their scaling, which is learned anew unless it is given."""
    own = scaling or Scaled.of(rows, level_counts(schema), settings.rate).scaling
    adjusted = own.adjusted(rows)
    rows, adjusted = own.filled(rows, adjusted, adjusted, settings.n_threads)
    return rows, scaling or own.with_gaussian(adjusted[is_core], settings.n_threads)
