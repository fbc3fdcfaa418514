"""Hold the sufficient statistics of a table, with one part for each group of its schema.

Statistics with different schemas can be added, because columns and levels are aligned by key.
"""

from dataclasses import replace

import numpy as np

from .._families.categorical import LevelCounts, check_cells
from .._families.moments import Moments
from .._parallel import Block, Source, row_cost
from .._record import Record, saved
from .._types import Array
from .encoding import EncodedTable
from .kinds import GroupStatistics
from .schema import Schema

# When blocks are sized, merging one group's statistics counts as this many more numbers, for the
# overhead in Python. It is a heuristic.
_GROUP_OVERHEAD = 2000


class TableStatistics(Record):
    """The statistics of some components. `parts` are in the order of `schema.groups`."""

    schema: Schema = saved()
    n_components: int = saved("n_components", "k")
    parts: tuple[GroupStatistics, ...] = saved("statistics", own="dlt")

    def is_sound(self) -> bool:
        pairs = zip(self.schema.groups, self.parts, strict=True)
        return all(group.matches(part) for group, part in pairs)

    @staticmethod
    def of(source: Source, k: int, schema: Schema) -> "TableStatistics":
        """Tally encoded rows by their `k` labels, or all together if they have no labels."""
        sizes = np.array([*schema.n_codes, 0])  # 0, in case of no columns
        check_cells(list(schema.coding), sizes, k)
        per_component = sum(schema.n_codes) + 3 * schema.count  # a column has three moments
        size = k * per_component + _GROUP_OVERHEAD * len(schema.groups)
        cost = 2 * row_cost(source, 1)
        return source.map_reduce(_tally_block, k, schema, cost=cost, result_size=size)

    def regrouped(self, positions: Array, k: int) -> "TableStatistics":
        """Return statistics of `k` components, with these at `positions` and zeros elsewhere."""
        parts = tuple(part.regrouped(positions, k) for part in self.parts)
        return TableStatistics(self.schema, k, parts)

    def mixed(self, shares: Array) -> "TableStatistics":
        """Return new components, of which the ith has `shares[i, j]` of the jth old one's rows."""
        parts = tuple(mixed_part(part, shares) for part in self.parts)
        return TableStatistics(self.schema, len(shares), parts)

    def __add__(self, other: "TableStatistics") -> "TableStatistics":
        schema = self.schema if self.schema is other.schema else self.schema + other.schema
        triples = zip(schema.groups, self._parts_for(schema), other._parts_for(schema), strict=True)
        parts = tuple(group.merge(first, second) for group, first, second in triples)
        return TableStatistics(schema, self.n_components, parts)

    def _parts_for(self, schema: Schema) -> tuple[GroupStatistics, ...]:
        """Return the parts, laid out for a schema that has all of this one's columns and levels."""
        if schema is self.schema:
            return self.parts
        old = {
            group.identity: (group, part)
            for group, part in zip(self.schema.groups, self.parts, strict=True)
        }
        parts = []
        for group in schema.groups:
            old_group, old_part = old.get(group.identity, (None, None))
            parts.append(group.realigned(old_group, old_part, self.n_components))
        return tuple(parts)


def as_one_class(block: Block) -> Block:
    """Return a block whose rows all have the label 0."""
    return replace(block, labels=np.zeros(block.n_rows, np.int32))


def mixed_part(part: GroupStatistics, shares: Array) -> GroupStatistics:
    """Do the work of `TableStatistics.mixed` for one group."""
    assert isinstance(part, Moments | LevelCounts)  # only mixtures mix, and they have no texts
    return part.mixed(shares)


def _tally_block(block: Block, k: int, schema: Schema) -> TableStatistics:
    """Return the statistics of one block, by tallying each group's matrix."""
    assert isinstance(block.X, EncodedTable)
    parts = tuple(
        group.tally(replace(block, X=matrix, n_threads=1), k, None)
        for group, matrix in zip(schema.groups, block.X.matrices, strict=True)
    )
    return TableStatistics(schema, k, parts)
