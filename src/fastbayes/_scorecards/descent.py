"""Raise the labels' likelihood, which brings the expected counts near the observed ones."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from .._lbfgs import SecantPair, inverse_hessian_times
from .._types import Array
from .cells import Counting, Grid
from .shrinkage import Shrinkage

_MEMORY, _FIRST_SCALE, _MOST_TRIALS = 5, 0.3, 10
_STEPS_IN_A_ROUND, _ADAPTATIONS = 3, 3
_LEAST_GAIN, _LEAST_RELATIVE_GAIN = 0.05, 6e-4  # of a round


class Point(NamedTuple):
    coefficients: Array
    loss: float  # of the labels alone, as are the derivatives
    gradient: Array
    curvature: Array

    @property
    def evidence(self) -> Array:
        """The log-likelihood's slope where each coefficient by itself is 0."""
        return self.curvature * self.coefficients - self.gradient


class Step(NamedTuple):
    move: Array
    change: Array  # in the likelihood's gradient, so that it outlives the priors


class Likelihood:
    def __init__(self, rows: Counting, grid: Grid, expansion: Any) -> None:
        self.rows, self.grid, self.expansion = rows, grid, expansion
        self.observed = rows.observed(grid)
        self.prior_loss = -float(xlogy(rows.class_count, rows.prior).sum())

    def at(self, coefficients: Array, curvature: Array | None = None) -> Point:
        table = self.expansion.tables(coefficients)
        total, sums = self.rows.expected(self.grid, table, self.grid, curvature is None)
        if curvature is None:
            curvature = self.expansion.project(sums[1], True)
        loss = total - _dot(self.observed, table) + self.prior_loss
        return Point(coefficients, loss, self.expansion.project(sums[0] - self.observed), curvature)


class Objective:
    """The loss under one set of priors, and L-BFGS's memory of its shape (Nocedal, 1980)."""

    def __init__(self, shrinkage: Shrinkage, curvature: Array, past: Sequence[Step]) -> None:
        width = curvature.shape[1]
        self.precision = np.repeat(1 / shrinkage.of_coefficients, width).reshape(-1, width)
        self.diagonal = shrinkage.is_free[:, None] / (curvature + self.precision)
        self.memory: deque[SecantPair] = deque(maxlen=_MEMORY)
        for step in past:
            self.remember(step)

    def remember(self, step: Step) -> None:
        change = step.change + self.precision * step.move
        self.memory.append(SecantPair(step.move, change, _dot(step.move, change)))

    def newton_step(self, gradient: Array) -> Array:
        scale = _FIRST_SCALE
        if self.memory:
            _, change, curvature = self.memory[-1]
            scale = curvature / _dot(change * self.diagonal, change)
        return inverse_hessian_times(-gradient, self.memory, scale * self.diagonal, _dot)

    def lower(self, likelihood: Likelihood, point: Point, renew: bool) -> tuple[Point, float]:
        """A better point, and the gain. That is 0 if there is none."""
        pull = self.precision * point.coefficients
        gradient = point.gradient + pull
        move = self.newton_step(gradient)
        slope = _dot(gradient, move)
        for _ in range(_MOST_TRIALS if slope < -1e-9 else 0):
            trial = likelihood.at(point.coefficients + move, None if renew else point.curvature)
            rise = (
                trial.loss - point.loss + _dot(pull, move) + _dot(self.precision * move, move) / 2
            )
            if rise < 0:
                return trial, -rise
            shorter = max(slope / (slope - rise) / 2, 0.1)  # to the least of a parabola
            move, slope = move * shorter, slope * shorter
        return point, 0


def descend(likelihood: Likelihood, point: Point, shrinkage: Shrinkage, most_rounds: int) -> Point:
    """Each round adapts the priors, and takes a few steps under them."""
    past: deque[Step] = deque(maxlen=_MEMORY)
    for at in range(most_rounds):
        evidence, gains = point.evidence, 0.0
        for _ in range(_ADAPTATIONS if at else 0):
            shrinkage.adapt(evidence, point.curvature)
        objective = Objective(shrinkage, point.curvature, past)
        for left in reversed(range(_STEPS_IN_A_ROUND)):
            better, gain = objective.lower(likelihood, point, renew=not left)
            if not gain:
                break
            move = better.coefficients - point.coefficients
            past.append(Step(move, better.gradient - point.gradient))
            objective.remember(past[-1])
            point, gains = better, gains + gain
        if at and gains < max(_LEAST_GAIN, _LEAST_RELATIVE_GAIN * point.loss):
            break
    return point


def _dot(first: Array, second: Array) -> float:
    """Not by BLAS, whose threads could change bits."""
    return float(np.einsum("jc,jc->", first, second))
