"""Frames, arrays, lists of rows and dicts, as columns that are fetched when they are needed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from operator import getitem
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from .._parallel.costs import LARGEST_BLOCK
from .._types import FLOAT32, FLOAT64, Array, Rows, is_dask, kind_of
from .chunked import is_outsized, read_chunked
from .columns import Column, ObjectColumn, is_missing
from .containers import Frame, labels_of_row, open_column, open_frame

UNNAMED = ("array", "rows")  # the keys of these forms are positions
_FORMS = "a data frame, a 2D array, a list of rows, a list of dicts, or one dict"
_THIN_SHARE, _MOST_THIN_CELLS = 1 / 8, 2**30  # of the cells, that dicts have values for


def as_key(name: Any) -> Hashable:
    """NaN, which `get_dummies` takes for a name, would not equal itself."""
    if name is not None and is_missing(name):
        return str(name)
    return name.item() if isinstance(name, np.generic) else name


class Table:
    """`form` is a frame's library, "dicts", "records", or one of UNNAMED. `fetch` goes by
    position."""

    def __init__(
        self, names: Iterable[Any], n_rows: int, form: str, fetch: Callable[[int], Column]
    ) -> None:
        self.keys = tuple(name if type(name) in (str, int) else as_key(name) for name in names)
        self.places = {key: at for at, key in enumerate(self.keys)}
        self.n_rows, self.form = n_rows, form
        self.named, self.from_dicts = form not in UNNAMED, form == "dicts"
        self.array: Array | None = None  # the whole table, if it is one numeric array
        self.outsized: Rows | None = None  # in place of columns: numbers that are read in blocks
        self.dicts: Sequence[Mapping[Any, Any]] = ()
        self.is_thin = False  # whether its columns hold only the values that the dicts have
        self._fetch = fetch
        self._columns: dict[Hashable, Column] = {}
        if not n_rows:
            raise ValueError("Found a table with 0 sample(s), while a minimum of 1 is required.")
        if not self.keys and not self.from_dicts:
            raise ValueError(
                f"Found a table with 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is "
                "required."
            )
        if len(self.places) < len(self.keys):
            repeated = [key for key, count in Counter(self.keys).items() if count > 1]
            raise ValueError(f"Expected unique column names, but X repeats {repeated!r:.300}.")

    def __getitem__(self, key: Hashable) -> Column:
        """A column that it lacks has only gaps."""
        if key not in self.places:
            return ObjectColumn(key, [None] * self.n_rows)
        if key not in self._columns:
            self._columns[key] = self._fetch(self.places[key])
            self._columns[key].name = key
        return self._columns[key]

    def renamed(self, keys: Sequence[Hashable]) -> "Table":
        """The same columns, taken by position."""
        table = Table(keys, self.n_rows, "records", self._fetch)
        table.array, table.outsized = self.array, self.outsized
        return table

    def thinned(self, width: int) -> "Table":
        """A thin one, if these are many dicts that lack most of so many keys."""
        cells = len(self.dicts) * width
        if cells <= LARGEST_BLOCK or sum(map(len, self.dicts)) > _THIN_SHARE * cells:
            return self
        if cells > _MOST_THIN_CELLS:
            raise ValueError(
                f"X has {self.n_rows} dicts that lack most of {width} keys, and those two may not "
                f"multiply to over {_MOST_THIN_CELLS}. Pass fewer rows at a time; or if the keys "
                "are words or items, use TextNB, or DictVectorizer and BernoulliNB."
            )
        rows_of: defaultdict[Any, list[int]] = defaultdict(list)
        for at, row in enumerate(self.dicts):
            for name in row:
                rows_of[name].append(at)
        names = list(rows_of)

        def fetch(at: int) -> Column:
            name, rows = names[at], rows_of[names[at]]
            column = ObjectColumn(name, [self.dicts[row][name] for row in rows])
            column.rows = np.array(rows)
            return column

        table = Table(names, self.n_rows, "dicts", fetch)
        table.is_thin = True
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
    X = X.compute() if is_dask(X) else X
    if frame := open_frame(X):
        return _from_frame(frame)
    X = read_chunked(X)
    if is_outsized(X):
        table = Table(range(X.shape[1]), X.shape[0], "array", dict[int, Column]().__getitem__)
        table.outsized = X
        return table
    if not hasattr(type(X), "__array__"):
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
    if (labels := labels_of_row(row)) is not None:
        is_numbered = labels == list(range(len(labels)))
        return [row.tolist()] if is_numbered else dict(zip(labels, row.tolist(), strict=True))
    if isinstance(row, np.ndarray):
        return row[None] if row.ndim == 1 and not row.dtype.names else row
    if isinstance(row, list | tuple) and row:
        return row if isinstance(row[0], Mapping | list | tuple | np.ndarray) else [row]
    return row


def _from_frame(frame: Frame) -> Table:
    table = Table(frame.names, len(frame.native), frame.library, frame.column)
    if frame.numpy_dtypes() in ({FLOAT32}, {FLOAT64}):
        table.array = frame.native.to_numpy()  # a view, if pandas holds the columns together
    return table


def _from_array(X: Array) -> Table:
    if X.dtype.names and X.ndim == 1:
        names = X.dtype.names
        return Table(names, len(X), "records", lambda at: open_column(at, X[names[at]]))
    if X.ndim == 1 and len(X) and isinstance(X[0], Mapping):
        return _from_rows(X.tolist())
    if X.ndim != 2:
        raise ValueError(
            f"X must be {_FORMS}; got a {X.ndim}D array. Reshape your data so that it has two "
            "dimensions, rows by columns."
        )
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    table = Table(range(X.shape[1]), len(X), "array", lambda at: open_column(at, X[:, at]))
    table.array = np.asarray(X) if kind_of(X.dtype) in "fiu" and not np.ma.is_masked(X) else None
    return table


def _of_objects(names: Sequence[Any], rows: Sequence[Any], form: str, get: Any) -> Table:
    def fetch(at: int) -> Column:
        name = names[at]
        return ObjectColumn(name, [get(row, name) for row in rows])

    return Table(names, len(rows), form, fetch)


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> Table:
    names = list(dict.fromkeys(chain.from_iterable(rows)))

    def fetch(at: int) -> Column:
        name = names[at]
        return ObjectColumn(name, [row.get(name) for row in rows])

    table = Table(names, len(rows), "dicts", fetch)
    table.dicts = rows
    return table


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
        raise ValueError(
            f"The rows of X differ in length: {sorted(widths)}. Use None for a missing value."
        )
    if all(hasattr(kind, "_fields") for kind in types):
        if len({frozenset(kind._fields) for kind in types}) > 1:
            raise ValueError("The named tuples in X differ in their fields.")
        return _of_objects(rows[0]._fields, rows, "records", getattr)
    return _of_objects(range(widths.pop()), rows, "rows", getitem)
