"""Draw clusters and their profile, on matplotlib's axes."""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._display import AS_TEXT, COLOURS, GREY, add_legend, drawable, label_lines
from .._segments.profile import Trait, percent, segment_name
from .._types import Array
from ._plane import discriminants
from ._points import Points

_MOST_TICKS, _MOST_KEYS, _JITTER = 20, 14, 0.3
_MARKERS = "o^"  # the second is for the colours' second round


def colour_of(segment: int) -> str:
    return GREY if segment < 0 else COLOURS[segment % len(COLOURS)]


def draw_clusters(
    ax: Any, points: Points, at: list[int] | None, labels: Array, centres: Array, opacity: Array
) -> None:
    """In the columns `at`, or else on the discriminants. Without centres, means are numbered."""
    n, k = len(labels), len(centres) or int(labels.max()) + 1
    points = points._replace(rows=np.vstack([points.rows, centres]))
    if at is None:
        places = discriminants(points.as_numbers(), np.append(labels, np.full(len(centres), -1)))
        ax.set(xlabel="first discriminant", ylabel="second discriminant")
    else:
        places = _in_columns(ax, points, at, np.append(labels, np.arange(len(centres))))
    places, centres = places[:n], places[n:]
    if not len(centres):
        members = np.equal.outer(range(k), labels) & ~np.isnan(places).any(axis=1)
        with np.errstate(invalid="ignore"):
            centres = members @ np.nan_to_num(places) / members.sum(axis=1, keepdims=True)
    colours = to_rgba_array([*map(colour_of, range(k)), GREY])[labels]
    colours[:, 3] = opacity
    markers = np.array([*(_MARKERS[it // len(COLOURS) % 2] for it in range(k)), _MARKERS[0]])
    for marker in np.unique(markers[labels]):
        own, size = markers[labels] == marker, np.clip(15_000 / n, 3, 14)
        ax.scatter(*places[own].T, s=size, c=colours[own], marker=str(marker), linewidths=0)
    ax.scatter(*centres.T, s=150, c="white", edgecolors="black")
    for number in np.flatnonzero(~np.isnan(centres).any(axis=1)):
        ax.text(*centres[number], str(number), ha="center", va="center_baseline", size=8)
    if len(found := sorted(set(labels.tolist()), key=lambda it: it % (k + 1))) <= _MOST_KEYS:
        keys = [Line2D([], [], ls="", marker=str(markers[it]), c=colour_of(it)) for it in found]
        names = (f"{segment_name(it)}: {percent(np.mean(labels == it))}" for it in found)
        add_legend(ax, keys, list(names))


def _in_columns(ax: Any, points: Points, at: list[int], labels: Array) -> Array:
    """Levels are jittered. With one column, the other axis is the cluster."""
    places = np.column_stack([points.rows[:, at], labels])[:, :2]
    if len(at) == 1:
        ax.set(ylabel="cluster", yticks=np.unique(labels)[:_MOST_TICKS])
    for place, column, axis in zip(places.T, at, (ax.xaxis, ax.yaxis), strict=False):
        if names := points.levels.get(column):
            place += np.random.RandomState(column).uniform(-_JITTER, _JITTER, len(place))
            shown = [drawable(name) for name in names[:_MOST_TICKS]]
            axis.set_ticks(range(len(shown)), shown, **AS_TEXT)
    return places


def draw_profile(ax: Any, traits: list[Trait]) -> None:
    """A heading for each segment, and under it a bar for each trait."""
    names, headings = list[str](), []
    for segment, group in groupby(traits, lambda it: it.segment):
        own = list(group)
        headings.append((len(names), colour_of(segment)))
        names.append(
            f"{'segment ' * (segment >= 0)}{segment_name(segment)}: {percent(own[0].share)}"
        )
        for trait in own if np.isfinite(own[0].effect) else ():
            ax.barh(len(names), trait.effect, color=colour_of(segment))
            names.append("{}: {} ({})".format(*trait.texts))
    label_lines(ax, names)
    for at, colour in headings:
        ax.get_yticklabels()[at].set(weight="bold", color=colour)
    ax.tick_params(axis="y", length=0)
    ax.axvline(0, color="black", lw=1)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel("standard deviations\nfrom (overall)", size="small")
