"""Read a detector's training rows, in the order of their timestamps."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data.batches import read_batch
from .._data.columns import NUMBERS, Column, is_missing
from .._data.tables import open_table
from .._parallel import Source
from .._tables.encoding import matched
from .._tables.reader import ColumnSurvey, TableReader
from .._tables.schema import IGNORED, Kind, Schema
from .._types import Array, is_dask
from ..exceptions import InvalidInputError
from ._cells import to_cells

_YEAR_FIRST = re.compile(
    r"\s*\d{4}(([-/.])\d\d\2\d\d(?!\d)|-(0[1-9]|1[0-2])$)"
)  # These sort as text.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\s*(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{{4}}|\d\d?/\d\d?/\d\d|\d\d?:\d\d:\d\d"
    rf"|(\w{{3}},? )?(\d\d?[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} +\d\d?,? \d{{2,4}}))(?![\d])"
)
_TIME_WORDS = "t|ts|time|timestamp|date|datetime|epoch|unix|at|step|tick|seq|counter"
_TIME_NAME = re.compile(rf"(?i)(^|[\W_])({_TIME_WORDS})($|[\W_])")
_EPOCH_SECONDS = 6e8, 4e9  # the years 1989 to 2096


def is_time_name(key: Hashable) -> bool:
    return isinstance(key, str) and _TIME_NAME.search(key) is not None


def _is_spelled_out(column: Column) -> bool:
    """Whether its values are known by their text, as strings and pandas' periods are."""
    try:
        return column.scale == NUMBERS and column.natural_kind() == "categorical"
    except InvalidInputError:
        return True


def _is_clock(column: Column) -> bool:
    """Whether it holds moments: as such, spelled out, or under a time's name as Unix time."""
    if column.scale not in (NUMBERS, None):
        return column.scale != "durations" or bool((np.diff(column.quantities()) >= 0).all())
    if _is_spelled_out(column):
        texts = [str(value) for value in column.factors[1][:20] if not is_missing(value)]
        return bool(texts) and all(_YEAR_FIRST.match(it) or _DATE.match(it) for it in texts)
    if not is_time_name(column.name):
        return False
    values = column.quantities()
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    earliest, latest = _EPOCH_SECONDS
    return any(earliest * unit < lowest <= highest < latest * unit for unit in (1, 1e3, 1e6, 1e9))


@dataclass(frozen=True)
class HistoryReader(TableReader):
    """It ignores timestamps, as well as identifiers and row numbers."""

    ignores_identifiers: bool = True

    def _describe(
        self, column: Column, kind: Kind | None, weights: Array | None, room: int
    ) -> ColumnSurvey:
        # A mixture that bins its columns has been asked to model dates too.
        if kind is None and self.numbers != "binned" and _is_clock(column):
            return ColumnSurvey(IGNORED)
        return super()._describe(column, kind, weights, room)


class History(NamedTuple):
    source: Source
    schema: Schema
    order: Array | None = None  # of the source's rows in time, if they have a clock

    @staticmethod
    def read(reader: HistoryReader, X: Any) -> "History":
        source, schema, _ = read_batch(reader, X, None, reader.n_threads)
        if not schema.groups:
            raise ValueError("X has only missing values, in the columns that are not ignored.")
        if is_dask(X) or IGNORED not in schema.kinds:
            return History(source, schema)
        table = matched(open_table(X), schema, reader.model)
        named = reader.named_columns(schema.keys)
        ignored = (it for it in table.keys if schema.kind_of[it] == IGNORED and it not in named)
        clock = next((table[key] for key in ignored if _is_clock(table[key])), None)
        return History(source, schema, None if clock is None else _order_by(clock, table.n_rows))

    def cells(self, times: Array) -> Array:
        """Of some rows, by their places in time."""
        rows = times if self.order is None else self.order[times]
        return to_cells(self.source.subset(rows).X, self.schema)


def _order_by(clock: Column, n_rows: int) -> Array:
    """Rows stay as they are if their dates are spelled in a way that may be ambiguous."""
    if clock.rows is not None:  # most rows lack it
        return np.arange(n_rows)
    if not _is_spelled_out(clock):
        return np.argsort(clock.quantities(), kind="stable")
    codes, texts = clock.levels()
    if not all(text is None or _YEAR_FIRST.match(str(text)) for text in texts):
        return np.arange(n_rows)
    ranks = np.argsort(np.argsort([str(text) for text in [*texts, None]]))
    return np.argsort(ranks[codes], kind="stable")
