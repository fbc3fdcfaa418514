"""A prior over components times a family's density: what classifiers and mixtures evaluate."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from .._data.arrays import float_dtype
from .._kernels import Kernels, float32, float64
from .._parallel import Block, row_cost
from .._parallel.costs import ONE_BLOCK_COST
from .._record import Record, derived, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Rows, Shaped, is_sparse

if TYPE_CHECKING:
    from .._kernels.vector import Density, Scorer


class Components(Record):
    """The parameters of some components, of one kind of distribution."""

    sparse_differs: ClassVar[bool] = False  # whether sparse rows need densities of their own

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        """The terms of the log-density, as the given kernels compute them."""
        raise NotImplementedError

    def write(self, scorer: "Scorer", output: str, rows: Rows, out: Array) -> int:
        """Have the scorer fill `out`. Returns the number of impossible rows."""
        return scorer.evaluate(rows, output, out)

    def listed(self, row: Array) -> Array:
        """The columns of a row that an explanation names one by one."""
        return np.ones(len(row), bool)

    def log_terms(self, values: Array, columns: Array | slice) -> Array:
        """By component, each listed value's share of the log-density. NaN where it is skipped."""
        raise NotImplementedError

    def log_rest(self, listed: Array) -> Array | None:
        """By component, the share of all other columns, if they have one."""
        return None

    @property
    def operations(self) -> float:
        """Multiply-adds for each value and component."""
        return 1

    @property
    def suits_float32(self) -> bool:
        """Whether float32 arithmetic loses nothing that matters."""
        return False


class Given(Components):
    """Each row holds its log-densities already."""

    n_components: int

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        return [kernels.GivenScores(self.n_components)]

    @property
    def operations(self) -> float:
        return 1 / self.n_components


def within_float32(points: Array) -> bool:
    """Whether float32 can number these points, and square values of their size."""
    return len(points) < 2**24 and 1e-12 < max(points.max(), -points.min()) < 1e12


F = TypeVar("F", bound=Components, covariant=True)


class Plan(NamedTuple):
    """How one kind of input is evaluated."""

    kernels: Kernels
    scorer: "Scorer"
    dtype: DType
    brief_size: float  # dense input with fewer values than this is one block


class Model(Record, Generic[F]):
    family: F = saved()
    prior: Array = saved("prior", "k")
    single: bool = saved("answers_in_float32", default=False)  # if its input is
    add_prior: bool = saved("adds_prior", default=True)

    def is_sound(self) -> Any:
        """Building the kernels' tables checks all that they trust, indices included."""
        return self.scorer(float64, False)

    @property
    def statistics(self) -> Any:
        """Those that a classifier's family was made from."""
        family: Any = self.family
        return family.statistics

    @derived
    def log_prior(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.prior)

    @derived
    def _plans(self) -> dict[tuple[DType, bool], Plan]:
        return {}

    def plan(self, X: Shaped) -> Plan:
        key = X.dtype, is_sparse(X)
        plan = self._plans.get(key)
        if plan is None:
            dtype, sparse = float_dtype(X) if self.single else FLOAT64, key[1]
            narrow = dtype == FLOAT32 and not sparse and self.family.suits_float32
            kernels = float32 if narrow else float64
            brief_size = 0 if sparse else ONE_BLOCK_COST / self.cost(X) * max(X.shape[1], 1)
            plan = self._plans[key] = Plan(kernels, self.scorer(kernels, sparse), dtype, brief_size)
        return plan

    @derived
    def _scorers(self) -> "dict[tuple[Kernels, bool], Scorer]":
        return {}

    def scorer(self, kernels: Kernels, sparse: bool) -> "Scorer":
        key = kernels, sparse and self.family.sparse_differs
        if key not in self._scorers:
            densities = self.family.densities(kernels, sparse)
            self._scorers[key] = kernels.Scorer(densities, self.log_prior, self.add_prior)
        return self._scorers[key]

    def cost(self, X: Shaped) -> float:
        return row_cost(X, len(self.prior), self.family.operations)

    def evaluate(self, X: Rows, output: str, n_threads: int | None) -> Array:
        """One of the scorer's outputs for every row."""
        _, scorer, dtype, brief_size = self.plan(X)
        if output == "label":
            out = np.empty(X.shape[0], np.intp)
        elif output == "log_density":
            out = np.empty(X.shape[0], dtype)
        else:
            out = np.empty((X.shape[0], scorer.n_components), dtype)
        if X.size < brief_size:
            n_impossible = self.family.write(scorer, output, X, out)
        else:
            n_impossible = Block(X, n_threads=n_threads).fill(
                partial(self.family.write, scorer, output), out, cost=self.cost(X)
            )
        if n_impossible and output in ("label", "probability", "log_probability"):
            warnings.warn(
                f"{n_impossible} row(s) have probability 0 under every class or component, and "
                "were given the prior. Unsmoothed counts or huge values can cause that.",
                RuntimeWarning,
                stacklevel=4,
            )
        return out
