"""Fit the default detector. `settings` has the detector's arguments."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from .._feedback import warn
from .._parallel import Source
from .._tables.schema import Schema
from .._types import Array
from ._calibration import HELD_OUT_ALARMS, SLACK, held_out_count, warn_of_few_scores
from ._cells import is_categorical, keys_of, level_counts, to_cells
from ._embedding import Embedding
from ._faults import repeated_faults, suspect_rows
from ._filling import filled
from ._neighbours import CROSSING_COST, Kept, Neighbours
from ._ranges import Fences, Usual, fences_for

_MOST_ROWS, _MOST_VALUES, _FEWEST_ROWS = 5000, 2**22, 512
_RARELY_FILLED = 0.2


def room_for(n_columns: int) -> int:
    return min(max(_MOST_VALUES // n_columns, _FEWEST_ROWS), _MOST_ROWS)


def fit_neighbours(
    settings: Any, source: Source, schema: Schema, numbers: range, random: np.random.RandomState
) -> Neighbours:
    """On the numbered rows. Each kept row is scored by the others. So are any that there is no room
    for; or without shuffling, only the last ones."""
    rate, threads, n = float(settings.false_alarm_rate), settings.n_threads, len(numbers)
    room = room_for(source.n_columns)
    if settings.shuffle:
        count = min(n, max(ceil(HELD_OUT_ALARMS / rate), room))
        drawn = np.random.default_rng(random.randint(2**31)).choice(n, count, False)
        training, others = np.sort(drawn[:room]), np.sort(drawn[room:])
    else:
        n_earlier = n - held_out_count(n, rate)
        training = np.linspace(0, n_earlier - 1, min(room, n_earlier)).round().astype(np.intp)
        others = np.arange(n_earlier, n)
    chosen = numbers.start + np.append(training, others)
    cells = to_cells(source.subset(chosen).X, schema)
    _warn_of_rare_values(cells, schema)
    is_fault = repeated_faults(cells[:, ~is_categorical(schema)], rate)
    is_training = np.arange(len(cells)) < len(training)
    is_fault[is_training] |= suspect_rows(cells[is_training], schema, settings.trim, threads)
    is_kept = is_training & ~is_fault
    is_kept = is_kept if is_kept.any() else is_training
    # Rows beyond the room widen the fences, unless they may be faults.
    is_normal = is_kept if settings.trim else is_kept | ~is_fault

    embedding, fences, crosses = scaling(cells[is_normal], schema, rate)
    cells = filled(cells, cells[is_kept], embedding, threads)
    lots = random.rand(is_kept.sum()) * len(training) / n
    kept = Kept(cells[is_kept], chosen[is_kept], lots, numbers.stop, numbers.stop)
    model = Neighbours(schema, embedding, fences, rate, float(settings.trim), np.zeros(1), kept)

    space, scores = model.space, np.zeros(len(cells))
    for marks, n_own in (is_kept & settings.shuffle, 1), (~is_kept, 0):
        if marks.any():
            score = partial(space.raw_scores, n_own=n_own)
            scores[marks] = space.in_blocks(score, embedding(cells[marks]), threads)
    crossings = fences.crossings(cells)
    crossings[is_normal] = crosses
    is_judged = np.ones(len(cells), bool) if settings.shuffle else ~is_training
    history = (scores - CROSSING_COST * crossings - SLACK)[is_judged]
    model = replace(model, history=history[np.argsort(chosen[is_judged])])
    warn_of_few_scores(len(model.scores), rate, n, 1 if settings.shuffle else 2)
    return model


def scaling(cells: Array, schema: Schema, rate: float) -> tuple[Embedding, Fences, Array]:
    usual, n_levels = Usual.of(cells), level_counts(schema)
    return Embedding.of(cells, usual, n_levels), *fences_for(cells, usual, n_levels, rate)


def _warn_of_rare_values(cells: Array, schema: Schema) -> None:
    shares = 1 - np.isnan(cells).mean(axis=0)
    if rare := [
        key for key, it in zip(keys_of(schema), shares, strict=True) if it < _RARELY_FILLED
    ]:
        warn(
            f"The column(s) {rare!r:.300} are rarely filled, so rows that have a value there may "
            "be flagged more often than the rate. Drop them, or give them a detector of their own."
        )
