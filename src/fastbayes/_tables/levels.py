"""The values of a categorical column."""

from collections.abc import Hashable, Iterable
from unicodedata import normalize

from .._data.columns import Level
from .._record import Record, derived


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers before strings, so that the order of the rows leaves no trace in a model."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def loosely(value: Hashable) -> str:
    """The same for spellings that differ in type, letter case, Unicode form or outer padding."""
    text = normalize("NFKC", str(value)).strip("\ufeff \t\r\n").casefold()
    digits = text.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else text


class Levels(Record):
    key: Hashable
    values: tuple[Level, ...]

    @derived
    def codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.values)}

    @derived
    def _spellings(self) -> dict[str, Level]:
        return {loosely(level): level for level in self.values}

    def twin_of(self, stranger: Level) -> Level:
        """The known level that an unseen one is probably a slip for, or None."""
        twin = self._spellings.get(loosely(stranger))
        if twin is not None and isinstance(twin, str) != isinstance(stranger, str):
            raise ValueError(
                f"Column {self.key!r} holds {stranger!r}, but was fitted on {twin!r}. Give the "
                "column the type that it had in fitting."
            )
        return twin

    def united(self, others: tuple[Level, ...]) -> tuple[Level, ...]:
        for level in others if self.values else ():
            is_text = isinstance(level, str)
            has_other_type = isinstance(self.values[0 if is_text else -1], str) != is_text
            if has_other_type and level not in self.codes:
                self.twin_of(level)
        return in_order(self.codes | dict.fromkeys(others))
