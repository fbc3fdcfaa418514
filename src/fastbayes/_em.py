"""The EM loop, for any model."""

from collections.abc import Callable
from math import inf
from typing import Generic, NamedTuple, TypeVar

from ._progress import Report

Parameters = TypeVar("Parameters")


class Run(NamedTuple, Generic[Parameters]):
    parameters: Parameters
    lower_bounds: tuple[float, ...]  # the mean log-likelihood before each M-step
    converged: bool

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -inf

    def continued(
        self, step: Callable[[Parameters], tuple[Parameters, float]], max_iter: int, tol: float
    ) -> "Run[Parameters]":
        more = expectation_maximisation(
            step, self.parameters, max_iter, tol, None, self.lower_bound
        )
        return more._replace(lower_bounds=self.lower_bounds + more.lower_bounds)


def expectation_maximisation(
    step: Callable[[Parameters], tuple[Parameters, float]],
    parameters: Parameters,
    max_iter: int,
    tol: float,
    report: Report | None = None,
    previous_bound: float = -inf,
    settled: Callable[[Parameters, Parameters], bool] = lambda before, after: False,
) -> Run[Parameters]:
    """Repeat `step`, which gives better parameters and the old ones' mean log-likelihood.

    It ends once that changes by less than `tol`, or the parameters have `settled`.
    """
    bounds = [previous_bound]
    converged = False
    while len(bounds) <= max_iter and not converged:
        before, (parameters, bound) = parameters, step(parameters)
        converged = abs(bound - bounds[-1]) < tol or settled(before, parameters)
        bounds.append(bound)
        if report:
            report(bound)
    return Run(parameters, tuple(bounds[1:]), converged)
