"""Rows that this process can read, in memory or on disk: the plain kind of `Source`."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import Any, TypeVar

import numpy as np

from .._kernels.encoding import code_frequencies
from .._types import Array, DType, Rows, is_sparse
from .costs import LARGEST_BLOCK, LONGEST_BLOCK_COST, ONE_BLOCK_COST, block_length
from .memo import Memo
from .threads import ordered_reduce, thread_count

Result = TypeVar("Result")
Merge = Callable[[Result, Result], Result]

_READ_IN_PLACE = tuple(map(np.dtype, ["f8", "f4", "i8"]))  # so a long block takes no memory


def sampled_ranks(n: int, count: int, random: np.random.RandomState) -> Array:
    """Distinct and sorted. RandomState's own way would shuffle all n."""
    if n <= count:
        return np.arange(n)
    return np.sort(np.random.default_rng(random.randint(2**31)).choice(n, count, replace=False))


@dataclass(slots=True, eq=False)
class Block:
    X: Rows
    weights: Array | None = None
    labels: Array | None = None
    n_threads: int | None = None
    memo: Memo = field(default_factory=Memo)
    position: int = 0  # among the partitions of a larger source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    @property
    def size(self) -> int:
        return self.X.size

    @property
    def dtype(self) -> DType:
        return self.X.dtype

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.X)

    @property
    def total_weight(self) -> float:
        return self.n_rows if self.weights is None else float(self.weights.sum())

    @property
    def n_weighted_rows(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def label_weights(self, n_labels: int) -> Array:
        """In runs, because `bincount` makes a wider copy of the labels."""
        labels, weights, totals = self.labels, self.weights, np.zeros(n_labels)
        assert labels is not None
        if weights is None:
            count = partial(code_frequencies, size=n_labels)
            column = Block(labels[:, None], n_threads=self.n_threads)
            return totals + column.fill(count, cost=0.5)
        for run in (slice(at, at + 2**18) for at in range(0, len(labels), 2**18)):
            totals += np.bincount(labels[run], weights[run], n_labels)
        return totals

    def __sizeof__(self) -> int:
        """Dask goes by this, when it decides whether to move rows or a task."""
        return self.X.size * self.X.dtype.itemsize

    def bare(self) -> "Block":
        """Its rows and weights, for what its memo keeps."""
        return Block(self.X, self.weights, None, self.n_threads)

    def with_unit_weights(self) -> tuple["Block", float]:
        if self.weights is None:
            return self, 1.0
        unit = float(self.weights.max())
        return replace(self, weights=self.weights / unit), unit

    def subset(self, rows: Array) -> "Block":
        """A copy of the rows that are listed, or marked."""
        return self.block(np.flatnonzero(rows) if rows.dtype == bool else rows, self.n_threads)

    def weighted_rows(self, ranks: Array) -> Array:
        """Rows, from their ranks among those of positive weight."""
        weights = self.weights
        return ranks if weights is None else self.kept(np.nonzero, weights.nonzero)[0][ranks]

    def keeps(self, key: Hashable) -> bool:
        entry = self.memo.entries.get(key)
        return entry is not None and entry[0] is self.X and entry[1] is self.weights

    def kept(self, key: Hashable, build: Callable[[], Result]) -> Result:
        """Something that follows from the rows and their weights. It is built once, under the
        type or function that makes it."""
        if not self.keeps(key):
            self.memo.entries[key] = self.X, self.weights, build()
        return self.memo.entries[key][2]

    def pick(self, ranks: Array) -> "Block":
        return self.subset(self.weighted_rows(ranks))

    def sample(self, count: int, random: np.random.RandomState) -> "Block":
        return self.pick(sampled_ranks(self.n_weighted_rows, count, random))

    def mapped(self, function: Callable[["Block"], "Block"]) -> "Block":
        return function(self)

    def apply(
        self, function: Callable[..., Result], *parameters: Any, merge: Merge[Result] = operator.add
    ) -> Result:
        return function(self, *parameters)

    def if_whole(self, function: Callable[..., Result], *parameters: Any) -> Result:
        return function(self, *parameters)

    def block(self, rows: slice | Array, n_threads: int | None = 1) -> "Block":
        X: Any = self.X
        # `take` is the quicker, but of other arrays it would first make a whole copy.
        is_plain = type(X) is np.ndarray and X.flags.c_contiguous and X.flags.aligned
        return Block(
            X.take(rows, 0) if is_plain and type(rows) is np.ndarray else X[rows],
            None if self.weights is None else self.weights[rows],
            None if self.labels is None else self.labels[rows],
            n_threads,
        )

    def take(self, rows: Array) -> Array:
        """A dense copy of a few rows."""
        X: Any = self.X
        return X.take_dense(rows) if self.is_sparse else np.asarray(X[rows])

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: Any,
        cost: float,
        result_size: int = 0,
        merge: Merge[Result] = operator.add,
        exact: bool = False,
        streams: bool = False,
        beside: Sequence[Array] = (),
    ) -> Result:
        """Merge `function(block, *beside, *parameters)`, where `beside` is cut as the rows are.

        Blocks are made long enough that a result is cheap to merge; if they are then few, each
        is given several threads. A merge that is `exact` does not round, so its blocks may be cut
        to suit the threads. A function that `streams` reads rows so fast that it needs long ones.
        """
        total, size = self.n_rows * cost, 0 if self.is_sparse else self.X.size
        if streams and isinstance(self.X, np.ndarray) and self.X.dtype in _READ_IN_PLACE:
            size //= 4
        if total < ONE_BLOCK_COST and size <= LARGEST_BLOCK:
            return function(self, *beside, *parameters)
        n_threads = thread_count(self.n_threads)
        length = block_length(self.n_rows, total, size, result_size, n_threads if exact else None)
        runs = [slice(start, start + length) for start in range(0, self.n_rows, length)]
        share = ceil(n_threads / len(runs))
        return ordered_reduce(
            lambda run: function(self.block(run, share), *(it[run] for it in beside), *parameters),
            runs,
            merge,
            n_threads,
        )

    def fill(self, function: Callable[..., Any], *arrays: Array, cost: float) -> Any:
        """Call `function(X, *arrays)` on each block's share. Adds up what it returns, if any."""
        is_brief = self.n_rows * cost < 2 * LONGEST_BLOCK_COST and self.X.size <= LARGEST_BLOCK
        if self.n_threads == 1 and is_brief:
            return function(self.X, *arrays)
        return self.map_reduce(
            lambda block, *parts: function(block.X, *parts),
            cost=cost,
            merge=lambda total, more: more if total is None else total + more,
            exact=True,
            beside=arrays,
        )


def joined(parts: list[Block], n_threads: int | None) -> Block:
    """One block with the rows of several."""
    X, labels = ([getattr(part, name) for part in parts] for name in ("X", "labels"))
    weights = [np.ones(part.n_rows) if part.weights is None else part.weights for part in parts]
    return Block(
        np.concatenate(X) if isinstance(X[0], np.ndarray) else type(X[0]).joined(X),
        np.concatenate(weights) if any(part.weights is not None for part in parts) else None,
        None if labels[0] is None else np.concatenate(labels),
        n_threads,
    )
