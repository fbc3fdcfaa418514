"""What a model knows of a table: each column's kind and levels."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.columns import Level
from .._record import Record, derived, saved
from .._types import Array
from ..family import Family
from .bins import Bins
from .kinds import KINDS, ColumnKind, CustomColumn
from .levels import Levels

Kind = str | Family
IGNORED = "ignore"


class Schema(Record):
    """A kind is None until the column has had a value."""

    keys: tuple[Hashable, ...] = saved("columns", "w")
    form: str = saved("form")  # as for a Table
    kinds: tuple[Kind | None, ...] = saved("kinds", "w")
    levels: tuple[tuple[Level, ...], ...] = saved("levels", "w")
    bins: tuple[Bins, ...] = saved("bins", own="b", default=())

    def is_sound(self) -> bool:
        is_known = (it in (None, IGNORED, *KINDS) or isinstance(it, Family) for it in self.kinds)
        binned = {key for key, kind in self.kind_of.items() if kind == "binned"}
        return all(is_known) and binned == self.bins_of.keys()

    @property
    def count(self) -> int:
        return len(self.keys)

    @derived
    def names(self) -> Array | None:
        is_text = all(isinstance(key, str) for key in self.keys)
        return np.array(self.keys, dtype=object) if is_text else None

    @derived
    def kind_of(self) -> dict[Hashable, Kind | None]:
        return dict(zip(self.keys, self.kinds, strict=True))

    @derived
    def bins_of(self) -> dict[Hashable, Bins]:
        return {bins.key: bins for bins in self.bins}

    @derived
    def levels_of(self) -> dict[Hashable, Levels]:
        return {key: Levels(key, it) for key, it in zip(self.keys, self.levels, strict=True)}

    @derived
    def coding(self) -> dict[Hashable, Any]:
        """Each column's levels or bins."""
        return self.levels_of | self.bins_of

    @derived
    def n_codes(self) -> list[int]:
        return [len(it.values) for it in self.coding.values()]

    @derived
    def groups(self) -> tuple[ColumnKind, ...]:
        """Columns that are evaluated together: all those of one built-in kind, or a custom one."""
        pairs = list(zip(self.coding.values(), self.kinds, strict=True))
        built_in = (
            group(tuple(column for column, kind in pairs if kind == name))
            for name, group in KINDS.items()
        )
        custom = (CustomColumn((it,), family=own) for it, own in pairs if isinstance(own, Family))
        return (*(group for group in built_in if group.columns), *custom)

    def ignoring(self, keys: Collection[Hashable]) -> "Schema":
        """With these columns, which have no bins yet, not modelled."""
        if not keys:
            return self
        kinds = tuple(IGNORED if key in keys else kind for key, kind in self.kind_of.items())
        levels = tuple(() if key in keys else it.values for key, it in self.levels_of.items())
        return replace(self, kinds=kinds, levels=levels)

    def covers(self, other: "Schema") -> bool:
        return all(
            key in self.kind_of
            and kind in (None, self.kind_of[key])
            and all(level in self.levels_of[key].codes for level in levels)
            for key, kind, levels in zip(other.keys, other.kinds, other.levels, strict=True)
        )

    def __add__(self, other: "Schema") -> "Schema":
        """The schema of both tables' rows together. It is this one if that already does."""
        for key in self.bins_of.keys() & other.bins_of.keys():
            if not self.bins_of[key].equals(other.bins_of[key]):
                raise ValueError(
                    f"The models' bins of column {key!r} have different edges, because each was "
                    "cut by its own first batch. Use partial_fit on one model, or fit on Dask."
                )
        if self.covers(other):
            return self
        kinds, levels = dict(self.kind_of), dict(zip(self.keys, self.levels, strict=True))
        for key, kind, more in zip(other.keys, other.kinds, other.levels, strict=True):
            levels[key] = self.levels_of[key].united(more) if key in levels else more
            if kinds.get(key) is None:
                kinds[key] = kind
            elif kind not in (None, kinds[key]):
                raise ValueError(
                    f"Column {key!r} is {kinds[key]!r} in one part of the data and {kind!r} in "
                    "another. Fix its kind in column_kinds."
                )
        bins = tuple((other.bins_of | self.bins_of).values())
        return Schema(tuple(kinds), self.form, tuple(kinds.values()), tuple(levels.values()), bins)
