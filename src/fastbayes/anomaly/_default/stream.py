"""Update the default detector along a stream.

Each batch is scored before it is learned, so its scores are held-out scores and can calibrate the
model. Its rows then enter the reservoir by priority, and rows that have left the window are
dropped.
The preprocessor is fitted again when the schema changes, or when enough rows are new.
"""

from dataclasses import replace
from itertools import pairwise
from math import ceil

import numpy as np

from ..._tables.schema import IGNORED, Schema
from ..._types import Array
from .._calibration import MAX_CALIBRATION_ALARMS, TIE_MARGIN
from .._faults import SUSPECT_SHARE, trimming_limit
from .._history import History
from .._levels import NO_CHECKSUMS, keep_recurring_levels
from .._matrix import level_counts, recode
from .._neighbours import CORE
from .bursts import recalibrate_after_burst
from .combination import MAX_VIEW_SCORES
from .fit import DetectorSettings, HistorySample, fit_sample, priorities_for, reservoir_size
from .model import CROSSING_PENALTY, NeighbourDetector, Reservoir
from .order import drop_counters
from .preprocessing import Preprocessor, fit_preprocessor

# The preprocessor is fitted again when this share of the window is new. It is a heuristic, which
# trades the time for a batch against how closely drift is followed.
_REFIT_SHARE = 1 / 16
# A stream remembers enough scores for this many false alarms, even if its window is shorter,
# because alarms come in runs.
_MIN_CALIBRATION_ALARMS = 50
# The calibration scores of a stream that has none yet. Under them, nothing is flagged.
_NO_SCORES = np.full(1, -np.inf)


def start_stream(
    settings: DetectorSettings, rows: Array, schema: Schema, n_seen: int
) -> NeighbourDetector:
    """Fit a model to rows that are an evenly spaced sample of the `n_seen` rows so far."""
    rows, schema = drop_counters(rows, schema)
    rows, schema, seen_once = keep_recurring_levels(rows, schema)
    positions = np.linspace(0, n_seen - 1, len(rows)).round().astype(np.int64)
    sample = HistorySample(rows, schema, positions, may_keep=np.ones(len(rows), bool))
    model = fit_sample(settings._replace(shuffle=True), sample, range(n_seen))
    return replace(model, levels_seen_once=seen_once)


def learn_first_batch(settings: DetectorSettings, history: History) -> NeighbourDetector:
    """Start a model on the first half of a batch, and stream the rest through it in eight parts.

    Only the last two windows of the batch are used.
    """
    n_rows = history.source.n_rows
    start = max(n_rows - 2 * (settings.window or n_rows), 0)
    middle = (start + n_rows + 1) // 2
    count = min(reservoir_size(history.source.n_columns), middle - start)
    rows = history.take(np.linspace(start, middle - 1, count).round().astype(np.intp))
    model = start_stream(settings, rows, history.schema, n_seen=middle - start)
    model = replace(model, past_scores=_NO_SCORES)

    edges = np.unique(np.linspace(middle, n_rows, 9).astype(np.intp)).tolist()
    for first, end in pairwise(edges):
        model = learn_batch(settings, model, history, range(first, end))
    return model


