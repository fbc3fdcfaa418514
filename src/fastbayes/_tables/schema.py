"""Describe what a model knows of a table: each column's kind, and its levels or bins."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import field, replace
from typing import cast

import numpy as np

from .._data.columns import Level
from .._record import Record, derived, saved
from .._types import Array
from ..family import Family
from .aspects import Aspect
from .bins import Bins
from .kinds import KINDS, AspectColumns, ColumnKind, CustomColumn, TextColumn
from .levels import Levels

# The name of a built-in kind of column, or a user's family.
Kind = str | Family
# The kind of a column that is not modelled.
IGNORED = "ignore"


class Schema(Record):
    """The columns of a table. Schemas add up, so that batches may bring new columns and levels.

    `keys`, `kinds` and `levels` have an item for each column, and `bins` for each binned column. A
    column's kind is None until it has had a value, and only a categorical one has levels.
    """

    keys: tuple[Hashable, ...] = saved("columns", "w")
    form: str = saved("form")  # see `Table`
    kinds: tuple[Kind | None, ...] = saved("kinds", "w")
    levels: tuple[tuple[Level, ...], ...] = saved("levels", "w")
    bins: tuple[Bins, ...] = saved("bins", own="b", default=())
    # Only a scorecard has these. The declared orders of any levels serve its fit, and are not
    # saved.
    aspects: tuple[Aspect, ...] = saved("aspects", default=())
    orders: Mapping[Hashable, tuple[Level, ...]] = field(default_factory=dict)

    def is_sound(self) -> bool:
        names = None, IGNORED, TextColumn.name, *KINDS
        are_known = all(kind in names or isinstance(kind, Family) for kind in self.kinds)
        binned_keys = {key for key, kind in self.kind_of.items() if kind == "binned"}
        are_distinct = len(self.coding) == self.count + len(self.aspects)
        has_sources = all(aspect.source in binned_keys for aspect in self.aspects)
        return are_known and binned_keys == self.bins_of.keys() and are_distinct and has_sources

    @property
    def count(self) -> int:
        """Return the number of columns, including those that are not modelled."""
        return len(self.keys)

    @derived
    def names(self) -> Array | None:
        """Return the keys as an array of feature names, or None unless all are strings."""
        are_strings = all(isinstance(key, str) for key in self.keys)
        return np.array(self.keys, dtype=object) if are_strings else None

    @derived
    def kind_of(self) -> dict[Hashable, Kind | None]:
        return dict(zip(self.keys, self.kinds, strict=True))

    @derived
    def bins_of(self) -> dict[Hashable, Bins]:
        return {bins.key: bins for bins in self.bins}

    @derived
    def levels_of(self) -> dict[Hashable, Levels]:
        return {
            key: Levels(key, levels) for key, levels in zip(self.keys, self.levels, strict=True)
        }

    @derived
    def coding(self) -> dict[Hashable, Levels | Bins | Aspect]:
        """Return each column's bins if it has any, or else its levels; and then the aspects."""
        return self.levels_of | self.bins_of | {aspect.key: aspect for aspect in self.aspects}

    @derived
    def n_codes(self) -> list[int]:
        """Return the number of levels or bins of each item of `coding`. It is 0 for other kinds."""
        return [len(column.values) for column in self.coding.values()]

    @derived
    def groups(self) -> tuple[ColumnKind, ...]:
        """Return the groups of columns that are evaluated together, without any statistics.

        Each built-in kind that has columns is one group, in the order of `KINDS`. After those, each
        column with a user's family is a group of its own. Any aspects are one group, and last each
        column of texts is one.
        """
        columns = cast("Collection[Levels]", self.coding.values())  # bins stand in for levels
        pairs = list(zip(columns, self.kinds, strict=False))
        groups = []
        for name, group_type in KINDS.items():
            members = tuple(column for column, kind in pairs if kind == name)
            if members:
                groups.append(group_type(members))
        for column, kind in pairs:
            if isinstance(kind, Family):
                groups.append(CustomColumn((column,), family=kind))
        if self.aspects:
            groups.append(AspectColumns(self.aspects))
        groups += [TextColumn((column,)) for column, kind in pairs if kind == TextColumn.name]
        return tuple(groups)

    @derived
    def text_keys(self) -> tuple[Hashable, ...]:
        """Return the keys of the columns of texts, in the order of their groups."""
        return tuple(key for key, kind in self.kind_of.items() if kind == TextColumn.name)

    def ignoring(self, keys: Collection[Hashable]) -> "Schema":
        """Return a schema in which these columns are not modelled. They must have no bins yet."""
        return self.with_kind(IGNORED, keys)

    def with_kind(self, new: str, keys: Collection[Hashable]) -> "Schema":
        """Return a schema in which these columns have a kind that takes neither levels nor bins."""
        if not keys:
            return self
        kinds = tuple(new if key in keys else kind for key, kind in self.kind_of.items())
        levels = tuple(() if key in keys else known.values for key, known in self.levels_of.items())
        return replace(self, kinds=kinds, levels=levels)

    def covers(self, other: "Schema") -> bool:
        """Return whether this schema has all of another's columns, kinds and levels."""
        return all(
            key in self.kind_of
            and kind in (None, self.kind_of[key])
            and all(level in self.levels_of[key].codes for level in levels)
            for key, kind, levels in zip(other.keys, other.kinds, other.levels, strict=True)
        )

    def __add__(self, other: "Schema") -> "Schema":
        """Return the schema of both tables' rows, which is this one if it covers the other."""
        for key in self.bins_of.keys() & other.bins_of.keys():
            if not self.bins_of[key].equals(other.bins_of[key]):
                raise ValueError(
                    f"The models' bins of column {key!r} have different edges, because each was "
                    "cut by its own first batch. Use partial_fit on one model, or fit on Dask."
                )
        if self.covers(other):
            return self
        kinds = dict(self.kind_of)
        levels = dict(zip(self.keys, self.levels, strict=True))
        for key, kind, new_levels in zip(other.keys, other.kinds, other.levels, strict=True):
            levels[key] = self.levels_of[key].union(new_levels) if key in levels else new_levels
            if kinds.get(key) is None:
                kinds[key] = kind
            elif kind not in (None, kinds[key]):
                raise ValueError(
                    f"Column {key!r} is {kinds[key]!r} in one part of the data and {kind!r} in "
                    "another. Fix its kind in column_kinds."
                )
        bins = tuple((other.bins_of | self.bins_of).values())
        return Schema(tuple(kinds), self.form, tuple(kinds.values()), tuple(levels.values()), bins)
