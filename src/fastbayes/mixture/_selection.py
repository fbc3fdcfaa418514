"""Choose among mixtures by BIC."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf, log
from typing import Any

import numpy as np

from .._em import Run, expectation_maximisation
from .._families.multivariate import COLLAPSED
from .._feedback import Report
from .._parallel import Source
from .._types import Array
from ..cluster._seeding import check_enough_rows
from ..exceptions import CollapseError

# Every start is first run loosely. It then goes on until, at its present pace, it would need
# this many iterations to catch the leader; within these limits on the gain of an iteration.
_PATIENCE = 200
_LOOSEST_GAIN_PER_ROW, _TIGHTEST_TOTAL_GAIN = 3e-4, 2e-4
_MOST_ITERATIONS = 2000

_NAMES = "n_components", "covariance_type", "bic", "log_likelihood", "n_parameters", "collapsed"
SELECTION = np.dtype(list(zip(_NAMES, ["i8", "U9", "f8", "f8", "i8", "?"], strict=True)))


def sizes_to_try(settings: Any, source: Source) -> range:
    if isinstance(settings.n_components, str):
        return range(1, 1 + min(settings.max_components, source.n_weighted_rows))
    check_enough_rows(source, settings.n_components, "n_components")
    return range(settings.n_components, settings.n_components + 1)


@dataclass
class Candidate:
    source: Source
    kind: str
    size: int
    run: Run[Any] | None = None  # once it has failed

    @staticmethod
    def started(source: Source, kind: str, size: int, start: Callable[[], Any]) -> "Candidate":
        candidate = Candidate(source, kind, size)
        with suppress(CollapseError):
            candidate.run = expectation_maximisation(source, start(), 100, 1e-3)
        return candidate

    def advance(self, tol: float) -> None:
        assert self.run is not None
        (model, bounds, _, _), self.run = self.run, None
        with suppress(CollapseError):
            limits = _MOST_ITERATIONS, tol
            run = expectation_maximisation(self.source, model, *limits, previous_bound=bounds[-1])
            self.run = run._replace(lower_bounds=bounds + run.lower_bounds)

    def entry(self, n: float) -> tuple[int, str, float, float, int, bool]:
        if self.run is None:
            return self.size, self.kind, np.nan, np.nan, 0, True
        model, log_likelihood = self.run.model, self.run.lower_bound * n
        n_parameters, n_rows = model.n_parameters, max(n, self.source.n_weighted_rows)
        collapsed = self.size > 1 and model.family.is_collapsed(model.prior, n_rows)
        bic = n_parameters * log(n) - 2 * log_likelihood
        return self.size, self.kind, bic, log_likelihood, n_parameters, collapsed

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
        raise CollapseError(COLLAPSED)
    best = {(each.kind, each.size): each for each in reversed(ranked)}
    return ranked[0].run, np.array([best[key].entry(n) for key in sorted(best)], SELECTION)
