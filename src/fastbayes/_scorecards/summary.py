"""A scorecard's tables, for people."""

from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np

from .._families.model import Model
from .._tables.bins import Bins
from .._tables.summary import Figures, Summary, summary_of
from .._types import Array
from .scorecard import Scorecard, Term

MISSING, OTHERS = "(gap)", "(others)"
_MOST_BINS_SHOWN, _MOST_CELLS_SHOWN = 12, 4


def bin_labels(scorecard: Scorecard, at: int) -> list[str]:
    """Those of one axis, but for the bin of what is skipped."""
    axis, known = scorecard.placing.axes[at], scorecard.known(at)
    order = np.argsort(axis.places[:-2], kind="stable")
    runs = np.split(order, np.cumsum(np.bincount(axis.places[:-2]))[:-1])
    if isinstance(known, Bins):
        labels = [known.text(codes[0], codes[-1]) for codes in runs]
    else:
        labels = [OTHERS if len(codes) > 1 else str(known.values[codes[0]]) for codes in runs]
    return labels + [MISSING] * axis.has_missing


def scorecard_summary(model: Model[Scorecard], title: str, classes: list[Any]) -> Summary:
    """Of two classes, only the second has scores: they are its log-odds."""
    card, kept = model.family, slice(len(classes) == 2, None)
    figures: Figures = {}
    shown: Figures = {}
    for term in card.strongest_terms:
        scores = term.scores[(slice(-1),) * len(term.axes)].reshape(-1, len(classes))[:, kept]
        labels = map(" and ".join, product(*(bin_labels(card, at) for at in term.axes)))
        lines = [[label, *own] for label, own in zip(labels, scores.tolist(), strict=True)]
        figures[term.name], shown[term.name] = lines, [lines[at] for at in _telling(card, term)]
    unused: list[Hashable] = [key for key in card.schema.keys if key not in figures]
    figures, shown = (it | {key: [] for key in unused} for it in (figures, shown))
    prior = model.log_prior - (model.log_prior[0] if len(classes) == 2 else 0)
    return summary_of(
        title, classes[kept], ["prior", *prior[kept].tolist()], figures, shown, "others"
    )


def _telling(card: Scorecard, term: Term) -> Array:
    """Bins from all along a curve, the commonest levels, or a pair's weightiest cells."""
    first, *second = (card.placing.axes[at] for at in term.axes)
    if second:
        sizes = np.abs(term.scores[:-1, :-1]).max(axis=2)
        sizes *= np.outer(first.shares[:-1], second[0].shares[:-1])
        return np.sort(np.argsort(-sizes.ravel(), kind="stable")[:_MOST_CELLS_SHOWN])
    n = len(first.value_shares)
    last = n if isinstance(card.known(term.axes[0]), Bins) else min(n, _MOST_BINS_SHOWN)
    spaced = np.linspace(0, last - 1, _MOST_BINS_SHOWN).round().astype(int)
    return np.union1d(spaced, np.arange(n, n + first.has_missing))
