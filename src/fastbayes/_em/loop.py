"""The EM loop, its stopping rule, and the choice among starts.

Once EM slows down, the loop can try an extrapolated guess in place of each M-step's model. A guess
is kept only if its E-step shows that the objective has not fallen.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from math import inf
from typing import Generic, NamedTuple, TypeVar

from sklearn.exceptions import ConvergenceWarning

from .._families.model import F, Model
from .._feedback import Report, TooLargeError, warn
from .._parallel import Source
from .._types import Array
from ..exceptions import CollapseError
from .extrapolation import Extrapolation
from .steps import Expectation, expect, maximise

Outcome = TypeVar("Outcome")

# While a step gains more nats than this for each row, a guess would rarely help. A heuristic.
_SLOW_GAIN = 2e-2
# With `tol="auto"`, EM ends once a step gains fewer nats than this over all the rows. A heuristic.
_LEAST_TOTAL_GAIN = 0.002
_LEAST_GAIN_OF_A_ROW = 1e-12  # the smallest automatic `tol`, however many rows there are
# On a ridge, single steps gain little for a long time. So the last quarter of the run must also
# have gained under `tol` for each step, with its number of steps clipped to this range.
_FEW_STEPS = 25  # allows 0.05 nats over all the rows
_MANY_STEPS = 250  # allows 0.5 nats over all the rows
MOST_ITERATIONS = 5000  # the heuristic cap that `max_iter="auto"` stands for
_ROUNDING = 1e-13  # the relative rounding error that is allowed for in an objective


class Limits(NamedTuple):
    """The settings that decide when a run of EM ends."""

    max_iter: int
    tol: float
    is_patient: bool = False  # whether the gains of its last quarter must be small too

    @staticmethod
    def of(max_iter: int | str, tol: float | str, n_rows: float) -> "Limits":
        """Resolve the user's arguments, either of which may be "auto".

        The automatic `tol` shrinks with the number of rows. A fixed gain for each row would stop
        too early on many rows, because the evidence grows with their number.
        """
        automatic_tol = max(_LEAST_TOTAL_GAIN / n_rows, _LEAST_GAIN_OF_A_ROW)
        return Limits(
            MOST_ITERATIONS if isinstance(max_iter, str) else max_iter,
            automatic_tol if isinstance(tol, str) else tol,
            is_patient=isinstance(tol, str),
        )


class Run(NamedTuple, Generic[F]):
    """The result of a run of EM."""

    model: Model[F]
    lower_bounds: tuple[float, ...]  # the mean log-likelihood before each M-step
    converged: bool
    weight: Array | None = None  # of each component, in the last E-step

    @property
    def lower_bound(self) -> float:
        """The last value of the objective, or -inf if no step was taken."""
        return self.lower_bounds[-1] if self.lower_bounds else -inf

    def beats(self, other: "Run[F]") -> bool:
        """Return whether this run should replace an earlier one.

        If no step was taken, the later start wins, as in scikit-learn.
        """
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
    """Run EM from `model` until a step changes the objective by under `limits.tol`.

    The objective is by default the mean log-likelihood. `previous_bound` is its last value in a run
    that this one continues, and `report` is called with each new value. The run also ends if
    `has_converged` holds for the families before and after a step. With `accelerate`, a guess takes
    the place of a step's model if it is no less likely than the last model.
    """
    max_iter, tol, is_patient = limits
    total_weight = source.total_weight

    def mean_log_likelihood(expectation: Expectation[F]) -> float:
        return expectation.log_likelihood / total_weight

    objective = objective or mean_log_likelihood
    extrapolation = Extrapolation[F]()
    bounds = [previous_bound]
    guess = model  # the model itself, whenever there is no guess to try
    weight = None
    gain = inf
    converged = False
    while len(bounds) <= max_iter and not converged:
        expectation = None
        if guess is not model:
            expectation = _try_guess(source, guess, objective, bounds[-1])
            if expectation is None:
                extrapolation.forget()
        if expectation is None:
            expectation = expect(source, model)
        is_plain_step = expectation.model is model
        guess = model = maximise(expectation)
        weight = expectation.weight

        bound = objective(expectation)
        was_slow = gain < tol
        gain = abs(bound - bounds[-1])
        if accelerate and gain < _ROUNDING * abs(bound):
            gain = 0.0
        bounds.append(bound)

        # After a guess, a small gain may only mean that it overshot.
        converged = gain < tol and is_plain_step and (was_slow or not extrapolation.has_guessed)
        if converged and is_patient:
            converged = not gain or _has_levelled_off(bounds, tol)
        converged = converged or has_converged(expectation.model.family, model.family)

        if accelerate and not converged and gain < _SLOW_GAIN:
            extrapolation.record_step(expectation.model, model)
            if gain >= tol:
                guess = extrapolation.guess_beyond(model)
        if report:
            report(bound)
    return Run(model, tuple(bounds[1:]), converged, weight)


def _has_levelled_off(bounds: list[float], tol: float) -> bool:
    """Return whether the last quarter of a run gained so little that it is not on a ridge."""
    quarter = len(bounds) // 4
    recent_gain = bounds[-1] - bounds[-2 - quarter] if quarter > 1 else 0
    n_steps = min(max(quarter, _FEW_STEPS), _MANY_STEPS)
    return recent_gain < tol * n_steps


def _try_guess(
    source: Source, guess: Model[F], objective: Callable[[Expectation[F]], float], least: float
) -> Expectation[F] | None:
    """Return a guess's E-step, or None if its objective is under `least` or its M-step fails."""
    with suppress(CollapseError, TooLargeError):
        expectation = expect(source, guess)
        if objective(expectation) >= least and expectation.estimate:
            return expectation
    return None


def warn_unless_converged(run: Run[F]) -> None:
    """Warn if a run took steps but stopped at its limit of iterations."""
    if run.lower_bounds and not run.converged:
        n = len(run.lower_bounds)
        warn(f"EM did not converge in {n} iterations. Raise max_iter or tol.", ConvergenceWarning)


def best_of(outcomes: Iterable[Outcome], beats: Callable[[Outcome, Outcome], bool]) -> Outcome:
    """Return the best outcome of several starts, holding only the best so far in memory."""
    return reduce(lambda best, outcome: outcome if beats(outcome, best) else best, outcomes)
