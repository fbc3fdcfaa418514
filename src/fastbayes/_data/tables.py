"""Open frames, arrays, lists of rows and dicts as a `Table`, whose columns are read on demand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from operator import getitem
from typing import TYPE_CHECKING, Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from .._parallel.costs import LARGEST_BLOCK
from .._types import FLOAT32, FLOAT64, Array, Data, Rows, is_dask, kind_of
from .chunked import is_outsized, read_chunked
from .columns import Column, ObjectColumn, is_missing
from .containers import OpenedFrame, labels_of_row, open_column, open_frame

if TYPE_CHECKING:
    import pandas as pd
    from dask.typing import DaskCollection

Key = TypeVar("Key", bound=Hashable)
Row = TypeVar("Row")
DictRow = Mapping[Hashable, object]

# The forms of table whose columns have no names, so that their keys are positions.
UNNAMED = ("array", "rows")
# Error messages list what X may be.
_ACCEPTED_FORMS = "a data frame, a 2D array, a list of rows, a list of dicts, or one dict"
# Dicts make a thin table if they fill at most this share of the cells. It is a heuristic: a thin
# table needs less memory, but more work for each value.
_THIN_SHARE = 1 / 8
# Even a thin table is expanded a block at a time, so its time grows with rows times keys. This
# bound on their product is a heuristic.
_MAX_THIN_CELLS = 2**30


def as_key(name: object) -> Hashable:
    """Return a column's name as a plain Python value that can be the key of a dict.

    NaN, which `get_dummies` takes for a name, would not equal itself, so it becomes a string.
    """
    if name is not None and is_missing(name):
        return str(name)
    return name.item() if isinstance(name, np.generic) else name


class Table:
    """A user's table, whose columns are converted when they are first asked for, by key.

    `form` says what the table was given as: a frame's library, "dicts", "records" (other rows with
    named fields), or one of `UNNAMED`. `fetch` returns the column at a position.
    """

    def __init__(
        self, names: Iterable[Hashable], n_rows: int, form: str, fetch: Callable[[int], Column]
    ) -> None:
        self.keys = tuple(name if type(name) in (str, int) else as_key(name) for name in names)
        self.places = {key: position for position, key in enumerate(self.keys)}
        self.n_rows = n_rows
        self.form = form
        self.has_names = form not in UNNAMED
        self.from_dicts = form == "dicts"
        # The whole table, if it is one numeric array.
        self.array: Array | None = None
        # Numbers outside memory, which are read in blocks. Such a table has no columns to fetch.
        self.outsized: Rows | None = None
        # The rows, if they are dicts and the table is not thin.
        self.dicts: Sequence[DictRow] = ()
        # Whether each column holds only the values that the dicts have. See `thinned`.
        self.is_thin = False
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
        """Return a column. If the table lacks the key, every value of the column is missing."""
        if key not in self.places:
            return ObjectColumn(key, [None] * self.n_rows)
        if key not in self._columns:
            self._columns[key] = self._fetch(self.places[key])
            self._columns[key].name = key
        return self._columns[key]

    def renamed(self, keys: Sequence[Hashable]) -> "Table":
        """Return a table of the same columns under other keys, which are matched by position."""
        table = Table(keys, self.n_rows, "records", self._fetch)
        table.array = self.array
        table.outsized = self.outsized
        return table

    def thinned(self, width: int) -> "Table":
        """Return a thin table if the rows are many dicts that lack most of `width` keys.

        A column of a thin table holds only the values that are present, and lists their rows in
        `Column.rows`. Any other table is returned as it is.
        """
        n_cells = len(self.dicts) * width
        if n_cells <= LARGEST_BLOCK or sum(map(len, self.dicts)) > _THIN_SHARE * n_cells:
            return self
        if n_cells > _MAX_THIN_CELLS:
            raise ValueError(
                f"X has {self.n_rows} dicts that lack most of {width} keys, and those two may not "
                f"multiply to over {_MAX_THIN_CELLS}. Pass fewer rows at a time; or if the keys "
                "are words or items, use TextNB, or DictVectorizer and BernoulliNB."
            )
        rows_by_name: defaultdict[Hashable, list[int]] = defaultdict(list)
        for row_number, row in enumerate(self.dicts):
            for name in row:
                rows_by_name[name].append(row_number)
        names = list(rows_by_name)

        def fetch(position: int) -> Column:
            name = names[position]
            rows = rows_by_name[name]
            column = ObjectColumn(name, [self.dicts[row][name] for row in rows])
            column.rows = np.array(rows)
            return column

        table = Table(names, self.n_rows, "dicts", fetch)
        table.is_thin = True
        return table


def open_table(X: object) -> Table:
    """Return X as a table. One dict is one row, and a Dask collection is computed."""
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        return _table_from_rows(X)
    if issparse(X):
        raise TypeError("Sparse data was passed, but a table must be dense. Use X.toarray().")
    if isinstance(X, Mapping):
        return _table_from_dicts([X])
    if is_dask(X):
        X = cast("DaskCollection", X).compute()
    if frame := open_frame(X):
        return _table_from_frame(frame)
    X = read_chunked(X)
    if is_outsized(X):
        no_columns: dict[int, Column] = {}
        table = Table(range(X.shape[1]), X.shape[0], "array", no_columns.__getitem__)
        table.outsized = X
        return table
    if not hasattr(type(X), "__array__"):
        raise TypeError(
            f"X must be {_ACCEPTED_FORMS}; got {type(X).__name__}. Collect lazy data first."
        )
    return _table_from_array(X if isinstance(X, np.ma.MaskedArray) else np.asarray(X))


def rebuilt(columns: dict[Hashable, Array], form: str) -> Any:
    """Return columns as an array, a data frame or a list of dicts, according to `form`."""
    if form in UNNAMED:
        return np.column_stack(list(columns.values()))
    lists = {key: values.tolist() for key, values in columns.items()}
    if form in ("pandas", "polars", "pyarrow"):
        backend = nw.Implementation(form)
        return nw.from_dict(lists, backend=backend).to_native()  # type: ignore[arg-type]
    rows = zip(*lists.values(), strict=True)
    return [dict(zip(lists, row, strict=True)) for row in rows]


def as_batch(row: object) -> Data:
    """Return one row in a form that `open_table` takes. It may be a batch of one row already."""
    labels = labels_of_row(row)
    if labels is not None:
        values = cast("pd.Series", row).tolist()
        is_numbered = labels == list(range(len(labels)))
        return [values] if is_numbered else dict(zip(labels, values, strict=True))
    if isinstance(row, np.ndarray):
        return row[None] if row.ndim == 1 and not row.dtype.names else row
    if isinstance(row, list | tuple) and row:
        return row if isinstance(row[0], Mapping | list | tuple | np.ndarray) else [row]
    return cast("Data", row)


def _table_from_frame(frame: OpenedFrame) -> Table:
    table = Table(frame.names, len(frame.native), frame.library, frame.column)
    if frame.numpy_dtypes() in ({FLOAT32}, {FLOAT64}):
        table.array = frame.native.to_numpy()  # a view, if pandas holds the columns together
    return table


def _table_from_array(X: Array) -> Table:
    """Open a 2D array, a structured array, or a flat array of dicts. It may be masked."""
    if X.dtype.names and X.ndim == 1:
        names = X.dtype.names
        return Table(names, len(X), "records", lambda j: open_column(j, X[names[j]]))
    if X.ndim == 1 and len(X) and isinstance(X[0], Mapping):
        return _table_from_rows(X.tolist())
    if X.ndim != 2:
        raise ValueError(
            f"X must be {_ACCEPTED_FORMS}; got a {X.ndim}D array. Reshape your data so that it has "
            "two dimensions, rows by columns."
        )
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    table = Table(range(X.shape[1]), len(X), "array", lambda j: open_column(j, X[:, j]))
    if kind_of(X.dtype) in "fiu" and not np.ma.is_masked(X):
        table.array = np.asarray(X)
    return table


def _table_from_dicts(rows: Sequence[DictRow]) -> Table:
    """Open dicts, with a column for each key, in order of first appearance."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))

    def fetch(position: int) -> Column:
        name = names[position]
        return ObjectColumn(name, [row.get(name) for row in rows])

    table = Table(names, len(rows), "dicts", fetch)
    table.dicts = rows
    return table


