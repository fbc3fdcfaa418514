"""Choose among mixtures by BIC."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log
from typing import Any, Protocol

import numpy as np

from .._em import Run, expectation_maximisation
from .._families.multivariate import CollapseError
from .._progress import Report
from .._types import Array

# Every start is first run loosely. It then goes on until, at its present pace, it would need
# this many iterations to catch the leader; within these limits on the gain of an iteration.
_PATIENCE = 200
_LOOSEST_GAIN_PER_ROW, _TIGHTEST_TOTAL_GAIN = 3e-4, 2e-4
_MOST_ITERATIONS = 2000

SELECTION = np.dtype(
    [
        ("n_components", np.int64),
        ("covariance_type", "U9"),
        ("bic", np.float64),
        ("log_likelihood", np.float64),
        ("n_parameters", np.int64),
        ("collapsed", bool),
    ]
)


class Steps(Protocol):
    """EM for one family of mixtures on one set of rows."""

    covariance_type: str

    def step(self, model: Any) -> tuple[Any, float]: ...
    def collapsed(self, model: Any) -> bool: ...


@dataclass
class Candidate:
    steps: Steps
    size: int
    run: Run[Any] | None  # None once it has failed

    @staticmethod
    def started(steps: Steps, size: int, start: Callable[[], Any]) -> "Candidate":
        try:
            return Candidate(steps, size, expectation_maximisation(steps.step, start(), 100, 1e-3))
        except CollapseError:
            return Candidate(steps, size, None)

    def advance(self, tol: float) -> None:
        try:
            self.run = self.run and self.run.continued(self.steps.step, _MOST_ITERATIONS, tol)
        except CollapseError:
            self.run = None

    def entry(self, n: float) -> tuple[int, str, float, float, int, bool]:
        kind = self.steps.covariance_type
        if self.run is None:
            return self.size, kind, np.nan, np.nan, 0, True
        model, log_likelihood = self.run.parameters, self.run.lower_bound * n
        n_parameters = model.family.n_parameters + self.size - 1
        collapsed = self.size > 1 and self.steps.collapsed(model)
        bic = n_parameters * log(n) - 2 * log_likelihood
        return self.size, kind, bic, log_likelihood, n_parameters, collapsed

    def rank(self, n: float) -> tuple[bool, float]:
        _, _, bic, _, _, collapsed = self.entry(n)
        return collapsed, inf if self.run is None else bic


def select(
    candidates: list[Candidate], n: float, tol: float, report: Report
) -> tuple[Run[Any], Array]:
    """The run with the lowest BIC that has not collapsed, and each size and type's best entry.

    `n` is the rows' weight.
    """
    field = sorted(((each.rank(n), each) for each in candidates), key=lambda pair: pair[0])
    leader, ranks = inf, {}
    for (collapsed, bic), candidate in field:
        if not collapsed:
            gain = max((bic - leader) / 2 / _PATIENCE, _TIGHTEST_TOTAL_GAIN) / n
            candidate.advance(min(gain, _LOOSEST_GAIN_PER_ROW, tol))
            collapsed, bic = candidate.rank(n)
        leader = leader if collapsed else min(leader, bic)
        # Types that coincide, as several do in one column, differ only by rounding.
        ranks[id(candidate)] = collapsed, round(bic, 3)
        report(leader)
    ranked = sorted(candidates, key=lambda candidate: ranks[id(candidate)])
    if ranked[0].run is None:
        raise CollapseError
    best = {(each.steps.covariance_type, each.size): each for each in reversed(ranked)}
    return ranked[0].run, np.array([best[key].entry(n) for key in sorted(best)], SELECTION)
