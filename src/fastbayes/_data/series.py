"""Read a series of pandas, Polars or Arrow as a `Column`.

Numbers, strings, booleans and categories stay in their library, which knows what is null and can
factorise them quickly. Other dtypes are converted to a NumPy array or to a list. None of the three
libraries is imported at run time: if the user has not imported one, no value can come from it.
"""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as libraries

from .._kernels.encoding import code_frequencies
from .._types import Array, kind_of
from .columns import NUMBERS, ArrayColumn, Column, ObjectColumn, is_missing

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# pandas' own codes are used if there are at least this many rows for each declared category. They
# save hashing the rows, but every category must be converted, used or not. It is a heuristic.
_MIN_ROWS_PER_CATEGORY = 8
# Few of Arrow's functions take views or half floats, so those are cast to these types.
_WIDER_ARROW_TYPES = {
    "string_view": "large_string",
    "binary_view": "large_binary",
    "halffloat": "double",
}


def series_column(name: Hashable, values: object) -> Column | None:
    """Return a series of pandas, Polars or Arrow as a column, or None for anything else."""
    if isinstance(values, np.ndarray):
        return None
    values = nw.to_native(values, pass_through=True)
    if libraries.is_polars_series(values):
        return _polars_column(name, values)
    arrow = libraries.get_pyarrow()
    if arrow and isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _arrow_column(name, values)
    if pandas := libraries.get_pandas():
        if isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
            values = pandas.Series(values)
        if libraries.is_pandas_like_series(values):
            return _pandas_column(name, values)
    return None


def numpy_column(name: Hashable, values: Array) -> Column:
    """Return a flat NumPy array, which has no mask, as a column."""
    if values.dtype.kind in "OT":  # objects, or strings of variable width
        return ObjectColumn(name, values.tolist())
    return ArrayColumn(name, values)


def fill_masked(values: "np.ma.MaskedArray[tuple[int, ...], np.dtype[np.generic]]") -> Array:
    """Return a masked array as a plain one, with NaN, NaT or None where it was masked."""
    if not np.ma.getmask(values).any():
        return np.asarray(values)
    dtype_kind = kind_of(values.dtype)
    if dtype_kind in "fmM":
        missing = np.array(np.nan if dtype_kind == "f" else "NaT", values.dtype)
        return np.where(values.mask, missing, np.asarray(values))
    objects = np.asarray(values).astype(object)
    return np.where(values.mask, None, objects)  # type: ignore[call-overload]


class _SeriesColumn(Column):
    """A column of numbers, strings, booleans or categories that stays in its own library."""

    values: "pd.Series | pl.Series | pa.ChunkedArray"

    def __init__(self, name: Hashable, values: object, is_numeric: bool, is_declared: bool) -> None:
        super().__init__(name, values)
        self.is_numeric = is_numeric
        self.is_declared_categorical = is_declared

    def has_nulls(self) -> bool:
        """Return whether the library counts any value as null."""
        raise NotImplementedError

    def floats(self) -> Array:
        """Return numbers as floats, with NaN for nulls. Only float32 itself is read as float32."""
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
        # The result holds objects, because as floats large integers would lose digits.
        codes, distinct = self.factors
        return np.fromiter([*distinct, None], object)[codes]


class _PandasColumn(_SeriesColumn):
    """A column whose values are a pandas series with one of pandas' own dtypes."""

    values: "pd.Series"

    def has_nulls(self) -> bool:
        return bool(self.values.hasnans)

    def floats(self) -> Array:
        dtype = np.float32 if self.values.dtype.type is np.float32 else np.float64
        return self.values.to_numpy(dtype, na_value=np.nan)

    def factorise(self) -> tuple[Array, Sequence[object]]:
        array = self.values.array
        most_categories = len(array) / _MIN_ROWS_PER_CATEGORY
        if not self.is_declared_categorical or len(array.categories) > most_categories:
            codes, distinct = self.values.factorize()
            return codes, distinct.tolist()
        codes = array.codes.astype(np.int32)
        categories = array.categories.tolist()
        counts = code_frequencies(codes, len(categories)).tolist()
        # A category that no row has becomes None, so that it has no effect on the model.
        return codes, [
            category if count else None for category, count in zip(categories, counts, strict=True)
        ]


def _pandas_column(name: Hashable, series: "pd.Series") -> Column:
    """Return the type of column that suits the dtype of a pandas series."""
    pandas = libraries.get_pandas()
    dtype = series.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        return _arrow_column(name, series.array.__arrow_array__())
    if isinstance(dtype, pandas.SparseDtype) and is_missing(dtype.fill_value):
        values = np.ma.masked_array(np.zeros(len(series), dtype.subtype), mask=True)
        values[series.array.sp_index.indices] = series.array.sp_values
        return numpy_column(name, fill_masked(values))
    holds_python_strings = getattr(dtype, "storage", None) == "python"
    if holds_python_strings or isinstance(dtype, np.dtype | pandas.SparseDtype):
        return numpy_column(name, np.asarray(series))
    is_declared = isinstance(dtype, pandas.CategoricalDtype)
    if is_declared or dtype.kind in "fiub" or isinstance(dtype, pandas.StringDtype):
        column = _PandasColumn(name, series, dtype.kind in "fiu", is_declared)
        if is_declared and dtype.ordered:
            column.declared_order = dtype.categories.tolist()
        return column
    return ObjectColumn(name, series.tolist())


