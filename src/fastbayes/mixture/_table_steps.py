"""EM for a mixture over a table's columns."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.schema import Schema
from .._data.table_encoding import Parts
from .._families.categorical import LevelCounts
from .._families.column_groups import GaussianColumns, Smoothing
from .._families.model import Model
from .._families.moments import Moments, ratio
from .._families.table import TableComponents
from .._families.table_statistics import Part, TableStatistics, terms
from .._kernels import float64
from .._parallel import Block, Source, row_cost
from .._types import Array

if TYPE_CHECKING:
    from .._kernels.vector import Scorer

Mixed = Model[TableComponents]

_SAMPLED_ROWS, _ROWS_IN_A_START, _ROWS_IN_A_TRUE_SPIKE = 2000, 256, 30


class Expected(NamedTuple):
    """The sums of an E-step: for each group, what its accumulator gives."""

    log_likelihood: float
    weight: Array
    sums: list[tuple[Array, ...]]

    def merge(self, other: "Expected") -> "Expected":
        pairs = zip(self.sums, other.sums, strict=True)
        sums = [tuple(map(np.add, mine, theirs)) for mine, theirs in pairs]
        return Expected(
            self.log_likelihood + other.log_likelihood, self.weight + other.weight, sums
        )


class TableSteps:
    covariance_type = "diag"

    def __init__(
        self, source: Source, schema: Schema, smoothing: Smoothing, random: np.random.RandomState
    ) -> None:
        self.source, self.schema, self.random = source, schema, random
        self.total_weight = source.total_weight
        self.overall = TableStatistics.of(source, 1, schema)
        self.sample = source.sample(_SAMPLED_ROWS, random)
        assert isinstance(self.sample.X, Parts)
        steps = tuple(map(least_steps, self.sample.X.matrices))
        self.smoothing = replace(smoothing, steps=steps)

    def start(self, k: int) -> Mixed:
        """From random responsibilities, in which one random row is half of each component.

        If all rows weighed alike, the components would be equal to within 1 / √n, and EM would
        stall there.
        """
        rows = self.sample.sample(_ROWS_IN_A_START, self.random)
        n = rows.n_rows
        shares = self.random.dirichlet(np.ones(k), n) * k / n
        shares[self.random.choice(n, k, replace=k > n), np.arange(k)] += 1
        weights = shares.sum(axis=1)
        rows = replace(rows, weights=weights * self.total_weight / weights.sum())
        scorer = float64.Scorer([float64.GivenScores(k)], np.zeros(k))
        return self._maximise(_expect(self.overall, rows, scorer, np.log(shares + 1e-300)))

    def step(self, model: Mixed) -> tuple[Mixed, float]:
        """The log-likelihood leaves out the terms that no parameter changes."""
        k = len(model.prior)
        model.scorer(float64, False)  # built before threads race to
        expected = self.source.map_reduce(
            partial(_block_expected, self.overall),
            model,
            cost=2 * row_cost(self.source, max(k, 8), 2),
            result_size=k * sum(map(len, self.schema.levels)) + 500 * len(self.schema.groups),
            merge=Expected.merge,
        )
        if not np.isfinite(expected.log_likelihood):
            raise ValueError("A row of X has density 0 in every component. Check its family.")
        return self._maximise(expected), expected.log_likelihood / self.total_weight

    def _maximise(self, expected: Expected) -> Mixed:
        weight, parts = expected.weight, []
        for whole, sums in zip(self.overall.parts, expected.sums, strict=True):
            parts.append(
                _part(whole, *sums) if sums else whole.regrouped(np.arange(1), len(weight))
            )
        statistics = TableStatistics(self.schema, len(weight), tuple(parts))
        return Model(TableComponents(statistics, self.smoothing), weight / weight.sum() + 1e-300)

    def collapsed(self, model: Mixed) -> bool:
        """A spike on a value that many rows share, such as 0, is part of the data."""
        n_rows = model.prior[:, None] * max(self.total_weight, self.source.n_weighted_rows)
        if n_rows.min() < 2:
            return True
        gaussians = (group for group in model.family.groups if isinstance(group, GaussianColumns))
        floor = self.smoothing.var_smoothing
        return any(
            (
                group.used
                & (n_rows < _ROWS_IN_A_TRUE_SPIKE)
                & (group.variances <= floor * group.overall.variance)
            ).any()
            for group in gaussians
        )


def least_steps(x: Array) -> Array:
    """The least difference between two values of each column, or 0."""
    steps = np.diff(np.sort(x.astype(np.float64), axis=0), axis=0)
    least = np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)


def _part(whole: Part, *sums: Array) -> Part:
    if isinstance(whole, LevelCounts):
        return LevelCounts(whole.sizes, sums[0])
    first, second, weight = sums
    shift = ratio(first, weight)
    return Moments(weight, whole.mean + shift, np.maximum(second - shift * first, 0))


def _block_expected(overall: TableStatistics, block: Block, model: Mixed) -> Expected:
    return _expect(overall, block, model.scorer(float64, False), model.family.inputs(block.X))


def _expect(overall: TableStatistics, block: Block, scorer: "Scorer", inputs: Any) -> Expected:
    """Numbers are summed about their overall means."""
    assert isinstance(block.X, Parts)
    k = scorer.n_components
    accumulators: list[Any] = []
    values = []
    for group, whole, x in zip(overall.schema.groups, overall.parts, block.X.matrices, strict=True):
        if isinstance(whole, LevelCounts):
            accumulators.append(float64.LevelSums(whole.sizes, k))
        elif width := whole.mean.shape[1]:
            accumulators.append(float64.GappyScatter(np.broadcast_to(whole.mean, (k, width))))
            x = terms(group, x)
            x = x if x.size else np.full((len(x), width), np.nan)
        else:  # a family of the user's that has had no value
            accumulators.append(None)
            continue
        values.append(x)
    used = [accumulator for accumulator in accumulators if accumulator is not None]
    log_likelihood, weight = scorer.expect(inputs, block.weights, used, values)
    return Expected(
        log_likelihood, weight, [each.totals() if each else () for each in accumulators]
    )
