"""The values of a categorical column."""

from collections.abc import Hashable, Iterable

from .._data.columns import TIMES, Column, Level
from .._format.migrations import former_level
from .._kernels.text import in_normal_form
from .._record import Record, derived
from .._types import Array


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers before strings, so that the order of the rows leaves no trace in a model."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def folded(text: str) -> str:
    """The same for spellings that differ in letter case, Unicode form or outer padding."""
    return in_normal_form("NFKC", text).strip("\ufeff \t\r\n").casefold()


def loosely(value: Hashable) -> str:
    """The same also for those that differ in type, or in the zeros around a whole number."""
    text = folded(str(value))
    digits = text.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else text


class Levels(Record):
    key: Hashable
    values: tuple[Level, ...]

    @staticmethod
    def of(key: Hashable, levels: Iterable[Level]) -> "Levels":
        """Those of one batch, of which none may come under two types."""
        values = in_order(levels)
        if values and isinstance(values[0], str) != isinstance(values[-1], str):
            numbers = tuple(level for level in values if not isinstance(level, str))
            Levels(key, numbers).united(values)
        return Levels(key, values)

    def read(self, column: Column) -> tuple[Array, list[Level]]:
        """The column's codes and levels, with times spelled as these levels spell them."""
        (codes, levels), values = column.levels(), column.factors[1]
        for at, level in enumerate(levels):
            if level not in self.codes and level is not None and isinstance(values[at], TIMES):
                former = former_level(values[at])
                levels[at] = former if former in self.codes else level
        return codes, levels

    @derived
    def codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.values)}

    @derived
    def _spellings(self) -> dict[str, Level]:
        return {loosely(level): level for level in self.values}

    @derived
    def _folded_codes(self) -> dict[str, int | None]:
        """None where several levels share a folded spelling."""
        codes: dict[str, int | None] = {}
        for code, level in enumerate(self.values):
            if isinstance(level, str):
                codes[folded(level)] = None if folded(level) in codes else code
        return codes

    def code_of_respelled(self, stranger: Level) -> int | None:
        """That of the one level which an unseen string spells in another case or padding."""
        return self._folded_codes.get(folded(stranger)) if isinstance(stranger, str) else None

    def twin_of(self, stranger: Level) -> Level:
        """The known level that an unseen one is probably a slip for, or None."""
        twin = self._spellings.get(loosely(stranger))
        if twin is not None and isinstance(twin, str) != isinstance(stranger, str):
            raise ValueError(
                f"Column {self.key!r} holds {stranger!r}, but was fitted on {twin!r}, or has that "
                "in other rows. Give the column one type: the type that it had in fitting."
            )
        return twin

    def united(self, others: tuple[Level, ...]) -> tuple[Level, ...]:
        for level in others if self.values else ():
            is_text = isinstance(level, str)
            has_other_type = isinstance(self.values[0 if is_text else -1], str) != is_text
            if has_other_type and level not in self.codes:
                self.twin_of(level)
        return in_order(self.codes | dict.fromkeys(others))
