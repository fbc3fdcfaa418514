"""Choose how a mixture models a numeric column: as categorical, binned, Gaussian or log-normal.

Gaussian components must add up to the column's shape. If that is a spike at 0, a few answers or a
long tail, they would spend themselves on it, while levels and bins fit any shape in one component.
So simple rules catch few values, spikes and outliers. For the other columns, small one-dimensional
mixtures on several scales compete by BIC.
"""

from math import inf, log
from typing import Literal

import numpy as np

from ..._data.columns import NUMBERS
from ..._tables.bins import Sketch
from ..._types import Array

# Whole numbers with at most this many values are categorical, as in yes/no and Likert items.
_MAX_LEVELS = 7
# Other columns with at most this many values are binned, as on a scale from 0 to 10.
_MAX_COARSE_VALUES = 15
# Values only count as few if each has this many rows on average. A heuristic for short tables.
_ROWS_PER_LEVEL = 5
# With fewer rows than this no shape is judged, and a column is Gaussian. A rule of thumb.
_MIN_ROWS = 30

# A value is a spike if it passes all three of these heuristic tests.
_SPIKE_SHARE = 0.02  # it has more than this share of the rows
_SPIKE_ROWS = 10  # it has more than this many rows
_SPIKE_HEIGHT = 5  # it has more than this many times the rows of either neighbouring value

# The next three are heuristics that trade the time for each column against detail.
_N_QUANTILES = 128  # the quantiles that stand in for a column
_MAX_GAUSSIANS = 4  # the largest mixture that is fitted to them
_EM_STEPS = 30  # the iterations of each such fit

# A column with less skewness is symmetric. A Gaussian sample of 150 stays under it 19 times in 20.
_MIN_SKEWNESS = 0.4
# A column with less kurtosis is flat. A uniform distribution has 1.8, and a Gaussian 3.
_FLAT_KURTOSIS = 2.2
# A column with more kurtosis has long tails. A Gaussian has 3, and a Laplace distribution 6.
_PEAKED_KURTOSIS = 4
# Two Gaussians are separate peaks if they are this many standard deviations apart. A heuristic: two
# equal ones begin to show a dip at 2.
_PEAK_DISTANCE = 3


def n_bins_for(sketch: Sketch) -> int:
    """Return the number of bins for a column.

    They are few, because every component pays for every bin in its BIC. A column with hardly more
    values than that keeps them all.
    """
    if len(sketch.values) <= _MAX_LEVELS:
        return len(sketch.values)
    if sketch.n_rows < 300:
        return 4
    return 5 if sketch.n_rows < 3000 else 6


def kind_for(
    sketch: Sketch, is_alone: bool
) -> Literal["categorical", "binned", "gaussian", "lognormal"]:
    """Return the kind of a numeric column, from the sketch of its sorted values and their weights.

    A column of numbers that `is_alone` in its table is never binned, because one component would
    fit any shares of the bins.
    """
    if sketch.scale != NUMBERS:
        return "binned"
    values = sketch.values
    shares = sketch.weights / sketch.weights.sum()
    n_rows = max(sketch.n_rows, sketch.weights.sum() if len(values) <= _MAX_LEVELS else 0)
    has_few_values = 1 < len(values) <= min(_MAX_COARSE_VALUES, n_rows / _ROWS_PER_LEVEL)
    if has_few_values and not is_alone:
        are_codes = (values == np.rint(values)).all() and np.abs(values).max() < 2**53
        return "categorical" if are_codes and len(values) <= _MAX_LEVELS else "binned"
    if n_rows < _MIN_ROWS or len(values) < 3:
        return "gaussian"
    if not is_alone and (_has_spike(shares, n_rows) or _has_far_values(values, shares, n_rows)):
        return "binned"
    probabilities = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
    quantiles = values[np.searchsorted(np.cumsum(shares), probabilities)]
    kind = _kind_by_shape(quantiles, n_rows, is_positive=values[0] > 0, is_alone=is_alone)
    return "gaussian" if is_alone and kind == "binned" else kind


def _has_spike(shares: Array, n_rows: float) -> bool:
    """Return whether one value has many rows, and far more than the values beside it."""
    neighbours = np.maximum(np.append(shares[1:], 0), np.append(0, shares[:-1]))
    is_heavy = shares > max(_SPIKE_SHARE, _SPIKE_ROWS / n_rows)
    return bool((is_heavy & (shares > _SPIKE_HEIGHT * neighbours)).any())


def _has_far_values(values: Array, shares: Array, n_rows: float) -> bool:
    """Return whether a few values lie beyond the others by more than all the others span."""
    tail = min(10 / n_rows, 0.05)  # ten rows at either end, or a twentieth if that is less
    places = np.searchsorted(np.cumsum(shares), [tail, 1 - tail]).clip(max=len(values) - 1)
    low, high = values[places] / 4  # quartered, so that no difference overflows
    return bool(max(low - values[0] / 4, values[-1] / 4 - high) > high - low)


