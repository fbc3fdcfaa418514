"""Why a naive Bayes model prefers one class to another."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._display import Display
from .._types import Array

ABSENT = "(absent)"
_MOST_LINES = 15


@dataclass(frozen=True, repr=False)
class Explanation:
    """One prediction, as a sum of log-odds: `prior_log_odds + sum(evidence.values())`.

    Attributes
    ----------
    label, versus
        The predicted class, and the class that it is compared with.
    log_odds : float
        log P(label | row) - log P(versus | row)
    prior_log_odds : float
        The same before the row is seen.
    evidence : dict
        Each column's or word's share, largest first. A positive share speaks for `label`.
        In a Bernoulli model, all that is absent makes the one entry `"(absent)"`.
    ignored : list
        The columns with a gap or an unseen level, or the unknown words.
    """

    label: Any
    versus: Any
    log_odds: float
    prior_log_odds: float
    evidence: dict[Hashable, float]
    ignored: list[Hashable]

    def _display(self) -> Display:
        shares = [(str(name), share) for name, share in self.evidence.items()]
        if rest := shares[_MOST_LINES:]:
            shares[_MOST_LINES:] = [(f"({len(rest)} more)", sum(share for _, share in rest))]
        lines = [("(prior)", self.prior_log_odds), *shares, ("(total)", self.log_odds)]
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


def explanation(
    terms: Terms, log_prior: Array, adds_prior: bool, classes: Array, best: int, versus: Any
) -> Explanation:
    """`best` is the position of the predicted class."""
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError("The model knows only one class, so there is none to compare it with.")
    if versus is not None and versus not in labels:
        raise ValueError(f"versus={versus!r} is not one of the classes {labels}.")
    skipped = np.isnan(terms.shares[0])
    shares = terms.shares[:, ~skipped]
    offsets = log_prior if adds_prior else np.zeros_like(log_prior)
    if np.isneginf(offsets + shares.sum(axis=1)).all():  # the prediction fell back on the prior
        shares = np.zeros_like(shares)
    joint = offsets + shares.sum(axis=1)
    others = np.delete(np.arange(len(labels)), best)
    rival = int(others[joint[others].argmax()]) if versus is None else labels.index(versus)
    margins = shares[best] - shares[rival]
    evidence = list(zip(_where(terms.names, ~skipped), margins.tolist(), strict=True))
    prior_log_odds = float(offsets[best] - offsets[rival])
    return Explanation(
        labels[best],
        labels[rival],
        prior_log_odds + float(margins.sum()),
        prior_log_odds,
        dict(sorted(evidence, key=lambda item: -abs(item[1]))),
        _where(terms.names, skipped),
    )


def _where(names: Iterable[Hashable], marks: Array) -> list[Hashable]:
    return [name for name, marked in zip(names, marks.tolist(), strict=True) if marked]
