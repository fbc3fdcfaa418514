"""The plain kind of `Source`: rows that this process can read, in memory or on disk.

A pass cuts a `Block` into shorter ones, runs a function on each on the pool's threads, and merges
the results in order. So the answer does not depend on the number of threads.
"""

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

# The kernels read these dtypes without a copy, so a long block takes no extra memory.
_READ_IN_PLACE = tuple(map(np.dtype, ["f8", "f4", "i8"]))
# `bincount` makes a wider copy of the labels. Taking this many at a time keeps it to 2 MiB.
_LABELS_AT_A_TIME = 2**18


def sampled_ranks(n: int, count: int, random: np.random.RandomState) -> Array:
    """Return `count` distinct random integers under n, sorted, or all n if that is no more."""
    if n <= count:
        return np.arange(n)
    # `RandomState.choice` would shuffle all n, which a `Generator` avoids.
    generator = np.random.default_rng(random.randint(2**31))
    return np.sort(generator.choice(n, count, replace=False))


@dataclass(slots=True, eq=False)
class Block:
    """Rows with any weights and labels. `Source` documents the methods that it requires."""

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
        """Return the total weight of the rows that have each label."""
        labels = self.labels
        assert labels is not None
        totals = np.zeros(n_labels)
        if self.weights is None:
            count = partial(code_frequencies, size=n_labels)
            column = Block(labels[:, None], n_threads=self.n_threads)
            return totals + column.fill(count, cost=0.5)
        for start in range(0, len(labels), _LABELS_AT_A_TIME):
            rows = slice(start, start + _LABELS_AT_A_TIME)
            totals += np.bincount(labels[rows], self.weights[rows], n_labels)
        return totals

    def __sizeof__(self) -> int:
        """Return the rows' size in bytes, by which Dask decides whether to move rows or a task."""
        return self.X.size * self.X.dtype.itemsize

    def bare(self) -> "Block":
        """Return the block without its labels and memo, so that a value in the memo can hold it."""
        return Block(self.X, self.weights, None, self.n_threads)

    def with_unit_weights(self) -> tuple["Block", float]:
        if self.weights is None:
            return self, 1.0
        unit = float(self.weights.max())
        return replace(self, weights=self.weights / unit), unit

    def subset(self, rows: Array) -> "Block":
        """Return a copy of some rows, given their indices or a mask."""
        return self.block(np.flatnonzero(rows) if rows.dtype == bool else rows, self.n_threads)

    def weighted_rows(self, ranks: Array) -> Array:
        """Return the indices of rows, given their ranks among the rows of positive weight."""
        if self.weights is None:
            return ranks
        (indices,) = self.kept(np.nonzero, self.weights.nonzero)
        return indices[ranks]

    def keeps(self, key: Hashable) -> bool:
        """Return whether the memo has a value under `key` for these very rows and weights."""
        entry = self.memo.entries.get(key)
        return entry is not None and entry[0] is self.X and entry[1] is self.weights

    def kept(self, key: Hashable, build: Callable[[], Result]) -> Result:
        """Return a value that follows from the rows and their weights, building it only once.

        By convention, `key` is the type or function that makes the value.
        """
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
        self,
        function: Callable[..., Result],
        *parameters: object,
        merge: Merge[Result] = operator.add,
    ) -> Result:
        return function(self, *parameters)

    def if_whole(self, function: Callable[..., Result], *parameters: object) -> Result:
        return function(self, *parameters)

    def block(self, rows: slice | Array, n_threads: int | None = 1) -> "Block":
        """Return a block of some of the rows, with an empty memo."""
        X = self.X
        # `take` is quicker than indexing, but would first copy an array of any other layout whole.
        if (
            type(rows) is np.ndarray
            and type(X) is np.ndarray
            and X.flags.c_contiguous
            and X.flags.aligned
        ):
            X = X.take(rows, 0)
        else:
            X = X[rows]
        weights = None if self.weights is None else self.weights[rows]
        labels = None if self.labels is None else self.labels[rows]
        return Block(X, weights, labels, n_threads)

    def take(self, rows: Array) -> Array:
        """Return a dense copy of a few rows."""
        X: Any = self.X
        return X.take_dense(rows) if self.is_sparse else np.asarray(X[rows])

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: object,
        cost: float,
        result_size: int = 0,
        merge: Merge[Result] = operator.add,
        exact: bool = False,
        streams: bool = False,
        beside: Sequence[Array] = (),
    ) -> Result:
        """Merge the results of `function(block, *beside, *parameters)` over short blocks, in order.

        The arrays in `beside` are cut as the rows are. `cost` is that of one row, and a result has
        `result_size` numbers. Blocks are made long enough that a result is cheap to merge; if they
        are then few, each is given several threads. A merge that is `exact` does not round, so its
        blocks may be cut to suit the threads. A function that `streams` reads rows so fast that it
        needs long blocks.
        """
        total_cost = self.n_rows * cost
        n_values = 0 if self.is_sparse else self.X.size
        if streams and isinstance(self.X, np.ndarray) and self.X.dtype in _READ_IN_PLACE:
            n_values //= 4  # which allows blocks four times as large
        if total_cost < ONE_BLOCK_COST and n_values <= LARGEST_BLOCK:
            return function(self, *beside, *parameters)
        n_threads = thread_count(self.n_threads)
        length = block_length(
            self.n_rows, total_cost, n_values, result_size, n_threads if exact else None
        )
        slices = [slice(start, start + length) for start in range(0, self.n_rows, length)]
        threads_per_block = ceil(n_threads / len(slices))

        def run_block(rows: slice) -> Result:
            block = self.block(rows, threads_per_block)
            return function(block, *(array[rows] for array in beside), *parameters)

        return ordered_reduce(run_block, slices, merge, n_threads)

    def fill(self, function: Callable[..., Result], *arrays: Array, cost: float) -> Result:
        """Call `function(X, *arrays)` on each block's rows of X and of the arrays.

        The function usually writes into the arrays. Returns the sum of its results, if it has any.
        """
        is_brief = self.n_rows * cost < 2 * LONGEST_BLOCK_COST and self.X.size <= LARGEST_BLOCK
        if self.n_threads == 1 and is_brief:
            return function(self.X, *arrays)

        def fill_block(block: "Block", *parts: Array) -> Result:
            return function(block.X, *parts)

        return self.map_reduce(fill_block, cost=cost, merge=_add_if_any, exact=True, beside=arrays)


def _add_if_any(total: Any, more: Result) -> Result:
    """Add two results, unless the function that gave them returns None."""
    return more if total is None else total + more


def joined(parts: list[Block], n_threads: int | None) -> Block:
    """Return one block that has the rows of all the parts, in order."""
    matrices: list[Any] = [part.X for part in parts]
    is_array = isinstance(matrices[0], np.ndarray)
    X = np.concatenate(matrices) if is_array else type(matrices[0]).joined(matrices)
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(part.n_rows) if part.weights is None else part.weights for part in parts]
        )
    labels = None
    if parts[0].labels is not None:
        labels = np.concatenate([part.labels for part in parts])
    return Block(X, weights, labels, n_threads)
