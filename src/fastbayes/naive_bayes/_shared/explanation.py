"""Why a naive Bayes model prefers one class to another."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._display import Display
from ..._types import Array
from .contributions import PRIOR, Contest, margins

ABSENT = "(absent)"
_MOST_LINES = 15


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
        The columns with a gap or an unseen level, or the unknown words.
    descriptions : dict
        For each key of `evidence`, a text with the row's value, such as "Home = rent".
    """

    label: Any
    versus: Any
    log_odds: float
    prior_log_odds: float
    evidence: dict[Hashable, float]
    ignored: list[Hashable]
    descriptions: dict[Hashable, str] = field(default_factory=dict)

    def _lines(self, most: int) -> list[tuple[str, float]]:
        """The prior, the largest shares, and the rest together."""
        shares = [(self.descriptions.get(key, str(key)), it) for key, it in self.evidence.items()]
        if rest := shares[most:]:
            shares[most:] = [(f"({len(rest)} more)", sum(share for _, share in rest))]
        return [(PRIOR, self.prior_log_odds), *shares]

    def _display(self) -> Display:
        lines = [*self._lines(_MOST_LINES), ("(total)", self.log_odds)]
        title = f"{self.label} rather than {self.versus}"
        if self.ignored:
            more = ", ..." if len(self.ignored) > _MOST_LINES else ""
            title += f"; ignored: {', '.join(map(str, self.ignored[:_MOST_LINES]))}{more}"
        figures = [(name, f"{share:+.3f}") for name, share in lines]
        return Display.of(title, [("evidence", "log-odds"), *figures])

    def __repr__(self) -> str:
        return str(self._display())

    def _repr_html_(self) -> str:
        return self._display()._repr_html_()


class Terms(NamedTuple):
    """One row's named shares of every class's log-likelihood. NaN marks what is skipped."""

    names: list[Hashable]
    shares: Array  # by class and name
    texts: dict[Hashable, str]  # with the value, for those that have one


def explanation(terms: Terms, contest: Contest, labels: list[Any]) -> Explanation:
    (first,), (second,) = contest.classes.tolist()
    skipped, prior_log_odds = np.isnan(terms.shares[0]), float(contest.prior_log_odds[0])
    shares = margins(terms.shares[[first, second]], contest.is_possible)[~skipped].tolist()
    evidence = zip(_where(terms.names, ~skipped), shares, strict=True)
    by_size = dict(sorted(evidence, key=lambda item: -abs(item[1])))
    return Explanation(
        labels[first],
        labels[second],
        prior_log_odds + sum(shares),
        prior_log_odds,
        by_size,
        _where(terms.names, skipped),
        {name: terms.texts.get(name, str(name)) for name in by_size},
    )


def _where(names: Iterable[Hashable], marks: Array) -> list[Hashable]:
    return [name for name, marked in zip(names, marks.tolist(), strict=True) if marked]
