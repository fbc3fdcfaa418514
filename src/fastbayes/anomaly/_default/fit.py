"""Fit the default detector to a history.

1. Sample the rows. Some fill the reservoir, and any others only serve calibration.
2. Fit the preprocessor and the views to the rows that are not evident faults.
3. Score every row as if it were new: by leave-one-out, or in a time series by blocked
   cross-validation.
4. With `trim`, mark the rows whose scores stand apart, and repeat steps 2 and 3 without them.
5. Combine the views' scores. The results are the calibration scores.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from ..._tables.schema import Schema
from ..._types import Array
from .._calibration import MAX_CALIBRATION_ALARMS, TIE_MARGIN, held_out_count, warn_of_few_scores
from .._faults import SUSPECT_SHARE, repeated_faults, rows_to_trim, suspect_rows
from .._history import History
from .._levels import keep_recurring_levels
from .._matrix import is_categorical, level_counts
from .._neighbours import CORE
from .combination import MAX_VIEW_SCORES, ViewCombiner
from .model import CROSSING_PENALTY, NeighbourDetector, Reservoir
from .order import drop_counters, series_times, time_folds
from .preprocessing import fit_preprocessor
from .views import N_VIEWS, ViewScorer

# These heuristics trade the model's detail against its size and the time of a search.
_MAX_RESERVOIR_ROWS = 5000
_MAX_RESERVOIR_VALUES = 2**22  # 32 MiB, which limits the rows where there are over 838 columns
_MIN_RESERVOIR_ROWS = 512  # however wide the rows are


class DetectorSettings(NamedTuple):
    """The arguments of `AnomalyDetector` that the default model reads."""

    rate: float
    trim: float
    window: int | None
    shuffle: bool
    n_threads: int | None


class HistorySample(NamedTuple):
    """Some rows of a history, in time order."""

    rows: Array
    schema: Schema
    positions: Array  # of the rows in the history
    may_keep: Array  # marks the rows that the reservoir has room for; the others only calibrate
    has_timestamps: bool = False


def reservoir_size(n_columns: int) -> int:
    """Return how many rows of this width the reservoir may hold."""
    return min(max(_MAX_RESERVOIR_VALUES // n_columns, _MIN_RESERVOIR_ROWS), _MAX_RESERVOIR_ROWS)


def priorities_for(positions: Array) -> Array:
    """Return the reservoir priority of the rows at these positions.

    The fractional parts of multiples of the golden ratio are spread evenly and follow no period.
    """
    return positions * (5**0.5 - 1) / 2 % 1


def fit_neighbour_detector(
    settings: DetectorSettings, history: History, window: range, random: np.random.RandomState
) -> NeighbourDetector:
    """Fit the default model to the rows of the history whose positions are in the window."""
    n_rows = len(window)
    capacity = reservoir_size(history.source.n_columns)
    positions, may_keep = _sample_positions(settings, n_rows, capacity, random)
    positions += window.start
    rows, schema = drop_counters(history.take(positions), history.schema)
    rows, schema, _ = keep_recurring_levels(rows, schema)
    has_timestamps = history.order is not None
    sample = HistorySample(rows, schema, positions, may_keep, has_timestamps)
    model = fit_sample(settings, sample, window)

    rows_per_score = 1 if settings.shuffle else 2
    warn_of_few_scores(len(model.past_scores), settings.rate, n_rows, rows_per_score)
    # The kept rows stand for those with the lowest priorities in the whole window.
    priorities = random.rand(len(model.reservoir.priorities)) * may_keep.sum() / n_rows
    return replace(model, reservoir=replace(model.reservoir, priorities=priorities))


def _sample_positions(
    settings: DetectorSettings, n_rows: int, capacity: int, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the sorted positions of the rows to read, and a mask of those that may be kept."""
    if settings.shuffle:
        count = min(n_rows, max(ceil(MAX_CALIBRATION_ALARMS / settings.rate), capacity))
        generator = np.random.default_rng(random.randint(2**31))
        drawn = generator.choice(n_rows, count, replace=False)
        order = np.argsort(drawn)
        return drawn[order], order < capacity  # the first rows that were drawn may be kept
    n_earlier = n_rows - held_out_count(n_rows, settings.rate)
    earlier = np.linspace(0, n_earlier - 1, min(capacity, n_earlier)).round().astype(np.intp)
    positions = np.append(earlier, np.arange(n_earlier, n_rows))
    return positions, positions < n_earlier


