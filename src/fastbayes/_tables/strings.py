"""Tell whether a column of strings holds levels, spelled-out numbers, identifiers or prose."""

from collections.abc import Hashable, Sequence
from math import isnan
from typing import Literal
from unicodedata import category

from .._data.columns import Level

# Fewer values than this are too few to tell, and count as levels. It is a heuristic.
_MIN_VALUES = 20
# "Nearly all" of the values means more than this share of them. It is a heuristic.
_NEARLY_ALL = 0.9
# Up to this many distinct numbers make good levels, whatever they stand for.
_MAX_NUMERIC_LEVELS = 32
# Prose has on average so many words, or so many that do not start with a capital or a digit. Names
# and addresses have 2 to 5 words, and nearly all are capitalised.
_PROSE_WORDS = 6
_PROSE_PLAIN_WORDS = 2.5
# And at least this share of its values are distinct. Long labels repeat more often.
_PROSE_DISTINCT_SHARE = 0.15
_SAMPLED_LEVELS = 200
_REMEDY = "convert it to numbers or to a categorical dtype, or name its kind in column_kinds."


def classify_strings(
    key: Hashable, counts: dict[Level, int]
) -> Literal["levels", "numbers", "identifiers"]:
    """Return what a column holds, given the number of rows that have each distinct value.

    Identifiers are strings that are nearly all distinct. An ambiguous column raises `ValueError`.
    """
    n_values = sum(counts.values())
    if n_values < _MIN_VALUES or not any(isinstance(level, str) for level in counts):
        return "levels"
    has_many_levels = len(counts) > min(_MAX_NUMERIC_LEVELS, n_values / 2)
    if has_many_levels and _are_spelled_numbers(key, counts, n_values):
        return "numbers"
    return "identifiers" if len(counts) > _NEARLY_ALL * n_values else "levels"


def is_prose(levels: Sequence[Level], n_values: int) -> bool:
    """Return whether a column holds prose, given its distinct values and its number of values."""
    if len(levels) < max(_MIN_VALUES, _PROSE_DISTINCT_SHARE * n_values):
        return False
    sample = levels[:: 1 + len(levels) // _SAMPLED_LEVELS]
    n_words = n_plain_words = 0.0
    for level in sample:
        words = str(level)[:1000].split()
        n_plain_words += sum(word[0].islower() for word in words)
        for word in words:
            # In a script without spaces, a word has about two letters. Others have shorter runs.
            n_caseless = 0 if word.isascii() else sum(category(letter) == "Lo" for letter in word)
            n_words += n_caseless / 2 if n_caseless > 8 else 1
    return n_words >= _PROSE_WORDS * len(sample) or n_plain_words >= _PROSE_PLAIN_WORDS * len(
        sample
    )


def _are_spelled_numbers(key: Hashable, counts: dict[Level, int], n_values: int) -> bool:
    """Return whether the strings spell measurements.

    It raises an error if nearly all do but some do not, and also if all are whole numbers, which
    may as well be codes.
    """
    number_texts = []
    exceptions = []
    n_words = 0  # the rows whose strings are no numbers
    for level, count in counts.items():
        text = str(level).strip()
        number = _parse_float(text.replace(",", "") or "nan")  # a blank is a missing value
        if number is None:
            n_words += count
            if n_words >= (1 - _NEARLY_ALL) * n_values:
                return False
        if number is None or "," in text:  # a comma may mark thousands, or the decimals
            exceptions.append(level)
        elif not isnan(number):
            number_texts.append(text)
    if any(text.isdecimal() and text[0] == "0" and text != "0" for text in number_texts):
        return False  # only codes have leading zeros
    if exceptions:
        raise ValueError(
            f"Column {key!r} holds numbers as strings, and also {exceptions[0]!r:.60}, which is "
            f"not a plain number. Correct that or make it None; or {_REMEDY}"
        )
    if number_texts and all(text.isdecimal() for text in number_texts):
        raise ValueError(
            f"Column {key!r} holds whole numbers as strings, such as {number_texts[0]!r:.60}, "
            f"which may be amounts or codes. To say which, {_REMEDY}"
        )
    return bool(number_texts)


def _parse_float(text: str) -> float | None:
    """Return the number that a string spells, or None."""
    try:
        return None if "_" in text else float(text)  # Python would read "12_3" as 123
    except ValueError:
        return None
