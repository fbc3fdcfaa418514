"""Tables over the cells of some axes, as a family whose statistics are the cells' counts."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._em.steps import expect
from .._families.distribution import Accumulators, Collected, Distribution, Totals
from .._families.model import Model
from .._kernels import Density, Kernels, float64
from .._parallel import Block, Source
from .._record import Record, derived
from .._types import Array, Rows, Shaped

_LEAST_SIZE = 10_000  # what a block's set-up costs, as if it were a result's


def width_for(n_classes: int) -> int:
    """The values in a cell. Of two classes, the first scores 0."""
    return 1 if n_classes == 2 else n_classes


class Grid(Record):
    """The cells of each term in turn. A term has two axes, which are equal if it has one."""

    sizes: Array
    terms: Array

    @derived
    def kernel(self) -> Any:
        return float64.CellGrid(self.sizes, self.terms)

    @derived
    def shapes(self) -> Array:
        first, second = self.terms.T
        return np.column_stack(
            [np.where(first == second, 1, self.sizes[first]), self.sizes[second]]
        )

    @derived
    def ends(self) -> Array:
        return np.cumsum(self.shapes.prod(axis=1))

    def by_term(self, table: Array) -> list[Array]:
        """Views, by first bin, second bin and class."""
        parts = zip(np.split(table, self.ends[:-1]), self.shapes.tolist(), strict=True)
        return [part.reshape(*shape, -1) for part, shape in parts]


class CellModel(Distribution):
    """Its rows hold a bin for each axis. It scores by one grid, and may count by another."""

    n_classes: int
    grid: Grid
    table: Array
    counted: Grid
    with_variances: bool

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.CellScores(self.grid.kernel, self.table, self.n_classes)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        return [(kernels.CellSums(self.counted.kernel, k, self.with_variances), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        width = width_for(self.n_classes)
        return Collected([np.ascontiguousarray(sums[:, :width]) for sums in totals[0]])

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        n_sums = (1 + self.with_variances) * len(self.counted.terms)
        size = (1 + self.with_variances) * int(self.counted.ends[-1]) * width_for(k)
        return (len(self.grid.terms) + n_sums) * (0.5 + k / 10) + 2 * k, size // 2 + _LEAST_SIZE


class Counting(NamedTuple):
    """Rows of bins, with and without their labels."""

    labelled: Source
    unlabelled: Source
    class_count: Array

    @staticmethod
    def of(labelled: Source, k: int) -> "Counting":
        return Counting(labelled, labelled.mapped(_unlabelled), labelled.apply(_weights, k))

    @property
    def prior(self) -> Array:
        return self.class_count / self.class_count.sum()

    def observed(self, grid: Grid) -> Array:
        """Naive Bayes' counts: each class's weight in each cell."""
        k = len(self.class_count)
        model = Model(CellModel(k, grid, np.empty(0), grid, False), np.ones(k))
        return expect(self.labelled, model, labels_alone=True).statistics[0]

    def expected(
        self, grid: Grid, table: Array, counted: Grid, with_variances: bool
    ) -> tuple[float, list[Array]]:
        """Σ log Σ_c exp(score_c) over the rows; and the counts that the table leads one to expect,
        perhaps with their variances."""
        family = CellModel(len(self.class_count), grid, table, counted, with_variances)
        found = expect(self.unlabelled, Model(family, self.prior))
        return found.log_likelihood, found.statistics


def _unlabelled(block: Block) -> Block:
    return replace(block, labels=None)


def _weights(block: Block, k: int) -> Array:
    return block.label_weights(k)