def _kind_by_shape(
    quantiles: Array, n_rows: float, is_positive: bool, is_alone: bool
) -> Literal["binned", "gaussian", "lognormal"]:
    """Return the kind that suits the shape of a column's quantiles.

    A skewed or flat column may only be several groups. So a few Gaussians compete, by BIC, with a
    few on a logarithmic scale, and with a uniform distribution.
    """
    if quantiles[0] == quantiles[-1]:
        return "binned"
    scaled = quantiles / np.abs(quantiles).max()
    x = (scaled - scaled.mean()) / scaled.std()
    skewness = np.mean(x**3)
    kurtosis = np.mean(x**4)
    # The quantiles hold no more evidence than some ten times as many rows.
    n_rows = min(n_rows, 10 * _N_QUANTILES)
    is_symmetric = abs(skewness) < _MIN_SKEWNESS
    if is_symmetric and _FLAT_KURTOSIS <= kurtosis <= _PEAKED_KURTOSIS:
        return "gaussian"

    gaussian_bic, has_peaks = _best_gaussians(x, n_rows)
    has_long_tails = kurtosis > _PEAKED_KURTOSIS and not has_peaks
    if is_symmetric:
        uniform_bic = 2 * log(n_rows) + 2 * n_rows * log(x[-1] - x[0])
        return "binned" if has_long_tails or uniform_bic < gaussian_bic else "gaussian"

    if is_positive and skewness > 0 and scaled[0] > 0:
        logs = np.log(scaled)
        bic, logs_have_peaks = _best_gaussians(logs, n_rows)
        jacobian = 2 * n_rows * (logs.mean() - log(scaled.std()))  # of the change of variable
        if bic + jacobian < gaussian_bic:
            return "lognormal" if logs_have_peaks or is_alone else "binned"
    # Try the logarithm of the distance from the short end, for a tail that starts anywhere.
    from_end = x - x[0] if skewness > 0 else x[-1] - x[::-1]
    for offset in 0.1, 1:
        logs = np.log(from_end + offset * np.median(from_end[from_end > 0]))
        bic, _ = _best_gaussians(logs, n_rows, max_components=2)
        jacobian = 2 * n_rows * logs.mean()
        if bic + jacobian + log(n_rows) < gaussian_bic:  # the offset is one more parameter
            return "binned"
    return "binned" if has_long_tails else "gaussian"


def _best_gaussians(
    x: Array, n_rows: float, max_components: int = _MAX_GAUSSIANS
) -> tuple[float, bool]:
    """Fit ever more Gaussians to sorted values, until BIC rises.

    Returns the lowest BIC, and whether that mixture has two separate peaks.
    """
    spacings = np.diff(x)
    floor = max(1e-3 * x.var(), spacings[spacings > 0].min() ** 2 / 3)  # so that ties earn nothing
    best_bic = inf
    has_peaks = False
    for k in range(1, max_components + 1):
        means, variances, mean_log_density = _fit_gaussians_to_values(x, k, floor)
        bic = (3 * k - 1) * log(n_rows) - 2 * n_rows * mean_log_density
        if bic > best_bic:
            break
        best_bic = bic
        deviations = np.sqrt((variances[1:] + variances[:-1]) / 2)
        distances = np.abs(means[1:] - means[:-1]) / deviations
        has_peaks = bool((distances > _PEAK_DISTANCE).any())
    return best_bic, has_peaks


def _fit_gaussians_to_values(x: Array, k: int, floor: float) -> tuple[Array, Array, float]:
    """Fit k Gaussians to sorted values by EM, with no variance under the floor.

    Returns the means and the variances, each of shape (k, 1), and the mean log-density.
    """
    # Runs of equal width and of equal weight each suit some shapes, so the start is between.
    edges = (np.linspace(x[0], x[-1], k + 1) + np.quantile(x, np.linspace(0, 1, k + 1))) / 2
    posteriors = np.equal.outer(range(k), np.searchsorted(edges[1:-1], x)) + 1e-9
    for _ in range(_EM_STEPS if k > 1 else 1):
        counts = posteriors.sum(axis=1, keepdims=True) + 1e-9
        means = (posteriors * x).sum(axis=1, keepdims=True) / counts
        squares = np.square(x - means)
        variances = np.maximum((posteriors * squares).sum(axis=1, keepdims=True) / counts, floor)
        heights = counts / len(x) / np.sqrt(2 * np.pi * variances)
        joint = heights * np.exp(squares / (-2 * variances))
        densities = joint.sum(axis=0) + 1e-300
        posteriors = joint / densities
    return means, variances, float(np.log(densities).mean())
