"""Numeric input. Ordinary arrays take a short path; scikit-learn validates the rest.

Values are not looked at here: the kernels notice NaN and infinity as they read.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._record import Record, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Rows, Shaped
from .chunked import ChunkedRows, read_chunked
from .reader import Reader
from .sparse import read_sparse


class Columns(Record):
    """What a model was fitted on."""

    count: int = saved("n_features", "d")
    names: Array | None = saved("feature_names", "d", "", default=None)
    is_float32: bool = saved("fitted_on_float32", default=False)

    def __add__(self, other: "Columns") -> "Columns":
        """The parts of one array have the same columns."""
        return self


class OpenedArray(NamedTuple):
    rows: Rows
    columns: Columns

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]


@dataclass(frozen=True)
class ArrayReader(Reader):
    model: str
    takes_sparse: bool
    expected: Columns | None = None

    def open(self, X: Any) -> OpenedArray:
        if self.expected is None:
            return OpenedArray(*read_new_rows(X, self.model, self.takes_sparse))
        rows = read_rows(X, self.expected, self.model, self.takes_sparse)
        return OpenedArray(rows, self.expected)

    def survey(self, opened: OpenedArray, weights: Array | None) -> Columns:
        return opened.columns

    def encode(self, opened: OpenedArray, layout: Columns) -> Rows:
        return opened.rows


def read_rows(X: Any, expected: Columns, model: str, takes_sparse: bool) -> Rows:
    """X, checked against the columns that the model was fitted on."""
    if (
        type(X) is np.ndarray
        and X.shape[1:] == (expected.count,)
        and X.dtype.kind in "fiub"
        and len(X)
        and expected.names is None
    ):
        return X
    plain = None if expected.names is None else _plain_frame(X)
    if plain and np.array_equal(plain[1], np.asarray(expected.names)):
        return plain[0]
    if isinstance(X, Mapping) and not issparse(X):
        raise ValueError(f"{model} takes rows of numbers, not a dict. Pass an array or a frame.")
    if expected.names is not None or _may_have_names(X):
        stand_in = _stand_in(model)()
        if expected.names is not None:
            stand_in.feature_names_in_ = expected.names
        validate_data(stand_in, X, reset=False, skip_check_array=True)
    rows = _convert(X, model, takes_sparse)
    if rows.shape[1] != expected.count:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {model} is expecting {expected.count} features "
            "as input."
        )
    return rows


def read_new_rows(X: Any, model: str, takes_sparse: bool) -> tuple[Rows, Columns]:
    """X, and the columns that later input must match."""
    if _is_ordinary(X):
        return X, Columns(X.shape[1], None, X.dtype.char == "f")
    names = None
    if plain := _plain_frame(X):
        X, names = plain
    elif _may_have_names(X):
        stand_in = _stand_in(model)()
        validate_data(stand_in, X, skip_check_array=True)
        names = getattr(stand_in, "feature_names_in_", None)
    rows = _convert(X, model, takes_sparse)
    names = None if names is None else names.copy()
    return rows, Columns(rows.shape[1], names, float_dtype(rows) == FLOAT32)


def float_dtype(values: Shaped) -> DType:
    """The dtype of results: float32 for float32 values, and otherwise float64."""
    return FLOAT32 if values.dtype.char == "f" else FLOAT64


def _is_ordinary(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def _plain_frame(X: Any) -> tuple[Array, Array] | None:
    """The values and names of a pandas frame of NumPy's numbers, under distinct names."""
    if not nw.dependencies.is_pandas_dataframe(X) or X.empty:
        return None
    names = X.columns.tolist()
    is_numeric = all(isinstance(it, np.dtype) and it.kind in "fiu" for it in set(X.dtypes.tolist()))
    is_named = set(map(type, names)) == {str} and len(set(names)) == len(names)
    return (X.to_numpy(), np.array(names, object)) if is_numeric and is_named else None


def _may_have_names(X: Any) -> bool:
    return not (isinstance(X, np.ndarray | list) or issparse(X))


@cache
def _stand_in(model: str) -> Any:
    """`validate_data` writes to the estimator, so it is given one that only shares the name."""
    return type(model, (BaseEstimator,), {})


def _convert(X: Any, model: str, takes_sparse: bool) -> Rows:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float_dtype(X)), np.nan)
    if issparse(X) and takes_sparse and 0 not in X.shape:
        return read_sparse(X)
    if issparse(X) and not takes_sparse:
        raise TypeError(f"Sparse data was passed, but {model} needs dense data. Use X.toarray().")
    X = np.asarray(X) if isinstance(X, list) else read_chunked(X)
    if isinstance(X, ChunkedRows) or _is_ordinary(X):
        return X
    try:
        X = check_array(X, accept_sparse=takes_sparse, ensure_all_finite=False, input_name="X")
    except (TypeError, ValueError) as error:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        kinds = frame.schema.items() if isinstance(frame, nw.DataFrame) else ()
        if odd := [name for name, kind in kinds if not kind.is_numeric() and kind != nw.Boolean]:
            raise ValueError(
                f"{model} takes only numbers. Encode or drop {odd}: {error}"
            ) from error
        raise
    if issparse(X):  # from a frame of sparse columns
        return read_sparse(X)
    if X.dtype.kind not in "fiubO":
        raise ValueError(f"{model} needs numbers, but X has dtype {X.dtype}.")
    return X.astype(np.float64) if X.dtype.kind == "O" else X
