"""Read one column of a user's table, as numbers or as levels.

A *level* is one value of a categorical column, in a form that is the same whichever library held
it. A column's *scale* says what its values measure: plain numbers, durations, or moments in time.
This module has the base class `Column`, and the columns of NumPy arrays and of Python lists.
"""

from collections.abc import Hashable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import NoReturn, TypeGuard, cast

import numpy as np

from .._kernels.encoding import encode_items, encode_objects
from .._kernels.text import MISSING_TYPES
from .._record import derived
from .._types import Array, holds_numbers, kind_of
from ..exceptions import InvalidInputError

Level = Hashable
Time = np.datetime64 | np.timedelta64 | date | timedelta

# Test for these before testing for numbers, because `np.timedelta64` passes for an integer.
NUMPY_TIMES = np.datetime64, np.timedelta64
TIMES = *NUMPY_TIMES, date, timedelta
_NUMBER_TYPES = Real, Decimal

# The scale of a column that holds no times.
NUMBERS = "numbers"
# Every scale. Model files hold these strings.
SCALES = NUMBERS, "durations", "moments", "zoned moments"
# Moments are measured in seconds from the Unix epoch.
EPOCH = datetime(1970, 1, 1)
# A round bound within the range of float32, which ends at about 3.4e38.
_FLOAT32_LIMIT = 1e38


def is_missing(value: object) -> bool:
    """Return whether a value is None, NaN, NaT, or another library's null."""
    if isinstance(value, (float, np.floating, Decimal, np.datetime64, np.timedelta64)):
        return bool(value != value)
    return type(value).__name__ in MISSING_TYPES


def as_level(value: object) -> Level:
    """Return a value as a plain str, bool, int or float, or as None if it is missing.

    Whole numbers become integers. Times, and objects of any other type, become their text.
    """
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
            return int(value)  # type: ignore[arg-type]
        # Libraries widen float32 at different points, so its 0.1 must equal float64's.
        narrow = np.float32(number if abs(number) < _FLOAT32_LIMIT else 0)
        return float(str(narrow)) if float(narrow) == number else number
    return str(value)


def _time_as_text(value: Time) -> str:
    """Spell a moment or a duration in the same way whatever its unit, time zone and library."""
    # Python's times end at microseconds. Those of pandas have an attribute for the remainder.
    nanoseconds = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))
    plain: object = value
    if isinstance(value, NUMPY_TIMES):
        in_microseconds = value.astype(f"{value.dtype.kind}8[us]")
        unit = np.datetime_data(value.dtype)[0]
        nanoseconds = 0
        if unit in ("ns", "ps", "fs", "as"):
            remainder = value - in_microseconds
            nanoseconds = int(remainder.astype("m8[ns]").view(np.int64))
        plain = in_microseconds.item()
    elif isinstance(value, timedelta):
        plain = timedelta(value.days, value.seconds, value.microseconds)
    elif isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        plain = datetime.combine(moment.date(), moment.timetz())
    text = str(plain).removesuffix(" 00:00:00")
    return f"{text} + {nanoseconds} ns" if nanoseconds else text


def _has_local_zone(value: object) -> TypeGuard[datetime]:
    return isinstance(value, datetime) and value.tzinfo not in (None, UTC)


def _scale_of(value: object) -> str:
    """Return the scale of one value. Anything but a time counts as a number."""
    if isinstance(value, timedelta | np.timedelta64):
        return "durations"
    if isinstance(value, TIMES):
        return "moments" if getattr(value, "tzinfo", None) is None else "zoned moments"
    return NUMBERS


