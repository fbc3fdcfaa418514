"""One column of a user's table, as numbers or as levels."""

from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from .._kernels.encoding import encode_items, encode_objects
from .._kernels.text import MISSING_TYPES
from .._record import derived
from .._types import Array, holds_numbers, kind_of
from ..exceptions import InvalidInputError

Level = Hashable
_NUMBER_TYPES: tuple[type[Any], ...] = (Real, Decimal)
NUMPY_TIMES = np.datetime64, np.timedelta64  # the second passes for an integer
TIMES = *NUMPY_TIMES, date, timedelta
NUMBERS = "numbers"
SCALES = NUMBERS, "durations", "moments", "zoned moments"
EPOCH = datetime(1970, 1, 1)


def is_missing(value: Any) -> bool:
    if isinstance(value, (float, np.floating, Decimal, np.datetime64, np.timedelta64)):
        return bool(value != value)
    return type(value).__name__ in MISSING_TYPES


def as_level(value: Any) -> Level:
    """A plain str, bool, int or float; or None for a gap. Others are known by their text."""
    if type(value) in (str, int, bool):
        return value
    if is_missing(value):
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, TIMES):
        return _time_as_text(value)
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, _NUMBER_TYPES):
        number = float(value)
        if number.is_integer():
            return int(value)
        # Libraries widen float32 at different points, so its 0.1 must equal float64's.
        narrow = np.float32(number if abs(number) < 1e38 else 0)
        return float(str(narrow)) if float(narrow) == number else number
    return str(value)


def _time_as_text(value: Any) -> str:
    """The same for a moment or a duration in any unit, time zone and library."""
    nanoseconds = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))  # pandas'
    if isinstance(value, NUMPY_TIMES):
        whole = value.astype(f"{value.dtype.kind}8[us]")
        is_finer = np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as")
        nanoseconds = int((value - whole).astype("m8[ns]").view(np.int64)) if is_finer else 0
        value = whole.item()
    elif isinstance(value, timedelta):
        value = timedelta(value.days, value.seconds, value.microseconds)
    elif isinstance(value, datetime):
        value = value.astimezone(UTC) if value.tzinfo else value
        value = datetime.combine(value.date(), value.timetz())
    return str(value).removesuffix(" 00:00:00") + f" + {nanoseconds} ns" * bool(nanoseconds)


def _has_local_zone(value: object) -> bool:
    return isinstance(value, datetime) and value.tzinfo not in (None, UTC)


def _scale_of(value: Any) -> str:
    if isinstance(value, timedelta | np.timedelta64):
        return "durations"
    if isinstance(value, TIMES):
        return "moments" if getattr(value, "tzinfo", None) is None else "zoned moments"
    return NUMBERS


def _seconds(time: Any) -> Any:
    """Of a duration, or from the epoch to a moment; or of NumPy's array of either."""
    if isinstance(time, np.ndarray | np.generic):
        since: Any = time
        since = since - np.datetime64(0, "s") if time.dtype.kind == "M" else since
        return since / np.timedelta64(1, "s")
    if isinstance(time, datetime):
        return (time.replace(tzinfo=UTC) if time.tzinfo is None else time).timestamp()
    return (time if isinstance(time, timedelta) else time - EPOCH.date()).total_seconds()


