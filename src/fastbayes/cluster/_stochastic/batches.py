"""Mini-batches: which rows they have, and what they say about the centres."""

from collections.abc import Callable
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ..._data.views import ListedRows, stored
from ..._families.distribution import within_float32
from ..._kernels import Kernels, float32, float64
from ..._parallel import Block, Source, for_each, row_cost, thread_count
from ..._parallel.costs import DISPATCH_COST, LONGEST_BLOCK_COST
from ..._types import FLOAT32, FLOAT64, Array, DType

# Gives each row's label and, if it can, its loss: what going to its second centre would cost.
Search = Callable[[Block], tuple[Array, Array | None]]


class Strata:
    """Cuts the rows into runs, and gives each batch one row of every run.

    So a batch is a fair sample even of sorted rows, and a pass has every row. Each run starts at
    a random row of its own, so that rows which repeat a pattern are no trouble either.
    """

    def __init__(self, n_rows: int, size: int, seed: Any) -> None:
        edges = np.arange(size + 1) * n_rows // max(size, 1)
        self.starts, self.lengths = edges[:-1], np.diff(edges)
        self.phases = np.random.default_rng(seed).random(size)

    def ranks(self, n_passes: float) -> Array:
        """Of the batch that is due after so many passes, among the rows of positive weight."""
        places = self.phases + n_passes
        places -= np.floor(places)
        return self.starts + (places * self.lengths).astype(np.intp)


def in_place(source: Block, ranks: Array) -> Block:
    """`source.pick`, with no copy of rows that the kernels can read one by one."""
    X: Any = source.X
    values = stored(X)
    is_plain = isinstance(values, np.ndarray) and values.flags.aligned and values.dtype.isnative
    if not (is_plain and values.strides[1] == values.itemsize and values.dtype.char in "efdbB"):
        return source.pick(ranks)
    rows = source.weighted_rows(ranks)
    weights = None if source.weights is None else source.weights[rows]
    return Block(ListedRows(X, rows), weights, n_threads=source.n_threads)


def working_dtype(source: Source, centres: Array, wanted: DType) -> DType:
    return wanted if not source.is_sparse and within_float32(centres) else FLOAT64


def kernels_of(table: Array) -> Kernels:
    return float32 if table.dtype == FLOAT32 else float64


class Axes(NamedTuple):
    """Each cluster's longest axis. Its length estimates Σ w (g·u)² along its direction u."""

    vectors: Array
    lengths: Array


class BatchSums(NamedTuple):
    """By centre, with g = x - centre."""

    pulls: Array  # Σ w g
    turns: Array | None  # Σ w g (g·u), if there are axes
    weight: Array
    squared_weight: Array
    errors: Array  # Σ w ‖g‖²
    losses: Array

    def __add__(self, other: Any) -> "BatchSums":
        pairs = zip(self, other, strict=True)
        sums: list[Any] = [None if mine is None else mine + theirs for mine, theirs in pairs]
        return BatchSums(*sums)


def batch_sums(batch: Block, search: Search, points: Array, axes: Axes | None) -> BatchSums:
    """Of rows in memory, about `points`. A line is summed in row order, whatever the threads."""
    (labels, losses), k, weights = search(batch), len(points), batch.weights
    pulls, turns = np.empty_like(points), None if axes is None else np.empty_like(points)
    errors = np.empty(batch.n_rows)

    def write(ends: tuple[int, int]) -> None:
        at = slice(*ends)
        own = (None, None) if axes is None else (axes.vectors[at], axes.lengths[at])
        kernel = kernels_of(points).Pulls(batch.X, labels, weights, at.start, points[at], *own)
        kernel.write(pulls[at], None if turns is None else turns[at], errors)

    cost = batch.n_rows * 2 * row_cost(batch.X, 1) + points.size / 4
    n_threads = thread_count(batch.n_threads) if cost > 4 * DISPATCH_COST else 1
    n_parts = min(k, n_threads * ceil(cost / n_threads / LONGEST_BLOCK_COST))
    for_each(write, list(pairwise(k * part // n_parts for part in range(n_parts + 1))), n_threads)

    def total(values: Array) -> Array:
        return np.bincount(labels, values if weights is None else values * weights, k)

    weight = np.bincount(labels, weights, k).astype(np.float64)
    squared_weight = weight if weights is None else total(weights)
    return BatchSums(
        pulls,
        turns,
        weight,
        squared_weight,
        total(errors),
        np.zeros(k) if losses is None else total(losses),
    )
