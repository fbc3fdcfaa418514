"""Choose the columns that can have a term: those that vary, and that repeat no earlier one."""

from collections.abc import Container, Hashable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._kernels.encoding import fingerprint
from .._parallel import Block, Source
from .._tables.encoding import EncodedTable
from .._tables.kinds import AspectColumns
from .._tables.schema import Schema
from .._tables.statistics import TableStatistics, as_one_class
from .._types import Array
from .axes import TrainingAxis
from .scorecard import BinEncoder

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, which spreads a number over all bits
_ROUNDING = 1e-10  # a smaller share of the total weight is rounding error, and no missing value
# The test of `_neighbours_differ` must exceed chance by so many deviations, so that it hardly errs.
_CODE_DEVIATIONS = 5
# Its statistic must also be so many times its degrees of freedom. The fit would shrink smaller
# jumps to nearly nothing. Of eight public tables with significant jumps, only diamonds is under
# this ratio. There the extra term doubled the fit's time, and did not lower the loss.
_LEAST_JUMP_RATIO = 1.2


def usable_axes(
    source: Source, schema: Schema, preferred: Container[Hashable] = ()
) -> list[TrainingAxis]:
    """Return an axis for each column that can have a term, in the table's order.

    A column repeats another if it puts every row in the same bin, and both or neither are ordered.
    Of such columns the first stays, or the first whose key is among the `preferred`.
    """
    axes = sorted(_varying_axes(source, schema), key=lambda each: each.axis.column)
    if len(axes) < 2:
        return axes
    encoder = BinEncoder(schema, tuple(each.axis for each in axes))
    hashes = source.map_reduce(_hash_columns, encoder, cost=len(axes), merge=_chain_hashes)
    distinct: dict[tuple[int, bool], TrainingAxis] = {}
    hashed_axes = zip(hashes.tolist(), axes, strict=True)
    preferred_first = sorted(
        hashed_axes, key=lambda pair: schema.keys[pair[1].axis.column] not in preferred
    )
    for column_hash, axis in preferred_first:
        is_ordered = axis.positions is not None
        distinct.setdefault((column_hash, is_ordered), axis)
    return sorted(distinct.values(), key=lambda each: each.axis.column)


def _varying_axes(source: Source, schema: Schema) -> list[TrainingAxis]:
    """Return an axis for each column with at least two bins, counting that of missing values."""
    counts_by_group: Any = TableStatistics.of(source.mapped(as_one_class), 1, schema).parts
    column_of = {key: column for column, key in enumerate(schema.keys)}
    total_weight = source.total_weight
    axes = []
    for group, counts in zip(schema.groups, counts_by_group, strict=True):
        if isinstance(group, AspectColumns):
            continue
        for coding, (weights,) in zip(group.columns, counts.by_column(counts.counts), strict=True):
            missing_weight = total_weight - weights.sum()
            if missing_weight <= _ROUNDING * total_weight:
                missing_weight = 0.0
            if weights.any():
                column, order = column_of[coding.key], schema.orders.get(coding.key, ())
                axes.append(TrainingAxis.of(column, coding, weights, missing_weight, order))
    return [each for each in axes if len(each.axis.shares) > 2]  # one more is the skipped bin


def aspect_axes(source: Source, schema: Schema, n_classes: int) -> list[TrainingAxis]:
    """Return an axis for each cycle that varies, and each column of numbers that act as levels.

    A missing value is skipped, because it has its say in the column's own term.
    """
    if not schema.aspects:
        return []
    counts = source.map_reduce(_count_aspects, schema, n_classes, cost=2 * len(schema.aspects))
    by_aspect = np.split(
        counts, np.cumsum([len(aspect.values) for aspect in schema.aspects])[:-1], 1
    )
    axes = []
    for number, (aspect, by_class) in enumerate(zip(schema.aspects, by_aspect, strict=True)):
        weights = by_class.sum(axis=0)
        is_cycle = aspect.name != "value"
        if np.count_nonzero(weights) > 1 and (is_cycle or _neighbours_differ(by_class)):
            order = aspect.values if is_cycle else ()
            axes.append(TrainingAxis.of(schema.count + number, aspect, weights, 0, order))
    return axes


def _count_aspects(block: Block, schema: Schema, n_classes: int) -> Array:
    """Return each class's weight in each level of all the aspects, which are the last group."""
    codes = cast(EncodedTable, block.X[:]).matrices[-1]
    return schema.groups[-1].tally(replace(block, X=codes), n_classes, None).counts


def _neighbours_differ(counts: Array) -> bool:
    """Return whether the classes' shares jump from value to value, far more than by chance.

    `counts` is by class and value. The test is Pearson's, on the pairs of neighbours that share no
    value. For a smooth effect, its statistic is about its degrees of freedom.
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    n_pairs = counts.shape[1] // 2
    prior = counts.sum(axis=1, keepdims=True) / counts.sum()
    totals = counts.sum(axis=0)
    shares = counts / totals
    first, second = slice(0, 2 * n_pairs, 2), slice(1, 2 * n_pairs, 2)
    variances = prior * (1 / totals[first] + 1 / totals[second])
    statistic = (np.square(shares[:, first] - shares[:, second]) / variances).sum()
    freedom = n_pairs * (len(counts) - 1)
    is_significant = statistic > freedom + _CODE_DEVIATIONS * np.sqrt(2 * freedom)
    return bool(is_significant and statistic > _LEAST_JUMP_RATIO * freedom)


def _hash_columns(block: Block, encoder: BinEncoder) -> Array:
    """Return, for each axis, a hash of its bins in the block's rows of positive weight."""
    counted = slice(None) if block.weights is None else block.weights > 0
    bins_by_axis = encoder(block.X[:]).T
    return np.array([fingerprint(bins[counted].tobytes()) for bins in bins_by_axis], np.uint64)


def _chain_hashes(first: Array, second: Array) -> Array:
    """Combine the hashes of two consecutive blocks."""
    return first * HASH_MULTIPLIER + second