class Column:
    """A subclass gives `factorise`, and may know a quicker way to the rest."""

    is_declared_categorical = False
    rows: Array | None = None  # those that it has values for, if it lacks most

    def __init__(self, name: Hashable, values: Any) -> None:
        self.name, self.values = name, values

    def factorise(self) -> tuple[Array, list[Any]]:
        """A code for each row, and the distinct values. Code -1 is a gap."""
        raise NotImplementedError

    def array(self) -> Array:
        """Its values as they are, with every null as one that `is_missing`."""
        raise NotImplementedError

    @derived
    def factors(self) -> tuple[Array, list[Any]]:
        return self.factorise()

    def levels(self) -> tuple[Array, list[Level]]:
        """Like `factorise`, with the levels of the values. A gap may also be the level None."""
        codes, distinct = self.factors
        return codes, [value if type(value) is str else as_level(value) for value in distinct]

    def natural_kind(self) -> str:
        types = {type(value) for value in self.factors[1] if not is_missing(value)}
        for odd in types:
            if issubclass(odd, TIMES) or not issubclass(odd, (str, np.bool_, *_NUMBER_TYPES)):
                self.refuse(f"{odd.__name__} values")
        if any(issubclass(kind, str) for kind in types) or types <= {bool, np.bool_}:
            return "categorical"
        return "gaussian"

    def numbers(self) -> Array:
        """Of any numeric dtype, with NaN for gaps. Numbers that are spelled out are parsed."""
        codes, distinct = self.factors
        return np.array([*map(self.number_from, distinct), np.nan])[codes]

    @derived
    def scale(self) -> str | None:
        """One of SCALES. Anything but a time counts as a number. It may be None without values."""
        return self.find_scale()

    def find_scale(self) -> str | None:
        scales = sorted({_scale_of(value) for value in self.factors[1] if not is_missing(value)})
        if len(scales) > 1:
            raise ValueError(f"Column {self.name!r} holds both {' and '.join(scales)}.")
        return scales[0] if scales else None

    def quantities(self) -> Array:
        """In float64, with times in seconds."""
        if self.scale in (NUMBERS, None):
            return np.require(self.numbers(), np.float64, "A")
        codes, distinct = self.factors
        return np.array([np.nan if is_missing(it) else _seconds(it) for it in [*distinct, None]])[
            codes
        ]

    def number_from(self, value: Any) -> float:
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            return np.nan
        if isinstance(value, TIMES):
            self.refuse(f"{type(value).__name__} values")
        try:
            return float(value)
        except (ValueError, TypeError, OverflowError):
            raise ValueError(
                f"Column {self.name!r} is modelled as numbers, but holds {value!r:.60}. Use None "
                "for a missing value, or make the column 'categorical' in column_kinds."
            ) from None

    def refuse(self, what: str) -> NoReturn:
        raise InvalidInputError(
            f"Column {self.name!r} holds {what}, but each argument must be a string, a boolean or "
            "a number. Convert it (a date to its weekday, say, or to a number of days), or drop "
            f"it. Models of tables also take column_kinds={{{self.name!r}: 'ignore'}}, or for "
            "dates and durations 'binned'."
        )


class ArrayColumn(Column):
    """A NumPy array of any dtype but object."""

    def array(self) -> Array:
        return self.values

    def factorise(self) -> tuple[Array, list[Any]]:
        codes, firsts = encode_items(self.values)
        distinct = self.values[firsts]
        is_bfloat16 = kind_of(distinct.dtype) != distinct.dtype.kind
        return codes, list(distinct.astype(np.float32) if is_bfloat16 else distinct)

    def natural_kind(self) -> str:
        if kind_of(self.values.dtype) not in "fiubU":
            self.refuse(f"{self.values.dtype} values")
        return "gaussian" if kind_of(self.values.dtype) in "fiu" else "categorical"

    def numbers(self) -> Array:
        if holds_numbers(self.values.dtype):
            return self.values
        self.natural_kind()
        return super().numbers()

    def find_scale(self) -> str | None:
        return {"m": "durations", "M": "moments"}.get(self.values.dtype.kind, NUMBERS)

    def quantities(self) -> Array:
        return super().quantities() if self.scale == NUMBERS else _seconds(self.values)


class ObjectColumn(Column):
    """A list of Python values."""

    def array(self) -> Array:
        return np.fromiter(self.values, object, len(self.values))

    @derived
    def plain_numbers(self) -> bool:
        return set(map(type, self.values)) <= {float, int, type(None), np.float64, np.int64}

    def factorise(self) -> tuple[Array, list[Any]]:
        try:
            codes, firsts = encode_objects(self.values)
        except TypeError:
            if any(value is np.ma.masked for value in self.values):  # it has no hash
                values = [None if value is np.ma.masked else value for value in self.values]
                return ObjectColumn(self.name, values).factorise()
            self.refuse("lists or other containers (a dict stands for one row, not for columns)")
        distinct = [self.values[first] for first in firsts.tolist()]
        if any(map(_has_local_zone, distinct)):
            # In the hour that the clocks repeat, Python calls two moments of one zone equal.
            values = [it.astimezone(UTC) if _has_local_zone(it) else it for it in self.values]
            return ObjectColumn(self.name, values).factorise()
        return codes, distinct

    def find_scale(self) -> str | None:
        return NUMBERS if self.plain_numbers else super().find_scale()

    def natural_kind(self) -> str:
        is_text = isinstance(self.values[0], str)  # saves a pass over the commonest case
        return "gaussian" if not is_text and self.plain_numbers else super().natural_kind()

    def numbers(self) -> Array:
        return np.array(self.values, np.float64) if self.plain_numbers else super().numbers()
