"""Explain why a model prefers one class to another for a single row."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._display import Display
from ..._scorecards.review.card import PRIOR
from ..._types import Array
from .contributions import ClassComparison, term_differences

ABSENT = "(absent)"  # the name of the joint share of all that a Bernoulli row lacks
_MOST_LINES = 15  # the most shares, and the most ignored names, that are printed


@dataclass(frozen=True, repr=False)
class Explanation:
    """One prediction, as a sum of log-odds: `prior_log_odds + sum(evidence.values())`.

    Attributes
    ----------
    label, versus
        The predicted class or `toward`, and the class that it is compared with.
    log_odds : float
        log P(label | row) - log P(versus | row)
    prior_log_odds : float
        The same before the row is seen.
    evidence : dict
        Each column's or word's share, largest first. A positive share speaks for `label`.
        In a Bernoulli model, all that is absent makes the one entry `"(absent)"`.
    ignored : list
        The columns with a missing value or an unseen level, or the unknown words.
    descriptions : dict
        For each key of `evidence`, a text with the row's value, such as "Home = rent".
    """

    label: Hashable
    versus: Hashable
    log_odds: float
    prior_log_odds: float
    evidence: dict[Hashable, float]
    ignored: list[Hashable]
    descriptions: dict[Hashable, str] = field(default_factory=dict)

    def _lines(self, most: int) -> list[tuple[str, float]]:
        """Return (name, share) for the prior, the `most` largest shares, and the rest together."""
        shares = [
            (self.descriptions.get(key, str(key)), share) for key, share in self.evidence.items()
        ]
        if rest := shares[most:]:
            shares[most:] = [(f"({len(rest)} more)", sum(share for _, share in rest))]
        return [(PRIOR, self.prior_log_odds), *shares]

    def _display(self) -> Display:
        """Lay the explanation out as a table with a title."""
        rows = [*self._lines(_MOST_LINES), ("(total)", self.log_odds)]
        title = f"{self.label} rather than {self.versus}"
        if self.ignored:
            more = ", ..." if len(self.ignored) > _MOST_LINES else ""
            title += f"; ignored: {', '.join(map(str, self.ignored[:_MOST_LINES]))}{more}"
        figures = [(name, f"{share:+.3f}") for name, share in rows]
        return Display.of(title, [("evidence", "log-odds"), *figures])

    def __repr__(self) -> str:
        return str(self._display())

    def _repr_html_(self) -> str:
        return self._display()._repr_html_()


class RowEvidence(NamedTuple):
    """One row's named terms of every class's log-likelihood."""

    names: list[Hashable]
    terms: Array  # of shape (n_classes, len(names)), with NaN where a term is skipped
    descriptions: dict[Hashable, str]  # such as "Home = rent", for the names that have one


def explain_row(
    row: RowEvidence, comparison: ClassComparison, labels: list[Hashable]
) -> Explanation:
    """Build the explanation of one row, for the two classes that are compared."""
    (first,), (second,) = comparison.classes.tolist()
    prior_log_odds = float(comparison.prior_log_odds[0])
    is_skipped = np.isnan(row.terms[0])
    differences = term_differences(row.terms[[first, second]], comparison.is_possible)
    shares = differences[~is_skipped].tolist()
    names = compress(row.names, (~is_skipped).tolist())
    largest_first = dict(sorted(zip(names, shares, strict=True), key=lambda item: -abs(item[1])))
    return Explanation(
        label=labels[first],
        versus=labels[second],
        log_odds=prior_log_odds + sum(shares),
        prior_log_odds=prior_log_odds,
        evidence=largest_first,
        ignored=list(compress(row.names, is_skipped.tolist())),
        descriptions={name: row.descriptions.get(name, str(name)) for name in largest_first},
    )
