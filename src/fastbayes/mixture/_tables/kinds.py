"""Choose the kind of a numeric column for segments.

Gaussian components must add up to the column's shape. If that is a spike at 0, a few answers or a
long tail, they would spend themselves on it. Levels and bins fit any shape in one component.
"""

from math import inf, log
from typing import Literal

import numpy as np

from ..._data.columns import NUMBERS
from ..._tables.bins import Sketch
from ..._types import Array

_MOST_LEVELS, _ROWS_PER_LEVEL = 7, 5  # as in yes/no and Likert items
_MOST_COARSE_VALUES = 15  # as on a scale from 0 to 10
_FEWEST_ROWS = 30  # to judge a shape by
# A value is a spike if it has this share of the rows, and so many times as much as its neighbours.
_SPIKE_SHARE, _SPIKE_HEIGHT, _SPIKE_ROWS = 0.02, 5, 10
_N_QUANTILES, _MOST_GAUSSIANS, _EM_STEPS = 128, 4, 30
_LEAST_SKEWNESS = 0.4  # a Gaussian sample of 150 stays under this 19 times in 20
_FLAT_KURTOSIS, _PEAKED_KURTOSIS = 2.2, 4  # a uniform has 1.8, a Gaussian 3 and a Laplace 6
_APART = 3  # standard deviations between two peaks


def n_bins_for(sketch: Sketch) -> int:
    """Few, because every component pays for every bin in its BIC. A column with hardly more values
    than that keeps them all."""
    if len(sketch.values) <= _MOST_LEVELS:
        return len(sketch.values)
    return 4 if sketch.n_rows < 300 else 5 if sketch.n_rows < 3000 else 6


def kind_for(
    sketch: Sketch, is_alone: bool
) -> Literal["categorical", "binned", "gaussian", "lognormal"]:
    """A column that `is_alone` in its table is not binned: any bins' shares fit one component."""
    values, shares = sketch.values, sketch.weights / sketch.weights.sum()
    if sketch.scale != NUMBERS:
        return "binned"
    n_rows = max(sketch.n_rows, sketch.weights.sum() if len(values) <= _MOST_LEVELS else 0)
    has_few_values = 1 < len(values) <= min(_MOST_COARSE_VALUES, n_rows / _ROWS_PER_LEVEL)
    if has_few_values and not is_alone:
        are_codes = (values == np.rint(values)).all() and np.abs(values).max() < 2**53
        return "categorical" if are_codes and len(values) <= _MOST_LEVELS else "binned"
    if n_rows < _FEWEST_ROWS or len(values) < 3:
        return "gaussian"
    if not is_alone and (_has_spike(shares, n_rows) or _has_far_values(values, shares, n_rows)):
        return "binned"
    places = np.searchsorted(np.cumsum(shares), (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)
    kind = _kind_by_shape(values[places], n_rows, is_positive=values[0] > 0, is_alone=is_alone)
    return "gaussian" if is_alone and kind == "binned" else kind


def _has_spike(shares: Array, n_rows: float) -> bool:
    neighbours = np.maximum(np.append(shares[1:], 0), np.append(0, shares[:-1]))
    is_heavy = shares > max(_SPIKE_SHARE, _SPIKE_ROWS / n_rows)
    return bool((is_heavy & (shares > _SPIKE_HEIGHT * neighbours)).any())


def _has_far_values(values: Array, shares: Array, n_rows: float) -> bool:
    """Whether a few lie beyond the others by more than all those span."""
    few = min(10 / n_rows, 0.05)
    places = np.searchsorted(np.cumsum(shares), [few, 1 - few]).clip(max=len(values) - 1)
    low, high = values[places] / 4  # quartered, so that no difference overflows
    return bool(max(low - values[0] / 4, values[-1] / 4 - high) > high - low)


def _kind_by_shape(
    quantiles: Array, n_rows: float, is_positive: bool, is_alone: bool
) -> Literal["binned", "gaussian", "lognormal"]:
    """A skewed or flat column may only be several groups. So a few Gaussians compete, by BIC,
    with a few on a logarithmic scale, and with a uniform distribution."""
    if quantiles[0] == quantiles[-1]:
        return "binned"
    scaled = quantiles / np.abs(quantiles).max()
    x = (scaled - scaled.mean()) / scaled.std()
    skewness, kurtosis = np.mean(x**3), np.mean(x**4)
    # The quantiles hold no more evidence than some ten times as many rows.
    n_rows = min(n_rows, 10 * _N_QUANTILES)
    is_symmetric = abs(skewness) < _LEAST_SKEWNESS
    if is_symmetric and _FLAT_KURTOSIS <= kurtosis <= _PEAKED_KURTOSIS:
        return "gaussian"

    plain, has_plain_peaks = _best_gaussians(x, n_rows)
    has_long_tails = kurtosis > _PEAKED_KURTOSIS and not has_plain_peaks
    if is_symmetric:
        uniform = 2 * log(n_rows) + 2 * n_rows * log(x[-1] - x[0])
        return "binned" if has_long_tails or uniform < plain else "gaussian"

    if is_positive and skewness > 0 and scaled[0] > 0:
        logs = np.log(scaled)
        bic, has_peaks = _best_gaussians(logs, n_rows)
        if bic + 2 * n_rows * (logs.mean() - log(scaled.std())) < plain:
            return "lognormal" if has_peaks or is_alone else "binned"
    # The logarithm of the distance from the short end, for a tail that starts anywhere.
    from_end = x - x[0] if skewness > 0 else x[-1] - x[::-1]
    for offset in 0.1, 1:
        logs = np.log(from_end + offset * np.median(from_end[from_end > 0]))
        bic, _ = _best_gaussians(logs, n_rows, most=2)
        # The change of variable has a Jacobian, and the offset is one more parameter.
        if bic + 2 * n_rows * logs.mean() + log(n_rows) < plain:
            return "binned"
    return "binned" if has_long_tails else "gaussian"


def _best_gaussians(x: Array, n_rows: float, most: int = _MOST_GAUSSIANS) -> tuple[float, bool]:
    """The lowest BIC of a few Gaussians on sorted values, and whether two of them stand apart."""
    gaps = np.diff(x)
    floor = max(1e-3 * x.var(), gaps[gaps > 0].min() ** 2 / 3)  # so that ties earn nothing
    best = inf, False
    for k in range(1, most + 1):
        # Runs of equal width and of equal weight each suit some shapes, so the start is between.
        edges = (np.linspace(x[0], x[-1], k + 1) + np.quantile(x, np.linspace(0, 1, k + 1))) / 2
        shares = np.equal.outer(range(k), np.searchsorted(edges[1:-1], x)) + 1e-9
        for _ in range(_EM_STEPS if k > 1 else 1):
            counts = shares.sum(axis=1, keepdims=True) + 1e-9
            means = (shares * x).sum(axis=1, keepdims=True) / counts
            squares = np.square(x - means)
            variances = np.maximum((shares * squares).sum(axis=1, keepdims=True) / counts, floor)
            heights = counts / len(x) / np.sqrt(2 * np.pi * variances)
            joint = heights * np.exp(squares / (-2 * variances))
            densities = joint.sum(axis=0) + 1e-300
            shares = joint / densities
        bic = (3 * k - 1) * log(n_rows) - 2 * n_rows * float(np.log(densities).mean())
        deviations = np.sqrt((variances[1:] + variances[:-1]) / 2)
        distances = np.abs(means[1:] - means[:-1]) / deviations
        if bic > best[0]:
            break
        best = bic, bool((distances > _APART).any())
    return best
