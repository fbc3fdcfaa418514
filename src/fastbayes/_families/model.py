"""A prior over components times a family's density: what classifiers and mixtures evaluate."""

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
from .distribution import Distribution

F = TypeVar("F", bound=Distribution, covariant=True)


_logarithm = np.errstate(divide="ignore")(np.log)


# How one kind of input is evaluated: the scorer, the result's dtype, and the size of one block.
Plan = tuple[Scorer, DType, float]


class Model(Record, Generic[F]):
    family: F = saved()
    prior: Array = saved("prior", "k", within=AMOUNT)
    is_float32: bool = saved("answers_in_float32", default=False)  # if its input is
    add_prior: bool = saved("adds_prior", default=True)
    least_prior: float | None = None  # EM adds it to each share. None keeps the prior as it is.

    def is_sound(self) -> Any:
        """Building the kernels' tables checks all that they trust, indices included."""
        return self.scorer(float64, self.family.shared_densities(float64, False))

    @property
    def statistics(self) -> Any:
        """Those that a classifier's family was made from."""
        family: Any = self.family
        return family.statistics

    @derived
    def log_prior(self) -> Array:
        return np.log(self.prior) if self.least_prior else _logarithm(self.prior)

    @property
    def offsets(self) -> Array:
        """The components' scores before a row is seen."""
        return self.log_prior if self.add_prior else np.zeros(len(self.prior))

    def row_offsets(self, X: Any) -> Array:
        """The part of the scores that no column or term explains. It broadcasts to the rows'."""
        return self.offsets

    @property
    def shares(self) -> Array:
        """The prior of all that the scorer weighs a row toward."""
        return self.prior

    def with_shares(self, family: Any, shares: Array) -> Self:
        return type(self)(family, shares, self.is_float32, self.add_prior, self.least_prior)

    def collapsed(self, n_rows: float) -> Array:
        total = self.prior.sum()
        return self.family.collapsed(self.prior / total, n_rows * total)

    @derived
    def _plans(self) -> dict[tuple[DType, bool], Plan]:
        return {}

    def kernels(self, X: Shaped) -> Kernels:
        is_narrow = self.is_float32 and float_dtype(X) == FLOAT32 and not is_sparse(X)
        return float32 if is_narrow and self.family.suits_float32 else float64

    def scorer(self, kernels: Kernels, densities: list[Density]) -> Scorer:
        return kernels.Scorer(densities, self.log_prior, self.add_prior)

    def plan(self, X: Shaped) -> Plan:
        """It builds the kernels' tables for such rows."""
        key = X.dtype, is_sparse(X)
        plan = self._plans.get(key)
        if plan is None:
            dtype, sparse = float_dtype(X) if self.is_float32 else FLOAT64, key[1]
            brief_size = 0 if sparse else ONE_BLOCK_COST / self.cost(X) * max(X.shape[1], 1)
            kernels = self.kernels(X)
            scorer = self.scorer(kernels, self.family.shared_densities(kernels, sparse))
            plan = self._plans[key] = scorer, dtype, brief_size
        return plan

    @property
    def n_parameters(self) -> int:
        return self.family.n_parameters + len(self.prior) - 1

    def cost(self, X: Shaped) -> float:
        return row_cost(X, len(self.prior), self.family.operations)

    def evaluate(self, X: Any, output: str, n_threads: int | None) -> Array:
        """One of the scorer's outputs for every row."""
        scorer, dtype, brief_size = self.plan(X)
        if output == "label":
            out = np.empty(X.shape[0], np.intp)
        elif output in ("log_density", "peak"):
            out = np.empty(X.shape[0], dtype)
        else:
            out = np.empty((X.shape[0], scorer.n_components), dtype)
        if X.size < brief_size:
            n_impossible = self.family.write(scorer, output, X, out)
        else:
            n_impossible = Block(X, n_threads=n_threads).fill(
                partial(self.family.write, scorer, output), out, cost=self.cost(X)
            )
        if n_impossible and self.kernels(X) is float32:  # which may only lack the range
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
