"""Count each class's weight in the cells of a scorecard's terms, as observed and as expected.

The expected counts weigh each row by its posterior, which is the E-step of a mixture. So the tables
are wrapped as a `Distribution`, and the package's one E-step makes the pass over the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._em.steps import expect
from .._families.capabilities import LearnsByEM
from .._families.distribution import Accumulators, Collected, Distribution, Totals
from .._families.model import Model
from .._kernels import Density, Kernels, float64
from .._parallel import Block, Source
from .._record import Record, derived
from .._types import Array, Rows, Shaped

# The cost of setting up a block, as if its result had so many more values. It is a heuristic that
# keeps blocks from being very short.
_BLOCK_OVERHEAD = 10_000


def width_for(n_classes: int) -> int:
    """Return the number of scores in a cell. Of two classes, the first always scores 0."""
    return 1 if n_classes == 2 else n_classes


class CellLayout(Record):
    """Where each term's cells lie in one table of shape (n_cells, width), term after term."""

    axis_sizes: Array  # each axis' number of bins
    term_axes: Array  # of shape (n_terms, 2). A term of one column names its axis twice.

    @derived
    def kernel(self) -> float64.CellGrid:
        """The same layout, as the kernels take it."""
        return float64.CellGrid(self.axis_sizes, self.term_axes)

    @derived
    def shapes(self) -> Array:
        """Each term's numbers of first and second bins. A term of one column has 1 first bin."""
        first, second = self.term_axes.T
        n_first_bins = np.where(first == second, 1, self.axis_sizes[first])
        return np.column_stack([n_first_bins, self.axis_sizes[second]])

    @derived
    def ends(self) -> Array:
        """The position just after each term's last cell."""
        return np.cumsum(self.shapes.prod(axis=1))

    def by_term(self, table: Array) -> list[Array]:
        """Split a table into a view for each term, of shape (first bins, second bins, width)."""
        pieces = zip(np.split(table, self.ends[:-1]), self.shapes.tolist(), strict=True)
        return [piece.reshape(*shape, -1) for piece, shape in pieces]


class CellModel(Distribution, LearnsByEM[list[Array], None]):
    """Scores rows of bins by a table, and sums their posteriors by cell.

    The cells that are `counted` may differ from those that score, as in the search for pairs.
    """

    n_classes: int
    layout: CellLayout
    table: Array
    counted: CellLayout
    with_variances: bool  # whether the counts' variances are summed too

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.CellScores(self.layout.kernel, self.table, self.n_classes)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        return [(kernels.CellSums(self.counted.kernel, k, self.with_variances), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        """Return the counts, and perhaps their variances, without the kernel's padding."""
        width = width_for(self.n_classes)
        return Collected([np.ascontiguousarray(sums[:, :width]) for sums in totals[0]])

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        """Estimate the cost of a row, and the size of a block's totals."""
        n_tables = 2 if self.with_variances else 1
        n_cells_visited = len(self.layout.term_axes) + n_tables * len(self.counted.term_axes)
        row_cost = n_cells_visited * (0.5 + k / 10) + 2 * k
        n_sums = n_tables * int(self.counted.ends[-1]) * width_for(k)
        return row_cost, n_sums // 2 + _BLOCK_OVERHEAD


class BinnedRows(NamedTuple):
    """Training rows that hold a bin for each axis, with and without their labels."""

    labelled: Source
    unlabelled: Source
    class_count: Array

    @staticmethod
    def of(labelled: Source, n_classes: int) -> "BinnedRows":
        unlabelled = labelled.mapped(_without_labels)
        return BinnedRows(labelled, unlabelled, labelled.apply(_class_count, n_classes))

    @property
    def prior(self) -> Array:
        return self.class_count / self.class_count.sum()

    def observed_counts(self, layout: CellLayout) -> Array:
        """Return each class's weight in each cell, of shape (n_cells, width)."""
        n_classes = len(self.class_count)
        family = CellModel(n_classes, layout, np.empty(0), counted=layout, with_variances=False)
        model = Model(family, np.ones(n_classes))
        return expect(self.labelled, model, labels_alone=True).statistics[0]

    def counts_of_both_classes(self, layout: CellLayout) -> Array:
        """Return the weights of two classes in each cell, of shape (n_cells, 2)."""
        swapped = self._replace(labelled=self.labelled.mapped(_with_swapped_labels))
        return np.hstack([swapped.observed_counts(layout), self.observed_counts(layout)])

    def expected_counts(
        self, layout: CellLayout, table: Array, counted: CellLayout, with_variances: bool
    ) -> tuple[float, list[Array]]:
        """Score the rows by `table`, and sum their posteriors in the cells of `counted`.

        Returns Σ log Σ_c exp(score_c) over the rows, and a list of the expected counts and, if
        asked for, their variances. Each of those has the shape (n_counted_cells, width).
        """
        family = CellModel(len(self.class_count), layout, table, counted, with_variances)
        expectation = expect(self.unlabelled, Model(family, self.prior))
        return expectation.log_likelihood, expectation.statistics


def _without_labels(block: Block) -> Block:
    return replace(block, labels=None)


def _with_swapped_labels(block: Block) -> Block:
    assert block.labels is not None
    return replace(block, labels=1 - block.labels)


def _class_count(block: Block, n_classes: int) -> Array:
    return block.label_weights(n_classes)
