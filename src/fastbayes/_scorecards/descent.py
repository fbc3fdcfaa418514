"""Minimise the labels' log loss under Gaussian priors on the coefficients, by L-BFGS.

The descent goes in rounds. Each round takes a few steps of L-BFGS (Nocedal, 1980), preconditioned
by the diagonal of the Hessian. Between rounds, the priors' variances are estimated again. Past
steps are remembered without the priors' part, so that they stay valid when the priors change.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from .._kernels import float64
from .._lbfgs import SecantPair, inverse_hessian_times
from .._types import Array
from .cells import BinnedRows, CellLayout
from .shrinkage import Shrinkage

# These are heuristics, which trade passes over the rows against closeness to the optimum.
_MEMORY = 5  # the number of past steps that L-BFGS remembers
_FIRST_STEP_SCALE = 0.3  # the first step, as a share of Newton's under the diagonal alone
_MOST_LINE_SEARCH_TRIALS = 10  # the lengths that are tried before a step is given up
_STEPS_IN_A_ROUND = 3  # L-BFGS steps under one set of priors
_PRIOR_UPDATES_IN_A_ROUND = 3  # fixed-point updates of the variances, which read no rows
_LEAST_GAIN = 0.05  # a round that gains fewer nats than this is the last
_LEAST_RELATIVE_GAIN = 6e-4  # so is a round that gains less than this share of the loss


class LossPoint(NamedTuple):
    """Some coefficients, with the labels' loss and its derivatives there. No prior is included.

    The arrays have the shape (n_coefficients, width).
    """

    coefficients: Array
    loss: float
    gradient: Array
    curvature: Array  # the diagonal of the Hessian

    @property
    def slope_at_zero(self) -> Array:
        """The log-likelihood's slope in each coefficient, were that one alone set to 0."""
        return self.curvature * self.coefficients - self.gradient


class PastStep(NamedTuple):
    """A change in the coefficients, and the change in the labels' gradient that it caused."""

    move: Array
    gradient_change: Array


class LabelLikelihood:
    """The negative log-likelihood of some rows' labels, as a function of the coefficients."""

    def __init__(self, rows: BinnedRows, layout: CellLayout, expansion: float64.Expansion) -> None:
        self.rows = rows
        self.layout = layout
        self.expansion = expansion
        self.observed_counts = rows.observed_counts(layout)
        self.class_prior_loss = -float(xlogy(rows.class_count, rows.prior).sum())

    def evaluate(self, coefficients: Array, curvature: Array | None = None) -> LossPoint:
        """Compute the loss and its derivatives in one pass. A given `curvature` is reused.

        A row's loss is log Σ_c exp(score_c) less its own class's score. The second part is linear
        in the table, so over all rows it follows from the observed counts.
        """
        table = self.expansion.tables(coefficients)
        log_normaliser, sums = self.rows.expected_counts(
            self.layout, table, counted=self.layout, with_variances=curvature is None
        )
        if curvature is None:
            curvature = self.expansion.project(sums[1], squared=True)
        loss = log_normaliser - _dot(self.observed_counts, table) + self.class_prior_loss
        gradient = self.expansion.project(sums[0] - self.observed_counts)
        return LossPoint(coefficients, loss, gradient, curvature)


class PenalisedDescent:
    """L-BFGS on the labels' loss plus the penalty Σ precision · β² / 2 of one set of priors."""

    def __init__(self, shrinkage: Shrinkage, curvature: Array, past: Sequence[PastStep]) -> None:
        width = curvature.shape[1]
        self.precision = np.repeat(1 / shrinkage.coefficient_variances, width).reshape(-1, width)
        # This is 0 for pruned coefficients, which keeps them where they are.
        self.inverse_diagonal = shrinkage.is_free[:, None] / (curvature + self.precision)
        self.memory: deque[SecantPair] = deque(maxlen=_MEMORY)
        for step in past:
            self.remember(step)

    def remember(self, step: PastStep) -> None:
        """Add a step to the memory, with the present penalty's share of the change in gradient."""
        change = step.gradient_change + self.precision * step.move
        self.memory.append(SecantPair(step.move, change, _dot(step.move, change)))

    def quasi_newton_move(self, gradient: Array) -> Array:
        """Return the move to the minimum of L-BFGS's quadratic model."""
        scale = _FIRST_STEP_SCALE
        if self.memory:
            _, change, curvature = self.memory[-1]
            scale = curvature / _dot(change * self.inverse_diagonal, change)
        return inverse_hessian_times(-gradient, self.memory, scale * self.inverse_diagonal, _dot)

    def step(
        self, likelihood: LabelLikelihood, point: LossPoint, renew_curvature: bool
    ) -> tuple[LossPoint, float]:
        """Take one step, with a backtracking line search.

        Returns the new point and the fall in the penalised loss, or `point` and 0 if none is found.
        """
        penalty_gradient = self.precision * point.coefficients
        gradient = point.gradient + penalty_gradient
        move = self.quasi_newton_move(gradient)
        slope = _dot(gradient, move)
        goes_downhill = slope < -1e-9
        if not goes_downhill:
            return point, 0

        curvature = None if renew_curvature else point.curvature
        for _ in range(_MOST_LINE_SEARCH_TRIALS):
            trial = likelihood.evaluate(point.coefficients + move, curvature)
            rise = trial.loss - point.loss
            rise += _dot(penalty_gradient, move)
            rise += _dot(self.precision * move, move) / 2
            if rise < 0:
                return trial, -rise
            # Go back to the minimum of the parabola that has this slope and this rise.
            shortening = max(slope / (slope - rise) / 2, 0.1)
            move = move * shortening
            slope = slope * shortening
        return point, 0


def descend(
    likelihood: LabelLikelihood, point: LossPoint, shrinkage: Shrinkage, max_rounds: int
) -> LossPoint:
    """Run rounds of L-BFGS from `point`, and return where they end. `shrinkage` is updated."""
    past: deque[PastStep] = deque(maxlen=_MEMORY)
    for round_number in range(max_rounds):
        is_first_round = round_number == 0
        if not is_first_round:
            slope_at_zero = point.slope_at_zero
            for _ in range(_PRIOR_UPDATES_IN_A_ROUND):
                shrinkage.update(slope_at_zero, point.curvature)

        descent = PenalisedDescent(shrinkage, point.curvature, past)
        round_gain = 0.0
        for step_number in range(_STEPS_IN_A_ROUND):
            # The curvature costs extra sums, and only the next round and the pruning need it.
            is_last_step = step_number == _STEPS_IN_A_ROUND - 1
            better, gain = descent.step(likelihood, point, renew_curvature=is_last_step)
            if not gain:
                break
            step = PastStep(
                move=better.coefficients - point.coefficients,
                gradient_change=better.gradient - point.gradient,
            )
            past.append(step)
            descent.remember(step)
            point = better
            round_gain += gain

        if not is_first_round and round_gain < max(_LEAST_GAIN, _LEAST_RELATIVE_GAIN * point.loss):
            break
    return point


def _dot(first: Array, second: Array) -> float:
    """Return the inner product of two matrices, without BLAS, whose threads could change bits."""
    return float(np.einsum("jc,jc->", first, second))
