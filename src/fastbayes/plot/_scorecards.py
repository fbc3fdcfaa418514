"""Draw the terms of a `WeightedNB`'s scorecard, one to a panel."""

from collections.abc import Sequence
from itertools import cycle
from math import ceil

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .._display import AS_TEXT, COLOURS, drawable, title
from .._estimator.arguments import Count, check_arguments
from .._scorecards.review.card import Z_95
from .._scorecards.review.summary import MISSING, bin_labels
from .._scorecards.scorecard import Scorecard, Term
from .._tables.aspects import Aspect
from .._tables.bins import Bins
from .._types import Array
from ..naive_bayes import WeightedNB
from ._common import check_type
from ._curves import Effect, draw_curves

# These limits keep a small panel legible.
_MAX_PANELS_ACROSS = 3
_MAX_BARS = 10  # for the commonest levels of a column
_MAX_TICKS = 4  # on an axis of bins
_MAX_LABEL_LENGTH = 14  # in characters


def effects(
    model: WeightedNB, *, top: Count = 6, ax: Axes | Sequence[Axes] | Array | None = None
) -> Array:
    """Draw the strongest terms: a curve for numbers, bars for levels, and a heat map for a pair.

    A column's panel also has its counts in fitting, and with two classes its 95% intervals.

    Parameters
    ----------
    model : WeightedNB
        A fitted classifier.
    top : int, default=6
        The number of terms to draw, if `ax` is not given.
    ax : matplotlib.axes.Axes, or a list or an array of them, default=None
        The axes to draw on, each of which gets one term. By default, those of a new figure.

    Returns
    -------
    axes : ndarray of matplotlib.axes.Axes
        The axes of each term that was drawn, strongest first.

    Examples
    --------
    The class depends only on the second column.

    >>> import numpy as np
    >>> from fastbayes import WeightedNB, plot
    >>> X = np.random.RandomState(0).normal(size=(500, 3))
    >>> model = WeightedNB().fit(X, X[:, 1] > 0)
    >>> [ax.get_title() for ax in plot.effects(model, top=1)]
    ['column 1']
    """
    check_type(model, WeightedNB)
    check_arguments(effects, locals())
    state = model._fitted()
    card = state.model.family
    class_names = [drawable(label) for label in state.classes.tolist()]
    given = None if ax is None else np.ravel(np.asarray(ax))
    terms = card.strongest_terms[: top if given is None else len(given)]
    if not terms:
        raise ValueError("The model has no term to draw: no column told its classes apart.")
    panels = _new_panels(len(terms), class_names) if given is None else given[: len(terms)]
    # With two classes, the scores are the log-odds of the second.
    scored_classes = class_names[1:] if len(class_names) == 2 else class_names
    for term, panel in zip(terms, panels, strict=True):
        _draw_term(card, term, scored_classes, float(state.class_count.sum()), panel)
    return panels


def _new_panels(n_panels: int, class_names: list[str]) -> Array:
    """Return the axes of a new figure, whose title or legend names the classes."""
    n_across = min(n_panels, _MAX_PANELS_ACROSS)
    n_down = ceil(n_panels / _MAX_PANELS_ACROSS)
    figure = pyplot.figure(figsize=(4 * n_across, 2.7 * n_down + 0.5), layout="constrained")
    panels = [figure.add_subplot(n_down, n_across, index + 1) for index in range(n_panels)]
    if len(class_names) == 2:
        figure.suptitle(f"log-odds of {class_names[1]} rather than {class_names[0]}", **AS_TEXT)
    elif len(class_names) <= len(COLOURS):
        handles = [Patch(color=colour) for colour in COLOURS[: len(class_names)]]
        legend = figure.legend(
            handles, class_names, loc="outside upper center", ncols=7, frameon=False
        )
        pyplot.setp(legend.get_texts(), **AS_TEXT)
    return np.array(panels)


