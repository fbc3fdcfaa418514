"""Fit the default detector."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from ..._tables.schema import Schema
from ..._types import Array
from .._calibration import HELD_OUT_ALARMS, SLACK, held_out_count, warn_of_few_scores
from .._cells import is_categorical, level_counts
from .._faults import SUSPECT_SHARE, repeated_faults, stand_apart, suspect_rows
from .._history import History
from .._levels import with_recurring_levels
from .._space import CORE
from .model import CROSSING_COST, Kept, Neighbours
from .order import blocks_in_time, series_times, without_counters
from .rarity import MOST_VIEW_SCORES, Rarity
from .scaling import Scaled
from .views import N_VIEWS, Views

_MOST_ROWS, _MOST_VALUES, _FEWEST_ROWS = 5000, 2**22, 512


class Settings(NamedTuple):
    rate: float
    trim: float
    window: int | None
    shuffle: bool
    n_threads: int | None


class Sample(NamedTuple):
    """Some rows of a history, in the order of time."""

    cells: Array
    schema: Schema
    numbers: Array  # their places in the history
    may_stay: Array  # Marks those that there is room for. The others only set the threshold.
    has_clock: bool = False


def room_for(n_columns: int) -> int:
    return min(max(_MOST_VALUES // n_columns, _FEWEST_ROWS), _MOST_ROWS)


def fit_neighbours(
    settings: Settings, history: History, numbers: range, random: np.random.RandomState
) -> Neighbours:
    """On the numbered rows."""
    n, room = len(numbers), room_for(history.source.n_columns)
    if settings.shuffle:
        count = min(n, max(ceil(HELD_OUT_ALARMS / settings.rate), room))
        chosen = np.random.default_rng(random.randint(2**31)).choice(n, count, False)
        order = np.argsort(chosen)
        chosen, may_stay = chosen[order], order < room
    else:
        n_earlier = n - held_out_count(n, settings.rate)
        earlier = np.linspace(0, n_earlier - 1, min(room, n_earlier)).round().astype(np.intp)
        chosen = np.append(earlier, np.arange(n_earlier, n))
        may_stay = chosen < n_earlier
    chosen += numbers.start
    cells, schema = without_counters(history.cells(chosen), history.schema)
    has_clock = history.order is not None
    cells, schema, _ = with_recurring_levels(cells, schema)
    model = fit_sample(settings, Sample(cells, schema, chosen, may_stay, has_clock), numbers)
    warn_of_few_scores(len(model.history), settings.rate, n, 1 if settings.shuffle else 2)
    lots = random.rand(len(model.kept.lots)) * may_stay.sum() / n
    return replace(model, kept=replace(model.kept, lots=lots))


def fit_sample(settings: Settings, sample: Sample, numbers: range) -> Neighbours:
    """From a sample of the numbered rows."""
    is_fault = repeated_faults(sample.cells[:, ~is_categorical(sample.schema)], settings.rate)
    learned = _Learned.of(settings, sample, is_fault)
    view_scores, crossings = _held_out_scores(settings, sample, learned)
    counts = np.ones(len(is_fault), bool) if settings.shuffle else ~sample.may_stay
    if settings.trim:
        by_core = view_scores[:, CORE] - CROSSING_COST * crossings
        if (is_apart := stand_apart(by_core, settings.trim, settings.rate)).any():
            learned = _Learned.of(settings, sample, is_fault | is_apart)
            view_scores, crossings = _held_out_scores(settings, sample, learned)
            counts = counts & ~is_apart if (counts & ~is_apart).any() else counts

    # Known faults would fill the tail of every view, and make milder ones look common.
    is_sound = counts & ~learned.is_fault & (crossings == 0)
    sound_scores = view_scores[is_sound if is_sound.any() else counts]
    step = ceil(len(sound_scores) / MOST_VIEW_SCORES)
    some_view_scores = sound_scores[::step].astype(np.float32)
    scores = Rarity.of(some_view_scores).combined(view_scores.T)
    history = (scores - CROSSING_COST * crossings - SLACK)[counts]
    is_kept, views = learned.is_kept, learned.views
    kept = Kept(
        rows=learned.cells[is_kept],
        numbers=sample.numbers[is_kept],
        lots=lots_for(sample.numbers[is_kept]) * sample.may_stay.sum() / len(numbers),
        n_seen=numbers.stop,
        n_seen_at_scaling=numbers.stop,
        is_core=views.is_core,
        scores=scores[is_kept].astype(np.float32),
    )
    return Neighbours(sample.schema, views.scaling, settings.rate, history, kept, some_view_scores)


def lots_for(numbers: Array) -> Array:
    """Multiples of the golden ratio, which are spread evenly from 0 to 1 and follow no period."""
    return numbers * (5**0.5 - 1) / 2 % 1


class _Learned(NamedTuple):
    """The views from some rows of a sample, and all its rows with their gaps filled."""

    views: Views
    cells: Array
    adjusted: Array  # and each as if left out
    crossings: Array
    is_kept: Array
    is_fault: Array

    @staticmethod
    def of(
        settings: Settings, sample: Sample, is_fault: Array, is_core: Array | None = None
    ) -> "_Learned":
        """It finds the core, unless that is marked among all the rows."""
        n_levels, n_threads = level_counts(sample.schema), settings.n_threads
        scaled = Scaled.of(sample.cells, n_levels, settings.rate, is_fault)
        scaling, is_kept = scaled.scaling, sample.may_stay & ~scaled.is_fault
        is_kept = is_kept if is_kept.any() else sample.may_stay
        donors = scaled.adjusted[is_kept]
        cells, adjusted = scaling.filled(sample.cells, scaled.adjusted, donors, n_threads)
        kept = scaling.adjusted(cells[is_kept])
        if is_core is None or not (is_core := is_core[is_kept]).any():
            share = max(SUSPECT_SHARE, settings.trim)
            is_core = ~suspect_rows(scaling.embedding(kept), share, n_threads)
        views = Views(scaling.with_gaussian(kept[is_core], n_threads), kept, is_core)
        return _Learned(views, cells, adjusted, scaled.crossings, is_kept, scaled.is_fault)


def _held_out_scores(settings: Settings, sample: Sample, learned: _Learned) -> tuple[Array, Array]:
    """Each row's scores by view and its crossings of fences, as they would be were it new.

    In a series, the rows near it in time are near copies. So they are left out with it.
    """
    views, is_kept, n_threads = learned.views, learned.is_kept, settings.n_threads
    (groups,) = is_categorical(sample.schema).nonzero()
    if views.scaling.baselines is not None:
        groups = np.append(views.scaling.baselines.column, groups)
    times = series_times(sample.cells, groups, sample.has_clock) if settings.shuffle else None
    blocks = [] if times is None else [it for it in blocks_in_time(times) if it[0].any()]
    if not (blocks and all((is_kept & is_far).any() for _, is_far in blocks)):
        own = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        return views.held_out_scores(learned.adjusted, own, n_threads), learned.crossings

    scores, crossings = np.empty((len(is_kept), N_VIEWS)), np.empty(len(is_kept), np.intp)
    is_core = is_kept.copy()
    is_core[is_kept] = views.is_core
    for is_in_block, is_far in blocks:
        others = sample._replace(cells=learned.cells[is_far], may_stay=is_kept[is_far])
        views = _Learned.of(settings, others, learned.is_fault[is_far], is_core[is_far]).views
        rows = views.scaling.adjusted(learned.cells[is_in_block])
        scores[is_in_block] = views.held_out_scores(rows, None, n_threads)
        crossings[is_in_block] = views.scaling.fences.crossings(rows)
    return scores, crossings
