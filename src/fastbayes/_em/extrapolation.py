"""Longer steps for EM, by L-BFGS on its own steps (after Jamshidian and Jennrich, 1997).

EM's step is about the gradient, in the metric of the information that labelled rows would have.
So the changes of that step from point to point show the curvature, and no other pass is needed.
"""

from collections import deque
from math import sqrt
from typing import Generic, NamedTuple

import numpy as np

from .._families.model import F, Model
from .._feedback import TooLargeError
from .._lbfgs import SecantPair, inverse_hessian_times
from .._types import Array
from ..exceptions import CollapseError

_REMEMBERED_MOVES = 6
_MOST_STRETCH = 3  # of EM's step, in the directions that no move has shown
_MOST_GROWTH, _GROWTH_OFF_A_SADDLE = 8, 2  # of a move, over the last


class _Move(NamedTuple):
    shift: Array
    slowing: Array  # of EM's step, over the shift


class Extrapolation(Generic[F]):
    def __init__(self) -> None:
        self.moves: deque[_Move] = deque(maxlen=_REMEMBERED_MOVES)
        self.point = self.step = self.scales = np.empty(0)
        self.has_guessed = False

    def note(self, model: Model[F], stepped: Model[F]) -> None:
        """That EM goes from the one to the other."""
        point, (target, self.scales) = _coordinates(model)[0], _coordinates(stepped)
        step = target - point
        if self.point.size:
            self.moves.append(_Move(point - self.point, self.step - step))
        self.point, self.step = point, step

    def forget(self) -> None:
        self.moves.clear()

    @np.errstate(all="ignore")
    def beyond(self, stepped: Model[F]) -> Model[F]:
        """A guess that has yet to prove itself; or else EM's own model."""
        if not self.moves:
            return stepped
        target, n = self.point + self._leap(self.scales**2), len(stepped.shares)
        shares = np.exp(target[:n] - target[:n].max())
        shares = shares / shares.sum() + (stepped.least_prior or 0)
        try:
            if np.isfinite(target).all():
                family = stepped.family.moved(target[n:], shares[: len(stepped.prior)])
                self.has_guessed = True
                return stepped.with_shares(family, shares)
        except (CollapseError, TooLargeError):
            self.forget()
        return stepped

    def _leap(self, metric: Array) -> Array:
        def dot(first: Array, second: Array) -> float:
            return float(np.einsum("i,i,i", first, metric, second))

        curvatures = [dot(*move) for move in self.moves]
        pairs = [SecantPair(*move, it) for move, it in zip(self.moves, curvatures, strict=True)]
        concave = [pair for pair in pairs if pair.curvature > 0]
        stretch = 1.0
        if concave:
            _, slowing, curvature = concave[-1]
            stretch = min(max(curvature / (dot(slowing, slowing) or np.inf), 1), _MOST_STRETCH)
        leap = inverse_hessian_times(self.step, concave, stretch, dot)
        last = self.moves[-1].shift
        if curvatures[-1] <= 0:
            leap += _GROWTH_OFF_A_SADDLE * last
        reach = _MOST_GROWTH * sqrt(max(dot(last, last), dot(self.step, self.step)))
        return leap * min(1, reach / (sqrt(dot(leap, leap)) or np.inf))


def _coordinates(model: Model[F]) -> tuple[Array, Array]:
    shares = np.maximum(model.shares, 1e-300)
    values, scales = model.family.coordinates(model.prior)
    return np.append(np.log(shares), values), np.append(np.sqrt(shares), scales)
