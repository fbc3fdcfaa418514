"""The one place that opens pandas', Polars' and Arrow's containers, and masked arrays.

Each library is asked itself what is null and what the names are: `np.asarray` loses both.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries
from scipy.sparse import issparse, vstack

from .._kernels.encoding import code_frequencies
from .._types import Array, is_dask, kind_of
from .columns import NUMBERS, ArrayColumn, Column, ObjectColumn, is_missing

_PLAIN_ITEMS = {float, int, bool, str, np.float64, np.float32, np.int64, np.int32, np.str_}


class Frame(NamedTuple):
    native: Any
    library: str
    names: Sequence[Hashable]
    series_at: Callable[[int], Any]

    def column(self, at: int) -> Column:
        return open_column(self.names[at], self.series_at(at))

    def columns(self) -> list[Column]:
        return list(map(self.column, range(len(self.names))))

    def feature_names(self) -> list[str]:
        """A name for each number in a row. A Polars column of arrays has one for each item."""
        if self.library != "polars":
            return list(map(str, self.names))
        names = []
        for name, dtype in self.native.schema.items():
            is_array = isinstance(dtype, libraries.get_polars().Array)
            names += [f"{name}[{at}]" for at in range(dtype.size)] if is_array else [name]
        return names

    def numpy_dtypes(self) -> set[Any]:
        """Those of a pandas frame that holds only NumPy's arrays. For any other, none."""
        dtypes = set(self.native.dtypes.tolist()) if self.library == "pandas" else set()
        return dtypes if all(isinstance(dtype, np.dtype) for dtype in dtypes) else set()

    def as_sparse(self) -> Any:
        """SciPy's matrix, if every column is sparse and what it leaves out is 0."""
        dtypes = set(self.native.dtypes.tolist()) if self.library == "pandas" else ()
        fills = [getattr(dtype, "fill_value", None) for dtype in dtypes]
        is_sparse = fills and not any(map(is_missing, fills)) and not any(fills)
        return self.native.sparse.to_coo() if is_sparse else None


def open_frame(X: Any) -> Frame | None:
    X = nw.to_native(X, pass_through=True)
    if libraries.is_pandas_like_dataframe(X):
        library = type(X).__module__.partition(".")[0]
        library = "pandas" if libraries.is_pandas_dataframe(X) else library
        return Frame(X, library, X.columns.tolist(), lambda at: X.iloc[:, at])
    if libraries.is_polars_dataframe(X):
        return Frame(X, "polars", X.columns, X.to_series)
    if (arrow := libraries.get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch):
        return Frame(arrow.table(X), "pyarrow", X.column_names, X.column)
    return None


def labels_of_row(X: Any) -> list[Hashable] | None:
    """The index of a pandas series, which may be one row of a frame."""
    return X.index.tolist() if libraries.is_pandas_like_series(X) else None


def index_of(X: Any) -> Any:
    """That of a pandas frame or series, and otherwise None."""
    is_indexed = libraries.is_pandas_dataframe(X) or libraries.is_pandas_series(X)
    return X.index if is_indexed else None


def table_like(X: Any, names: Sequence[Hashable], matrix: Array) -> Any:
    """Numbers about X's rows, in the form that those came in."""
    frame, first = open_frame(X), X[0] if isinstance(X, list | tuple) else X
    if frame and frame.library in ("polars", "pyarrow"):
        columns = dict(zip(map(str, names), matrix.T, strict=True))
        return nw.from_dict(columns, backend=nw.Implementation(frame.library)).to_native()  # type: ignore[arg-type]
    if frame or labels_of_row(X) is not None:
        index = frame.native.index if frame else X.index if len(X) == len(matrix) else [X.name]
        return libraries.get_pandas().DataFrame(matrix, index, names, copy=False)
    if isinstance(first, Mapping):
        return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
    return matrix


def joined_series(rows: slice, *parts: Any) -> Any:
    """Some rows of several runs. pandas' keep their index and their dtype."""
    if all(index_of(part) is not None for part in parts):
        return (libraries.get_pandas().concat(parts) if parts[1:] else parts[0]).iloc[rows]
    if all(map(issparse, parts)):
        return vstack(parts, "csr")[rows]
    return np.concatenate(list(map(as_array, parts)))[rows]


def open_column(name: Hashable, values: Any) -> Column:
    """Of any library's series, or of a flat array."""
    if column := _series_column(name, values):
        return column
    values = as_array(values)
    if values.dtype.kind in "OT":
        return ObjectColumn(name, values.tolist())
    return ArrayColumn(name, values)


