"""Draw rows by cluster, and the profile of what sets each cluster apart."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._display import AS_TEXT, COLOURS, GREY, add_legend, drawable, label_lines
from .._segments.profile import Profile, percent, segment_name
from .._types import Array, Data
from ..cluster._base import BaseKMeans
from ..cluster._cosine import unit_length
from ..mixture import Mixture
from ..mixture._base import BaseMixture
from ._common import axes_or_new, check_type, choose_columns
from ._discriminants import project_on_discriminants
from ._points import PlotPoints, array_points, table_points

# An axis of levels or clusters has at most this many ticks, so that their labels stay legible.
_MAX_TICKS = 20
# With more clusters than this, some would share a colour and a marker, so there is no legend.
_MAX_LEGEND_ENTRIES = 14
# A level's points are scattered this far to each side. Under 0.5, neighbouring levels stay apart.
_JITTER = 0.3
# The second marker is for the clusters that reuse a colour.
_MARKERS = "o^"


def clusters(
    model: BaseKMeans | BaseMixture[Any],
    X: Data,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows in the colours of their clusters, with numbered centres.

    For a `SoftKMeans`, the rows whose cluster is doubtful are paler.

    Parameters
    ----------
    model : estimator
        A fitted k-means or mixture.
    X : array or table of shape (n_samples, n_features)
        The rows to draw. Of very many, a random sample is drawn.
    columns : sequence of str or int, default=None
        The names or positions of one or two columns. By default, rows of more than two columns are
        projected on the plane that best separates the clusters.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import KMeans, plot
    >>> X = np.random.RandomState(0).normal(size=(200, 4))
    >>> X[:100] += 10
    >>> ax = plot.clusters(KMeans(2, random_state=0).fit(X), X)
    >>> ax.get_xlabel()
    'first discriminant'
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['0: 50%', '1: 50%']
    """
    check_type(model, BaseKMeans, BaseMixture)
    state: Any = model._fitted()
    ax = axes_or_new(ax)
    opacity = np.array(1.0)
    if isinstance(model, Mixture):
        points, labels = table_points(model, X)
        centres = points.rows[:0]  # a mixture of tables has no centres
    elif isinstance(model, BaseMixture):
        points = array_points(model, X)
        centres = state.model.family.means
        labels = state.model.evaluate(points.rows, "label", model.n_threads)
    else:
        points = array_points(model, X)
        if state.cosine:
            points = points._replace(rows=unit_length(points.rows))
        centres = state.centroids.centres
        labels = state.centroids.nearest(points.rows, model.n_threads)
        if state.beta is not None:
            probabilities = state.soft_model.evaluate(points.rows, "probability", model.n_threads)
            opacity = np.clip(1.7 * probabilities.max(axis=1) - 0.7, 0.1, 1)

    # The centres are placed together with the rows, after them.
    with_centres = points._replace(rows=np.vstack([points.rows, centres]))
    if columns is None and len(points.names) > 2 and points.as_numbers().shape[1] > 1:
        unlabelled_centres = np.append(labels, np.full(len(centres), -1))
        xy = project_on_discriminants(with_centres.as_numbers(), unlabelled_centres)
        ax.set(xlabel="first discriminant", ylabel="second discriminant")
    else:
        positions = choose_columns(points.names, columns, ax)
        all_labels = np.append(labels, np.arange(len(centres)))
        xy = _place_by_columns(ax, with_centres, positions, all_labels)
    _draw_clusters(ax, xy[: len(labels)], labels, xy[len(labels) :], opacity)
    return ax


def _colour(cluster: int) -> str:
    return GREY if cluster < 0 else COLOURS[cluster % len(COLOURS)]