def _numpy_seconds(times: Array) -> Array:
    """Return NumPy's durations in seconds, or its moments in seconds from the epoch."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    return times / np.timedelta64(1, "s")


def _seconds(time: object) -> float:
    """Return one duration in seconds, or one moment in seconds from the epoch.

    A moment that has no time zone is taken to be in UTC.
    """
    if isinstance(time, np.generic):
        return _numpy_seconds(time)  # type: ignore[arg-type, return-value]
    if isinstance(time, datetime):
        zoned = time.replace(tzinfo=UTC) if time.tzinfo is None else time
        return zoned.timestamp()
    if isinstance(time, timedelta):
        return time.total_seconds()
    return (cast(date, time) - EPOCH.date()).total_seconds()


class Column:
    """One named column, which can be read as numbers or as levels.

    A subclass implements `factorise` and `array`. The other methods work from the distinct values
    that `factorise` finds, and a subclass overrides those for which it has a quicker route.
    """

    # Whether its dtype is the categorical one of pandas, Polars or Arrow.
    is_declared_categorical = False
    # Its categories, if its dtype says that they are in order.
    declared_order: Sequence[object] = ()
    # In a thin table (see `Table.thinned`), the rows that its values belong to.
    rows: Array | None = None

    def __init__(self, name: Hashable, values: object) -> None:
        self.name = name
        self.values = values

    def factorise(self) -> tuple[Array, Sequence[object]]:
        """Return a code for each row, and the distinct values that the codes index.

        A missing value either has the code -1, or is among the distinct values.
        """
        raise NotImplementedError

    def array(self) -> Array:
        """Return the values as they are, with every null as a value that `is_missing`."""
        raise NotImplementedError

    @derived
    def factors(self) -> tuple[Array, Sequence[object]]:
        """Return the result of `factorise`, which is computed only once."""
        return self.factorise()

    def levels(self) -> tuple[Array, list[Level]]:
        """Return a code for each row, and the levels that the codes index.

        A missing value has the code -1 or the level None. Two codes may have the same level.
        """
        codes, distinct = self.factors
        return codes, [value if type(value) is str else as_level(value) for value in distinct]

    def natural_kind(self) -> str:
        """Return "categorical" for strings or booleans, and "gaussian" for numbers.

        Values of any other type, including times, raise an error.
        """
        _, distinct = self.factors
        types = {type(value) for value in distinct if not is_missing(value)}
        for value_type in types:
            is_supported = issubclass(value_type, (str, np.bool_, *_NUMBER_TYPES))
            if issubclass(value_type, TIMES) or not is_supported:
                self.refuse(f"{value_type.__name__} values")
        if any(issubclass(value_type, str) for value_type in types) or types <= {bool, np.bool_}:
            return "categorical"
        return "gaussian"

    def numbers(self) -> Array:
        """Return the values in any numeric dtype, with NaN where they are missing.

        Strings that spell numbers are parsed.
        """
        codes, distinct = self.factors
        number_by_code = np.array([*map(self._parse_number, distinct), np.nan])  # NaN for code -1
        return number_by_code[codes]

    @derived
    def scale(self) -> str | None:
        """Return one of `SCALES`. It may be None if every value is missing."""
        return self.find_scale()

    def find_scale(self) -> str | None:
        """Compute `scale`, and raise an error if the values have more than one."""
        _, distinct = self.factors
        scales = sorted({_scale_of(value) for value in distinct if not is_missing(value)})
        if len(scales) > 1:
            raise ValueError(f"Column {self.name!r} holds both {' and '.join(scales)}.")
        return scales[0] if scales else None

    def quantities(self) -> Array:
        """Return the values in float64, with times in seconds and NaN where they are missing."""
        if self.scale in (NUMBERS, None):
            return np.require(self.numbers(), np.float64, "A")
        codes, distinct = self.factors
        seconds = [np.nan if is_missing(time) else _seconds(time) for time in distinct]
        return np.array([*seconds, np.nan])[codes]  # NaN for code -1

    def _parse_number(self, value: object) -> float:
        """Return one value as a float. A blank string counts as missing."""
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            return np.nan
        if isinstance(value, TIMES):
            self.refuse(f"{type(value).__name__} values")
        try:
            return float(value)  # type: ignore[arg-type]
        except (ValueError, TypeError, OverflowError):
            raise ValueError(
                f"Column {self.name!r} is modelled as numbers, but holds {value!r:.60}. Use None "
                "for a missing value, or make the column 'categorical' in column_kinds."
            ) from None

    def refuse(self, what: str) -> NoReturn:
        """Raise the error for values that no model can use, which `what` describes."""
        raise InvalidInputError(
            f"Column {self.name!r} holds {what}, but each argument must be a string, a boolean or "
            "a number. Convert it (a date to its weekday, say, or to a number of days), or drop "
            f"it. Models of tables also take column_kinds={{{self.name!r}: 'ignore'}} or "
            "'categorical', or for dates and durations 'binned'."
        )


class ArrayColumn(Column):
    """A column whose values are a NumPy array of any dtype but object."""

    values: Array

    def array(self) -> Array:
        return self.values

    def factorise(self) -> tuple[Array, Sequence[object]]:
        codes, first_rows = encode_items(self.values)
        distinct = self.values[first_rows]
        is_bfloat16 = kind_of(distinct.dtype) != distinct.dtype.kind
        return codes, list(distinct.astype(np.float32) if is_bfloat16 else distinct)

    def natural_kind(self) -> str:
        dtype_kind = kind_of(self.values.dtype)
        if dtype_kind not in "fiubU":
            self.refuse(f"{self.values.dtype} values")
        return "gaussian" if dtype_kind in "fiu" else "categorical"

    def numbers(self) -> Array:
        if holds_numbers(self.values.dtype):
            return self.values
        self.natural_kind()  # raises unless the values are strings, which can be parsed
        return super().numbers()

    def find_scale(self) -> str | None:
        return {"m": "durations", "M": "moments"}.get(self.values.dtype.kind, NUMBERS)

    def quantities(self) -> Array:
        return super().quantities() if self.scale == NUMBERS else _numpy_seconds(self.values)


class ObjectColumn(Column):
    """A column whose values are a list of Python objects."""

    values: list[object]

    def array(self) -> Array:
        return np.fromiter(self.values, object, len(self.values))

    @derived
    def _has_only_plain_numbers(self) -> bool:
        """Return whether NumPy can convert the whole list to floats, with no further checks."""
        return set(map(type, self.values)) <= {float, int, type(None), np.float64, np.int64}

    def factorise(self) -> tuple[Array, Sequence[object]]:
        try:
            codes, first_rows = encode_objects(self.values)
        except TypeError:  # some value has no hash
            if any(value is np.ma.masked for value in self.values):
                unmasked = [None if value is np.ma.masked else value for value in self.values]
                return ObjectColumn(self.name, unmasked).factorise()
            self.refuse("lists or other containers (a dict stands for one row, not for columns)")
        distinct = [self.values[row] for row in first_rows.tolist()]
        if any(map(_has_local_zone, distinct)):
            # In the hour that the clocks repeat, Python calls two moments of one zone equal.
            in_utc = [
                value.astimezone(UTC) if _has_local_zone(value) else value for value in self.values
            ]
            return ObjectColumn(self.name, in_utc).factorise()
        return codes, distinct

    def find_scale(self) -> str | None:
        return NUMBERS if self._has_only_plain_numbers else super().find_scale()

    def natural_kind(self) -> str:
        starts_with_text = isinstance(self.values[0], str)  # saves a pass in the commonest case
        if not starts_with_text and self._has_only_plain_numbers:
            return "gaussian"
        return super().natural_kind()

    def numbers(self) -> Array:
        if self._has_only_plain_numbers:
            return np.array(self.values, np.float64)
        return super().numbers()
