"""The columns that can have a term: those that vary, and that repeat no earlier one."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._kernels.encoding import fingerprint
from .._parallel import Block, Source
from .._tables.schema import Schema
from .._tables.statistics import TableStatistics
from .._types import Array
from .axes import Ruler
from .scorecard import Placing


def rulers_of(source: Source, schema: Schema) -> list[Ruler]:
    """In the table's order."""
    rulers = sorted(_varying(source, schema), key=lambda ruler: ruler.axis.column)
    if len(rulers) < 2:
        return rulers
    placing = Placing(schema, tuple(ruler.axis for ruler in rulers))
    prints = source.map_reduce(_fingerprints, placing, cost=len(rulers), merge=_chained).tolist()
    distinct: dict[tuple[int, bool], Ruler] = {}
    for own, ruler in zip(prints, rulers, strict=True):
        distinct.setdefault((own, ruler.positions is None), ruler)
    return list(distinct.values())


def _varying(source: Source, schema: Schema) -> list[Ruler]:
    parts: Any = TableStatistics.of(source.mapped(_as_one_class), 1, schema).parts
    positions, rulers = {key: at for at, key in enumerate(schema.keys)}, []
    total = source.total_weight
    for group, counts in zip(schema.groups, parts, strict=True):
        for known, (weights,) in zip(group.columns, counts.by_column(counts.counts), strict=True):
            gap_weight = total - weights.sum()
            gap_weight *= gap_weight > 1e-10 * total  # or it is rounding
            if weights.any():
                rulers.append(Ruler.of(positions[known.key], known, weights, gap_weight))
    return [ruler for ruler in rulers if len(ruler.axis.shares) > 2]


def _as_one_class(block: Block) -> Block:
    return replace(block, labels=np.zeros(block.n_rows, np.int32))


def _fingerprints(block: Block, placing: Placing) -> Array:
    counted = slice(None) if block.weights is None else block.weights > 0
    columns = placing(block.X[:]).T
    return np.array([fingerprint(bins[counted].tobytes()) for bins in columns], np.uint64)


def _chained(first: Array, second: Array) -> Array:
    return first * np.uint64(0x9E3779B97F4A7C15) + second