def _marker(cluster: int) -> str:
    return _MARKERS[0] if cluster < 0 else _MARKERS[cluster // len(COLOURS) % 2]


def _place_by_columns(ax: Axes, points: PlotPoints, positions: list[int], labels: Array) -> Array:
    """Return each point's x and y from the chosen columns, and put any levels on the axes.

    Levels are jittered. With only one column, y is the cluster.
    """
    xy = np.column_stack([points.rows[:, positions], labels])[:, :2]
    if len(positions) == 1:
        ax.set(ylabel="cluster", yticks=np.unique(labels)[:_MAX_TICKS])
    for coordinate, column, axis in zip(xy.T, positions, (ax.xaxis, ax.yaxis), strict=False):
        if names := points.levels.get(column):
            coordinate += np.random.RandomState(column).uniform(-_JITTER, _JITTER, len(coordinate))
            shown = [drawable(name) for name in names[:_MAX_TICKS]]
            axis.set_ticks(range(len(shown)), shown, **AS_TEXT)
    return xy


def _draw_clusters(ax: Axes, xy: Array, labels: Array, centres: Array, opacity: Array) -> None:
    """Draw placed rows and centres. If there are no centres, the clusters' means are numbered."""
    n_clusters = len(centres) or int(labels.max()) + 1
    if not len(centres):
        is_member = np.equal.outer(range(n_clusters), labels) & ~np.isnan(xy).any(axis=1)
        with np.errstate(invalid="ignore"):
            centres = is_member @ np.nan_to_num(xy) / is_member.sum(axis=1, keepdims=True)

    all_labels = [*range(n_clusters), -1]  # noise comes last, where the index -1 finds it
    colours = to_rgba_array([_colour(label) for label in all_labels])[labels]
    colours[:, 3] = opacity
    markers = np.array([_marker(label) for label in all_labels])[labels]
    size = np.clip(15_000 / len(labels), 3, 14)
    for marker in np.unique(markers):
        has_marker = markers == marker
        x, y = xy[has_marker].T
        ax.scatter(x, y, s=size, c=colours[has_marker], marker=str(marker), linewidths=0)

    ax.scatter(centres[:, 0], centres[:, 1], s=150, c="white", edgecolors="black")
    for cluster in np.flatnonzero(~np.isnan(centres).any(axis=1)):
        x, y = centres[cluster]
        ax.text(x, y, str(cluster), ha="center", va="center_baseline", size=8)

    present = set(labels.tolist())
    shown = [label for label in all_labels if label in present]
    if len(shown) <= _MAX_LEGEND_ENTRIES:
        handles = [
            Line2D([], [], ls="", marker=_marker(label), c=_colour(label)) for label in shown
        ]
        names = [f"{segment_name(label)}: {percent(np.mean(labels == label))}" for label in shown]
        add_legend(ax, handles, names)


def segments(profile: Profile, *, ax: Axes | None = None) -> Axes:
    """Draw a profile: under each segment, a bar for each column that sets it apart.

    A bar is the segment's distance from the overall value, in standard deviations.

    Parameters
    ----------
    profile : Profile
        The result of the `profile` method of a k-means or a mixture.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    The values have a mean of 5 and a standard deviation of 5.

    >>> from fastbayes import KMeans, plot
    >>> X = [[0], [0], [10], [10]]
    >>> ax = plot.segments(KMeans(2, random_state=0).fit(X).profile(X))
    >>> sorted(round(float(bar.get_width()), 2) for bar in ax.patches)
    [-1.0, 1.0]
    """
    check_type(profile, Profile)
    traits = profile._traits
    n_lines = len(traits) + len({trait.segment for trait in traits})
    ax = axes_or_new(ax, min_height=min(1 + 0.19 * n_lines, 40))

    line_labels: list[str] = []
    heading_colours = {}  # by line
    for segment, group in groupby(traits, lambda trait: trait.segment):
        segment_traits = list(group)
        first = segment_traits[0]
        heading = segment_name(segment) if segment < 0 else f"segment {segment}"
        heading = str(profile._names.get(segment, heading))
        heading_colours[len(line_labels)] = _colour(segment)
        line_labels.append(f"{heading}: {percent(first.share)}")
        if not np.isfinite(first.effect):  # nothing sets this segment apart
            continue
        for trait in segment_traits:
            ax.barh(len(line_labels), trait.effect, color=_colour(segment))
            name, value, overall = trait.texts
            line_labels.append(f"{name}: {value} ({overall})")

    label_lines(ax, line_labels)
    for line, colour in heading_colours.items():
        ax.get_yticklabels()[line].set(weight="bold", color=colour)
    ax.tick_params(axis="y", length=0)
    ax.axvline(0, color="black", lw=1)
    ax.set_ylim(len(line_labels) - 0.4, -0.6)
    ax.set_xlabel("standard deviations\nfrom (overall)", size="small")
    return ax
