"""Keep a burst of faults from holding a stream's threshold down after it has left the window.

A run is several unusual scores close together, and a burst is a chain of overlapping runs.
"""

from dataclasses import replace

import numpy as np

from ..._types import Array
from .._matrix import is_categorical
from .fit import DetectorSettings, HistorySample, fit_sample
from .model import CROSSING_PENALTY, NeighbourDetector
from .order import series_times

# With these three values, independent normal rows start a run less than once in a million rows.
_UNUSUAL_SCORE = -5.5  # about 1% of normal rows score under this
_SCORES_IN_A_RUN = 5  # a run has this many unusual scores
_RUN_LENGTH = 16  # among this many successive ones

# A time series has runs of its own, as it drifts away and back. Taking them all for bursts gave
# false-alarm rates of 4% to 9% on hourly weather. So there a burst must start with this fall in
# score.
_MIN_LEAP = 5.0
# The views see nothing unusual in a row that scores over this. It is a heuristic.
_ORDINARY_SCORE = -2.5


def recalibrate_after_burst(
    settings: DetectorSettings, model: NeighbourDetector, window: int
) -> NeighbourDetector:
    """Calibrate the model again on its reservoir, if a burst has left the window or now fills it.

    A short window has too few scores for a threshold, so older ones are remembered too. Only those
    from before the burst stay, as the rows after it were scored by a model that had learned it.
    """
    past_scores = model.past_scores
    reservoir = model.reservoir
    if len(past_scores) <= window or len(reservoir.rows) < _SCORES_IN_A_RUN:
        return model
    starts = _run_starts(past_scores < _UNUSUAL_SCORE)
    if len(starts) and _is_series(model):
        starts = _abrupt_starts(starts, past_scores)
    n_in_window = np.count_nonzero(starts + _SCORES_IN_A_RUN > len(past_scores) - window)
    has_left = len(starts) > 0 and n_in_window == 0
    has_become_normal = n_in_window > 0.9 * window
    if not (has_left or has_become_normal):
        return model

    keep_all = np.ones(len(reservoir.rows), bool)
    sample = HistorySample(reservoir.rows, model.schema, reservoir.positions, may_keep=keep_all)
    refitted = fit_sample(settings._replace(shuffle=True), sample, range(reservoir.n_seen))
    past_scores = np.append(past_scores[: starts[0]], refitted.past_scores)
    return replace(model, past_scores=past_scores, view_scores=refitted.view_scores)


def _run_starts(is_unusual: Array) -> Array:
    """Return every position at which a run starts, including those inside a longer burst."""
    (positions,) = is_unusual.nonzero()
    lasts = positions[_SCORES_IN_A_RUN - 1 :]
    firsts = positions[: len(lasts)]
    return firsts[lasts - firsts < _RUN_LENGTH]


def _abrupt_starts(starts: Array, scores: Array) -> Array:
    """Keep the starts of the runs in those bursts that a series cannot have drifted into."""
    without_penalties = np.fmod(scores, CROSSING_PENALTY)
    steps = np.arange(_SCORES_IN_A_RUN)
    before = np.median(without_penalties[np.maximum(starts[:, None] - 1 - steps, 0)], axis=1)
    after = np.median(without_penalties[starts[:, None] + steps], axis=1)
    is_leap = before - after > _MIN_LEAP
    # A new level or a changed constant crosses a fence, although the views see nothing.
    is_novelty = (scores[starts] < -CROSSING_PENALTY) & (after > _ORDINARY_SCORE)
    opens_burst = np.diff(starts, prepend=-_RUN_LENGTH) >= _RUN_LENGTH
    bursts = np.cumsum(opens_burst)
    return starts[np.isin(bursts, bursts[is_leap | is_novelty])]


def _is_series(model: NeighbourDetector) -> bool:
    """Return whether the reservoir's rows are a time series."""
    (group_columns,) = is_categorical(model.schema).nonzero()
    return series_times(model.reservoir.rows, group_columns, has_timestamps=False) is not None
