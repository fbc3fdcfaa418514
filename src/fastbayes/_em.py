"""The EM loop, and the choice among starts."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

from sklearn.exceptions import ConvergenceWarning

from ._expectation import Expectation, expect, maximise
from ._extrapolation import Extrapolation
from ._families.model import F, Model
from ._feedback import Report, TooLargeError, warn
from ._parallel import Source
from ._types import Array
from .exceptions import CollapseError

Outcome = TypeVar("Outcome")

_GAIN_OF_A_CRAWL = 2e-2  # of a row. While EM gains more, a guess would rarely help.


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
    accelerate: bool = False,
    objective: Callable[[Expectation[F]], float] | None = None,
) -> Run[F]:
    """It ends once a step of EM changes the objective by less than `tol`, or by the caller's rule.

    The objective is by default the mean log-likelihood. To `accelerate`, a guess takes the place of
    a step's model if it is no less likely than the last one.
    """
    bounds, converged, total_weight = [previous_bound], False, source.total_weight
    weight, guess, path = None, model, Extrapolation[F]()
    gain = inf
    while len(bounds) <= max_iter and not converged:
        expectation = None if guess is model else _if_sound(source, guess, bounds[-1])
        if expectation is None:
            if guess is not model:
                path.forget()
            expectation = expect(source, model)
        is_plain = expectation.model is model
        guess = model = maximise(expectation)
        weight = expectation.weight
        bound = objective(expectation) if objective else expectation.log_likelihood / total_weight
        was_slow, gain = gain < tol, abs(bound - bounds[-1])
        bounds.append(bound)
        # After a guess, a small gain may only mean that it overshot.
        converged = gain < tol and is_plain and (was_slow or not path.has_guessed)
        converged = converged or has_converged(expectation.model.family, model.family)
        if accelerate and not converged and gain < _GAIN_OF_A_CRAWL:
            path.note(expectation.model, model)
            guess = path.beyond(model) if gain >= tol else model
        if report:
            report(bound)
    return Run(model, tuple(bounds[1:]), converged, weight)


def _if_sound(source: Source, guess: Model[F], least: float) -> Expectation[F] | None:
    """Its E-step, unless the mean log-likelihood falls or the M-step fails."""
    with suppress(CollapseError, TooLargeError):
        expectation = expect(source, guess)
        if expectation.log_likelihood / source.total_weight >= least and expectation.estimate:
            return expectation
    return None


def warn_unless_converged(run: Run[Any]) -> None:
    if run.lower_bounds and not run.converged:
        n = len(run.lower_bounds)
        warn(f"EM did not converge in {n} iterations. Raise max_iter or tol.", ConvergenceWarning)


def best_of(outcomes: Iterable[Outcome], beats: Callable[[Outcome, Outcome], bool]) -> Outcome:
    """Of several starts. Only the best so far is held."""
    return reduce(lambda best, outcome: outcome if beats(outcome, best) else best, outcomes)
