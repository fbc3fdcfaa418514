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
    from matplotlib.colors import to_rgba_array
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.patches import Ellipse, Patch
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("fastbayes.plot needs matplotlib: pip install matplotlib.") from error

from ._arguments import Count, check_arguments
from ._data.arrays import read_rows
from ._data.containers import index_of
from ._display import AS_TEXT, COLOURS, title
from ._parallel import Block
from ._scorecards.pictures import draw_term
from ._types import Array
from .anomaly import AnomalyDetector, Oddity
from .cluster._base import BaseKMeans
from .cluster._cosine import unit_length
from .hypotheses import HypothesisSpace
from .mixture import GaussianMixture, Mixture
from .naive_bayes import Explanation, WeightedNB

__all__ = ["anomalies", "bic", "clusters", "effects", "explanation", "mixture", "posterior"]

_BLUE, _VERMILION, _GREY = *COLOURS[:2], "#999999"
_MOST_POINTS, _MOST_BARS = 20_000, 40


def mixture(
    model: GaussianMixture, X: Any, *, columns: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """A mixture's components: over a histogram of one column, or as ellipses over two.

    `columns` are names or positions, by default the first two. An ellipse holds 95% of its
    component.
    """
    _expect(model, GaussianMixture)
    state, ax = model._fitted(), _axes(ax)
    rows, at = _points(model, X), _label_columns(model, columns, ax)
    family, weights = state.model.family, state.model.prior
    spreads = family.kind.as_matrices(family.covariances, *family.means.shape)[:, at][:, :, at]
    labels = [f"component {c}: {weight:.0%}" for c, weight in enumerate(weights)]
    parts = list(zip(family.means[:, at], spreads, labels, cycle(COLOURS), strict=False))
    if len(at) == 1:
        values = rows[:, at[0]]
        ax.hist(values[~np.isnan(values)], "sqrt", density=True, color=_GREY, alpha=0.4)
        grid, total = np.linspace(*ax.get_xlim(), 400), np.zeros(400)
        for weight, ((mean,), ((variance,),), label, colour) in zip(weights, parts, strict=True):
            curve = weight * np.exp(-((grid - mean) ** 2) / variance / 2)
            curve /= np.sqrt(2 * np.pi * variance)
            ax.plot(grid, curve, color=colour, label=label)
            total += curve
        ax.plot(grid, total, "k--", label="mixture")
        ax.set_ylabel("density")
    else:
        ax.scatter(rows[:, at[0]], rows[:, at[1]], s=8, color=_GREY, alpha=0.5, linewidths=0)
        for mean, spread, label, colour in parts:
            variances, directions = np.linalg.eigh(spread)
            width, height = 2 * np.sqrt(-2 * np.log(0.05) * np.maximum(variances, 0))
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            style: Any = {"fill": False, "color": colour, "lw": 2, "label": label}
            ax.add_patch(Ellipse(mean, width, height, angle=angle, **style))
            ax.plot(*mean, "+", color=colour, markersize=10)
    if len(weights) <= len(COLOURS):
        ax.legend(frameon=False)
    return ax


def bic(model: GaussianMixture | Mixture, *, ax: Axes | None = None) -> Axes:
    """BIC by size and covariance type, for a mixture that was fitted with "auto"."""
    _expect(model, GaussianMixture, Mixture)
    table = model._fitted().selection
    if table is None:
        raise ValueError("There was no choice to draw. Fit with n_components='auto'.")
    scores, ax = np.where(table["collapsed"], np.nan, table["bic"]), _axes(ax)
    for kind, colour, marker in zip(
        np.unique(table["covariance_type"]), COLOURS, "os^D", strict=False
    ):
        own = table["covariance_type"] == kind
        label = kind if isinstance(model, GaussianMixture) else None
        ax.plot(table["n_components"][own], scores[own], marker=marker, color=colour, label=label)
    best = int(np.argmin(np.nan_to_num(scores, nan=np.inf)))
    is_typed = isinstance(model, GaussianMixture)
    chosen = "chosen: {} {}".format(*table[best]) if is_typed else "chosen"
    ax.plot(table["n_components"][best], scores[best], "ko", mfc="none", ms=15, label=chosen)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="components", ylabel="BIC (lower is better)")
    ax.legend(frameon=False)
    return ax


