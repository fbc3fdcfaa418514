"""The EM loop, and the choice among starts."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

from sklearn.exceptions import ConvergenceWarning

from .._families.model import F, Model
from .._feedback import Report, TooLargeError, warn
from .._parallel import Source
from .._types import Array
from ..exceptions import CollapseError
from .extrapolation import Extrapolation
from .steps import Expectation, expect, maximise

Outcome = TypeVar("Outcome")

_GAIN_OF_A_CRAWL = 2e-2  # of a row. While EM gains more, a guess would rarely help.
# With `tol="auto"`, EM ends once a step gains less than so many nats over all the rows.
_LEAST_TOTAL_GAIN, _LEAST_GAIN_OF_A_ROW = 0.002, 1e-12
# On a ridge single steps gain little for long, so the last quarter of the run must have gained as
# little on average. It counts as at least and at most so many steps: 0.05 to 0.5 nats in all.
_FEW_STEPS, _MANY_STEPS = 25, 250
MOST_ITERATIONS = 5000  # with `max_iter="auto"`
_ROUNDING = 1e-13  # the relative error of an objective


class Limits(NamedTuple):
    """When a run of EM ends."""

    max_iter: int
    tol: float
    is_patient: bool = False  # whether the gains of its last quarter must be small too

    @staticmethod
    def of(max_iter: int | str, tol: float | str, n_rows: float) -> "Limits":
        """From the user's arguments. A fixed gain for each row would stop too early on many rows,
        because the evidence grows with their number."""
        automatic_tol = max(_LEAST_TOTAL_GAIN / n_rows, _LEAST_GAIN_OF_A_ROW)
        return Limits(
            MOST_ITERATIONS if isinstance(max_iter, str) else max_iter,
            automatic_tol if isinstance(tol, str) else tol,
            is_patient=isinstance(tol, str),
        )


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
    limits: Limits,
    report: Report | None = None,
    previous_bound: float = -inf,
    has_converged: Callable[[F, F], bool] = lambda before, after: False,
    accelerate: bool = False,
    objective: Callable[[Expectation[F]], float] | None = None,
) -> Run[F]:
    """Run EM until a step changes the objective by under `tol`, or the caller's rule holds.

    The objective is by default the mean log-likelihood. To `accelerate`, a guess takes the place of
    a step's model if it is no less likely than the last one.
    """
    max_iter, tol, is_patient = limits
    bounds, converged, total_weight = [previous_bound], False, source.total_weight
    weight, guess, path = None, model, Extrapolation[F]()
    gain = inf

    def mean_log_likelihood(expectation: Expectation[F]) -> float:
        return expectation.log_likelihood / total_weight

    objective = objective or mean_log_likelihood
    while len(bounds) <= max_iter and not converged:
        expectation = None if guess is model else _if_sound(source, guess, objective, bounds[-1])
        if expectation is None:
            if guess is not model:
                path.forget()
            expectation = expect(source, model)
        is_plain = expectation.model is model
        guess = model = maximise(expectation)
        weight = expectation.weight
        bound = objective(expectation)
        was_slow, gain = gain < tol, abs(bound - bounds[-1])
        gain *= not (accelerate and gain < _ROUNDING * abs(bound))
        bounds.append(bound)
        # After a guess, a small gain may only mean that it overshot.
        converged = gain < tol and is_plain and (was_slow or not path.has_guessed)
        if converged and is_patient:
            quarter = len(bounds) // 4
            recent_gain = bound - bounds[-2 - quarter] if quarter > 1 else 0
            converged = not gain or recent_gain < tol * min(max(quarter, _FEW_STEPS), _MANY_STEPS)
        converged = converged or has_converged(expectation.model.family, model.family)
        if accelerate and not converged and gain < _GAIN_OF_A_CRAWL:
            path.note(expectation.model, model)
            guess = path.beyond(model) if gain >= tol else model
        if report:
            report(bound)
    return Run(model, tuple(bounds[1:]), converged, weight)


def _if_sound(
    source: Source, guess: Model[F], objective: Callable[[Expectation[F]], float], least: float
) -> Expectation[F] | None:
    """Its E-step, unless the objective falls or the M-step fails."""
    with suppress(CollapseError, TooLargeError):
        expectation = expect(source, guess)
        if objective(expectation) >= least and expectation.estimate:
            return expectation
    return None


def warn_unless_converged(run: Run[Any]) -> None:
    if run.lower_bounds and not run.converged:
        n = len(run.lower_bounds)
        warn(f"EM did not converge in {n} iterations. Raise max_iter or tol.", ConvergenceWarning)


def best_of(outcomes: Iterable[Outcome], beats: Callable[[Outcome, Outcome], bool]) -> Outcome:
    """Of several starts. Only the best so far is held."""
    return reduce(lambda best, outcome: outcome if beats(outcome, best) else best, outcomes)
