"""The E-step and the M-step, of every model."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, Generic

import numpy as np

from .._families.distribution import Distribution, Totals
from .._families.model import F, Model
from .._feedback import TooLargeError
from .._kernels import Kernels, float32, float64
from .._parallel import Block, Source
from .._record import derived
from .._types import Array, Rows
from ..exceptions import CollapseError

# Moving squares from an origin to the mean cancels if the two are further apart, in variances.
_LONGEST_REACH = {it: float(np.finfo(it.dtype).eps) ** (-1 / 3) for it in (float32, float64)}
_MOST_PASSES = 4


@dataclass
class Expectation(Generic[F]):
    model: Model[F]
    weight: Array  # of each component, and then of any noise
    statistics: Any
    log_likelihood: float  # of the model, less any terms that no parameter changes

    @derived
    def estimate(self) -> F:
        return self.model.family.estimate(self.weight[: len(self.model.prior)], self.statistics)

    def suits_float32(self) -> bool:
        try:
            return self.estimate.suits_float32
        except CollapseError:  # which may be rounding's doing
            return False


def expect(source: Source, model: Model[F], labels_alone: bool = False) -> Expectation[F]:
    """The rows' statistics under their posteriors.

    Any labels are one more density: a component or -1 for each row, or a logarithm for each
    component. The sums are taken again, about their means and in float64, if they lost digits.
    """
    family, k, kernels = model.family, len(model.prior), model.kernels(source)
    origins, (cost, size) = family.origins, family.accumulation_cost(source, k)
    for _ in range(_MOST_PASSES):
        is_narrow = kernels is float32
        origins = origins.astype(np.float32) if is_narrow else origins
        if not labels_alone:  # before threads race to
            family.shared_densities(kernels, source.is_sparse)
        task = model, origins, is_narrow, labels_alone
        sums = source.map_reduce(_block_sums, *task, cost=cost, result_size=size, merge=_Sums.add)
        if not isfinite(sums.log_likelihood):
            raise TooLargeError
        statistics, origins, reach = family.collect(sums.weight[:k], sums.totals, origins)
        expectation = Expectation(model, sums.weight, statistics, sums.log_likelihood)
        if reach <= _LONGEST_REACH[kernels] and (not is_narrow or expectation.suits_float32()):
            break
        kernels = float64
    return expectation


def maximise(expectation: Expectation[F]) -> Model[F]:
    model, weight = expectation.model, expectation.weight
    prior = model.prior if model.least_prior is None else weight / weight.sum() + model.least_prior
    return model.with_shares(expectation.estimate, prior)


@dataclass(slots=True)
class _Sums:
    log_likelihood: float
    weight: Array
    totals: Totals

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, other: "_Sums") -> "_Sums":
        """In place."""
        self.log_likelihood += other.log_likelihood
        self.weight += other.weight
        for mine, theirs in zip(self.totals, other.totals, strict=True):
            for total, more in zip(mine, theirs, strict=True):
                total += more
        return self


def _block_sums(
    block: Block, model: Model[Any], origins: Any, is_narrow: bool, labels_alone: bool
) -> _Sums:
    """The kernel hands each tile's posteriors to the accumulators while they are in cache."""
    kernels, k, found = float32 if is_narrow else float64, len(model.prior), []
    for rows, family in model.family.pieces(block):
        densities, inputs = _terms(rows, None if labels_alone else family, kernels, k)
        scorer = model.scorer(kernels, densities)
        pairs = family.accumulators(kernels, rows.X, k, origins)
        accumulators, values = [it for it, _ in pairs], [it for _, it in pairs]
        total, weight, n_impossible = scorer.expect(inputs, rows.weights, accumulators, values)
        if n_impossible and rows.labels is None:  # a classifier has its prior to fall back on
            cause = family.when_impossible
            raise TooLargeError(cause) if cause else TooLargeError()
        found.append(_Sums(total, weight, family.totals(accumulators, weight[:k], origins)))
    return found[0] if len(found) == 1 else _Sums.add(*found)


def _terms(
    rows: Block, family: Distribution | None, kernels: Kernels, k: int
) -> tuple[list[Any], tuple[Rows, ...]]:
    """The densities, and what each reads."""
    densities = family.shared_densities(kernels, rows.is_sparse) if family else []
    inputs = family.inputs(rows.X) if family else ()
    inputs = inputs if isinstance(inputs, tuple) else (inputs,) * len(densities)
    if rows.labels is None:
        return densities, inputs
    labels = rows.labels[:]
    density = kernels.KnownLabels(k) if labels.ndim == 1 else kernels.GivenScores(k)
    return [*densities, density], (*inputs, labels.reshape(rows.n_rows, -1))
