"""The E-step and the M-step, for every model.

The E-step scores each block of rows and sums the family's statistics under the posteriors in one
pass, so it never stores an array of rows by components. The M-step hands the sums to the family.
"""

from dataclasses import dataclass
from math import isfinite
from typing import Any, Generic

import numpy as np

from .._families.capabilities import LearnsByEM, Totals
from .._families.distribution import Distribution
from .._families.model import F, Model
from .._feedback import TooLargeError
from .._kernels import Density, Kernels, float32, float64
from .._parallel import Block, Source
from .._record import derived
from .._types import Array, Rows
from ..exceptions import CollapseError

# The largest squared distance from an origin to its mean, in variances, that is accepted. Moving
# squares that far cancels a third of their digits.
_LONGEST_REACH = {
    kernels: float(np.finfo(kernels.dtype).eps) ** (-1 / 3) for kernels in (float32, float64)
}
_MOST_PASSES = 4  # a heuristic cap on how often one E-step takes its sums


@dataclass
class Expectation(Generic[F]):
    """The result of an E-step under `model`."""

    model: Model[F]
    weight: Array  # the total posterior weight of each component, and then of any noise
    statistics: Any  # the family's sufficient statistics
    log_likelihood: float  # of the model, less any terms that no parameter changes

    @derived
    def estimate(self) -> F:
        """The family fitted to the statistics."""
        family = self.model.family
        assert isinstance(family, LearnsByEM)
        return family.estimate(self.weight[: len(self.model.prior)], self.statistics)

    def suits_float32(self) -> bool:
        """Return whether float32 sums are accurate enough for the fitted family."""
        try:
            return self.estimate.suits_float32
        except CollapseError:  # rounding may have caused it
            return False


def expect(source: Source, model: Model[F], labels_alone: bool = False) -> Expectation[F]:
    """Sum the rows' sufficient statistics under their posteriors.

    Any labels act as one more density. They give a component or -1 for each row, or else a
    log-weight for each row and component. With `labels_alone`, the family's own density is left
    out. If the sums lost digits, they are taken again, about their means and in float64.
    """
    family = model.family
    assert isinstance(family, LearnsByEM)
    k = len(model.prior)
    kernels = model.kernels(source)
    origins = family.origins
    cost, result_size = family.accumulation_cost(source, k)
    for _ in range(_MOST_PASSES):
        is_float32 = kernels is float32
        if is_float32:
            origins = origins.astype(np.float32)
        if not labels_alone:
            # Build the kernels' tables now, before several threads race to do so.
            family.shared_densities(kernels, source.is_sparse)
        sums = source.map_reduce(
            _block_sums,
            model,
            origins,
            is_float32,
            labels_alone,
            cost=cost,
            result_size=result_size,
            merge=_BlockSums.add,
        )
        if not isfinite(sums.log_likelihood):
            raise TooLargeError
        statistics, origins, reach = family.collect(sums.weight[:k], sums.totals, origins)
        expectation = Expectation(model, sums.weight, statistics, sums.log_likelihood)
        if reach <= _LONGEST_REACH[kernels] and (not is_float32 or expectation.suits_float32()):
            break
        kernels = float64
    return expectation


def maximise(expectation: Expectation[F]) -> Model[F]:
    """Return the model fitted to an E-step's statistics. A fixed prior is kept."""
    model = expectation.model
    weight = expectation.weight
    prior = model.prior if model.least_prior is None else weight / weight.sum() + model.least_prior
    return model.with_shares(expectation.estimate, prior)


@dataclass(slots=True)
class _BlockSums:
    """What an E-step has summed over some rows."""

    log_likelihood: float
    weight: Array
    totals: Totals

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, other: "_BlockSums") -> "_BlockSums":
        """Add the sums of other rows in place, and return self."""
        self.log_likelihood += other.log_likelihood
        self.weight += other.weight
        for tables, other_tables in zip(self.totals, other.totals, strict=True):
            for table, other_table in zip(tables, other_tables, strict=True):
                table += other_table
        return self


def _block_sums(
    block: Block, model: Model[Distribution], origins: object, is_float32: bool, labels_alone: bool
) -> _BlockSums:
    """Run the E-step on one block.

    The kernel hands each tile's posteriors to the accumulators while they are in cache.
    """
    assert isinstance(model.family, LearnsByEM)
    kernels = float32 if is_float32 else float64
    k = len(model.prior)
    sums = []
    for rows, family in model.family.pieces(block):
        assert isinstance(family, Distribution)
        densities, inputs = _densities_and_inputs(
            rows, None if labels_alone else family, kernels, k
        )
        scorer = model.scorer(kernels, densities)
        pairs = family.accumulators(kernels, rows.X, k, origins)
        accumulators = [accumulator for accumulator, _ in pairs]
        values = [matrix for _, matrix in pairs]
        log_likelihood, weight, n_impossible = scorer.expect(
            inputs, rows.weights, accumulators, values
        )
        if n_impossible and rows.labels is None:  # a classifier has its prior to fall back on
            cause = family.impossible_row_message
            raise TooLargeError(cause) if cause else TooLargeError()
        totals = family.totals(accumulators, weight[:k], origins)
        sums.append(_BlockSums(log_likelihood, weight, totals))
    return sums[0] if len(sums) == 1 else _BlockSums.add(*sums)


def _densities_and_inputs(
    rows: Block, family: Distribution | None, kernels: Kernels, k: int
) -> tuple[list[Density], tuple[Rows, ...]]:
    """Return the densities of any family and of any labels, and the matrix that each reads."""
    densities = family.shared_densities(kernels, rows.is_sparse) if family else []
    inputs = family.inputs(rows.X) if family else ()
    if not isinstance(inputs, tuple):
        inputs = (inputs,) * len(densities)
    if rows.labels is None:
        return densities, inputs
    labels = rows.labels[:]
    label_density = kernels.KnownLabels(k) if labels.ndim == 1 else kernels.GivenScores(k)
    return [*densities, label_density], (*inputs, labels.reshape(rows.n_rows, -1))