def _table_from_rows(rows: Sequence[Any]) -> Table:
    """Open a list whose rows are dicts, named tuples, or sequences of one length."""
    row_types = set(map(type, rows))
    if all(issubclass(row_type, Mapping) for row_type in row_types):
        return _table_from_dicts(rows)
    if not all(issubclass(row_type, list | tuple | np.ndarray) for row_type in row_types):
        type_names = sorted(row_type.__name__ for row_type in row_types)
        raise ValueError(
            f"X must be {_ACCEPTED_FORMS}, but its items are {type_names}. "
            "Reshape your data: [values] is one row, and [[v] for v in values] is one column."
        )
    widths = set(map(len, rows))
    if len(widths) > 1:
        raise ValueError(
            f"The rows of X differ in length: {sorted(widths)}. Use None for a missing value."
        )
    if all(hasattr(row_type, "_fields") for row_type in row_types):
        field_sets = {frozenset(row_type._fields) for row_type in row_types}  # type: ignore[attr-defined]
        if len(field_sets) > 1:
            raise ValueError("The named tuples in X differ in their fields.")
        return _table_from_objects(rows[0]._fields, rows, "records", getattr)
    return _table_from_objects(range(widths.pop()), rows, "rows", getitem)


def _table_from_objects(
    names: Sequence[Key], rows: Sequence[Row], form: str, get: Callable[[Row, Key], object]
) -> Table:
    """Open rows whose values are given by `get(row, name)`."""

    def fetch(position: int) -> Column:
        name = names[position]
        return ObjectColumn(name, [get(row, name) for row in rows])

    return Table(names, len(rows), form, fetch)