def learn_batch(
    settings: DetectorSettings, model: NeighbourDetector, history: History, batch: range
) -> NeighbourDetector:
    """Score the history's rows at the positions in `batch`, and return a model that has them."""
    old = model.reservoir
    assert model.view_scores is not None and old.is_core is not None
    n_seen = old.n_seen + len(batch)
    window = min(settings.window or n_seen, n_seen)
    window_start = n_seen - window
    n_scores = _calibration_size(settings, n_seen)
    max_priority = reservoir_size(history.source.n_columns) / window

    # Read only the rows that may enter the reservoir, or whose scores will be remembered.
    positions = np.arange(max(old.n_seen, n_seen - max(window, n_scores)), n_seen)
    enters = (priorities_for(positions) <= max_priority) & (positions >= window_start)
    is_read = enters | (positions >= n_seen - n_scores)
    positions = positions[is_read]
    enters = enters[is_read]
    rows = history.take(batch.start + positions - old.n_seen)

    # Score them with the model as it is, and trim those that stand apart.
    recoded = recode(rows, history.schema, model.schema)
    all_scores = model.scorer.index.map_blocks(
        lambda block: model.scores_by_view(block).T, recoded, settings.n_threads
    )
    scores = all_scores[:, 0]
    by_view = all_scores[:, 1:]
    trim_budget = min(model.trim_budget + settings.trim * len(rows), settings.trim * window + 1)
    is_trimmed = _rows_to_trim(settings, model.view_scores, scores, by_view, int(trim_budget))
    calibrates = ~np.isnan(recoded).all(axis=1) & ~is_trimmed
    enters &= ~np.isnan(rows).all(axis=1) & ~is_trimmed
    past_scores = _append_scores(model.past_scores, scores[calibrates] - TIE_MARGIN)[-n_scores:]
    view_scores = np.vstack([model.view_scores, by_view[calibrates]], dtype=np.float32)
    view_scores = view_scores[-MAX_VIEW_SCORES:]

    # Choose the old rows that stay, and the core. The reservoir is never left empty.
    stays = (old.priorities <= max_priority) & (old.positions >= window_start)
    if not (stays.any() or enters.any()):
        stays = np.ones(len(stays), bool)
    joins_core = _joins_core(settings, view_scores, by_view)
    is_core = np.append(old.is_core[stays], joins_core[enters])
    if is_core.mean() < 0.5:  # suspects that have become the majority are the new normal
        is_core[:] = True

    # Join the old and the new rows under one schema.
    schema = _ignore_as_model_does(history.schema, model.schema)
    old_rows = recode(old.rows[stays], model.schema, schema)
    new_rows = recode(rows[enters], history.schema, schema)
    seen_once = NO_CHECKSUMS if model.levels_seen_once is None else model.levels_seen_once
    kept_rows, schema, newly_seen_once = keep_recurring_levels(
        np.vstack([old_rows, new_rows]), schema, model.schema, seen_once
    )
    max_checksums = min(window, reservoir_size(n_columns=1))

    if schema is not model.schema or n_seen - old.n_seen_at_refit >= _REFIT_SHARE * window:
        kept_rows, schema = drop_counters(kept_rows, schema)
        kept_rows, preprocessor = _refit_and_impute(settings, kept_rows, schema, is_core)
        n_seen_at_refit = n_seen
    else:
        preprocessor = model.preprocessor
        adjusted = preprocessor.adjust(kept_rows)
        kept_rows, _ = preprocessor.impute(kept_rows, adjusted, adjusted, settings.n_threads)
        n_seen_at_refit = old.n_seen_at_refit

    reservoir = Reservoir(
        rows=kept_rows,
        positions=np.append(old.positions[stays], positions[enters]),
        priorities=np.append(old.priorities[stays], priorities_for(positions[enters])),
        n_seen=n_seen,
        n_seen_at_refit=n_seen_at_refit,
        is_core=is_core,
    )
    updated = NeighbourDetector(
        schema=schema,
        preprocessor=preprocessor,
        rate=settings.rate,
        past_scores=past_scores,
        reservoir=reservoir,
        view_scores=view_scores,
        trim_budget=trim_budget - np.count_nonzero(is_trimmed),
        levels_seen_once=np.append(seen_once, newly_seen_once)[-max_checksums:],
    )
    return recalibrate_after_burst(settings, updated, window)


def _calibration_size(settings: DetectorSettings, n_seen: int) -> int:
    """Return how many scores to remember: the window's, within limits that the rate sets."""
    fewest = ceil(_MIN_CALIBRATION_ALARMS / settings.rate)
    most = ceil(MAX_CALIBRATION_ALARMS / settings.rate)
    return min(max(settings.window or n_seen, fewest), most)


def _rows_to_trim(
    settings: DetectorSettings, past_by_view: Array, scores: Array, by_view: Array, max_trimmed: int
) -> Array:
    """Mark up to `max_trimmed` new rows that stand apart from the past rows in the core's view."""
    is_trimmed = np.zeros(len(scores), bool)
    if max_trimmed and settings.trim:
        crosses_fence = scores <= -CROSSING_PENALTY
        core_scores = by_view[:, CORE] - CROSSING_PENALTY * crosses_fence
        limit = trimming_limit(past_by_view[:, CORE], settings.trim, settings.rate)
        worst = np.argsort(core_scores, kind="stable")[:max_trimmed]
        is_trimmed[worst] = core_scores[worst] < limit
    return is_trimmed


def _joins_core(settings: DetectorSettings, recent_by_view: Array, by_view: Array) -> Array:
    """Mark the new rows that are near enough to the core to join it.

    A row that is far from the core stays out of it, until such rows have become common.
    """
    n_suspects = int(max(SUSPECT_SHARE, settings.trim) * len(recent_by_view))
    lowest_in_core = np.sort(recent_by_view[:, CORE])[n_suspects]
    return by_view[:, CORE].astype(np.float32) >= lowest_in_core


def _append_scores(past_scores: Array, new_scores: Array) -> Array:
    """Append the new calibration scores. The first ones replace the placeholder `_NO_SCORES`."""
    if len(new_scores) and np.array_equal(past_scores, _NO_SCORES):
        return new_scores
    return np.append(past_scores, new_scores)


def _ignore_as_model_does(batch: Schema, model: Schema) -> Schema:
    """Return the batch's schema, without the columns that the model has since come to ignore."""
    newly_ignored = [
        key
        for key, kind in model.kind_of.items()
        if kind == IGNORED and batch.kind_of[key] != IGNORED
    ]
    return batch.ignoring(newly_ignored)


def _refit_and_impute(
    settings: DetectorSettings, rows: Array, schema: Schema, is_core: Array
) -> tuple[Array, Preprocessor]:
    """Fit a new preprocessor to the reservoir's rows. Return the imputed rows and that."""
    preprocessor = fit_preprocessor(rows, level_counts(schema), settings.rate).preprocessor
    adjusted = preprocessor.adjust(rows)
    rows, adjusted = preprocessor.impute(rows, adjusted, adjusted, settings.n_threads)
    return rows, preprocessor.with_gaussian(adjusted[is_core], settings.n_threads)
