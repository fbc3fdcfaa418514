"""What a model knows of a table: each column's kind and levels."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .._record import Record, derived, saved
from .._types import Array
from ..family import Family
from .columns import Level

Kind = str | Family
KINDS = ("gaussian", "lognormal", "poisson", "categorical", "ignore")


class Group(NamedTuple):
    """Columns that are evaluated together: all those of one built-in kind, or a custom one."""

    kind: Kind
    keys: tuple[Hashable, ...]

    @property
    def identity(self) -> Hashable:
        return self.kind if isinstance(self.kind, str) else self.keys


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers before strings, so that the order of the rows leaves no trace in a model."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def loosely(value: Hashable) -> str:
    """The same for spellings that differ in type, letter case, Unicode form or outer padding."""
    text = normalize("NFKC", str(value)).strip("\ufeff \t\r\n").casefold()
    digits = text.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else text


class Schema(Record):
    """A kind is None until the column has had a value."""

    keys: tuple[Hashable, ...] = saved("columns", "w")
    form: str = saved("form")  # as for a Table
    kinds: tuple[Kind | None, ...] = saved("kinds", "w")
    levels: tuple[tuple[Level, ...], ...] = saved("levels", "w")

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
    def codes_of(self) -> dict[Hashable, dict[Level, int]]:
        return {
            key: {level: code for code, level in enumerate(levels)}
            for key, levels in zip(self.keys, self.levels, strict=True)
        }

    @derived
    def groups(self) -> tuple[Group, ...]:
        built_in = (
            Group(kind, tuple(key for key in self.keys if self.kind_of[key] == kind))
            for kind in KINDS
            if kind != "ignore"
        )
        custom = (
            Group(kind, (key,)) for key, kind in self.kind_of.items() if isinstance(kind, Family)
        )
        return (*(group for group in built_in if group.keys), *custom)

    @derived
    def _spellings(self) -> dict[Hashable, dict[str, Level]]:
        return {}

    def spellings(self, key: Hashable) -> dict[str, Level]:
        if key not in self._spellings:
            self._spellings[key] = {loosely(level): level for level in self.codes_of[key]}
        return self._spellings[key]

    def sizes(self, group: Group) -> Array:
        return np.array([len(self.codes_of[key]) for key in group.keys], np.int64)

    def covers(self, other: "Schema") -> bool:
        return all(
            key in self.kind_of
            and kind in (None, self.kind_of[key])
            and all(level in self.codes_of[key] for level in levels)
            for key, kind, levels in zip(other.keys, other.kinds, other.levels, strict=True)
        )

    def twin_of(self, key: Hashable, stranger: Level) -> Level:
        """The known level that an unseen one is probably a slip for, or None."""
        twin = self.spellings(key).get(loosely(stranger))
        if twin is not None and isinstance(twin, str) != isinstance(stranger, str):
            raise ValueError(
                f"Column {key!r} holds {stranger!r}, but was fitted on {twin!r}. Give the column "
                "the type that it had in fitting."
            )
        return twin

    def _check_types(self, key: Hashable, levels: Iterable[Level]) -> None:
        known = list(self.codes_of[key])  # numbers come first
        for level in levels if known else ():
            is_text = isinstance(level, str)
            if (
                isinstance(known[0 if is_text else -1], str) != is_text
                and level not in self.codes_of[key]
            ):
                self.twin_of(key, level)

    def __add__(self, other: "Schema") -> "Schema":
        """The schema of both tables' rows together. It is this one if that already does."""
        if self.covers(other):
            return self
        for key in self.kind_of.keys() & other.kind_of.keys():
            self._check_types(key, other.codes_of[key])
        kinds = dict(self.kind_of)
        for key, kind in other.kind_of.items():
            if kinds.get(key) is None:
                kinds[key] = kind
            elif kind not in (None, kinds[key]):
                raise ValueError(
                    f"Column {key!r} is {kinds[key]!r} in one part of the data and {kind!r} in "
                    "another. Fix its kind in column_kinds."
                )
        levels = (
            in_order(self.codes_of.get(key, {}) | other.codes_of.get(key, {})) for key in kinds
        )
        return Schema(tuple(kinds), self.form, tuple(kinds.values()), tuple(levels))
