"""Numeric input. Ordinary arrays take a short path.

Values are not looked at here: the kernels notice NaN and infinity as they read.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._feedback import warn
from .._record import Record, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Rows, Shaped, holds_numbers, is_dask
from .chunked import ChunkedRows, read_chunked
from .containers import Frame, as_numbers, labels_of_row, open_frame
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
        and holds_numbers(X.dtype)
        and len(X)
        and expected.names is None
    ):
        return X
    if expected.names is not None and set(labels_of_row(X) or ()) == set(expected.names):
        X = X.to_frame().T
    X, frame = _opened(X, model)
    _check_names(frame, expected.names, model)
    rows = _convert(X, frame, model, takes_sparse)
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
    X, frame = _opened(X, model)
    rows, names = _convert(X, frame, model, takes_sparse), _names(frame)
    return rows, Columns(rows.shape[1], names, float_dtype(rows) == FLOAT32)


def float_dtype(values: Shaped) -> DType:
    """The dtype of results: float32 for float32 values, and otherwise float64."""
    return FLOAT32 if values.dtype.char == "f" else FLOAT64


def _is_ordinary(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and holds_numbers(X.dtype)


def _opened(X: Any, model: str) -> tuple[Any, Frame | None]:
    if isinstance(X, np.ndarray | list) or issparse(X):
        return X, None
    if isinstance(X, Mapping):
        raise ValueError(f"{model} takes rows of numbers, not a dict. Pass an array or a frame.")
    X = X.compute() if is_dask(X) else X
    return X, open_frame(X)


def _names(frame: Frame | None) -> Array | None:
    """Numbers alone are no names."""
    if frame is None or not any(isinstance(name, str) for name in frame.names):
        return None
    return np.array(frame.feature_names(), object)


def _check_names(frame: Frame | None, expected: Array | None, model: str) -> None:
    """Programs filter and catch these by scikit-learn's wording."""
    names = _names(frame)
    if frame is None or names is None:
        if expected is not None:
            lack = "X does not have valid feature names"
            warn(f"{lack}, but {model} was fitted with feature names. It is read by position.")
    elif expected is None:
        warn(f"X has feature names, but {model} was fitted without feature names. They are unused.")
    elif names.tolist() != expected.tolist():
        stand_in = BaseEstimator()
        with suppress(TypeError):  # it takes no mix of types
            validate_data(stand_in, frame.native, skip_check_array=True)
        if hasattr(stand_in, "feature_names_in_"):  # scikit-learn 1.6 sees none in Polars 2
            stand_in.feature_names_in_ = expected
            validate_data(stand_in, frame.native, reset=False, skip_check_array=True)
        raise ValueError(
            f"X has the feature names {names!s:.300}, in place of {expected!s:.300}. The names and "
            "their order must match."
        )


def _convert(X: Any, frame: Frame | None, model: str, takes_sparse: bool) -> Rows:
    X = X if frame is None else _numbers_in(frame, model, takes_sparse)
    if issparse(X) and not takes_sparse:
        raise TypeError(f"Sparse data was passed, but {model} needs dense data. Use X.toarray().")
    if issparse(X) and 0 not in X.shape:
        return read_sparse(X)
    if not issparse(X):
        X = read_chunked(X)
        X = X if isinstance(X, ChunkedRows) else as_numbers(X)
    if isinstance(X, ChunkedRows) or _is_ordinary(X):
        return X
    check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X")  # names the fault
    raise ValueError(f"{model} needs numbers, but X has dtype {X.dtype}.")


def _numbers_in(frame: Frame, model: str, takes_sparse: bool) -> Any:
    if not (frame.names and len(frame.native)):
        return np.empty((len(frame.native), len(frame.names)))
    kinds = {dtype.kind for dtype in frame.numpy_dtypes()}
    if kinds and (kinds <= set("fiuc") or kinds == {"b"}):
        return frame.native.to_numpy()  # a view, if pandas holds the columns together
    if takes_sparse and (matrix := frame.as_sparse()) is not None:
        return matrix
    columns, faults = [], {}
    for column in frame.columns():
        try:
            columns.append(column.numbers())
        except ValueError as error:
            faults[column.name] = error
    if faults:
        cause = str(next(iter(faults.values()))).partition(". ")[0]
        raise ValueError(f"{model} takes only numbers. Encode or drop {list(faults)}. {cause}.")
    return np.vstack([values.T for values in columns]).T
