"""The statistics of a table: one part for each group of its schema, aligned by key."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.schema import Group, Schema
from .._data.table_encoding import Parts
from .._parallel import Block, Source, row_cost
from .._record import Record, saved
from .._types import Array
from ..family import Family
from .categorical import LevelCounts, check_cells
from .moments import Moments

Part = Moments | LevelCounts


def terms(group: Group, x: Array) -> Array:
    """The matrix whose moments or counts are the group's statistics."""
    if not isinstance(group.kind, Family):
        return x
    present = ~np.isnan(x[:, 0])
    if not present.any():
        return np.empty((len(x), 0))
    found = np.asarray(group.kind.statistics(x[present, 0]), np.float64)
    found = found[:, None] if found.ndim == 1 else found
    if found.ndim != 2 or len(found) != present.sum() or not np.isfinite(found).all():
        raise ValueError(
            f"{group.kind!r}.statistics must give a row of finite numbers for each value of "
            f"column {group.keys[0]!r}."
        )
    spread = np.full((len(x), found.shape[1]), np.nan)
    spread[present] = found
    return spread


class TableStatistics(Record):
    schema: Schema = saved()
    n_components: int = saved("n_components", "k")
    parts: tuple[Part, ...] = saved("statistics", own="dl")

    def is_sound(self) -> Any:
        return all(
            np.array_equal(part.sizes, self.schema.sizes(group))
            if isinstance(part, LevelCounts)
            else not isinstance(group.kind, str) or part.mean.shape[1] == len(group.keys)
            for group, part in zip(self.schema.groups, self.parts, strict=True)
        )

    @staticmethod
    def of(source: Source, n_labels: int, schema: Schema) -> "TableStatistics":
        n_cells = sum(map(len, schema.levels)) + 3 * schema.count
        check_cells(schema.keys, np.array([*map(len, schema.levels), 0]), n_labels)
        return source.map_reduce(
            partial(_block_statistics, schema),
            n_labels,
            cost=2 * row_cost(source, 1),
            result_size=n_labels * n_cells + 2000 * len(schema.groups),
        )

    def regrouped(self, positions: Array, n_labels: int) -> "TableStatistics":
        parts = tuple(part.regrouped(positions, n_labels) for part in self.parts)
        return TableStatistics(self.schema, n_labels, parts)

    def __add__(self, other: "TableStatistics") -> "TableStatistics":
        schema = self.schema if self.schema is other.schema else self.schema + other.schema
        pairs: Any = zip(self._laid_out(schema), other._laid_out(schema), strict=True)
        return TableStatistics(schema, self.n_components, tuple(_sum(*pair) for pair in pairs))

    def _laid_out(self, schema: Schema) -> tuple[Part, ...]:
        """The parts for a schema that covers this one."""
        if schema is self.schema:
            return self.parts
        own = {
            group.identity: (group, part)
            for group, part in zip(self.schema.groups, self.parts, strict=True)
        }
        return tuple(self._moved(schema, new, *own.get(new.identity, ())) for new in schema.groups)

    def _moved(
        self, schema: Schema, new: Group, old: Group | None = None, part: Any = None
    ) -> Part:
        k, old_keys = self.n_components, () if old is None else old.keys
        if isinstance(new.kind, Family):
            return Moments.empty(k, 0) if part is None else part
        if new.kind != "categorical":
            places = {key: at for at, key in enumerate(new.keys)}
            tables = np.zeros((3, k, len(new.keys)))
            if part is not None:
                tables[:, :, [places[key] for key in old_keys]] = (
                    part.weight,
                    part.mean,
                    part.squares,
                )
            return Moments(*tables)
        sizes = schema.sizes(new)
        check_cells(new.keys, sizes, k)
        starts = dict(zip(new.keys, (np.cumsum(sizes) - sizes).tolist(), strict=True))
        lines = [
            starts[key] + schema.codes_of[key][level]
            for key in old_keys
            for level in self.schema.codes_of[key]
        ]
        counts = np.zeros((k, sizes.sum()))
        if lines:
            counts[:, lines] = part.counts
        return LevelCounts(sizes, counts)


def _sum(first: Any, second: Any) -> Part:
    """A custom family that has had no value has no terms yet."""
    if isinstance(first, Moments) and not (first.weight.size and second.weight.size):
        return first if first.weight.size else second
    return first + second


def _block_statistics(schema: Schema, block: Block, n_labels: int) -> TableStatistics:
    assert isinstance(block.X, Parts)
    parts: list[Part] = []
    for group, matrix in zip(schema.groups, block.X.matrices, strict=True):
        source = replace(block, X=terms(group, matrix), n_threads=1)
        if group.kind == "categorical":
            parts.append(LevelCounts.with_sizes(source, n_labels, schema.sizes(group)))
        elif source.n_columns:
            parts.append(Moments.of(source, n_labels, skip_gaps=True))
        else:
            parts.append(Moments.empty(n_labels, 0))
    return TableStatistics(schema, n_labels, tuple(parts))
