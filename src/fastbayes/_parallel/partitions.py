"""A `Source` whose rows are partitions on Dask's workers.

Each partition is a task whose result is a `Block`. A pass runs on each block where it is, and the
results are merged in a tree.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._types import Array, DType
from .block import Block, Merge, Result, joined, sampled_ranks
from .tasks import computed, constant, persisted, task, tree_reduce

if TYPE_CHECKING:
    from dask.delayed import Delayed


class Weights(NamedTuple):
    """A summary of one partition's weights."""

    n_rows: int
    n_weighted_rows: int
    total: float
    largest: float | None  # None if the rows have no weights, so that each counts as 1

    @staticmethod
    def of(n_rows: int, weights: Array | None) -> "Weights":
        if weights is None:
            return Weights(n_rows, n_rows, n_rows, None)
        return Weights(n_rows, int(np.count_nonzero(weights)), weights.sum(), weights.max())


class Outline(NamedTuple):
    """The form of the rows, as one partition shows it. `row_size` is stored values for each row."""

    n_columns: int
    row_size: Fraction
    dtype: DType
    is_sparse: bool

    @staticmethod
    def of(part: Block) -> "Outline":
        return Outline(part.n_columns, Fraction(part.size, part.n_rows), part.dtype, part.is_sparse)


@dataclass(frozen=True)
class Partitions:
    """Rows that are spread over Dask's workers. `Source` documents the methods."""

    parts: "Sequence[Delayed]"
    summaries: Sequence[Weights]
    is_kept: bool  # whether the parts stay in memory, or are computed anew for each pass
    n_threads: int | None
    n_rows: int
    n_columns: int
    size: int
    dtype: DType
    is_sparse: bool

    @staticmethod
    def of(
        parts: "list[Delayed]",
        summaries: list[Weights],
        n_threads: int | None,
        keep: bool,
        outline: Outline | None = None,
    ) -> "Partitions":
        """Build the source. With `keep`, the parts stay in the workers' memory.

        Without an `outline`, the first part is computed to find it.
        """
        if keep:
            parts = persisted(parts)
        if outline is None:
            outline = computed([task(Outline.of, parts[0])])[0][0]
        n_columns, row_size, dtype, is_sparse = outline
        n_rows = sum(summary.n_rows for summary in summaries)
        size = int(n_rows * row_size)
        return Partitions(
            parts, summaries, keep, n_threads, n_rows, n_columns, size, dtype, is_sparse
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, self.n_columns

    @property
    def total_weight(self) -> float:
        return float(sum(summary.total for summary in self.summaries))

    @property
    def n_weighted_rows(self) -> int:
        return sum(summary.n_weighted_rows for summary in self.summaries)

    def with_unit_weights(self) -> tuple["Partitions", float]:
        largest_by_part = (summary.largest for summary in self.summaries)
        unit = max(1.0 if largest is None else float(largest) for largest in largest_by_part)
        if unit == 1:
            return self, unit
        return self.mapped(partial(_divided, unit)), unit

    def mapped(self, function: Callable[[Block], Block]) -> "Partitions":
        parts = [task(function, part) for part in self.parts]
        parts = persisted(parts) if self.is_kept else parts
        (weights,) = computed(task(_summary, part) for part in parts)
        return Partitions.of(parts, weights, self.n_threads, self.is_kept)

    def subset(self, rows: Array) -> Block:
        return self._gather(Block.subset, rows, [summary.n_rows for summary in self.summaries])

    def pick(self, ranks: Array) -> Block:
        return self._gather(
            Block.pick, ranks, [summary.n_weighted_rows for summary in self.summaries]
        )

    def sample(self, count: int, random: np.random.RandomState) -> Block:
        return self.pick(sampled_ranks(self.n_weighted_rows, count, random))

    def if_whole(self, function: Callable[..., object], *parameters: object) -> None:
        return None

    def _gather(
        self, method: Callable[[Block, Array], Block], rows: Array, sizes: list[int]
    ) -> Block:
        """Fetch rows from their partitions with `method`, and return them in the order asked for.

        `rows` are numbered across the partitions, each of which has `sizes` of those numbers.
        """
        order = np.argsort(rows, kind="stable")
        sorted_rows = rows[order]
        starts = np.cumsum([0, *sizes[:-1]])
        rows_by_part = np.split(sorted_rows, np.searchsorted(sorted_rows, starts[1:]))
        tasks = [
            task(method, part, part_rows - start)
            for part, part_rows, start in zip(self.parts, rows_by_part, starts, strict=True)
            if len(part_rows)
        ]
        (pieces,) = computed(tasks)
        return joined(pieces, self.n_threads).subset(np.argsort(order))

    def apply(
        self,
        function: Callable[..., Result],
        *parameters: object,
        merge: Merge[Result] = operator.add,
    ) -> Result:
        call = constant((function, parameters))
        return tree_reduce(merge, [task(_apply, call, part) for part in self.parts])

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: object,
        cost: float,
        result_size: int = 0,
        merge: Merge[Result] = operator.add,
        streams: bool = False,
    ) -> Result:
        on_partition = partial(
            Block.map_reduce, cost=cost, result_size=result_size, merge=merge, streams=streams
        )
        return self.apply(on_partition, function, *parameters, merge=merge)


def _apply(call: tuple[Callable[..., Result], tuple[object, ...]], part: Block) -> Result:
    function, parameters = call
    return function(part, *parameters)


def _summary(part: Block) -> Weights:
    return Weights.of(part.n_rows, part.weights)


def _divided(unit: float, part: Block) -> Block:
    """Return a partition with its weights divided by `unit`."""
    weights = np.ones(part.n_rows) if part.weights is None else part.weights
    return replace(part, weights=weights / unit)
