"""Move the default detector along a stream. `settings` has the detector's arguments."""

from math import ceil
from typing import Any

import numpy as np

from .._parallel import Source
from .._tables.schema import Schema
from .._types import Array
from ._calibration import HELD_OUT_ALARMS, SLACK
from ._cells import relaid, to_cells
from ._faults import suspect_rows
from ._filling import filled
from ._fit import room_for, scaling
from ._neighbours import Kept, Neighbours

_RESCALING_SHARE = 1 / 16  # of the kept rows, that are new
_FEWEST_ALARMS = 50  # among the scores that a stream remembers. They come in runs.
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples are spread evenly, and follow no period


def started(settings: Any, cells: Array, schema: Schema, n_seen: int) -> Neighbours:
    """From some rows, as yet with no score: it flags nothing."""
    rate, count = float(settings.false_alarm_rate), len(cells)
    is_fault = suspect_rows(cells, schema, settings.trim, settings.n_threads)
    embedding, fences, _ = scaling(cells[~is_fault], schema, rate)
    rows = filled(cells[~is_fault], cells[~is_fault], embedding, settings.n_threads)
    numbers = np.linspace(0, n_seen - 1, count).round().astype(np.int64)[~is_fault]
    kept = Kept(rows, numbers, _lots(np.arange(len(rows))) * count / n_seen, n_seen, n_seen)
    return Neighbours(schema, embedding, fences, rate, settings.trim, np.full(1, -np.inf), kept)


def first_batch(settings: Any, source: Source, schema: Schema) -> Neighbours:
    """Its first half starts the model, and the rest comes as a stream."""
    n = source.n_rows
    start = max(n - 2 * (settings.window or n), 0)
    ends = np.unique(np.linspace((start + n + 1) // 2, n, 9).astype(np.intp)).tolist()
    count = min(room_for(source.n_columns), ends[0] - start)
    first = source.subset(np.linspace(start, ends[0] - 1, count).round().astype(np.intp))
    model = started(settings, to_cells(first.X, schema), schema, ends[0] - start)
    for rows in map(range, ends, ends[1:]):
        model = later_batch(settings, model, source, schema, rows)
    return model


def later_batch(
    settings: Any, model: Neighbours, source: Source, schema: Schema, rows: range
) -> Neighbours:
    """The rows are scored first, and then learned."""
    rate, threads, window, old = (
        settings.false_alarm_rate,
        settings.n_threads,
        settings.window,
        model.kept,
    )
    n_seen = old.n_seen + len(rows)
    span = min(window or n_seen, n_seen)
    n_scores = min(max(window or n_seen, ceil(_FEWEST_ALARMS / rate)), ceil(HELD_OUT_ALARMS / rate))
    highest_lot = room_for(source.n_columns) / span
    numbers = np.arange(max(old.n_seen, n_seen - max(span, n_scores)), n_seen)
    stays = (_lots(numbers) <= highest_lot) & (numbers >= n_seen - span)
    is_read = stays | (numbers >= n_seen - n_scores)
    numbers, stays = numbers[is_read], stays[is_read]
    cells = to_cells(source.subset(rows.start + numbers - old.n_seen).X, schema)

    scores = model.space.in_blocks(model.score, relaid(cells, schema, model.schema), threads)
    has_values = ~np.isnan(cells).all(axis=1)
    is_placeholder = len(model.history) == 1 and np.isinf(model.history[0])
    history = np.append(model.history[int(is_placeholder) :], scores[has_values] - SLACK)
    history = history[-n_scores:] if len(history) else model.history
    stays &= has_values & (scores >= np.sort(history)[int(settings.trim * len(history))])

    is_left = (old.lots <= highest_lot) & (old.numbers >= n_seen - span)
    is_left = is_left if is_left.any() or stays.any() else np.ones(len(is_left), bool)
    left = relaid(old.rows[is_left], model.schema, schema)
    kept_rows = np.vstack([left, cells[stays]])
    embedding, fences, scaled_at = model.embedding, model.fences, old.n_seen_at_scaling
    if schema is not model.schema or n_seen - scaled_at >= _RESCALING_SHARE * span:
        (embedding, fences, _), scaled_at = scaling(kept_rows, schema, rate), n_seen
    kept_rows = filled(kept_rows, kept_rows, embedding, threads)
    places = np.append(old.numbers[is_left], numbers[stays])
    kept = Kept(
        kept_rows, places, np.append(old.lots[is_left], _lots(numbers[stays])), n_seen, scaled_at
    )
    return Neighbours(schema, embedding, fences, float(rate), float(settings.trim), history, kept)


def _lots(numbers: Array) -> Array:
    return numbers * _GOLDEN_RATIO % 1
