"""Tell whether a column of strings holds levels, numbers that are spelled out, or identifiers."""

from collections.abc import Hashable
from math import isnan
from typing import Literal

from .._data.columns import Level

# It takes so many values to judge, and "nearly all" is over this share of them.
_LEAST_VALUES, _NEARLY_ALL = 20, 0.9
_MOST_CODES = 32  # So few distinct numbers make good levels, whatever they stand for.
_REMEDY = "convert it to numbers or to a categorical dtype, or name its kind in column_kinds."


def content_of(
    key: Hashable, counts: dict[Level, int]
) -> Literal["levels", "numbers", "identifiers"]:
    """From the number of rows of each distinct value. What is ambiguous raises `ValueError`."""
    n_values = sum(counts.values())
    if n_values < _LEAST_VALUES or not any(isinstance(level, str) for level in counts):
        return "levels"
    has_many_levels = len(counts) > min(_MOST_CODES, n_values / 2)
    if has_many_levels and _spell_numbers(key, counts, n_values):
        return "numbers"
    return "identifiers" if len(counts) > _NEARLY_ALL * n_values else "levels"


def _spell_numbers(key: Hashable, counts: dict[Level, int], n_values: int) -> bool:
    numbers, strays, n_words = [], [], 0
    for level, count in counts.items():
        text = str(level).strip()
        number = _parsed(text.replace(",", "") or "nan")
        if number is None:
            n_words += count
            if n_words >= (1 - _NEARLY_ALL) * n_values:
                return False
        if number is None or "," in text:  # a comma may mark thousands, or the decimals
            strays.append(level)
        elif not isnan(number):
            numbers.append(text)
    if any(text.isdecimal() and text[0] == "0" != text for text in numbers):
        return False  # only codes have leading zeros
    if strays:
        raise ValueError(
            f"Column {key!r} holds numbers as strings, and also {strays[0]!r:.60}, which is not a "
            f"plain number. Correct that or make it None; or {_REMEDY}"
        )
    if numbers and all(text.isdecimal() for text in numbers):
        raise ValueError(
            f"Column {key!r} holds whole numbers as strings, such as {numbers[0]!r:.60}, which may "
            f"be amounts or codes. To say which, {_REMEDY}"
        )
    return bool(numbers)


def _parsed(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)  # Python would read "12_3" as 123
    except ValueError:
        return None