def fit_sample(
    settings: DetectorSettings, sample: HistorySample, window: range
) -> NeighbourDetector:
    """Fit and calibrate the default model on a sample of the window's rows."""
    is_fault = repeated_faults(sample.rows[:, ~is_categorical(sample.schema)], settings.rate)
    fitted = _fit_views(settings, sample, is_fault)
    view_scores, crossings = _held_out_scores(settings, sample, fitted)
    calibrates = np.ones(len(is_fault), bool) if settings.shuffle else ~sample.may_keep
    if settings.trim:
        core_scores = view_scores[:, CORE] - CROSSING_PENALTY * crossings
        is_trimmed = rows_to_trim(core_scores, settings.trim, settings.rate)
        if is_trimmed.any():
            fitted = _fit_views(settings, sample, is_fault | is_trimmed)
            view_scores, crossings = _held_out_scores(settings, sample, fitted)
            if (calibrates & ~is_trimmed).any():
                calibrates = calibrates & ~is_trimmed

    # Known faults would fill the tail of every view, and make milder ones look common.
    is_clean = calibrates & ~fitted.is_fault & (crossings == 0)
    clean_scores = view_scores[is_clean if is_clean.any() else calibrates]
    step = ceil(len(clean_scores) / MAX_VIEW_SCORES)
    saved_view_scores = clean_scores[::step].astype(np.float32)
    scores = ViewCombiner.of(saved_view_scores).combine(view_scores.T)
    calibration_scores = (scores - CROSSING_PENALTY * crossings - TIE_MARGIN)[calibrates]

    positions = sample.positions[fitted.is_kept]
    reservoir = Reservoir(
        rows=fitted.rows[fitted.is_kept],
        positions=positions,
        priorities=priorities_for(positions) * sample.may_keep.sum() / len(window),
        n_seen=window.stop,
        n_seen_at_refit=window.stop,
        is_core=fitted.scorer.is_core,
        scores=scores[fitted.is_kept].astype(np.float32),
    )
    return NeighbourDetector(
        schema=sample.schema,
        preprocessor=fitted.scorer.preprocessor,
        rate=settings.rate,
        past_scores=calibration_scores,
        reservoir=reservoir,
        view_scores=saved_view_scores,
    )


class _FittedViews(NamedTuple):
    """A scorer that was fitted to a sample. Each array has an entry for every row of the sample."""

    scorer: ViewScorer
    rows: Array  # with their missing values imputed
    adjusted: Array  # the same rows, each measured from the baseline that the other rows give
    crossings: Array  # of fences, were the row new
    is_kept: Array  # marks the scorer's training rows
    is_fault: Array


def _fit_views(
    settings: DetectorSettings, sample: HistorySample, is_fault: Array, is_core: Array | None = None
) -> _FittedViews:
    """Fit the preprocessor and the views to the sample, without its faults.

    `is_core` marks the core among all the sample's rows. If it is not given, the core is found.
    """
    n_threads = settings.n_threads
    fit = fit_preprocessor(sample.rows, level_counts(sample.schema), settings.rate, is_fault)
    preprocessor = fit.preprocessor
    is_kept = sample.may_keep & ~fit.is_fault
    if not is_kept.any():
        is_kept = sample.may_keep
    donors = fit.adjusted[is_kept]
    rows, adjusted = preprocessor.impute(sample.rows, fit.adjusted, donors, n_threads)
    training_rows = preprocessor.adjust(rows[is_kept])

    if is_core is not None:
        is_core = is_core[is_kept]
    if is_core is None or not is_core.any():
        points = preprocessor.embedding.transform(training_rows)
        is_core = ~suspect_rows(points, max(SUSPECT_SHARE, settings.trim), n_threads)
    preprocessor = preprocessor.with_gaussian(training_rows[is_core], n_threads)
    scorer = ViewScorer(preprocessor, training_rows, is_core)
    return _FittedViews(scorer, rows, adjusted, fit.crossings, is_kept, fit.is_fault)


def _held_out_scores(
    settings: DetectorSettings, sample: HistorySample, fitted: _FittedViews
) -> tuple[Array, Array]:
    """Score each row of the sample as if it were new.

    Returns the scores, in the shape (n_rows, n_views), and each row's number of crossed fences.
    """
    is_kept = fitted.is_kept
    folds = _folds_if_series(settings, sample, fitted)
    if not folds:
        left_out = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        scores = fitted.scorer.held_out_scores(fitted.adjusted, left_out, settings.n_threads)
        return scores, fitted.crossings

    # In a series, the rows near a row in time are near copies of it. So they are left out with it.
    scores = np.empty((len(is_kept), N_VIEWS))
    crossings = np.empty(len(is_kept), np.intp)
    is_core = is_kept.copy()
    is_core[is_kept] = fitted.scorer.is_core
    for is_test, is_training in folds:
        training = sample._replace(rows=fitted.rows[is_training], may_keep=is_kept[is_training])
        is_fault = fitted.is_fault[is_training]
        scorer = _fit_views(settings, training, is_fault, is_core[is_training]).scorer
        test_rows = scorer.preprocessor.adjust(fitted.rows[is_test])
        scores[is_test] = scorer.held_out_scores(test_rows, None, settings.n_threads)
        crossings[is_test] = scorer.preprocessor.fences.crossings(test_rows)
    return scores, crossings


def _folds_if_series(
    settings: DetectorSettings, sample: HistorySample, fitted: _FittedViews
) -> list[tuple[Array, Array]]:
    """Return each fold's masks of test and training rows, or no folds if leave-one-out must do."""
    if not settings.shuffle:
        return []
    (group_columns,) = is_categorical(sample.schema).nonzero()
    baselines = fitted.scorer.preprocessor.baselines
    if baselines is not None:
        group_columns = np.append(baselines.group_column, group_columns)
    times = series_times(sample.rows, group_columns, sample.has_timestamps)
    if times is None:
        return []
    folds = [(is_test, is_training) for is_test, is_training in time_folds(times) if is_test.any()]
    can_fit_all = all((fitted.is_kept & is_training).any() for _, is_training in folds)
    return folds if can_fit_all else []
