"""Longer steps for EM, by L-BFGS on its own steps (after Jamshidian and Jennrich, 1997).

EM's step is roughly the gradient, in the metric of the information that labelled rows would have.
So the changes of that step from point to point show the curvature, and no other pass is needed.
A point is a vector: the logarithms of the prior's shares, and then the family's coordinates.
"""

from collections import deque
from math import sqrt
from typing import Generic, NamedTuple

import numpy as np

from .._families.capabilities import Extrapolates
from .._families.model import F, Model
from .._feedback import TooLargeError
from .._lbfgs import SecantPair, inverse_hessian_times
from .._types import Array
from ..exceptions import CollapseError

# These four are heuristics. Larger values allow bolder guesses, and a rejected guess wastes a pass.
_REMEMBERED_MOVES = 6  # the length of L-BFGS' history
_MOST_STRETCH = 3  # the largest multiple of EM's step, in directions that no move has explored
_MOST_GROWTH = 8  # the longest move, as a multiple of the last move or of EM's step
_GROWTH_OFF_A_SADDLE = 2  # the multiple of the last move that is added where EM is not slowing


class _Move(NamedTuple):
    """The change from one point to the next."""

    shift: Array  # the new point less the old one
    slowing: Array  # EM's step at the old point less its step at the new one


class Extrapolation(Generic[F]):
    """The recent history of a run of EM, from which it guesses where the run is heading."""

    def __init__(self) -> None:
        self.moves: deque[_Move] = deque(maxlen=_REMEMBERED_MOVES)
        # The latest point, EM's step from it, and the scale of each coordinate.
        self.point = self.step = self.scales = np.empty(0)
        self.has_guessed = False

    def record_step(self, model: Model[F], stepped: Model[F]) -> None:
        """Record that one step of EM leads from `model` to `stepped`."""
        point, _ = _coordinates(model)
        target, self.scales = _coordinates(stepped)
        step = target - point
        if self.point.size:
            self.moves.append(_Move(point - self.point, self.step - step))
        self.point = point
        self.step = step

    def forget(self) -> None:
        """Drop the history, after it has led to a bad guess."""
        self.moves.clear()

    @np.errstate(all="ignore")
    def guess_beyond(self, stepped: Model[F]) -> Model[F]:
        """Return an extrapolated model, or EM's own model `stepped` if there is no valid guess.

        The caller must still check that the guess is no less likely.
        """
        if not self.moves:
            return stepped
        assert isinstance(stepped.family, Extrapolates)
        target = self.point + self._quasi_newton_step(self.scales**2)
        n_shares = len(stepped.shares)
        log_shares = target[:n_shares]
        shares = np.exp(log_shares - log_shares.max())
        shares = shares / shares.sum() + (stepped.least_prior or 0)
        try:
            if np.isfinite(target).all():
                family = stepped.family.moved(target[n_shares:], shares[: len(stepped.prior)])
                self.has_guessed = True
                return stepped.with_shares(family, shares)
        except (CollapseError, TooLargeError):
            self.forget()
        return stepped

    def _quasi_newton_step(self, metric: Array) -> Array:
        """Return L-BFGS' step from the latest point. `metric` weighs each coordinate's square."""

        def dot(first: Array, second: Array) -> float:
            return float(np.einsum("i,i,i", first, metric, second))

        pairs = [SecantPair(shift, slowing, dot(shift, slowing)) for shift, slowing in self.moves]
        concave = [pair for pair in pairs if pair.curvature > 0]
        stretch = 1.0
        if concave:
            _, slowing, curvature = concave[-1]
            stretch = curvature / (dot(slowing, slowing) or np.inf)
            stretch = min(max(stretch, 1), _MOST_STRETCH)
        step = inverse_hessian_times(self.step, concave, stretch, dot)

        last_shift = self.moves[-1].shift
        if pairs[-1].curvature <= 0:
            step += _GROWTH_OFF_A_SADDLE * last_shift
        longest = _MOST_GROWTH * sqrt(max(dot(last_shift, last_shift), dot(self.step, self.step)))
        length = sqrt(dot(step, step))
        return step * min(1, longest / (length or np.inf))


def _coordinates(model: Model[F]) -> tuple[Array, Array]:
    """Return a model as a point, and the scale of each coordinate."""
    assert isinstance(model.family, Extrapolates)
    shares = np.maximum(model.shares, 1e-300)  # keeps the logarithms finite
    values, scales = model.family.coordinates(model.prior)
    return np.append(np.log(shares), values), np.append(np.sqrt(shares), scales)
