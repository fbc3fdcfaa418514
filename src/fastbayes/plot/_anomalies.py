"""Draw an anomaly detector's scores."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from .._data.containers import index_of
from .._display import add_legend
from .._types import Data
from ..anomaly import AnomalyDetector
from ._common import BLUE, VERMILION, axes_or_new, check_type

# With a margin under this, the scale is logarithmic, so that one wild row cannot flatten the rest.
_LOWEST_LINEAR_MARGIN = -50


def anomalies(detector: AnomalyDetector, X: Data, *, ax: Axes | None = None) -> Axes:
    """Draw each row's score less the threshold, and mark the rows that are flagged.

    Parameters
    ----------
    detector : AnomalyDetector
        A fitted detector.
    X : array or table of shape (n_samples, n_features)
        The rows to score. They are drawn in order, or over time if X has a time index.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import AnomalyDetector, plot
    >>> X = np.random.RandomState(0).normal(size=(500, 2))
    >>> detector = AnomalyDetector(random_state=0).fit(X)
    >>> ax = plot.anomalies(detector, [[0, 0], [9, 9], [0.5, 0]])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['normal: 2', 'flagged: 1', '1% false alarms']
    """
    check_type(detector, AnomalyDetector)
    margins = np.asarray(detector.decision_function(X))
    ax = axes_or_new(ax)
    # An infinite margin is drawn twice as far out as the farthest finite one.
    margins = np.minimum(margins, max(2 * margins[np.isfinite(margins)].max(initial=0), 1))
    margins = np.maximum(margins, min(2 * margins[np.isfinite(margins)].min(initial=0), -1))

    index: Any = index_of(X)  # a pandas index, or None
    if hasattr(index, "to_timestamp"):  # an index of periods
        index = index.to_timestamp()
    has_times = index is not None and index.dtype.kind == "M"
    x = index if has_times else np.arange(len(margins))
    is_flagged = margins < 0
    normal = np.flatnonzero(~is_flagged)
    flagged = np.flatnonzero(is_flagged)
    ax.plot(x[normal], margins[normal], ".", color=BLUE, ms=5, label=f"normal: {len(normal)}")
    ax.plot(
        x[flagged], margins[flagged], "x", color=VERMILION, ms=5, label=f"flagged: {len(flagged)}"
    )
    if has_times:
        locator = ax.xaxis.get_major_locator()
        zone = getattr(index, "tz", None)
        formatter = ConciseDateFormatter(locator, zone)
        ax.xaxis.set_major_formatter(formatter)

    rate = detector._fitted().model.rate
    ax.axhline(0, color="black", ls="--", label=f"{100 * rate:g}% false alarms")
    if margins.min() < _LOWEST_LINEAR_MARGIN:
        ax.set_yscale("symlog", linthresh=1)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(3 * margins.min(), 3 * max(margins.max(), 1))
    ax.set(xlabel="time" if has_times else "row", ylabel="score over the threshold")
    add_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, columnspacing=1)
    return ax
