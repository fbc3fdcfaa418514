"""One term of a scorecard, on matplotlib's axes. Bins are drawn equally wide."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from .._display import AS_TEXT, COLOURS, drawable, title
from .._scorecards.scorecard import Scorecard, Term
from .._scorecards.summary import MISSING, bin_labels
from .._tables.bins import Bins
from .._types import Array

_MOST_BARS, _MOST_TICKS, _LONGEST_LABEL = 10, 4, 14


def draw_term(card: Scorecard, term: Term, names: Sequence[str], ax: Any) -> None:
    """`names` are those of the classes that have scores, which are the last."""
    scores = term.scores[(slice(-1),) * len(term.axes)][..., -len(names) :]
    ax.set_title(drawable(title(term.name)), fontsize="medium", **AS_TEXT)
    ax.tick_params(labelsize="small")
    if len(term.axes) == 2:
        _heat_map(card, term, scores, names, ax)
    elif isinstance(card.known(term.axes[0]), Bins):
        _curves(card, term.axes[0], scores, names, ax)
    else:
        _bars(card, term.axes[0], scores, names, ax)


def _curves(card: Scorecard, at: int, scores: Array, names: Sequence[str], ax: Any) -> None:
    n = len(card.placing.axes[at].value_shares)
    for own, name, colour in zip(scores.T, names, cycle(COLOURS)):
        ax.stairs(own[:n], np.arange(n + 1) - 0.5, baseline=None, color=colour, lw=1.5, label=name)
        ax.plot([1.25 * n] * len(own[n:]), own[n:], "o", color=colour)
    places, labels = _ticks(card, at)
    ax.set_xticks([it if it < n else 1.25 * n for it in places], labels, **AS_TEXT)
    ax.tick_params("x", labelrotation=45 * (sum(map(len, labels)) > 10))
    ax.axhline(0, color="black", lw=0.5)


def _bars(card: Scorecard, at: int, scores: Array, names: Sequence[str], ax: Any) -> None:
    shown = np.sort(np.argsort(-card.placing.axes[at].shares[:-1], kind="stable")[:_MOST_BARS])
    labels, height = bin_labels(card, at), 0.8 / len(names)
    for rank, (own, name, colour) in enumerate(zip(scores.T, names, cycle(COLOURS))):
        places = np.arange(len(shown)) + (rank + 0.5) * height - 0.4
        ax.barh(places, own[shown], height, color=colour, label=name)
    ax.set_yticks(range(len(shown)), [_short(labels[it]) for it in shown], **AS_TEXT)
    ax.yaxis.set_inverted(True)
    ax.axvline(0, color="black", lw=0.5)


def _heat_map(card: Scorecard, term: Term, scores: Array, names: Sequence[str], ax: Any) -> None:
    """Of the class that it affects most."""
    most = int(np.abs(scores).sum(axis=(0, 1)).argmax())
    limit = np.abs(scores[..., most]).max()
    style = {"cmap": "RdBu", "vmin": -limit, "vmax": limit, "aspect": "auto", "origin": "lower"}
    bar = ax.figure.colorbar(ax.imshow(scores[..., most].T, **style), ax=ax)
    bar.set_label(names[most] if len(names) > 1 else "", **AS_TEXT)
    for axis, at in zip((ax.xaxis, ax.yaxis), term.axes, strict=True):
        axis.set_ticks(*_ticks(card, at), **AS_TEXT)
        axis.set_label_text(drawable(title(card.placing.keys[at])), **AS_TEXT)
    ax.tick_params("x", labelrotation=30)


def _ticks(card: Scorecard, at: int) -> tuple[list[int], list[str]]:
    axis, known = card.placing.axes[at], card.known(at)
    n = len(axis.value_shares)
    if not isinstance(known, Bins):
        labels = bin_labels(card, at)
        return list(range(len(labels))), list(map(_short, labels))
    places = np.unique(np.linspace(0, n - 1, _MOST_TICKS).round().astype(int)).tolist()
    values = (known.as_given(it) for it in known.lows[np.searchsorted(axis.places[:-2], places)])
    labels = [f"{it:.4g}" if isinstance(it, float) else str(it).partition(" ")[0] for it in values]
    return places + [n] * axis.has_missing, labels + [MISSING] * axis.has_missing


def _short(label: str) -> str:
    label = drawable(label)
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
