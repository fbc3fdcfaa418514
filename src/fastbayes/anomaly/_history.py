"""Read a detector's training rows, which are its history, in the order of their timestamps.

A column of timestamps is never modelled, because every later row would lie outside its range.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.batches import read_batch
from .._data.columns import NUMBERS, Column, is_missing
from .._data.tables import open_table
from .._parallel import Source
from .._tables.encoding import matched
from .._tables.reader import ColumnSurvey, TableReader
from .._tables.schema import IGNORED, Kind, Schema
from .._types import Array, Data, is_dask
from ..exceptions import InvalidInputError
from ._matrix import to_matrix

# Dates such as 2024-01-31 and 2024-01, which sort correctly as text.
_YEAR_FIRST = re.compile(r"\s*\d{4}(([-/.])\d\d\2\d\d(?!\d)|-(0[1-9]|1[0-2])$)")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# The other common spellings of a date or a time.
_DATE = re.compile(
    r"\s*("
    r"\d{4}([-/.])\d\d?\2\d\d?"  # 2024-1-31
    r"|\d\d?([-/.])\d\d?\3\d{4}"  # 31.1.2024
    r"|\d\d?/\d\d?/\d\d"  # 31/1/24
    r"|\d\d?:\d\d:\d\d"  # 9:30:00
    r"|(\w{3},? )?"  # a weekday may come before either of the next two
    rf"(\d\d?[- ]{_MONTH}[-, ]+\d{{2,4}}"  # 31 Jan 2024
    rf"|{_MONTH} +\d\d?,? \d{{2,4}})"  # Jan 31, 2024
    r")(?![\d])"
)
# A column's name suggests a time or a counter if it has one of these as a whole word.
_TIME_WORDS = "t|ts|time|timestamp|date|datetime|epoch|unix|at|step|tick|seq|counter"
_TIME_NAME = re.compile(rf"(?i)(^|[\W_])({_TIME_WORDS})($|[\W_])")
_EARLIEST_UNIX_TIME = 6e8  # in seconds: the year 1989
_LATEST_UNIX_TIME = 4e9  # in seconds: the year 2096
_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)  # for Unix times in s, ms, µs and ns


def is_time_name(key: Hashable) -> bool:
    """Return whether a column's name suggests a time or a counter."""
    return isinstance(key, str) and _TIME_NAME.search(key) is not None


def _is_text(column: Column) -> bool:
    """Return whether a column's values are known by their text, as strings and periods are."""
    try:
        return column.scale == NUMBERS and column.natural_kind() == "categorical"
    except InvalidInputError:
        return True


def _is_timestamp(column: Column) -> bool:
    """Return whether a column holds timestamps.

    They may be datetimes, durations that never fall, dates as text, or Unix times under a name that
    suggests a time.
    """
    if column.scale not in (NUMBERS, None):
        return column.scale != "durations" or bool((np.diff(column.quantities()) >= 0).all())
    if _is_text(column):
        _, distinct = column.factors
        texts = [str(value) for value in distinct[:20] if not is_missing(value)]
        return bool(texts) and all(_YEAR_FIRST.match(text) or _DATE.match(text) for text in texts)
    if not is_time_name(column.name):
        return False
    values = column.quantities()
    lowest = np.fmin.reduce(values)
    highest = np.fmax.reduce(values)
    return any(
        _EARLIEST_UNIX_TIME * ticks < lowest <= highest < _LATEST_UNIX_TIME * ticks
        for ticks in _TICKS_PER_SECOND
    )


@dataclass(frozen=True)
class HistoryReader(TableReader):
    """A reader of tables that ignores timestamps, as well as identifiers and row numbers."""

    ignores_identifiers: bool = True

    def _describe(
        self, column: Column, kind: Kind | None, weights: Array | None, room: int
    ) -> ColumnSurvey:
        # A mixture that bins its columns has been asked to model dates too.
        if kind is None and self.numbers != "binned" and _is_timestamp(column):
            return ColumnSurvey(IGNORED)
        return super()._describe(column, kind, weights, room)


class History(NamedTuple):
    """The training rows, with their schema and their order in time."""

    source: Source
    schema: Schema
    order: Array | None = None  # the source's row indices in time order, if it has timestamps

    @staticmethod
    def read(reader: HistoryReader, X: Data) -> "History":
        """Read X, and order it by its first column of timestamps. Dask input keeps its order."""
        source, schema, _ = read_batch(reader, X, None, reader.n_threads)
        if not schema.groups:
            raise ValueError("X has only missing values, in the columns that are not ignored.")
        if is_dask(X) or IGNORED not in schema.kinds:
            return History(source, schema)
        table = matched(open_table(X), schema, reader.model)
        named_by_user = reader.named_columns(schema.keys)
        for key in table.keys:
            is_candidate = schema.kind_of[key] == IGNORED and key not in named_by_user
            if is_candidate and _is_timestamp(table[key]):
                return History(source, schema, _time_order(table[key], table.n_rows))
        return History(source, schema)

    def take(self, positions: Array) -> Array:
        """Return the matrix of the rows that have these positions in time."""
        indices = positions if self.order is None else self.order[positions]
        return to_matrix(self.source.subset(indices).X, self.schema)


def _time_order(timestamps: Column, n_rows: int) -> Array:
    """Return the indices that sort the rows by time, or keep their order if that is ambiguous."""
    if timestamps.rows is not None:  # most rows lack the column
        return np.arange(n_rows)
    if not _is_text(timestamps):
        return np.argsort(timestamps.quantities(), kind="stable")
    codes, texts = timestamps.levels()
    if not all(text is None or _YEAR_FIRST.match(str(text)) for text in texts):
        return np.arange(n_rows)
    # The last entry is for the code -1, which is a missing value.
    ranks = np.argsort(np.argsort([str(text) for text in [*texts, None]]))
    return np.argsort(ranks[codes], kind="stable")
