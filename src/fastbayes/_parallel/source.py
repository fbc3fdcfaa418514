"""The protocol through which an algorithm sees its data, whether in memory, on disk or on Dask."""

import operator
from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from .._types import Array, Shaped
from .block import Block, Merge, Result


class Source(Shaped, Protocol):
    """Rows with their weights and labels: a `Block` in this process, or Dask's `Partitions`."""

    @property
    def n_threads(self) -> int | None: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...
    @property
    def total_weight(self) -> float: ...
    @property
    def n_weighted_rows(self) -> int:
        """The number of rows whose weight is positive."""

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: object,
        cost: float,
        result_size: int = 0,
        merge: Merge[Result] = operator.add,
        streams: bool = False,
    ) -> Result:
        """Merge the results of `function(block, *parameters)` over short blocks, in order.

        `cost` is that of one row, and a result has `result_size` numbers. `Block.map_reduce` says
        how those and `streams` set the length of the blocks.
        """

    def apply(
        self,
        function: Callable[..., Result],
        *parameters: object,
        merge: Merge[Result] = operator.add,
    ) -> Result:
        """Merge the results of `function(block, *parameters)` over whole partitions.

        Each partition is one block, with a memo of its own.
        """

    def if_whole(self, function: Callable[..., Result], *parameters: object) -> Result | None:
        """Return `function(block, *parameters)` if one block has all the rows, or else None."""

    def mapped(self, function: Callable[[Block], Block]) -> "Source":
        """Return a source with `function` applied to each block, where that block is.

        The function changes rows or weights row by row.
        """

    def with_unit_weights(self) -> tuple[Self, float]:
        """Return the source with its weights divided by the largest, and that largest weight.

        This keeps weighted sums within float32's narrow range.
        """

    def subset(self, rows: Array) -> Block:
        """Return a copy of the listed rows."""

    def pick(self, ranks: Array) -> Block:
        """Return a copy of some rows, given their ranks among the rows of positive weight."""

    def sample(self, count: int, random: np.random.RandomState) -> Block:
        """Return a copy of `count` random rows of positive weight, or of all if there are fewer."""
