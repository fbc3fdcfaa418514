"""Open the containers of pandas, Polars and Arrow, and masked arrays.

Only this module and `series.py` know those containers, whether they hold X, labels or weights.
Each library is asked itself what is null and what the names are, because `np.asarray` loses both.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy.sparse import coo_matrix, issparse, vstack

from .._types import Array, Data, DType, is_dask
from .columns import Column, is_missing
from .series import fill_masked, numpy_column, series_column

if TYPE_CHECKING:
    import pandas as pd
    from dask.typing import DaskCollection

# NumPy converts a list of these types correctly without help.
_PLAIN_ITEMS = {float, int, bool, str, np.float64, np.float32, np.int64, np.int32, np.str_}


class OpenedFrame(NamedTuple):
    """A data frame of any supported library, behind one interface."""

    native: Any  # the frame itself, whose type depends on `library`
    library: str  # "pandas", "polars", "pyarrow", or a package that imitates pandas
    names: Sequence[Hashable]
    series_at: Callable[[int], object]  # gives the library's series at a position

    def column(self, position: int) -> Column:
        return open_column(self.names[position], self.series_at(position))

    def columns(self) -> list[Column]:
        return list(map(self.column, range(len(self.names))))

    def feature_names(self) -> list[str]:
        """Return a name for each number in a row. A Polars column of arrays has one per item."""
        if self.library != "polars":
            return list(map(str, self.names))
        names = []
        for name, dtype in self.native.schema.items():
            if isinstance(dtype, libraries.get_polars().Array):
                names += [f"{name}[{item}]" for item in range(dtype.size)]
            else:
                names.append(name)
        return names

    def numpy_dtypes(self) -> set[DType]:
        """Return the dtypes of a pandas frame that holds only NumPy arrays, or else no dtypes."""
        if self.library != "pandas":
            return set()
        dtypes = set(self.native.dtypes.tolist())
        return dtypes if all(isinstance(dtype, np.dtype) for dtype in dtypes) else set()

    def as_sparse(self) -> "coo_matrix | None":
        """Return the frame as SciPy's matrix, if every column is sparse with a fill value of 0."""
        if self.library != "pandas":
            return None
        dtypes = set(self.native.dtypes.tolist())
        fill_values = [getattr(dtype, "fill_value", None) for dtype in dtypes]
        if not fill_values or any(map(is_missing, fill_values)) or any(fill_values):
            return None
        return self.native.sparse.to_coo()


def open_frame(X: object) -> OpenedFrame | None:
    """Return X as an opened frame, or None if it is no data frame."""
    native: Any = nw.to_native(X, pass_through=True)
    if libraries.is_pandas_like_dataframe(native):
        package = type(native).__module__.partition(".")[0]
        library = "pandas" if libraries.is_pandas_dataframe(native) else package
        names = native.columns.tolist()
        return OpenedFrame(native, library, names, lambda position: native.iloc[:, position])
    if libraries.is_polars_dataframe(native):
        return OpenedFrame(native, "polars", native.columns, native.to_series)
    arrow = libraries.get_pyarrow()
    if arrow and isinstance(native, arrow.Table | arrow.RecordBatch):
        return OpenedFrame(arrow.table(native), "pyarrow", native.column_names, native.column)
    return None


def labels_of_row(X: object) -> list[Hashable] | None:
    """Return the index of a pandas series, which may be one row of a frame, or else None."""
    if libraries.is_pandas_like_series(X):
        return cast("pd.Series", X).index.tolist()
    return None


def index_of(X: object) -> "pd.Index | None":
    """Return the index of a pandas frame or series, or else None."""
    if libraries.is_pandas_dataframe(X) or libraries.is_pandas_series(X):
        return X.index
    return None


def is_in_other_order(X: object, beside: object) -> bool:
    """Return whether both have the same pandas index, but in different orders."""
    first, second = index_of(X), index_of(beside)
    if first is None or second is None or first.equals(second):
        return False
    return first.sort_values().equals(second.sort_values())