def as_array(values: Any) -> Array:
    """Of any shape. A null is NaN among floats, and among others an object that `is_missing`."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, list | tuple):
        return _from_items(values)
    if isinstance(values, np.ma.MaskedArray):
        return _unmasked(values)
    if is_dask(values):
        return as_array(values.compute())
    if column := _series_column(None, values):
        return column.array()
    if (frame := open_frame(values)) and frame.names:
        arrays = [column.array() for column in frame.columns()]
        return np.stack(arrays, 1, dtype=object if len({it.dtype for it in arrays}) > 1 else None)
    return np.asarray(values)


def as_numbers(values: Any) -> Array:
    """The same with NaN for every null, and objects as float64. Other dtypes stay."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iub":
        values = values.astype(np.float64) if np.ma.is_masked(values) else values
    array = as_array(values)
    if array.dtype.kind != "O":
        return array
    if not set(map(type, array.flat)) <= _PLAIN_ITEMS | {type(None)}:
        array = np.frompyfunc(_as_number, 1, 1)(array, out=np.empty_like(array))
    return array.astype(np.float64)


def _as_number(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and not is_missing(value):
        raise ValueError(f"Expected a number, but found {value!r}. Convert it, in a fixed unit.")
    return None if is_missing(value) else value


def _from_items(items: Any) -> Array:
    """Rows may be any library's series, and single values may be masked."""
    types = set(map(type, items))
    if types <= {list, tuple}:
        is_plain = type(np.ma.masked) not in set(map(type, chain.from_iterable(items)))
    else:
        is_plain = types <= _PLAIN_ITEMS or types == {np.ndarray}
    return np.asarray(items if is_plain else list(map(_as_item, items)))


def _as_item(item: Any) -> Any:
    if item is np.ma.masked:
        return None
    is_row = hasattr(type(item), "__array__") and not isinstance(item, np.generic)
    return as_array(item) if is_row or isinstance(item, list | tuple) else item


def _unmasked(values: "np.ma.MaskedArray[Any, Any]") -> Array:
    if not np.ma.getmask(values).any():
        return np.asarray(values)
    if kind_of(values.dtype) in "fmM":
        missing = np.array(np.nan if kind_of(values.dtype) == "f" else "NaT", values.dtype)
        return np.where(values.mask, missing, np.asarray(values))
    return np.where(values.mask, None, np.asarray(values).astype(object))  # type: ignore[call-overload]


def _series_column(name: Hashable, values: Any) -> Column | None:
    if isinstance(values, np.ndarray):
        return None
    values = nw.to_native(values, pass_through=True)
    if libraries.is_polars_series(values):
        return _polars_column(name, values)
    if (arrow := libraries.get_pyarrow()) and isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _arrow_column(name, values)
    if pandas := libraries.get_pandas():
        if isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
            values = pandas.Series(values)
        if libraries.is_pandas_like_series(values):
            return _pandas_column(name, values)
    return None


class _SeriesColumn(Column):
    """Numbers, strings, booleans or categories, which their library can number quickly."""

    def __init__(self, name: Hashable, values: Any, is_numeric: bool, is_declared: bool) -> None:
        super().__init__(name, values)
        self.is_numeric, self.is_declared_categorical = is_numeric, is_declared

    def has_nulls(self) -> bool:
        raise NotImplementedError

    def floats(self) -> Array:
        """Numbers that have nulls. Only float32 itself is read as float32."""
        raise NotImplementedError

    def natural_kind(self) -> str:
        return "gaussian" if self.is_numeric else "categorical"

    def find_scale(self) -> str | None:
        return super().find_scale() if self.is_declared_categorical else NUMBERS

    def numbers(self) -> Array:
        if not self.is_numeric:
            return super().numbers()
        return self.floats() if self.has_nulls() else self.array()

    def array(self) -> Array:
        if not self.has_nulls():
            return np.asarray(self.values.to_numpy())
        codes, distinct = self.factors  # as floats, large integers would lose digits
        return np.fromiter([*distinct, None], object)[codes]


class _PandasColumn(_SeriesColumn):
    def has_nulls(self) -> bool:
        return bool(self.values.hasnans)

    def floats(self) -> Array:
        dtype = np.float32 if self.values.dtype.type is np.float32 else np.float64
        return self.values.to_numpy(dtype, na_value=np.nan)

    def factorise(self) -> tuple[Array, list[Any]]:
        array = self.values.array
        if not self.is_declared_categorical or len(array.categories) > len(array) / 8:
            codes, distinct = self.values.factorize()
            return codes, distinct.tolist()
        codes, declared = array.codes.astype(np.int32), array.categories.tolist()
        counts = code_frequencies(codes, len(declared)).tolist()
        return codes, [it if count else None for it, count in zip(declared, counts, strict=True)]


def _pandas_column(name: Hashable, series: Any) -> Column:
    dtype, pandas = series.dtype, libraries.get_pandas()
    if isinstance(dtype, pandas.ArrowDtype):
        return _arrow_column(name, series.array.__arrow_array__())
    if isinstance(dtype, pandas.SparseDtype) and is_missing(dtype.fill_value):
        values = np.ma.masked_array(np.zeros(len(series), dtype.subtype), True)
        values[series.array.sp_index.indices] = series.array.sp_values
        return open_column(name, values)
    in_objects = getattr(dtype, "storage", None) == "python"
    if in_objects or isinstance(dtype, np.dtype | pandas.SparseDtype):
        return open_column(name, np.asarray(series))
    is_declared = isinstance(dtype, pandas.CategoricalDtype)
    if is_declared or dtype.kind in "fiub" or isinstance(dtype, pandas.StringDtype):
        return _PandasColumn(name, series, dtype.kind in "fiu", is_declared)
    return ObjectColumn(name, series.tolist())


class _PolarsColumn(_SeriesColumn):
    def has_nulls(self) -> bool:
        return bool(self.values.null_count())

    def floats(self) -> Array:
        return (self.values if self.values.dtype.is_float() else self.values.cast(float)).to_numpy()

    def factorise(self) -> tuple[Array, list[Any]]:
        series = self.values
        distinct = series.drop_nulls().unique()
        if not len(distinct):
            return np.full(len(series), -1), []
        numbers, dtype = np.arange(len(distinct)), libraries.get_polars().Int32
        codes = series.replace_strict(distinct, numbers, return_dtype=dtype)
        return codes.fill_null(-1).to_numpy(), distinct.to_list()


def _polars_column(name: Hashable, series: Any) -> Column:
    dtype, polars = series.dtype, libraries.get_polars()
    is_declared = dtype in (polars.Categorical, polars.Enum)
    is_numeric = dtype.is_float() or (dtype.is_integer() and not str(dtype).endswith("128"))
    if is_numeric or is_declared or dtype in (polars.String, polars.Boolean):
        return _PolarsColumn(name, series, is_numeric, is_declared)
    is_zoned = getattr(dtype, "time_zone", None)
    if dtype == polars.Array or (dtype.is_temporal() and dtype != polars.Time and not is_zoned):
        return ArrayColumn(name, series.to_numpy())
    return ObjectColumn(name, series.to_list())


class _ArrowColumn(_SeriesColumn):
    def has_nulls(self) -> bool:
        return bool(self.values.null_count)

    def floats(self) -> Array:
        return self.values.to_numpy()

    def factorise(self) -> tuple[Array, list[Any]]:
        encoded = self.values.dictionary_encode().combine_chunks()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _arrow_column(name: Hashable, values: Any) -> Column:
    arrow = libraries.get_pyarrow()
    is_declared, types = arrow.types.is_dictionary(values.type), arrow.types
    chunks = values.chunks if isinstance(values, arrow.ChunkedArray) else [values]
    values = arrow.chunked_array(map(_decoded, chunks or [arrow.nulls(0)]))
    kind = values.type
    is_numeric = types.is_integer(kind) or types.is_floating(kind)
    is_plain = is_numeric or kind in (arrow.string(), arrow.large_string(), arrow.bool_())
    if is_plain or (is_declared and not types.is_null(kind)):
        return _ArrowColumn(name, values, is_numeric and not is_declared, is_declared)
    if types.is_duration(kind) or types.is_date(kind) or (types.is_timestamp(kind) and not kind.tz):
        return ArrayColumn(name, values.to_numpy())
    return ObjectColumn(name, values.to_pylist())


def _decoded(chunk: Any) -> Any:
    """A null may be in an encoding's values, where `null_count` does not see it. Few of Arrow's
    functions take views or half floats."""
    arrow = libraries.get_pyarrow()
    if arrow.types.is_dictionary(chunk.type):
        return _decoded(chunk.dictionary).take(chunk.indices)
    if arrow.types.is_run_end_encoded(chunk.type):
        places = np.arange(chunk.offset, chunk.offset + len(chunk))
        return _decoded(chunk.values).take(np.searchsorted(chunk.run_ends, places, "right"))
    wider = {"string_view": "large_string", "binary_view": "large_binary", "halffloat": "double"}
    return chunk.cast(wider[str(chunk.type)]) if str(chunk.type) in wider else chunk
