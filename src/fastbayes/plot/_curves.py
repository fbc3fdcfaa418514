"""Draw the term of a column of numbers or times as steps, over an axis in the column's units."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from .._display import COLOURS, GREY
from .._scorecards.axes import Axis
from .._scorecards.review.summary import MISSING, codes_by_bin
from .._tables.aspects import Aspect
from .._tables.bins import Bins
from .._types import Array
from ._common import BLUE

# The next six only set the look of a panel.
_OUTER_REACH = 0.15  # an outer bin is drawn at most this share of the others' span wide
_LEAST_CENTRAL_SPAN = 0.2  # if 90% of the rows take less of the axis, it is logarithmic
_MOST_TICKS = 4
_COUNT_HEIGHT = 0.3  # of the largest count, as a share of the panel
_CURVE_WIDTH = 0.82  # as a share of the panel's, if there are missing values
_MISSING_X = 0.95  # the place of those, on the same scale
_DURATION_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


class Effect(NamedTuple):
    """A column's term by bin. Any bin of missing values is the last."""

    scores: Array  # by bin and class
    margins: Array | None  # half the width of the 95% intervals, which only two classes have
    counts: Array


def draw_curves(
    axis: Axis, coding: Bins | Aspect, effect: Effect, class_names: Sequence[str], ax: Axes
) -> None:
    """Draw steps for each class in a band, the counts below, and a point for missing values."""
    n_bins = len(axis.value_shares)
    first_codes = np.array([codes[0] for codes in codes_by_bin(axis)])
    if isinstance(coding, Bins):
        edges = _in_units_of_axis(_visible_edges(coding, first_codes), coding.scale, ax)
        if coding.scale in ("numbers", "durations"):
            _choose_scale(edges, axis.value_shares, ax)
    else:
        edges = np.append(first_codes, len(coding.values))
        ax.set_xticks(range(0, 25, 6))

    for scores, name, colour in zip(effect.scores.T, class_names, cycle(COLOURS)):
        ax.stairs(scores[:n_bins], edges, baseline=None, color=colour, lw=1.5, label=name)
    if effect.margins is not None:
        scores, margins = effect.scores[:n_bins, 0], effect.margins[:n_bins]
        lows, highs = scores - margins, scores + margins
        ax.stairs(highs, edges, baseline=lows, fill=True, color=BLUE, alpha=0.2, lw=0)
    ax.axhline(0, color="black", lw=0.5)

    counts_ax = ax.twinx()
    counts_ax.stairs(effect.counts[:n_bins], edges, fill=True, fc=GREY, ec=GREY, alpha=0.3, lw=0.8)
    largest = effect.counts.max()
    counts_ax.set_ylim(0, largest / _COUNT_HEIGHT)
    counts_ax.set_yticks(ticker.MaxNLocator(2).tick_values(0, largest)[:-1])
    counts_ax.tick_params(labelsize="x-small", labelcolor="dimgrey")
    counts_ax.set_ylabel("count", size="x-small", color="dimgrey", loc="bottom")
    ax.set_xlim(edges[0], edges[-1])
    if axis.has_missing:
        _draw_missing(effect, ax, counts_ax)


def _visible_edges(bins: Bins, first_codes: Array) -> Array:
    """Return the edges of the drawn steps. An outlier does not stretch an outer bin."""
    values = np.r_[bins.lows, bins.highs]
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    inner = bins.lower_edges[first_codes[1:] - 1]
    borders_infinity = np.abs(inner) >= np.finfo(np.float64).max
    inner = np.where(borders_infinity, inner.clip(finite.min(), finite.max()), inner)
    if not len(inner):
        inner = finite[:1]
    reach = _OUTER_REACH * (inner[-1] - inner[0]) or np.ptp(finite) or 1
    outer_widths = np.array([inner[0] - bins.lows[0], bins.highs[-1] - inner[-1]])
    first, last = np.where(outer_widths > 0, np.minimum(outer_widths, reach), reach / 3)
    return np.r_[inner[0] - first, inner[: len(first_codes) - 1], inner[-1] + last]


def _in_units_of_axis(edges: Array, scale: str, ax: Axes) -> Array:
    """Set the axis up for numbers, moments or durations, and return the edges in its units."""
    if scale == "numbers":
        return edges
    if scale == "durations":
        longest = np.abs(edges).max()
        unit = next(
            (unit for unit, size in _DURATION_UNITS.items() if longest >= 3 * size), "seconds"
        )
        ax.set_xlabel(unit, size="small")
        return edges / _DURATION_UNITS[unit]
    locator = dates.AutoDateLocator(minticks=2, maxticks=5)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    return dates.date2num(np.datetime64(0, "s")) + edges / _DURATION_UNITS["days"]


def _choose_scale(edges: Array, shares: Array, ax: Axes) -> None:
    """Make the axis logarithmic, away from 0, if most of the rows would crowd in a small part."""
    low, median, high = np.interp([0.05, 0.5, 0.95], np.append(0, np.cumsum(shares)), edges)
    is_crowded = high - low < _LEAST_CENTRAL_SPAN * (edges[-1] - edges[0])
    linear_part = max(abs(median) / 2, (high - low) / 100)
    if not (is_crowded and linear_part):
        ax.locator_params("x", nbins=_MOST_TICKS)
        return
    least_power = 10 ** np.floor(np.log10(linear_part))
    ax.set_xscale("symlog", linthresh=least_power)
    n_powers = int(np.log10(np.abs(edges).max() / least_power)) + 1
    powers = least_power * 10.0 ** np.arange(n_powers)
    ticks = np.r_[-powers[::-1], 0, powers]
    ticks = ticks[(ticks >= edges[0]) & (ticks <= edges[-1])]
    ax.xaxis.set_major_locator(ticker.FixedLocator(ticks.tolist(), nbins=_MOST_TICKS))
    ax.xaxis.set_major_formatter("{x:g}")


def _draw_missing(effect: Effect, ax: Axes, counts_ax: Axes) -> None:
    """Widen the axis, and draw the missing values' scores and count at its right end."""
    to_linear = ax.xaxis.get_transform()
    left, right = to_linear.transform(ax.get_xlim())
    ticks = [tick for tick in ax.get_xticks() if ax.get_xlim()[0] <= tick <= ax.get_xlim()[1]]
    ax.xaxis.set_major_locator(ticker.FixedLocator(ticks))
    widened = left + (right - left) / _CURVE_WIDTH
    ax.set_xlim(*to_linear.inverted().transform([left, widened]))

    x = to_linear.inverted().transform([left + _MISSING_X * (widened - left)])
    margin = None if effect.margins is None else effect.margins[-1]
    for score, colour in zip(effect.scores[-1], cycle(COLOURS)):
        ax.errorbar(x, score, margin, fmt="o", color=colour)
    counts_ax.vlines(x, 0, effect.counts[-1], color=GREY, alpha=0.3, lw=8)
    ax.text(_MISSING_X, -0.04, MISSING, transform=ax.transAxes, ha="center", va="top", size="small")
