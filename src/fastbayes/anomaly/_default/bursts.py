"""Keep a burst of faults from holding a stream's threshold down after it has left the window."""

from dataclasses import replace

import numpy as np

from ..._types import Array
from .._cells import is_categorical
from .fit import Sample, Settings, fit_sample
from .model import CROSSING_COST, Neighbours
from .order import series_times

# A run is so many unusual scores among so many successive ones. About 1% of normal rows score under
# `_UNUSUAL`, so independent rows start a run less than once in a million.
_UNUSUAL, _SCORES_IN_A_RUN, _RUN_LENGTH = -5.5, 5, 16
# A series has runs of its own, as it drifts away and back. Taking them all for bursts gave rates of
# 4% to 9% on hourly weather. So there a burst must start with a leap in the score.
_LEAP, _ORDINARY = 5.0, -2.5


def without_past_bursts(settings: Settings, model: Neighbours, window: int) -> Neighbours:
    """Calibrate the model again on its kept rows, if a burst has left the window or now fills it.

    A short window has too few scores for a threshold, so older ones are remembered too. Only those
    from before the burst stay, as the rows after it were judged by a model that had learned it.
    """
    history, kept = model.history, model.kept
    if len(history) <= window or len(kept.rows) < _SCORES_IN_A_RUN:
        return model
    starts = _run_starts(history < _UNUSUAL)
    if len(starts) and _is_series(model):
        starts = _without_drift(starts, history)
    starts_in_window = np.count_nonzero(starts + _SCORES_IN_A_RUN > len(history) - window)
    has_left = len(starts) > 0 and starts_in_window == 0
    has_become_normal = starts_in_window > 0.9 * window
    if not (has_left or has_become_normal):
        return model

    sample = Sample(kept.rows, model.schema, kept.numbers, np.ones(len(kept.rows), bool))
    fresh = fit_sample(settings._replace(shuffle=True), sample, range(kept.n_seen))
    history = np.append(history[: starts[0]], fresh.history)
    return replace(model, history=history, view_scores=fresh.view_scores)


def _run_starts(is_marked: Array) -> Array:
    """The marked places from which a run of marks starts, at any point of a longer burst."""
    (places,) = is_marked.nonzero()
    lasts = places[_SCORES_IN_A_RUN - 1 :]
    firsts = places[: len(lasts)]
    return firsts[lasts - firsts < _RUN_LENGTH]


def _without_drift(starts: Array, scores: Array) -> Array:
    """The starts of the runs in those bursts that a series cannot have drifted into."""
    by_views = np.fmod(scores, CROSSING_COST)
    steps = np.arange(_SCORES_IN_A_RUN)
    before = np.median(by_views[np.maximum(starts[:, None] - 1 - steps, 0)], axis=1)
    after = np.median(by_views[starts[:, None] + steps], axis=1)
    is_leap = before - after > _LEAP
    # A new level or a changed constant crosses a fence, although the views see nothing.
    is_novelty = (scores[starts] < -CROSSING_COST) & (after > _ORDINARY)
    bursts = np.cumsum(np.diff(starts, prepend=-_RUN_LENGTH) >= _RUN_LENGTH)
    return starts[np.isin(bursts, bursts[is_leap | is_novelty])]


def _is_series(model: Neighbours) -> bool:
    (groups,) = is_categorical(model.schema).nonzero()
    return series_times(model.kept.rows, groups, has_clock=False) is not None
