"""The base class of every family: the log-density of a row under each of k components.

A family must implement only `densities`. Learning, explaining and sampling are separate mixins, in
`capabilities.py`.
"""

from typing import Any, ClassVar

from .._kernels import Density, Kernels, Scorer
from .._record import Record, derived
from .._types import Array, Rows
from .capabilities import (
    Accumulators,
    Collected,
    Totals,
)

__all__ = ["Accumulators", "Collected", "Totals"]  # families import these from here too

# Stands for an attribute that `estimate`, or a subclass, has yet to provide.
PENDING: Any = None


class Distribution(Record):
    """The parameters of k components, and the settings that estimate them."""

    adds_prior: ClassVar[bool] = True  # whether a classifier adds the log prior to the scores
    sparse_differs: ClassVar[bool] = False  # whether sparse rows need densities of their own

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """Build the kernel objects whose scores add up to the log-density."""
        raise NotImplementedError

    def inputs(self, X: Rows) -> Rows | tuple[Rows, ...]:
        """Return what the densities read: one matrix for all of them, or one for each."""
        return X

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        """Have the scorer fill `out`, and return the number of rows that no component explains."""
        return scorer.evaluate(X, output, out)

    @property
    def operations(self) -> float:
        """The number of multiply-adds for each value and component, for estimates of cost."""
        return 1

    @property
    def suits_float32(self) -> bool:
        """Whether float32 arithmetic loses nothing that matters."""
        return False

    def shared_densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """Return the result of `densities`, which is built once and then shared by all callers."""
        key = kernels, sparse and self.sparse_differs
        if key not in self._densities:
            self._densities[key] = self.densities(kernels, sparse)
        return self._densities[key]

    @derived
    def _densities(self) -> dict[tuple[Kernels, bool], list[Density]]:
        return {}


class Given(Distribution):
    """A family for rows that already hold their log-densities, one for each component."""

    n_components: int

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.GivenScores(self.n_components)]

    @property
    def operations(self) -> float:
        return 1 / self.n_components


def within_float32(points: Array) -> bool:
    """Return whether float32 can number these points exactly, and square values of their size."""
    return len(points) < 2**24 and 1e-12 < max(points.max(), -points.min()) < 1e12
