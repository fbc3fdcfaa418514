"""Choose the columns that can have a term: those that vary, and that repeat no earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels.encoding import fingerprint
from .._parallel import Block, Source
from .._tables.schema import Schema
from .._tables.statistics import TableStatistics
from .._types import Array
from .axes import TrainingAxis
from .scorecard import BinEncoder

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, which spreads a number over all bits
_ROUNDING = 1e-10  # a smaller share of the total weight is rounding error, and no missing value


def usable_axes(source: Source, schema: Schema) -> list[TrainingAxis]:
    """Return an axis for each column that can have a term, in the table's order.

    A column repeats another if it puts every row in the same bin, and both or neither are ordered.
    """
    axes = sorted(_varying_axes(source, schema), key=lambda each: each.axis.column)
    if len(axes) < 2:
        return axes
    encoder = BinEncoder(schema, tuple(each.axis for each in axes))
    hashes = source.map_reduce(_hash_columns, encoder, cost=len(axes), merge=_chain_hashes)
    distinct: dict[tuple[int, bool], TrainingAxis] = {}
    for column_hash, axis in zip(hashes.tolist(), axes, strict=True):
        is_ordered = axis.positions is not None
        distinct.setdefault((column_hash, is_ordered), axis)
    return list(distinct.values())


def _varying_axes(source: Source, schema: Schema) -> list[TrainingAxis]:
    """Return an axis for each column with at least two bins, counting that of missing values."""
    counts_by_group: Any = TableStatistics.of(source.mapped(_as_one_class), 1, schema).parts
    column_of = {key: column for column, key in enumerate(schema.keys)}
    total_weight = source.total_weight
    axes = []
    for group, counts in zip(schema.groups, counts_by_group, strict=True):
        for coding, (weights,) in zip(group.columns, counts.by_column(counts.counts), strict=True):
            missing_weight = total_weight - weights.sum()
            if missing_weight <= _ROUNDING * total_weight:
                missing_weight = 0.0
            if weights.any():
                axes.append(TrainingAxis.of(column_of[coding.key], coding, weights, missing_weight))
    return [each for each in axes if len(each.axis.shares) > 2]  # one more is the skipped bin


def _as_one_class(block: Block) -> Block:
    return replace(block, labels=np.zeros(block.n_rows, np.int32))


def _hash_columns(block: Block, encoder: BinEncoder) -> Array:
    """Return, for each axis, a hash of its bins in the block's rows of positive weight."""
    counted = slice(None) if block.weights is None else block.weights > 0
    bins_by_axis = encoder(block.X[:]).T
    return np.array([fingerprint(bins[counted].tobytes()) for bins in bins_by_axis], np.uint64)


def _chain_hashes(first: Array, second: Array) -> Array:
    """Combine the hashes of two consecutive blocks."""
    return first * HASH_MULTIPLIER + second
