"""All that an algorithm sees of its data."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from math import ceil, sqrt
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._types import Array, Rows, is_sparse
from .threads import ordered_reduce, thread_count

Result = TypeVar("Result")

# Costs are rough nanoseconds. They follow from shapes alone, never from a clock or the number
# of threads, because block edges decide how sums round.
DISPATCH_COST = 100e3
ONE_BLOCK_COST = 2 * DISPATCH_COST  # less than this is not worth sharing
EXACT_BLOCK_COST = 2e6
LONGEST_BLOCK_COST = 10e6  # keeps Ctrl-C prompt
LARGEST_BLOCK = 2**20  # in values, which may have to be read from a file or converted
BLOCK_MULTIPLE = 64  # the most rows in a kernel's tile


def row_cost(X: Rows, n_components: int, operations: float = 1) -> float:
    """The cost of a row, given the multiply-adds for each value and component."""
    per_value = 0.3 + n_components * operations / 40
    if is_sparse(X):
        per_value *= 4  # each stored entry is a random access
    return X.size / max(X.shape[0], 1) * per_value + n_components / 3 + 2


def draw_distinct(n: int, count: int, random: np.random.RandomState) -> Array:
    """Sorted. RandomState's own way would shuffle all n."""
    generator = np.random.default_rng(random.randint(2**31))
    return np.sort(generator.choice(n, count, replace=False))


class Memo(dict[Hashable, Any]):
    """What `apply` keeps with some rows between calls. It can be rebuilt, so it never travels."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@dataclass(slots=True, eq=False)
class Source:
    """Rows in memory, with their weights, their labels and any per-row state of an algorithm.

    A block is a source too: a view of some consecutive rows.
    """

    X: Rows
    weights: Array | None = None
    labels: Array | None = None
    n_threads: int | None = None
    state: dict[str, Array] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)
    position: int = 0  # among the partitions of a larger source

    is_local: ClassVar[bool] = True

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @property
    def sparse(self) -> bool:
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
        for run in (slice(at, at + 2**18) for at in range(0, len(labels), 2**18)):
            totals += np.bincount(labels[run], None if weights is None else weights[run], n_labels)
        return totals

    def __sizeof__(self) -> int:
        """Dask goes by this, when it decides whether to move rows or a task."""
        return self.X.size * self.X.dtype.itemsize

    def with_state(self, **arrays: Array) -> "Source":
        X, state = self.X, self.state | arrays
        return Source(X, self.weights, self.labels, self.n_threads, state, self.memo, self.position)

    def with_unit_weights(self) -> tuple["Source", float]:
        """With the largest weight made 1, and that weight. float32 has a narrow range."""
        if self.weights is None:
            return self, 1.0
        unit = float(self.weights.max())
        return replace(self, weights=self.weights / unit), unit

    def subset(self, rows: Array) -> "Source":
        """A copy of the rows that are listed, or marked."""
        return self.block(np.flatnonzero(rows) if rows.dtype == bool else rows, self.n_threads)

    def weighted_rows(self, ranks: Array) -> Array:
        """Rows, from their ranks among those of positive weight."""
        weights = self.weights
        return ranks if weights is None else self.kept("weighted", weights.nonzero)[0][ranks]

    def keeps(self, name: Hashable) -> bool:
        entry = self.memo.get(name)
        return entry is not None and entry[0] is self.X and entry[1] is self.weights

    def kept(self, name: Hashable, build: Callable[[], Result]) -> Result:
        """Something that follows from the rows and their weights. It is built once."""
        if not self.keeps(name):
            self.memo[name] = self.X, self.weights, build()
        return self.memo[name][2]

    def pick(self, ranks: Array) -> "Source":
        """A copy in memory of some rows, by their ranks among those of positive weight."""
        return self.subset(self.weighted_rows(ranks))

    def sample(self, count: int, random: np.random.RandomState) -> "Source":
        """The same for so many random rows, or for them all."""
        n = self.n_weighted_rows
        return self.pick(np.arange(n) if n <= count else draw_distinct(n, count, random))

    def mapped(self, function: Callable[["Source"], "Source"]) -> "Source":
        """With its rows or weights changed, row by row."""
        return function(self)

    def apply(
        self,
        function: Callable[..., Result],
        *parameters: Any,
        merge: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Merge `function(source, *parameters)` over the machines that hold rows: here, one."""
        return function(self, *parameters)

    def block(self, rows: slice | Array, n_threads: int | None = 1) -> "Source":
        X = self.X
        return Source(
            X.take(rows, 0)
            if type(X) is np.ndarray and type(rows) is np.ndarray and X.flags.c_contiguous
            else X[rows],
            None if self.weights is None else self.weights[rows],
            None if self.labels is None else self.labels[rows],
            n_threads,
            {name: values[rows] for name, values in self.state.items()},
        )

    def take(self, rows: Array) -> Array:
        """A dense copy of a few rows."""
        X: Any = self.X
        return X.take_dense(rows) if self.sparse else np.asarray(X[rows])

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: Any,
        cost: float,
        result_size: int = 0,
        merge: Callable[[Result, Result], Result] = operator.add,
        exact: bool = False,
    ) -> Result:
        """Merge `function(block, *parameters)` over all blocks, in order.

        `cost` is that of a row. Blocks are made long enough that a result of `result_size`
        numbers is cheap to merge; if they are then few, each is given several threads. A merge
        that is `exact` does not round, so its blocks may be cut to suit the threads.
        """
        total, size = self.n_rows * cost, 0 if self.sparse else self.X.size
        if total < ONE_BLOCK_COST and size <= LARGEST_BLOCK:
            return function(self, *parameters)
        n_threads = thread_count(self.n_threads)
        # The geometric mean balances the cost of dispatching against that of a ragged end.
        target = max(min(sqrt(total * DISPATCH_COST), LONGEST_BLOCK_COST), 32 * result_size)
        multiple = min(n_threads, ceil(total / DISPATCH_COST)) if exact else 2
        n_blocks = total / (EXACT_BLOCK_COST if exact else target)
        n_blocks = max(n_blocks, size / max(LARGEST_BLOCK, 16 * result_size))
        n_blocks = ceil(n_blocks / multiple) * multiple if exact or n_blocks > 1 else 1
        length = ceil(self.n_rows / n_blocks / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        starts = range(0, self.n_rows, length)
        share = ceil(n_threads / len(starts))
        return ordered_reduce(
            lambda start: function(self.block(slice(start, start + length), share), *parameters),
            starts,
            merge,
            n_threads,
        )

    def fill(self, function: Callable[[Rows, Array], int | None], out: Array, cost: float) -> int:
        """Have `function(X, out)` write the answers for each block. Adds up what it returns."""
        is_brief = self.n_rows * cost < 2 * LONGEST_BLOCK_COST and self.X.size <= LARGEST_BLOCK
        if self.n_threads == 1 and is_brief:
            return function(self.X, out) or 0
        return self.with_state(out=out).map_reduce(
            lambda block: function(block.X, block.state["out"]) or 0, cost=cost, exact=True
        )


def joined(parts: list[Source], n_threads: int | None) -> Source:
    """One source with the rows of several."""
    X, labels = ([getattr(part, name) for part in parts] for name in ("X", "labels"))
    weights = [np.ones(part.n_rows) if part.weights is None else part.weights for part in parts]
    return Source(
        np.concatenate(X) if isinstance(X[0], np.ndarray) else type(X[0]).joined(X),
        np.concatenate(weights) if any(part.weights is not None for part in parts) else None,
        None if labels[0] is None else np.concatenate(labels),
        n_threads,
    )
