"""All that an algorithm sees of its data, wherever that is."""

import operator
from collections.abc import Callable
from typing import Any, Protocol, Self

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
    def n_weighted_rows(self) -> int: ...

    def map_reduce(
        self,
        function: Callable[..., Result],
        *parameters: Any,
        cost: float,
        result_size: int = 0,
        merge: Merge[Result] = operator.add,
        streams: bool = False,
    ) -> Result:
        """Merge `function(block, *parameters)` over short blocks, in order. `cost` is a row's,
        and a result has `result_size` numbers."""

    def apply(
        self, function: Callable[..., Result], *parameters: Any, merge: Merge[Result] = operator.add
    ) -> Result:
        """The same over whole partitions, each of which is a block with a memo of its own."""

    def if_whole(self, function: Callable[..., Result], *parameters: Any) -> Result | None:
        """`function(block, *parameters)` if one block has all the rows, and otherwise None."""

    def mapped(self, function: Callable[[Block], Block]) -> "Source":
        """With its rows or weights changed, row by row, where they are."""

    def with_unit_weights(self) -> tuple[Self, float]:
        """With the largest weight made 1, and that weight. float32 has a narrow range."""

    def subset(self, rows: Array) -> Block:
        """A copy of the listed rows."""

    def pick(self, ranks: Array) -> Block:
        """A copy of some rows, by their ranks among those of positive weight."""

    def sample(self, count: int, random: np.random.RandomState) -> Block:
        """The same for so many random rows, or for them all."""
