"""The EM loop, and the choice among starts."""

from collections.abc import Callable, Iterable
from functools import reduce
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

from sklearn.exceptions import ConvergenceWarning

from ._expectation import expect, maximise
from ._families.model import F, Model
from ._feedback import Report, warn
from ._parallel import Source
from ._types import Array

Outcome = TypeVar("Outcome")


class Run(NamedTuple, Generic[F]):
    model: Model[F]
    lower_bounds: tuple[float, ...]  # the mean log-likelihood before each M-step
    converged: bool
    weight: Array | None = None  # of each component, in the last E-step

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -inf

    def beats(self, other: "Run[F]") -> bool:
        """With nothing to compare, scikit-learn keeps the last start."""
        return not self.lower_bounds or self.lower_bound > other.lower_bound


def expectation_maximisation(
    source: Source,
    model: Model[F],
    max_iter: int,
    tol: float,
    report: Report | None = None,
    previous_bound: float = -inf,
    has_converged: Callable[[F, F], bool] = lambda before, after: False,
) -> Run[F]:
    """It ends once the mean log-likelihood changes by less than `tol`, or by the caller's rule."""
    bounds, converged, total_weight = [previous_bound], False, source.total_weight
    weight = None
    while len(bounds) <= max_iter and not converged:
        expectation = expect(source, model)
        model, weight = maximise(expectation), expectation.weight
        bounds.append(expectation.log_likelihood / total_weight)
        converged = abs(bounds[-1] - bounds[-2]) < tol
        converged = converged or has_converged(expectation.model.family, model.family)
        if report:
            report(bounds[-1])
    return Run(model, tuple(bounds[1:]), converged, weight)


def warn_unless_converged(run: Run[Any]) -> None:
    if run.lower_bounds and not run.converged:
        n = len(run.lower_bounds)
        warn(f"EM did not converge in {n} iterations. Raise max_iter or tol.", ConvergenceWarning)


def best_of(outcomes: Iterable[Outcome], beats: Callable[[Outcome, Outcome], bool]) -> Outcome:
    """Of several starts. Only the best so far is held."""
    return reduce(lambda best, outcome: outcome if beats(outcome, best) else best, outcomes)
