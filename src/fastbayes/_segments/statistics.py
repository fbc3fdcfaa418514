"""Sum up each segment's rows column by column, in the units that the user gave them in.

The statistics of several blocks or Dask partitions add up to those of the whole.
"""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from .._data.arrays import Columns, read_rows
from .._data.tables import Table, open_table
from .._families.moments import Moments
from .._parallel import Block
from .._tables.encoding import matched, open_rows
from .._tables.schema import IGNORED, Schema
from .._types import Array, Data


class Segmenter(Protocol):
    """A fitted model that assigns each row to a segment, or to noise as -1."""

    n_threads: int | None

    def predict(self, X: Data) -> Array: ...


class SegmentStatistics(NamedTuple):
    """The sufficient statistics of a profile."""

    weights: Array  # (n_segments,): the total weight of each segment's rows
    numeric_keys: list[Hashable]
    moments: Moments  # of the numeric columns, by segment
    # For each categorical column and each of its levels, the weight in each segment.
    level_weights: dict[Hashable, dict[Hashable, Array]]
    scales: dict[Hashable, str]  # of the numeric columns of a table, which may be times

    def __add__(self, other: "SegmentStatistics") -> "SegmentStatistics":  # type: ignore[override]
        level_weights = {key: dict(by_level) for key, by_level in self.level_weights.items()}
        for key, by_level in other.level_weights.items():
            for level, weights in by_level.items():
                level_weights[key][level] = level_weights[key].get(level, 0) + weights
        return SegmentStatistics(
            weights=self.weights + other.weights,
            numeric_keys=self.numeric_keys,
            moments=self.moments + other.moments,
            level_weights=level_weights,
            scales=self.scales | other.scales,
        )


def segment_statistics(
    layout: Columns | Schema,
    n_segments: int,
    model: Segmenter,
    X: Data,
    labels: Array,
    weights: Array | None,
) -> SegmentStatistics:
    """Sum up the columns that the model uses. Any noise has the last label."""
    model_name = type(model).__name__
    if isinstance(layout, Columns):
        block = Block(read_rows(X, layout, model_name, True), weights, labels, model.n_threads)
        keys: list[Hashable] = list(range(layout.count) if layout.names is None else layout.names)
        segment_weights = block.label_weights(n_segments)
        moments = Moments.of(block, n_segments, True)
        return SegmentStatistics(segment_weights, keys, moments, level_weights={}, scales={})
    table = matched(open_rows(X, layout), layout, model_name)
    if table.outsized is None:
        return table_statistics(table, layout, n_segments, labels, weights)
    block = Block(table.outsized, weights, labels, model.n_threads)
    return block.map_reduce(_block_statistics, layout, n_segments, cost=20 * layout.count)


def _block_statistics(block: Block, schema: Schema, n_segments: int) -> SegmentStatistics:
    """Sum up one block of an array that is too large to read as a whole table."""
    assert block.labels is not None
    table = open_table(block.X).renamed(schema.keys)
    return table_statistics(table, schema, n_segments, block.labels, block.weights)


def table_statistics(
    table: Table, schema: Schema, n_segments: int, labels: Array, weights: Array | None
) -> SegmentStatistics:
    """Sum up the columns of a table that the schema does not ignore."""
    numeric = {}
    level_weights = {}
    scales = {}
    for key, kind in schema.kind_of.items():
        if kind == "categorical":
            codes, levels = schema.levels_of[key].read(table[key])
            # Cross-tabulate codes and segments. The first row is for the missing code, -1.
            cells = (codes + 1) * np.intp(n_segments) + labels
            counts = np.bincount(cells, weights, minlength=(len(levels) + 1) * n_segments)
            by_level: dict[Hashable, Array] = {}
            for level, by_segment in zip(levels, counts.reshape(-1, n_segments)[1:], strict=True):
                by_level[level] = by_level.get(level, 0) + by_segment
            by_level.pop(None, None)
            level_weights[key] = by_level
        elif kind not in (None, IGNORED):
            numeric[key] = table[key].quantities()
            if scale := table[key].scale:
                scales[key] = scale
    values = np.reshape(list(numeric.values()), (-1, len(labels))).T
    block = Block(values, weights, labels)
    moments = Moments.of(block, n_segments, True) if numeric else Moments.empty(n_segments, 0)
    return SegmentStatistics(
        block.label_weights(n_segments), list(numeric), moments, level_weights, scales
    )