def _draw_term(
    card: Scorecard, term: Term, class_names: Sequence[str], total_weight: float, ax: Axes
) -> None:
    """Draw one term's scores for the named classes, which are the last of the model's classes."""
    without_last_bins = (slice(-1),) * len(term.axes)
    scores = term.scores[without_last_bins][..., -len(class_names) :]
    ax.set_title(drawable(title(term.name)), fontsize="medium", **AS_TEXT)
    ax.tick_params(labelsize="small")
    if len(term.axes) == 2:
        _draw_heat_map(card, term, scores, class_names, ax)
        return

    (axis,) = term.axes
    if term.counts is None or term.deviations is None:
        effect = Effect(scores, None, card.encoder.axes[axis].shares[:-1] * total_weight)
    else:
        effect = Effect(scores, Z_95 * term.deviations[:-1], term.counts[:-1].sum(axis=1))
    coding = card.known(axis)
    if isinstance(coding, Bins) or (isinstance(coding, Aspect) and coding.name == "hour"):
        draw_curves(card.encoder.axes[axis], coding, effect, class_names, ax)
    else:
        _draw_bars(bin_labels(card, axis), effect, class_names, ax)


def _draw_bars(labels: list[str], effect: Effect, class_names: Sequence[str], ax: Axes) -> None:
    """Draw a column's commonest levels, with a bar for each class and the counts on the right."""
    shown = np.sort(np.argsort(-effect.counts, kind="stable")[:_MAX_BARS])
    margins = None if effect.margins is None else effect.margins[shown]
    height = 0.8 / len(class_names)
    for index, (name, colour) in enumerate(zip(class_names, cycle(COLOURS))):
        y = np.arange(len(shown)) + (index + 0.5) * height - 0.4
        ax.barh(y, effect.scores[shown, index], height, color=colour, label=name)
    if margins is not None:
        ax.errorbar(effect.scores[shown, 0], range(len(shown)), xerr=margins, fmt="none", c="black")
    ax.set_yticks(range(len(shown)), [_shorten(labels[level]) for level in shown], **AS_TEXT)
    ax.yaxis.set_inverted(True)
    ax.axvline(0, color="black", lw=0.5)
    right = ax.secondary_yaxis("right")
    right.set_ticks(
        range(len(shown)),
        [f"{count:,.4g}" if count < 1e3 else f"{count:,.0f}" for count in effect.counts[shown]],
    )
    right.tick_params(labelsize="x-small", labelcolor="dimgrey", length=0)
    right.set_ylabel("count", size="x-small", color="dimgrey")


def _draw_heat_map(
    card: Scorecard, term: Term, scores: Array, class_names: Sequence[str], ax: Axes
) -> None:
    """Draw a pair of columns as a heat map, for the class that the pair affects most."""
    strongest = int(np.abs(scores).sum(axis=(0, 1)).argmax())
    table = scores[..., strongest]
    limit = np.abs(table).max()
    image = ax.imshow(table.T, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto", origin="lower")
    colour_bar = ax.figure.colorbar(image, ax=ax)
    colour_bar.set_label(class_names[strongest] if len(class_names) > 1 else "", **AS_TEXT)
    for side, axis in zip((ax.xaxis, ax.yaxis), term.axes, strict=True):
        ticks, labels = _ticks(card, axis)
        side.set_ticks(ticks, labels, **AS_TEXT)
        side.set_label_text(drawable(title(card.encoder.keys[axis])), **AS_TEXT)
    ax.tick_params("x", labelrotation=30)


def _ticks(card: Scorecard, axis: int) -> tuple[list[int], list[str]]:
    """Return the bins that get a tick, and their labels: some levels, or a few bins' low ends."""
    known = card.known(axis)
    if not isinstance(known, Bins):
        labels = [_shorten(label) for label in bin_labels(card, axis)]
        step = ceil(len(labels) / _MAX_BARS)
        return list(range(0, len(labels), step)), labels[::step]

    binning = card.encoder.axes[axis]
    n_bins = len(binning.value_shares)
    ticks = np.unique(np.linspace(0, n_bins - 1, _MAX_TICKS).round().astype(int)).tolist()
    labels = []
    for low in known.lows[np.searchsorted(binning.places[:-2], ticks)]:
        value = known.as_given(low)
        # Of a date and a time, only the date is shown.
        labels.append(f"{value:.4g}" if isinstance(value, float) else str(value).partition(" ")[0])
    if binning.has_missing:
        ticks.append(n_bins)
        labels.append(MISSING)
    return ticks, labels


def _shorten(label: str) -> str:
    label = drawable(label)
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"