def table_like(X: object, names: Sequence[Hashable], matrix: Array) -> Any:
    """Return a matrix of results, with a row for each row of X, in the form that X came in.

    A frame gives a frame of the same library, and dicts give a list of dicts. Their columns are
    called `names`. Any other X gives the matrix itself.
    """
    frame = open_frame(X)
    if frame and frame.library in ("polars", "pyarrow"):
        columns = dict(zip(map(str, names), matrix.T, strict=True))
        backend = nw.Implementation(frame.library)
        return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]
    if frame:
        return libraries.get_pandas().DataFrame(matrix, frame.native.index, names, copy=False)
    if labels_of_row(X) is not None:
        series = cast("pd.Series", X)
        is_column = len(series) == len(matrix)  # otherwise the series is one row
        index = series.index if is_column else [series.name]
        return libraries.get_pandas().DataFrame(matrix, index, names, copy=False)
    first_row = X[0] if isinstance(X, list | tuple) else X
    if isinstance(first_row, Mapping):
        return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
    return matrix


def concatenate_and_slice(rows: slice, *parts: object) -> Data:
    """Join consecutive parts of X, y or the weights, and return a slice of their rows.

    pandas' containers keep their index and their dtype, and sparse matrices stay sparse.
    """
    if all(index_of(part) is not None for part in parts):
        joined: pd.Series = libraries.get_pandas().concat(parts) if len(parts) > 1 else parts[0]
        return joined.iloc[rows]
    if all(map(issparse, parts)):
        return vstack(parts, "csr")[rows]
    return np.concatenate(list(map(as_array, parts)))[rows]


def open_column(name: Hashable, values: object) -> Column:
    """Return a series of any library, or a flat array, as a column."""
    return series_column(name, values) or numpy_column(name, as_array(values))


def as_array(values: object) -> Array:
    """Convert a container of any shape to a NumPy array, without losing its nulls.

    Among floats a null becomes NaN. Among other values it becomes an object that `is_missing`.
    """
    if type(values) is np.ndarray:
        return values
    if isinstance(values, list | tuple):
        return _array_from_items(values)
    if isinstance(values, np.ma.MaskedArray):
        return fill_masked(values)
    if is_dask(values):
        return as_array(cast("DaskCollection", values).compute())
    if column := series_column(None, values):
        return column.array()
    frame = open_frame(values)
    if frame and frame.names:
        arrays = [column.array() for column in frame.columns()]
        has_mixed_dtypes = len({array.dtype for array in arrays}) > 1
        return np.stack(arrays, axis=1, dtype=object if has_mixed_dtypes else None)
    return np.asarray(values)


def as_numbers(values: object) -> Array:
    """Convert a container of any shape to a NumPy array, with NaN for every null.

    Objects become float64. Other dtypes stay as they are, even if they are not numeric.
    """
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iub":
        values = values.astype(np.float64) if np.ma.is_masked(values) else values
    array = as_array(values)
    if array.dtype.kind != "O":
        return array
    if not set(map(type, array.flat)) <= _PLAIN_ITEMS | {type(None)}:
        array = np.frompyfunc(_null_as_none, 1, 1)(array, out=np.empty_like(array))
    return array.astype(np.float64)


def _null_as_none(value: object) -> object:
    """Replace any null by None, and refuse NumPy's times, which would pass for numbers."""
    if isinstance(value, np.datetime64 | np.timedelta64) and not is_missing(value):
        raise ValueError(f"Expected a number, but found {value!r}. Convert it, in a fixed unit.")
    return None if is_missing(value) else value


def _array_from_items(items: Sequence[object]) -> Array:
    """Convert a list whose rows may be any library's series, and whose values may be masked."""
    item_types = set(map(type, items))
    if item_types <= {list, tuple}:
        values = chain.from_iterable(cast("Sequence[Sequence[object]]", items))
        is_plain = type(np.ma.masked) not in set(map(type, values))
    else:
        is_plain = item_types <= _PLAIN_ITEMS or item_types == {np.ndarray}
    return np.asarray(items if is_plain else list(map(_convert_item, items)))


def _convert_item(item: object) -> object:
    """Return a row as an array, a masked value as None, and any other value as it is."""
    if item is np.ma.masked:
        return None
    is_array_like = hasattr(type(item), "__array__") and not isinstance(item, np.generic)
    return as_array(item) if is_array_like or isinstance(item, list | tuple) else item
