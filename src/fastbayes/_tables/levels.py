"""Hold the levels of a categorical column, and match unseen levels with known ones.

An unseen level is often a known one in another spelling. One that differs only in case or padding
can be read as the known level. One that differs in type, such as "1" for 1, is an error.
"""

from collections.abc import Hashable, Iterable

from .._data.columns import TIMES, Column, Level
from .._format.migrations import saved_spelling
from .._kernels.text import in_normal_form
from .._record import Record, derived
from .._types import Array

PADDING = "\ufeff \t\r\n"  # a byte order mark, and white space


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Sort levels, with numbers before strings, so that the rows' order leaves no trace."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def folded_spelling(text: str) -> str:
    """Return a spelling that ignores letter case, Unicode form and outer padding."""
    return in_normal_form("NFKC", text).strip(PADDING).casefold()


def loose_spelling(value: Hashable) -> str:
    """Return a folded spelling that also ignores the type, and the zeros around a whole number."""
    text = folded_spelling(str(value))
    digits = text.removesuffix(".0")
    if digits.isdecimal():
        return digits.lstrip("0") or "0"
    return text


class Levels(Record):
    """The sorted levels of the column `key`. A level's code is its position in `values`."""

    key: Hashable
    values: tuple[Level, ...]

    @staticmethod
    def of(key: Hashable, levels: Iterable[Level]) -> "Levels":
        """Sort the levels of one batch, and check that none is both a number and a string."""
        values = sort_levels(levels)
        has_both_types = values and isinstance(values[0], str) != isinstance(values[-1], str)
        if has_both_types:
            numbers = tuple(level for level in values if not isinstance(level, str))
            Levels(key, numbers).union(values)  # raises if a string spells one of the numbers
        return Levels(key, values)

    def read(self, column: Column) -> tuple[Array, list[Level]]:
        """Return `column.levels()`, with times spelled as they are among these levels."""
        codes, levels = column.levels()
        _, distinct = column.factors
        for code, level in enumerate(levels):
            if level is not None and isinstance(distinct[code], TIMES):
                levels[code] = saved_spelling(level, distinct[code], self.codes)
        return codes, levels

    @derived
    def codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.values)}

    @derived
    def _level_by_loose_spelling(self) -> dict[str, Level]:
        return {loose_spelling(level): level for level in self.values}

    @derived
    def code_by_folded_spelling(self) -> dict[str, int | None]:
        """Map each string's folded spelling to its code, or to None if several levels share it."""
        codes: dict[str, int | None] = {}
        for code, level in enumerate(self.values):
            if isinstance(level, str):
                spelling = folded_spelling(level)
                codes[spelling] = None if spelling in codes else code
        return codes

    def code_of_respelled(self, unseen: Level) -> int | None:
        """Return the code of the one level that a string spells in another case or padding."""
        if not isinstance(unseen, str):
            return None
        return self.code_by_folded_spelling.get(folded_spelling(unseen))

    def find_lookalike(self, unseen: Level) -> Level:
        """Return the known level that an unseen one is probably a slip for, or None.

        If one of the two is a string and the other is not, an error is raised.
        """
        known = self._level_by_loose_spelling.get(loose_spelling(unseen))
        if known is not None and isinstance(known, str) != isinstance(unseen, str):
            raise ValueError(
                f"Column {self.key!r} holds {unseen!r}, but was fitted on {known!r}, or has that "
                "in other rows. Give the column one type: the type that it had in fitting."
            )
        return known

    def union(self, others: tuple[Level, ...]) -> tuple[Level, ...]:
        """Return these levels and others, sorted. None may be a known level in another type."""
        if self.values:
            has_numbers = not isinstance(self.values[0], str)
            has_strings = isinstance(self.values[-1], str)
            for level in others:
                has_other_type = has_numbers if isinstance(level, str) else has_strings
                if has_other_type and level not in self.codes:
                    self.find_lookalike(level)  # raises if the types differ
        return sort_levels(self.codes | dict.fromkeys(others))