def clusters(
    model: BaseKMeans, X: Any, *, columns: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Rows by cluster, with the numbered centres. A `SoftKMeans` pales its doubtful rows.

    `columns` are names or positions, by default the first two.
    """
    _expect(model, BaseKMeans)
    state, ax = model._fitted(), _axes(ax)
    rows, at = _points(model, X), _label_columns(model, columns, ax)
    centres = state.centroids.centres
    rows = unit_length(rows) if state.cosine else rows
    labels = state.centroids.nearest(rows, model.n_threads)
    colours = to_rgba_array(COLOURS)[labels % len(COLOURS)]
    if state.beta is not None:
        shares = state.soft_model.evaluate(rows, "probability", model.n_threads).max(axis=1)
        colours[:, 3] = np.clip(1.7 * shares - 0.7, 0.1, 1)
    if len(at) == 1:
        rows, centres = np.c_[rows[:, at], labels], np.c_[centres[:, at], np.arange(len(centres))]
        at = [0, 1]
        ax.set_ylabel("cluster")
    ax.scatter(rows[:, at[0]], rows[:, at[1]], s=14, c=colours, linewidths=0)
    ax.scatter(centres[:, at[0]], centres[:, at[1]], s=200, c="white", edgecolors="black")
    for number, (x, y) in enumerate(centres[:, at]):
        ax.text(x, y, str(number), ha="center", va="center_baseline", fontsize=8)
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
    rate = detector._fitted().judge.rate
    ax.axhline(0, color="black", ls="--", label=f"threshold for {100 * rate:g}% false alarms")
    if margins.min() < -50:  # one wild row must not flatten the rest
        ax.set_yscale("symlog", linthresh=1)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(3 * margins.min(), 3 * max(margins.max(), 1))
    ax.set(xlabel="time" if is_timed else "row", ylabel="score over the threshold")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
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
        meaning = f"log-odds of {explained.label} rather than {explained.versus}"
    ax = _axes(ax)
    values = np.array([share for _, share in bars])
    limit = 1.5 * np.abs(values[np.isfinite(values)]).max(initial=1)
    colours = [_BLUE if value > 0 else _VERMILION for value in values]
    drawn = ax.barh(range(len(bars)), np.clip(values, -limit, limit), color=colours)
    ax.bar_label(drawn, [f"{value:+.2f}" for value in values], padding=3)
    ax.set_yticks(range(len(bars)), [name for name, _ in bars], **AS_TEXT)
    ax.axvline(0, color="black", lw=1)
    ax.set_xlabel(meaning, **AS_TEXT)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.yaxis.set_inverted(True)
    return ax


def effects(model: WeightedNB, *, top: Count = 6, ax: Any = None) -> Array:
    """The `top` strongest terms: a curve for numbers, bars for levels, a heat map for a pair.

    `ax` may be a list or an array of axes, and then each gets a term. It returns an array of them.
    """
    _expect(model, WeightedNB)
    check_arguments(effects, locals())
    state = model._fitted()
    card, names = state.model.family, [str(label) for label in state.classes.tolist()]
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
        names = [str(hypotheses[at]) for at in shown]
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


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _points(model: Any, X: Any) -> Array:
    """The rows, or as many random ones as a picture can show."""
    rows = read_rows(X, model._fitted().columns, type(model).__name__, True)
    sample = Block(rows).sample(_MOST_POINTS, np.random.RandomState(0))
    return sample.take(np.arange(sample.n_rows)).astype(np.float64)


def _label_columns(model: Any, columns: Sequence[Any] | None, ax: Axes) -> list[int]:
    """Returns their positions."""
    d = model.n_features_in_
    names = list(getattr(model, "feature_names_in_", [f"column {at}" for at in range(d)]))
    chosen = range(d)[:2] if columns is None else [columns] if np.isscalar(columns) else columns
    at: list[Any] = [names.index(column) if column in names else column for column in chosen]
    if len(at) not in (1, 2) or not all(position in range(d) for position in at):
        raise ValueError(f"columns must be one or two of {names!r:.300}, or their positions.")
    for position, axis in zip(at, (ax.xaxis, ax.yaxis), strict=False):
        axis.set_label_text(names[position], **AS_TEXT)
    return at
