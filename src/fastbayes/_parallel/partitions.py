"""A source whose rows are partitions on Dask's workers. Each partition is a block."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, DType
from .block import Block, Merge, Result, joined, sampled_ranks
from .tasks import computed, constant, persisted, task, tree_reduce


class Weights(NamedTuple):
    """Those of one partition."""

    n_rows: int
    n_weighted_rows: int
    total: float
    largest: float | None  # None where each is 1

    @staticmethod
    def of(n_rows: int, weights: Array | None) -> "Weights":
        if weights is None:
            return Weights(n_rows, n_rows, n_rows, None)
        return Weights(n_rows, int(np.count_nonzero(weights)), weights.sum(), weights.max())


class Outline(NamedTuple):
    """What one partition's rows show of them all."""

    n_columns: int
    row_size: Fraction
    dtype: DType
    is_sparse: bool

    @staticmethod
    def of(part: Block) -> "Outline":
        return Outline(part.n_columns, Fraction(part.size, part.n_rows), part.dtype, part.is_sparse)


@dataclass(frozen=True)
class Partitions:
    parts: Sequence[Any]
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
        parts: list[Any],
        summaries: list[Weights],
        n_threads: int | None,
        keep: bool,
        outline: Outline | None = None,
    ) -> "Partitions":
        parts, n = persisted(parts) if keep else parts, sum(it.n_rows for it in summaries)
        d, row_size, dtype, is_sparse = outline or computed([task(Outline.of, parts[0])])[0][0]
        size = int(n * row_size)
        return Partitions(parts, summaries, keep, n_threads, n, d, size, dtype, is_sparse)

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
        unit = max(1.0 if it.largest is None else float(it.largest) for it in self.summaries)
        return self if unit == 1 else self.mapped(partial(_divided, unit)), unit

    def mapped(self, function: Callable[[Block], Block]) -> "Partitions":
        parts = [task(function, part) for part in self.parts]
        parts = persisted(parts) if self.is_kept else parts
        (weights,) = computed(task(_summary, part) for part in parts)
        return Partitions.of(parts, weights, self.n_threads, self.is_kept)

    def subset(self, rows: Array) -> Block:
        return self._gather(Block.subset, rows, [it.n_rows for it in self.summaries])

    def pick(self, ranks: Array) -> Block:
        return self._gather(Block.pick, ranks, [it.n_weighted_rows for it in self.summaries])

    def sample(self, count: int, random: np.random.RandomState) -> Block:
        return self.pick(sampled_ranks(self.n_weighted_rows, count, random))

    def if_whole(self, function: Callable[..., Any], *parameters: Any) -> None:
        return None

    def _gather(self, method: Callable[..., Block], rows: Array, sizes: list[int]) -> Block:
        order, starts = np.argsort(rows, kind="stable"), np.cumsum([0, *sizes[:-1]])
        runs = np.split(rows[order], np.searchsorted(rows[order], starts[1:]))
        asked = zip(self.parts, runs, starts, strict=True)
        (pieces,) = computed(task(method, it, run - at) for it, run, at in asked if len(run))
        return joined(pieces, self.n_threads).subset(np.argsort(order))

    def apply(
        self, function: Callable[..., Result], *parameters: Any, merge: Merge[Result] = operator.add
    ) -> Result:
        call = constant((function, parameters))
        return tree_reduce(merge, [task(_apply, call, part) for part in self.parts])

    def map_reduce(
        self, function: Callable[..., Result], *parameters: Any, **options: Any
    ) -> Result:
        merge = options.get("merge", operator.add)
        return self.apply(partial(Block.map_reduce, **options), function, *parameters, merge=merge)


def _apply(call: tuple[Callable[..., Result], tuple[Any, ...]], part: Block) -> Result:
    function, parameters = call
    return function(part, *parameters)


def _summary(part: Block) -> Weights:
    return Weights.of(part.n_rows, part.weights)


def _divided(unit: float, part: Block) -> Block:
    weights = np.ones(part.n_rows) if part.weights is None else part.weights
    return replace(part, weights=weights / unit)
