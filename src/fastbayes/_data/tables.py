"""Frames, arrays, lists of rows and dicts, as columns that are fetched when they are needed."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from operator import getitem
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from .._types import FLOAT32, FLOAT64, Array, Rows
from .chunked import is_outsized, read_chunked
from .columns import Column, ObjectColumn, array_column, series_column

UNNAMED = ("array", "rows")  # the keys of these forms are positions
_FORMS = "a data frame, a 2D array, a list of rows, a list of dicts, or one dict"
Fetch = Callable[[Any], Column]


class Table:
    """`form` is a frame's library, "dicts", "records", or one of UNNAMED."""

    def __init__(self, keys: Iterable[Hashable], n_rows: int, form: str, fetch: Fetch) -> None:
        self.keys = tuple(key.item() if isinstance(key, np.generic) else key for key in keys)
        self.n_rows, self.form = n_rows, form
        self.named, self.from_dicts = form not in UNNAMED, form == "dicts"
        self.array: Array | None = None  # the whole table, if it is one numeric array
        self.outsized: Rows | None = None  # in place of columns: numbers that are read in blocks
        self._fetch = fetch
        self._columns: dict[Hashable, Column] = {}
        if not n_rows:
            raise ValueError("Found a table with 0 sample(s), while a minimum of 1 is required.")
        if not self.keys and not self.from_dicts:
            raise ValueError(
                f"Found a table with 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is "
                "required."
            )

    def __getitem__(self, key: Hashable) -> Column:
        if key not in self._columns:
            self._columns[key] = self._fetch(key)
        return self._columns[key]

    def renamed(self, keys: Sequence[Hashable]) -> "Table":
        """The same columns, taken by position."""
        old = dict(zip(keys, self.keys, strict=True))

        def fetch(key: Hashable) -> Column:
            column = self[old[key]]
            column.name = key
            return column

        table = Table(keys, self.n_rows, "records", fetch)
        table.array, table.outsized = self.array, self.outsized
        return table


def open_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        return _from_rows(X)
    if issparse(X):
        raise TypeError("Sparse data was passed, but a table must be dense. Use X.toarray().")
    if isinstance(X, Mapping):
        return _from_dicts([X])
    X = read_chunked(X)
    if is_outsized(X):
        table = Table(range(X.shape[1]), X.shape[0], "array", {}.__getitem__)
        table.outsized = X
        return table
    if type(X).__name__ == "RecordBatch":  # narwhals takes only whole Arrow tables
        X = nw.dependencies.get_pyarrow().table(X)
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return _from_frame(frame)
        if not hasattr(X, "__array__"):
            raise TypeError(f"X must be {_FORMS}; got {type(X).__name__}. Collect lazy data first.")
    return _from_array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X))


def rebuilt(columns: dict[Hashable, Array], form: str) -> Any:
    """Columns as a table of some form."""
    if form in UNNAMED:
        return np.column_stack(list(columns.values()))
    lists: dict[Any, list[Any]] = {key: values.tolist() for key, values in columns.items()}
    if form in ("pandas", "polars", "pyarrow"):
        return nw.from_dict(lists, backend=nw.Implementation(form)).to_native()  # type: ignore[arg-type]
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def as_batch(row: Any) -> Any:
    """One row, by itself or as a batch of one, as a batch."""
    if getattr(row, "ndim", None) == 1 and hasattr(row, "to_dict"):
        cells = row.to_dict()
        return [list(cells.values())] if list(cells) == list(range(len(cells))) else cells
    if isinstance(row, np.ndarray):
        return row[None] if row.ndim == 1 and not row.dtype.names else row
    if isinstance(row, list | tuple) and row:
        return row if isinstance(row[0], Mapping | list | tuple | np.ndarray) else [row]
    return row


def _from_frame(frame: "nw.DataFrame[Any]") -> Table:
    native, form = frame.to_native(), frame.implementation.value
    keys, n = frame.columns, len(frame)
    table = Table(keys, n, form, lambda it: series_column(it, frame.get_column(it)))
    if frame.implementation.is_pandas() and set(native.dtypes) in ({FLOAT32}, {FLOAT64}):
        table.array = native.to_numpy()  # a view, if pandas holds the columns together
    return table


def _from_array(X: Array) -> Table:
    if X.dtype.names and X.ndim == 1:
        return Table(X.dtype.names, len(X), "records", lambda key: array_column(key, X[key]))
    if X.ndim == 1 and len(X) and isinstance(X[0], Mapping):
        return _from_rows(X.tolist())
    if X.ndim != 2:
        raise ValueError(
            f"X must be {_FORMS}; got a {X.ndim}D array. Reshape your data so that it has two "
            "dimensions, rows by columns."
        )
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    table = Table(range(X.shape[1]), len(X), "array", lambda key: array_column(key, X[:, key]))
    table.array = np.asarray(X) if X.dtype.kind in "fiu" and not np.ma.is_masked(X) else None
    return table


def _of_objects(keys: Iterable[Hashable], rows: Sequence[Any], form: str, get: Any) -> Table:
    return Table(keys, len(rows), form, lambda at: ObjectColumn(at, [get(it, at) for it in rows]))


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> Table:
    keys, n = dict.fromkeys(chain.from_iterable(rows)), len(rows)
    return Table(keys, n, "dicts", lambda key: ObjectColumn(key, [row.get(key) for row in rows]))


def _from_rows(rows: Sequence[Any]) -> Table:
    types: set[Any] = set(map(type, rows))
    if all(issubclass(kind, Mapping) for kind in types):
        return _from_dicts(rows)
    if not all(issubclass(kind, list | tuple | np.ndarray) for kind in types):
        raise ValueError(
            f"X must be {_FORMS}, but its items are {sorted(kind.__name__ for kind in types)}. "
            "Reshape your data: [values] is one row, and [[v] for v in values] is one column."
        )
    widths = set(map(len, rows))
    if len(widths) > 1:
        raise ValueError(f"The rows of X differ in length: {sorted(widths)}. Use None for a gap.")
    if all(hasattr(kind, "_fields") for kind in types):
        if len({frozenset(kind._fields) for kind in types}) > 1:
            raise ValueError("The named tuples in X differ in their fields.")
        return _of_objects(rows[0]._fields, rows, "records", getattr)
    return _of_objects(range(widths.pop()), rows, "rows", getitem)