class _PolarsColumn(_SeriesColumn):
    """A column whose values are a Polars series."""

    values: "pl.Series"

    def has_nulls(self) -> bool:
        return bool(self.values.null_count())

    def floats(self) -> Array:
        series = self.values if self.values.dtype.is_float() else self.values.cast(float)
        return series.to_numpy()

    def factorise(self) -> tuple[Array, Sequence[object]]:
        series = self.values
        distinct = series.drop_nulls().unique()
        if not len(distinct):
            return np.full(len(series), -1), []
        int32 = libraries.get_polars().Int32
        codes = series.replace_strict(distinct, np.arange(len(distinct)), return_dtype=int32)
        return codes.fill_null(-1).to_numpy(), distinct.to_list()


def _polars_column(name: Hashable, series: "pl.Series") -> Column:
    """Return the type of column that suits the dtype of a Polars series."""
    polars = libraries.get_polars()
    dtype = series.dtype
    is_declared = dtype in (polars.Categorical, polars.Enum)
    # NumPy has no integers of 128 bits.
    is_numeric = dtype.is_float() or (dtype.is_integer() and not str(dtype).endswith("128"))
    if is_numeric or is_declared or dtype in (polars.String, polars.Boolean):
        column = _PolarsColumn(name, series, is_numeric, is_declared)
        if dtype == polars.Enum:
            column.declared_order = series.dtype.categories.to_list()  # type: ignore[attr-defined]
        return column
    is_zoned = getattr(dtype, "time_zone", None)
    is_numpy_time = dtype.is_temporal() and dtype != polars.Time and not is_zoned
    if dtype == polars.Array or is_numpy_time:
        return ArrayColumn(name, series.to_numpy())
    return ObjectColumn(name, series.to_list())


class _ArrowColumn(_SeriesColumn):
    """A column whose values are a chunked array of Arrow."""

    values: "pa.ChunkedArray"

    def has_nulls(self) -> bool:
        return bool(self.values.null_count)

    def floats(self) -> Array:
        return self.values.to_numpy()

    def factorise(self) -> tuple[Array, Sequence[object]]:
        encoded = self.values.dictionary_encode().combine_chunks()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _arrow_column(name: Hashable, values: "pa.Array | pa.ChunkedArray") -> Column:
    """Return the type of column that suits the type of an Arrow array."""
    arrow = libraries.get_pyarrow()
    types = arrow.types
    is_declared = types.is_dictionary(values.type)
    chunks = values.chunks if isinstance(values, arrow.ChunkedArray) else [values]
    decoded = arrow.chunked_array(map(_decode_arrow_chunk, chunks or [arrow.nulls(0)]))

    dtype = decoded.type
    is_numeric = types.is_integer(dtype) or types.is_floating(dtype)
    is_plain = is_numeric or dtype in (arrow.string(), arrow.large_string(), arrow.bool_())
    is_compound = types.is_nested(dtype) or isinstance(dtype, arrow.BaseExtensionType)
    can_be_encoded = not (is_compound or types.is_null(dtype))
    if is_plain or (is_declared and can_be_encoded):
        column = _ArrowColumn(name, decoded, is_numeric and not is_declared, is_declared)
        if is_declared and values.type.ordered and chunks:
            column.declared_order = chunks[0].dictionary.to_pylist()
        return column
    is_unzoned_moment = types.is_timestamp(dtype) and not dtype.tz
    if types.is_duration(dtype) or types.is_date(dtype) or is_unzoned_moment:
        return ArrayColumn(name, decoded.to_numpy())
    return ObjectColumn(name, decoded.to_pylist())


def _decode_arrow_chunk(chunk: "pa.Array") -> "pa.Array":
    """Undo any dictionary or run-end encoding, and widen the types that Arrow supports poorly.

    A null may be among an encoding's values, where `null_count` does not see it.
    """
    types = libraries.get_pyarrow().types
    if types.is_dictionary(chunk.type):
        return _decode_arrow_chunk(chunk.dictionary).take(chunk.indices)
    if types.is_run_end_encoded(chunk.type):
        rows = np.arange(chunk.offset, chunk.offset + len(chunk))
        run_of_row = np.searchsorted(chunk.run_ends, rows, "right")
        return _decode_arrow_chunk(chunk.values).take(run_of_row)
    wider_type = _WIDER_ARROW_TYPES.get(str(chunk.type))
    return chunk.cast(wider_type) if wider_type else chunk
