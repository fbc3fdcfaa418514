"""Lay out a scorecard's tables for people to read."""

from collections.abc import Hashable
from itertools import chain, product

import numpy as np

from ..._families.model import Model
from ..._tables.bins import Bins
from ..._tables.summary import Summary, SummaryRows, lay_out_summary
from ..._types import Array
from ..axes import Axis
from ..scorecard import Scorecard, Term
from ..text_term import TextTerm

MISSING = "(gap)"  # the label of the bin of missing values
OTHERS = "(others)"  # the label of the bin of the rarest levels, if it takes unseen ones too
_MOST_LEVELS_NAMED = 4  # in the label of any other bin
_MOST_BINS_SHOWN = 12  # of a column's term, to keep the printed summary short
_MOST_CELLS_SHOWN = 4  # of a pair's term, for the same reason


def codes_by_bin(axis: Axis) -> list[Array]:
    """Return the codes of the values in each of an axis' value bins, in rising order."""
    bin_of_code = axis.places[:-2]
    bin_ends = np.cumsum(np.bincount(bin_of_code))
    return np.split(np.argsort(bin_of_code, kind="stable"), bin_ends[:-1])


def bin_labels(scorecard: Scorecard, axis_number: int) -> list[str]:
    """Return a label for each bin of an axis, except the skipped bin."""
    axis = scorecard.encoder.axes[axis_number]
    coding = scorecard.known(axis_number)
    labels = []
    for at, codes in enumerate(codes_by_bin(axis)):
        if isinstance(coding, Bins):
            labels.append(coding.text(codes[0], codes[-1]))
        elif at == axis.unseen_bin:
            labels.append(OTHERS)
        else:
            named = ", ".join(str(coding.values[code]) for code in codes[:_MOST_LEVELS_NAMED])
            n_more = len(codes) - _MOST_LEVELS_NAMED
            labels.append(f"{named} and {n_more} more" if n_more > 0 else named)
    return [*labels, MISSING] if axis.has_missing else labels


def scorecard_summary(model: Model[Scorecard], title: str, classes: list[Hashable]) -> Summary:
    """Return the summary of all terms, the strongest first.

    Of two classes only the second is shown, and its scores are its log-odds.
    """
    scorecard = model.family
    is_binary = len(classes) == 2
    shown_classes = slice(1 if is_binary else 0, None)

    all_rows: SummaryRows = {}  # for each term, rows of a cell's label and its scores
    printed_rows: SummaryRows = {}
    for term in scorecard.strongest_terms:
        without_skipped_bins = (slice(-1),) * len(term.axes)
        scores = term.scores[without_skipped_bins].reshape(-1, len(classes))[:, shown_classes]
        labels = map(" and ".join, product(*(bin_labels(scorecard, axis) for axis in term.axes)))
        rows = [[label, *values] for label, values in zip(labels, scores.tolist(), strict=True)]
        all_rows[term.name] = rows
        printed_rows[term.name] = [rows[cell] for cell in _printed_cells(scorecard, term)]
    for key, text in zip(scorecard.schema.text_keys, scorecard.texts, strict=True):
        all_rows[key] = printed_rows[key] = _telling_words(text, shown_classes)
    for key in scorecard.schema.keys:  # a column without a term is listed too
        all_rows.setdefault(key, [])
        printed_rows.setdefault(key, [])

    prior = model.log_prior - model.log_prior[0] if is_binary else model.log_prior
    prior_row = ["prior", *prior[shown_classes].tolist()]
    return lay_out_summary(
        title, classes[shown_classes], prior_row, all_rows, printed_rows, "others"
    )


def _telling_words(text: TextTerm, shown_classes: slice) -> list[list[object]]:
    """Return a row for each of the words that speak most for some class, as a text by itself."""
    n_classes = len(text.terms.shifts)
    words: list[object] = [
        *dict.fromkeys(chain(*text.terms.top_words(1 + _MOST_BINS_SHOWN // n_classes)))
    ]
    scores = text.scores(words, skipped=0)
    if n_classes == 2:
        scores -= scores[:, :1]
    return [
        [word, *values]
        for word, values in zip(words, scores[:, shown_classes].tolist(), strict=True)
    ]


def _printed_cells(scorecard: Scorecard, term: Term) -> Array:
    """Choose a pair's weightiest cells, bins from all along a curve, or the commonest levels."""
    axes = [scorecard.encoder.axes[axis] for axis in term.axes]
    if len(axes) == 2:
        sizes = np.abs(term.scores[:-1, :-1]).max(axis=2)
        sizes *= np.outer(axes[0].shares[:-1], axes[1].shares[:-1])
        return np.sort(np.argsort(-sizes.ravel(), kind="stable")[:_MOST_CELLS_SHOWN])

    n_bins = len(axes[0].value_shares)
    is_numeric = isinstance(scorecard.known(term.axes[0]), Bins)
    n_candidates = n_bins if is_numeric else min(n_bins, _MOST_BINS_SHOWN)
    evenly_spaced = np.linspace(0, n_candidates - 1, _MOST_BINS_SHOWN).round().astype(int)
    if axes[0].has_missing:
        evenly_spaced = np.append(evenly_spaced, n_bins)
    return np.unique(evenly_spaced)
