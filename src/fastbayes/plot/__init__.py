"""Pictures of fitted models. They need matplotlib: install the extra `plot`.

Each function draws on `ax`, or on a new figure, and returns the axes. `effects` has several.
"""

from collections.abc import Sequence
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.patches import Ellipse, Patch
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("fastbayes.plot needs matplotlib: pip install matplotlib.") from error

from .._data.containers import index_of
from .._display import AS_TEXT, COLOURS, GREY, add_legend, drawable, label_lines, title
from .._estimator.arguments import Count, check_arguments
from .._segments.profile import Profile
from .._types import Array
from ..anomaly import AnomalyDetector, Oddity
from ..cluster._base import BaseKMeans
from ..cluster._cosine import unit_length
from ..hypotheses import HypothesisSpace
from ..mixture import GaussianMixture, Mixture
from ..mixture._base import BaseMixture
from ..mixture._gaussians.base import BaseGaussianMixture
from ..naive_bayes import Explanation, WeightedNB
from ._points import array_points, table_points
from ._scorecards import draw_term
from ._segments import draw_clusters, draw_profile

__all__ = [
    "anomalies",
    "bic",
    "clusters",
    "effects",
    "explanation",
    "mixture",
    "posterior",
    "segments",
]

_BLUE, _VERMILION = COLOURS[:2]
_MOST_BARS = 40


