"""Draw the explanation of one row, from a classifier or from an anomaly detector."""

import numpy as np
from matplotlib.axes import Axes

from .._display import AS_TEXT, drawable, label_lines, title
from ..anomaly import Oddity
from ..naive_bayes import Explanation
from ._common import BLUE, VERMILION, axes_or_new, check_type

_INCHES_PER_BAR = 0.2  # which leaves room for a label of 9 points
_MOST_TICK_STEPS = 3  # on the axis of values, which long labels may leave narrow


def explanation(
    explained: Explanation | list[Oddity], *, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the explanation of one row as signed bars.

    For naive Bayes, the bars are the shares of the log-odds: the prior, the strongest features and
    the rest. For a detector, they are the surprises of the most unusual columns.

    Parameters
    ----------
    explained : Explanation or list of Oddity
        The result of a classifier's or a detector's `explain` method.
    top : int, default=15
        The number of features or columns that get a bar of their own.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    The bars add up to the log-odds.

    >>> from math import isclose
    >>> from fastbayes import GaussianNB, plot
    >>> model = GaussianNB().fit([[0, 1], [1, 0], [4, 5], [5, 4]], ["low", "low", "high", "high"])
    >>> explained = model.explain([4, 3])
    >>> ax = plot.explanation(explained)
    >>> isclose(sum(bar.get_width() for bar in ax.patches), explained.log_odds)
    True
    """
    if isinstance(explained, list) and all(isinstance(entry, Oddity) for entry in explained):
        bars = [(_describe(oddity), oddity.surprise) for oddity in explained[:top]]
        axis_label = "surprise"
    else:
        check_type(explained, Explanation)
        assert isinstance(explained, Explanation)
        bars = explained._lines(top)
        axis_label = f"log-odds of {explained.label}\nrather than {explained.versus}"

    ax = axes_or_new(ax, min_height=_INCHES_PER_BAR * (len(bars) + 4))
    values = np.array([value for _, value in bars])
    limit = 1.5 * np.abs(values[np.isfinite(values)]).max(initial=1)  # for infinite values
    colours = [BLUE if value > 0 else VERMILION for value in values]
    ax.barh(range(len(bars)), np.clip(values, -limit, limit), color=colours)
    # The values are written beside the axes, where no bar or tick can hide a sign.
    figures = [
        ax.annotate(
            f"{value:+.2f}".replace("-", "\N{MINUS SIGN}"),
            xy=(1, line),
            xycoords=ax.get_yaxis_transform(),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            size=8,
        )
        for line, value in enumerate(values)
    ]
    label_lines(ax, [name for name, _ in bars], figures)
    ax.locator_params("x", nbins=_MOST_TICK_STEPS)
    ax.tick_params("x", labelsize="small")
    ax.axvline(0, color="black", lw=1)
    ax.set_xlabel(drawable(axis_label), size="small", **AS_TEXT)
    ax.use_sticky_edges = False
    ax.margins(x=0.05)
    ax.yaxis.set_inverted(True)
    return ax


def _describe(oddity: Oddity) -> str:
    """Return a label such as "pressure = 4.6, not 5.3"."""
    return f"{title(oddity.column)} = {_format(oddity.value)}, not {_format(oddity.expected)}"


def _format(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else f"{value}"
