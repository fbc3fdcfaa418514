"""A source whose rows are partitions on Dask's workers. Each partition is a source in memory."""

import operator
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple
from uuid import uuid4

import dask
import numpy as np

from .._types import Array
from .source import Memo, Result, Source, joined

FAN_IN = 8


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def constant(value: Any) -> Any:
    """One node of the graph, which all tasks share, and which Dask does not look into."""
    return task(getattr, dask.delayed(SimpleNamespace(it=value), uuid4().hex, traverse=False), "it")


def tree_reduce(merge: Callable[[Result, Result], Result], results: list[Any]) -> Result:
    while len(results) > 1:
        groups = (results[at : at + FAN_IN] for at in range(0, len(results), FAN_IN))
        results = [task(partial(_merged, merge), *group) for group in groups]
    return results[0].compute()


def _merged(merge: Callable[[Result, Result], Result], first: Result, *others: Result) -> Result:
    """Some merges work in place, and a task may be run again."""
    return reduce(merge, others, deepcopy(first))


def has_cluster() -> bool:
    return type(getattr(dask.base.get_scheduler(), "__self__", None)).__name__ == "Client"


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


@dataclass(eq=False)
class Partitions(Source):
    """`X` has only the rows' shape, size and dtype."""

    parts: Sequence[Any] = ()
    summaries: Sequence[Weights] = ()
    memos: Sequence[Any] = ()  # for parts that are not kept, and so cannot keep their own

    is_local: ClassVar[bool] = False

    @staticmethod
    def of(
        parts: list[Any], summaries: list[Weights], n_threads: int | None, keep: bool
    ) -> "Partitions":
        parts = list(dask.persist(*parts)) if keep else parts
        outline = task(_outline, parts[0], sum(summary.n_rows for summary in summaries)).compute()
        memos = () if keep else [constant(Memo(lean=True)) for _ in parts]
        return Partitions(
            outline, n_threads=n_threads, parts=parts, summaries=summaries, memos=memos
        )

    @property
    def total_weight(self) -> float:
        return float(sum(summary.total for summary in self.summaries))

    @property
    def n_weighted_rows(self) -> int:
        return sum(summary.n_weighted_rows for summary in self.summaries)

    def with_unit_weights(self) -> tuple[Source, float]:
        unit = max(1.0 if it.largest is None else float(it.largest) for it in self.summaries)
        return self if unit == 1 else self.mapped(partial(_divided, unit)), unit

    def mapped(self, function: Callable[[Source], Source]) -> Source:
        parts = [task(function, part) for part in self.parts]
        parts = parts if self.memos else list(dask.persist(*parts))
        summaries = dask.compute(*(task(_summary, part) for part in parts))
        return Partitions.of(
            parts, [Weights(*it) for it in summaries], self.n_threads, not self.memos
        )

    def subset(self, rows: Array) -> Source:
        return self._gather(Source.subset, rows, [it.n_rows for it in self.summaries])

    def pick(self, ranks: Array) -> Source:
        return self._gather(Source.pick, ranks, [it.n_weighted_rows for it in self.summaries])

    def _gather(self, method: Callable[..., Source], rows: Array, sizes: list[int]) -> Source:
        order, starts = np.argsort(rows, kind="stable"), np.cumsum([0, *sizes[:-1]])
        runs = np.split(rows[order], np.searchsorted(rows[order], starts[1:]))
        asked = zip(self.parts, runs, starts, strict=True)
        pieces = dask.compute(
            *(task(method, part, run - at) for part, run, at in asked if len(run))
        )
        return joined(list(pieces), self.n_threads).subset(np.argsort(order))

    def apply(
        self,
        function: Callable[..., Result],
        *parameters: Any,
        merge: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        call, memos = constant((function, parameters)), self.memos or [None] * len(self.parts)
        pairs = zip(self.parts, memos, strict=True)
        return tree_reduce(merge, [task(_apply, call, part, memo) for part, memo in pairs])

    def map_reduce(
        self, function: Callable[..., Result], *parameters: Any, **options: Any
    ) -> Result:
        merge = options.get("merge", operator.add)
        return self.apply(partial(Source.map_reduce, **options), function, *parameters, merge=merge)


def _apply(call: tuple[Callable[..., Result], tuple[Any, ...]], part: Source, memo: Any) -> Result:
    function, parameters = call
    return function(part if memo is None else replace(part, memo=memo), *parameters)


def _outline(part: Source, n_rows: int) -> Any:
    size, sparse = part.X.size * n_rows // part.n_rows, {"indptr": None} if part.sparse else {}
    return SimpleNamespace(shape=(n_rows, part.n_columns), size=size, dtype=part.X.dtype, **sparse)


def _summary(part: Source) -> Weights:
    return Weights.of(part.n_rows, part.weights)


def _divided(unit: float, part: Source) -> Source:
    return replace(
        part, weights=(np.ones(part.n_rows) if part.weights is None else part.weights) / unit
    )