def mixture(
    model: BaseGaussianMixture[Any],
    X: Any,
    *,
    columns: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A mixture's components: over a histogram of one column, or as ellipses over two.

    `columns` are names or positions, by default the first two. An ellipse holds 95% of its
    component.
    """
    _expect(model, BaseGaussianMixture)
    state, ax = model._fitted(), _axes(ax)
    rows, names, _ = array_points(model, X)
    at = _label_columns(names, columns, ax)
    family, weights = state.model.family, state.model.prior
    spreads = family.kind.as_matrices(family.covariances, *family.means.shape)[:, at][:, :, at]
    labels = [f"{c}: {weight:.0%}" for c, weight in enumerate(weights)]
    parts = list(zip(family.means[:, at], spreads, labels, cycle(COLOURS), strict=False))
    if len(at) == 1:
        values = rows[:, at[0]]
        ax.hist(values[~np.isnan(values)], "sqrt", density=True, color=GREY, alpha=0.4)
        grid, total = np.linspace(*ax.get_xlim(), 400), np.zeros(400)
        for weight, ((mean,), ((variance,),), label, colour) in zip(weights, parts, strict=True):
            curve = weight * np.exp(-((grid - mean) ** 2) / variance / 2)
            curve /= np.sqrt(2 * np.pi * variance)
            ax.plot(grid, curve, color=colour, label=label)
            total += curve
        ax.plot(grid, total, "k--", label="sum")
        ax.set_ylabel("density")
    else:
        ax.scatter(rows[:, at[0]], rows[:, at[1]], s=8, color=GREY, alpha=0.5, linewidths=0)
        for mean, spread, label, colour in parts:
            variances, directions = np.linalg.eigh(spread)
            width, height = 2 * np.sqrt(-2 * np.log(0.05) * np.maximum(variances, 0))
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            style: Any = {"fill": False, "color": colour, "lw": 2, "label": label}
            ax.add_patch(Ellipse(mean, width, height, angle=angle, **style))
            ax.plot(*mean, "+", color=colour, markersize=10)
    if len(weights) <= len(COLOURS):
        add_legend(ax)
    return ax


def bic(model: GaussianMixture | Mixture, *, ax: Axes | None = None) -> Axes:
    """The criterion by size and covariance type, for a mixture that chose among them."""
    _expect(model, GaussianMixture, Mixture)
    table = model._fitted().selection
    if table is None:
        raise ValueError("There was no choice to draw. Fit with n_components='auto'.")
    criterion = "icl" if "icl" in (table.dtype.names or ()) else "bic"
    scores, ax = np.where(table["collapsed"], np.nan, table[criterion]), _axes(ax)
    kinds, is_typed = np.unique(table["covariance_type"]), isinstance(model, GaussianMixture)
    for kind, colour, marker in zip(kinds, cycle(COLOURS), cycle("os^D"), strict=False):
        own, style = table["covariance_type"] == kind, {"label": kind} if is_typed else {}
        ax.plot(table["n_components"][own], scores[own], marker=marker, ms=4, c=colour, **style)
    best = int(np.argmin(np.nan_to_num(scores, nan=np.inf)))
    ax.plot(table["n_components"][best], scores[best], "ko", mfc="none", ms=15)
    ax.set_title(
        ("chosen: {} {}" if is_typed else "chosen: {}").format(*table[best]), size="medium"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="components", ylabel=f"{criterion.upper()} (lower is better)")
    if is_typed:
        add_legend(ax, ncols=1 + (len(kinds) > len(COLOURS)), columnspacing=0.6)
    return ax


def clusters(
    model: BaseKMeans | BaseMixture[Any],
    X: Any,
    *,
    columns: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows by cluster, with numbered centres. A `SoftKMeans` pales its doubtful rows.

    `columns` are one or two names or positions. Without them, rows of more than two columns are
    projected on the plane that best separates the clusters.
    """
    _expect(model, BaseKMeans, BaseMixture)
    state: Any = model._fitted()
    ax, opacity = _axes(ax), np.array(1.0)
    if isinstance(model, Mixture):
        points, labels = table_points(model, X)
        centres = points.rows[:0]
    elif isinstance(model, BaseMixture):
        points, centres = array_points(model, X), state.model.family.means
        labels = state.model.evaluate(points.rows, "label", model.n_threads)
    else:
        points, centres = array_points(model, X), state.centroids.centres
        points = points._replace(rows=unit_length(points.rows)) if state.cosine else points
        labels = state.centroids.nearest(points.rows, model.n_threads)
        if state.beta is not None:
            shares = state.soft_model.evaluate(points.rows, "probability", model.n_threads)
            opacity = np.clip(1.7 * shares.max(axis=1) - 0.7, 0.1, 1)
    is_wide = columns is None and len(points.names) > 2 and points.as_numbers().shape[1] > 1
    at = None if is_wide else _label_columns(points.names, columns, ax)
    draw_clusters(ax, points, at, labels, centres, opacity)
    return ax


def segments(profile: Profile, *, ax: Axes | None = None) -> Axes:
    """A `profile`: under each segment, a bar for each column that sets it apart."""
    _expect(profile, Profile)
    traits = profile._traits
    n_lines = len(traits) + len({it.segment for it in traits})
    ax = _axes(ax, min(1 + 0.19 * n_lines, 40))
    draw_profile(ax, traits)
    return ax


def anomalies(detector: AnomalyDetector, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each row's score less the threshold, with the flagged rows marked. They are in order, or
    over time if X is a frame with a time index."""
    _expect(detector, AnomalyDetector)
    margins, ax = np.asarray(detector.decision_function(X)), _axes(ax)
    margins = np.minimum(margins, max(2 * margins[np.isfinite(margins)].max(initial=0), 1))
    margins = np.maximum(margins, min(2 * margins[np.isfinite(margins)].min(initial=0), -1))
    index = index_of(X)
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    is_timed = index is not None and index.dtype.kind == "M"
    places = index if is_timed else np.arange(len(margins))
    for flagged, style, colour, name in (
        (False, ".", _BLUE, "normal"),
        (True, "x", _VERMILION, "flagged"),
    ):
        (rows,) = ((margins < 0) == flagged).nonzero()
        label = f"{name}: {len(rows)}"
        ax.plot(places[rows], margins[rows], style, color=colour, ms=5, label=label)
    if is_timed:
        ticks, zone = ax.xaxis.get_major_locator(), getattr(index, "tz", None)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks, zone))  # type: ignore[no-untyped-call]
    rate = detector._fitted().model.rate
    ax.axhline(0, color="black", ls="--", label=f"{100 * rate:g}% false alarms")
    if margins.min() < -50:  # one wild row must not flatten the rest
        ax.set_yscale("symlog", linthresh=1)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(3 * margins.min(), 3 * max(margins.max(), 1))
    ax.set(xlabel="time" if is_timed else "row", ylabel="score over the threshold")
    add_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, columnspacing=1)
    return ax


def explanation(
    explained: Explanation | list[Oddity], *, top: int = 15, ax: Axes | None = None
) -> Axes:
    """A naive Bayes explanation as signed bars: the prior, the `top` shares, and the rest. Or a
    detector's: the surprise of its `top` columns."""
    if isinstance(explained, list) and all(isinstance(it, Oddity) for it in explained):
        bars, meaning = [(_described(it), it.surprise) for it in explained[:top]], "surprise"
    else:
        _expect(explained, Explanation)
        assert isinstance(explained, Explanation)
        bars = explained._lines(top)
        meaning = f"log-odds of {explained.label}\nrather than {explained.versus}"
    ax = _axes(ax)
    values = np.array([share for _, share in bars])
    limit = 1.5 * np.abs(values[np.isfinite(values)]).max(initial=1)
    colours = [_BLUE if value > 0 else _VERMILION for value in values]
    ax.barh(range(len(bars)), np.clip(values, -limit, limit), color=colours)
    label_lines(ax, [name for name, _ in bars])
    for at, value in enumerate(values):  # beside the axes, where no bar or tick can hide a sign
        place: Any = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        text = f"{value:+.2f}".replace("-", "\N{MINUS SIGN}")
        ax.annotate(text, (1, at), (4, 0), va="center", size=8, **place)
    ax.axvline(0, color="black", lw=1)
    ax.set_xlabel(drawable(meaning), size="small", **AS_TEXT)
    ax.use_sticky_edges = False
    ax.margins(x=0.05)
    ax.yaxis.set_inverted(True)
    return ax


def effects(model: WeightedNB, *, top: Count = 6, ax: Any = None) -> Array:
    """The `top` strongest terms: a curve for numbers, bars for levels, a heat map for a pair.

    `ax` may be a list or an array of axes, and then each gets a term. It returns an array of them.
    """
    _expect(model, WeightedNB)
    check_arguments(effects, locals())
    state = model._fitted()
    card, names = state.model.family, [drawable(label) for label in state.classes.tolist()]
    terms = card.strongest_terms[: top if ax is None else np.size(ax)]
    if not terms:
        raise ValueError("The model has no term to draw: no column told its classes apart.")
    shown = names[1:] if len(names) == 2 else names
    if ax is None:
        n_lines, width = -(-len(terms) // 3), min(len(terms), 3)
        figure = pyplot.figure(figsize=(3.4 * width, 2.7 * n_lines + 0.5), layout="constrained")
        ax = [figure.add_subplot(n_lines, width, at + 1) for at in range(len(terms))]
        if len(names) == 2:
            figure.suptitle(f"log-odds of {names[1]} rather than {names[0]}", **AS_TEXT)
        elif len(names) <= len(COLOURS):
            keys = [Patch(color=colour) for colour in COLOURS[: len(names)]]
            legend = figure.legend(keys, names, loc="outside upper center", ncols=7, frameon=False)
            pyplot.setp(legend.get_texts(), **AS_TEXT)
    panels = np.ravel(ax)[: len(terms)]
    for term, panel in zip(terms, panels, strict=True):
        draw_term(card, term, shown, panel)
    return panels


def posterior(space: HypothesisSpace, *, ax: Axes | None = None) -> Axes:
    """A posterior: as a curve over many numbers, or else as bars for the most probable 40."""
    _expect(space, HypothesisSpace)
    hypotheses, chances, ax = space._hypotheses, space.probabilities, _axes(ax)
    if len(chances) > _MOST_BARS and all(isinstance(it, Real) for it in hypotheses):
        order = np.argsort(values := np.array(hypotheses, np.float64))
        ax.plot(values[order], chances[order], color=_BLUE)
    else:
        shown = np.sort(np.argsort(-chances, kind="stable")[:_MOST_BARS])
        names = [drawable(hypotheses[at]) for at in shown]
        ax.bar(range(len(shown)), chances[shown], color=_BLUE)
        rotation = 90 if sum(map(len, names)) > 60 else 0
        ax.set_xticks(range(len(shown)), names, rotation=rotation, **AS_TEXT)
    ax.set(xlabel="hypothesis", ylabel="posterior probability")
    return ax


def _described(oddity: Oddity) -> str:
    value, expected = (f"{it:.4g}" if isinstance(it, float) else it for it in oddity[1:3])
    return f"{title(oddity.column)} = {value}, not {expected}"


def _expect(value: Any, *kinds: type) -> None:
    if not isinstance(value, kinds):
        names = " or ".join(kind.__name__.removeprefix("Base") for kind in kinds)
        raise TypeError(f"Expected fastbayes's {names}; got {type(value).__name__}.")


def _axes(ax: Axes | None, least_height: float = 0) -> Axes:
    width, height = pyplot.rcParams["figure.figsize"]
    size = width, max(height, least_height)
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _label_columns(names: list[str], columns: Sequence[Any] | None, ax: Axes) -> list[int]:
    """Returns their positions."""
    d = len(names)
    chosen: Any = (
        range(d)[:2] if columns is None else [columns] if np.isscalar(columns) else columns
    )
    at: list[Any] = [names.index(column) if column in names else column for column in chosen]
    if len(at) not in (1, 2) or not all(position in range(d) for position in at):
        raise ValueError(f"columns must be one or two of {names!r:.300}, or their positions.")
    for position, axis in zip(at, (ax.xaxis, ax.yaxis), strict=False):
        axis.set_label_text(drawable(names[position]), **AS_TEXT)
    return at
