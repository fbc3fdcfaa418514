"""A prior over components times a family's density: what classifiers and mixtures evaluate.

A `Model` picks the kernels' precision for some rows, builds a scorer, and runs it over blocks.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._data.arrays import float_dtype
from .._feedback import warn
from .._kernels import Density, Kernels, Scorer, float32, float64
from .._parallel import Block, row_cost
from .._parallel.costs import ONE_BLOCK_COST
from .._record import AMOUNT, Record, derived, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Shaped, is_sparse
from .capabilities import Selectable
from .distribution import Distribution

F = TypeVar("F", bound=Distribution, covariant=True)

_quiet_log = np.errstate(divide="ignore")(np.log)  # gives -inf for 0 without a warning

# How one kind of input is evaluated: the scorer, the result's dtype, and the number of values
# below which the input is not worth cutting into blocks.
Plan = tuple[Scorer, DType, float]


class Model(Record, Generic[F]):
    """A family's k components, with a prior probability for each."""

    family: F = saved()
    prior: Array = saved("prior", "k", within=AMOUNT)
    is_float32: bool = saved("answers_in_float32", default=False)  # for float32 input
    add_prior: bool = saved("adds_prior", default=True)
    least_prior: float | None = None  # EM adds it to each share. None keeps the prior as it is.

    def is_sound(self) -> bool:
        """Check a loaded model by building the kernels' tables, which validates all they read."""
        return bool(self.scorer(float64, self.family.shared_densities(float64, False)))

    @property
    def statistics(self) -> Any:
        """The sufficient statistics that a classifier's family was fitted to."""
        return self.family.statistics  # type: ignore[attr-defined]

    @derived
    def log_prior(self) -> Array:
        return np.log(self.prior) if self.least_prior else _quiet_log(self.prior)

    @property
    def offsets(self) -> Array:
        """The components' scores before a row is seen."""
        return self.log_prior if self.add_prior else np.zeros(len(self.prior))

    def row_offsets(self, X: Any) -> Array:
        """Return the part of the scores that no column or term explains.

        The result broadcasts to the shape (n_rows, k).
        """
        return self.offsets

    @property
    def shares(self) -> Array:
        """The prior of every component that the scorer knows, including any noise component."""
        return self.prior

    def with_shares(self, family: Any, shares: Array) -> Self:
        """Return a model with the same settings, but another family and other `shares`."""
        return type(self)(family, shares, self.is_float32, self.add_prior, self.least_prior)

    def collapsed(self, n_rows: float) -> Array:
        """Return a mask of the components that fit too few of the rows too well to be trusted."""
        assert isinstance(self.family, Selectable)
        total = self.prior.sum()  # under 1 if there is a noise component
        return self.family.collapsed(self.prior / total, n_rows * total)

    @derived
    def _plans(self) -> dict[tuple[DType, bool], Plan]:
        return {}

    def kernels(self, X: Shaped) -> Kernels:
        """Return the float32 kernels if the model and the rows both allow it, or else float64's."""
        is_float32 = self.is_float32 and float_dtype(X) == FLOAT32 and not is_sparse(X)
        return float32 if is_float32 and self.family.suits_float32 else float64

    def scorer(self, kernels: Kernels, densities: list[Density]) -> Scorer:
        """Build the kernel that adds the densities to the log prior, and normalises the scores."""
        return kernels.Scorer(densities, self.log_prior, self.add_prior)

    def plan(self, X: Shaped) -> Plan:
        """Return how to evaluate rows like X. The first call builds the kernels' tables."""
        sparse = is_sparse(X)
        key = X.dtype, sparse
        plan = self._plans.get(key)
        if plan is None:
            dtype = float_dtype(X) if self.is_float32 else FLOAT64
            one_block_size = 0 if sparse else ONE_BLOCK_COST / self.cost(X) * max(X.shape[1], 1)
            kernels = self.kernels(X)
            scorer = self.scorer(kernels, self.family.shared_densities(kernels, sparse))
            plan = self._plans[key] = scorer, dtype, one_block_size
        return plan

    @property
    def n_parameters(self) -> int:
        """The number of free parameters in the family and the prior."""
        assert isinstance(self.family, Selectable)
        return self.family.n_parameters + len(self.prior) - 1

    def cost(self, X: Shaped) -> float:
        """Return the rough cost of scoring one row, in nanoseconds."""
        return row_cost(X, len(self.prior), self.family.operations)

    def evaluate(self, X: Any, output: str, n_threads: int | None) -> Array:
        """Return one of the scorer's outputs for every row.

        "label", "log_density" and "peak" have the shape (n_rows,). The others, such as
        "probability", have a column for each component.
        """
        scorer, dtype, one_block_size = self.plan(X)
        if output == "label":
            out = np.empty(X.shape[0], np.intp)
        elif output in ("log_density", "peak"):
            out = np.empty(X.shape[0], dtype)
        else:
            out = np.empty((X.shape[0], scorer.n_components), dtype)
        if X.size < one_block_size:
            n_impossible = self.family.write(scorer, output, X, out)
        else:
            n_impossible = Block(X, n_threads=n_threads).fill(
                partial(self.family.write, scorer, output), out, cost=self.cost(X)
            )
        if n_impossible and self.kernels(X) is float32:
            # The rows may only be beyond float32's range, so try again in float64.
            with np.errstate(over="ignore"):
                wide = replace(self, is_float32=False).evaluate(X, output, n_threads)
                return wide.astype(out.dtype, copy=False)
        if n_impossible and output in ("label", "probability", "log_probability"):
            warn(
                f"{n_impossible} row(s) have probability 0 under every class or component, and "
                "were given the prior. Unsmoothed counts or huge values can cause that.",
                RuntimeWarning,
            )
        return out
