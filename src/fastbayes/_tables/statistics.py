"""The statistics of a table: one part for each group of its schema, aligned by key."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._families.categorical import LevelCounts, check_cells
from .._families.moments import Moments
from .._parallel import Source, row_cost
from .._record import Record, saved
from .._types import Array
from .schema import Schema


class TableStatistics(Record):
    schema: Schema = saved()
    n_components: int = saved("n_components", "k")
    parts: tuple[Moments | LevelCounts, ...] = saved("statistics", own="dl")

    def is_sound(self) -> Any:
        pairs = zip(self.schema.groups, self.parts, strict=True)
        return all(group.matches(part) for group, part in pairs)

    @staticmethod
    def of(source: Source, k: int, schema: Schema) -> "TableStatistics":
        check_cells(schema.keys, np.array([*schema.n_codes, 0]), k)
        n_cells = sum(schema.n_codes) + 3 * schema.count
        size = k * n_cells + 2000 * len(schema.groups)
        return source.map_reduce(_tally, k, schema, cost=2 * row_cost(source, 1), result_size=size)

    def regrouped(self, positions: Array, k: int) -> "TableStatistics":
        parts = tuple(part.regrouped(positions, k) for part in self.parts)
        return TableStatistics(self.schema, k, parts)

    def mixed(self, shares: Array) -> "TableStatistics":
        """New components, each of which has a share of every old one's rows."""
        parts = tuple(part.mixed(shares) for part in self.parts)
        return TableStatistics(self.schema, len(shares), parts)

    def __add__(self, other: "TableStatistics") -> "TableStatistics":
        schema = self.schema if self.schema is other.schema else self.schema + other.schema
        triples = zip(schema.groups, self._laid_out(schema), other._laid_out(schema), strict=True)
        parts = tuple(group.merge(mine, theirs) for group, mine, theirs in triples)
        return TableStatistics(schema, self.n_components, parts)

    def _laid_out(self, schema: Schema) -> tuple[Any, ...]:
        """The parts for a schema that covers this one."""
        if schema is self.schema:
            return self.parts
        old = {it[0].identity: it for it in zip(self.schema.groups, self.parts, strict=True)}
        pairs: Any = ((new, old.get(new.identity, (None, None))) for new in schema.groups)
        return tuple(new.relaid(*own, self.n_components) for new, own in pairs)


def _tally(block: Any, k: int, schema: Schema) -> TableStatistics:
    pairs = zip(schema.groups, block.X.matrices, strict=True)
    parts = (group.tally(replace(block, X=x, n_threads=1), k, None) for group, x in pairs)
    return TableStatistics(schema, k, tuple(parts))
