"""Read numeric input as rows, and check it against the columns that a model was fitted on.

Ordinary NumPy arrays take a short path. Values are not looked at here, because the kernels notice
NaN and infinity as they read. Throughout, `model` is the estimator's name, for error messages.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeGuard, cast

import numpy as np
from scipy.sparse import coo_matrix, issparse, sparray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._feedback import warn
from .._record import Record, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Rows, Shaped, holds_numbers, is_dask
from .chunked import ChunkedRows, read_chunked
from .containers import OpenedFrame, as_numbers, labels_of_row, open_frame
from .reader import Reader
from .sparse import read_sparse

if TYPE_CHECKING:
    import pandas as pd
    from dask.typing import DaskCollection


class Columns(Record):
    """The number, names and precision of the columns that a model was fitted on."""

    count: int = saved("n_features", "d")
    names: Array | None = saved("feature_names", "d", "", default=None)
    is_float32: bool = saved("fitted_on_float32", default=False)

    def __add__(self, other: "Columns") -> "Columns":
        """Merge the surveys of two parts of one array, which have the same columns."""
        return self


class OpenedArray(NamedTuple):
    """Validated rows, with a description of their columns."""

    rows: Rows
    columns: Columns

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]


@dataclass(frozen=True)
class ArrayReader(Reader):
    """The reader of numeric input. Its survey and its layout are both `Columns`."""

    model: str
    takes_sparse: bool
    expected: Columns | None = None  # from earlier batches

    def open(self, X: object) -> OpenedArray:
        if self.expected is None:
            rows, columns = read_new_rows(X, self.model, self.takes_sparse)
            return OpenedArray(rows, columns)
        rows = read_rows(X, self.expected, self.model, self.takes_sparse)
        return OpenedArray(rows, self.expected)

    def survey(self, opened: OpenedArray, weights: Array | None) -> Columns:
        return opened.columns

    def encode(self, opened: OpenedArray, layout: Columns) -> Rows:
        return opened.rows


def read_rows(X: object, expected: Columns, model: str, takes_sparse: bool) -> Rows:
    """Return X as rows, checked against the columns that the model was fitted on."""
    if (
        type(X) is np.ndarray
        and X.shape[1:] == (expected.count,)
        and holds_numbers(X.dtype)
        and len(X)
        and expected.names is None
    ):
        return X
    if expected.names is not None and set(labels_of_row(X) or ()) == set(expected.names):
        X = cast("pd.Series", X).to_frame().T  # the series is one row
    X, frame = _compute_and_open(X, model)
    _check_names(frame, expected.names, model)
    rows = _convert_to_rows(X, frame, model, takes_sparse)
    if rows.shape[1] != expected.count:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {model} is expecting {expected.count} features "
            "as input."
        )
    return rows


def read_new_rows(X: object, model: str, takes_sparse: bool) -> tuple[Rows, Columns]:
    """Return X as rows for a new fit, and the columns that later input must match."""
    if _is_ordinary_array(X):
        return X, Columns(X.shape[1], None, X.dtype.char == "f")
    X, frame = _compute_and_open(X, model)
    rows = _convert_to_rows(X, frame, model, takes_sparse)
    return rows, Columns(rows.shape[1], _feature_names(frame), float_dtype(rows) == FLOAT32)


def float_dtype(values: Shaped) -> DType:
    """Return the dtype of results: float32 for float32 values, and otherwise float64."""
    return FLOAT32 if values.dtype.char == "f" else FLOAT64


def _is_ordinary_array(X: object) -> TypeGuard[Array]:
    """Return whether X is a plain 2D array of numbers that is not empty."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and holds_numbers(X.dtype)


def _compute_and_open(X: object, model: str) -> tuple[object, OpenedFrame | None]:
    """Return X, computed if it is a Dask collection, and its opened frame if it is a frame."""
    if isinstance(X, np.ndarray | list) or issparse(X):
        return X, None
    if isinstance(X, Mapping):
        raise ValueError(f"{model} takes rows of numbers, not a dict. Pass an array or a frame.")
    if is_dask(X):
        X = cast("DaskCollection", X).compute()
    return X, open_frame(X)


def _feature_names(frame: OpenedFrame | None) -> Array | None:
    """Return a frame's feature names, or None unless at least one of them is a string."""
    if frame is None or not any(isinstance(name, str) for name in frame.names):
        return None
    return np.array(frame.feature_names(), object)


def _check_names(frame: OpenedFrame | None, expected: Array | None, model: str) -> None:
    """Warn if only one of X and the model has feature names, and raise if their names differ.

    The messages use scikit-learn's wording, because programs filter and catch them by it.
    """
    names = _feature_names(frame)
    if frame is None or names is None:
        if expected is not None:
            lack = "X does not have valid feature names"
            warn(f"{lack}, but {model} was fitted with feature names. It is read by position.")
    elif expected is None:
        warn(f"X has feature names, but {model} was fitted without feature names. They are unused.")
    elif names.tolist() != expected.tolist():
        # scikit-learn raises its own error, if it can read the names.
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


def _convert_to_rows(X: object, frame: OpenedFrame | None, model: str, takes_sparse: bool) -> Rows:
    """Convert X to dense, sparse or chunked rows, or raise an error that says why it cannot be."""
    if frame is not None:
        X = _frame_as_matrix(frame, model, takes_sparse)
    if issparse(X):
        if not takes_sparse:
            raise TypeError(
                f"Sparse data was passed, but {model} needs dense data. Use X.toarray()."
            )
        matrix = cast("sparray", X)
        if 0 not in matrix.shape:
            return read_sparse(matrix)
    else:
        X = read_chunked(X)
        if isinstance(X, ChunkedRows):
            return X
        matrix = as_numbers(X)
        if _is_ordinary_array(matrix):
            return matrix
    # The input is invalid. scikit-learn names most faults, such as a wrong shape.
    check_array(matrix, accept_sparse=True, ensure_all_finite=False, input_name="X")
    raise ValueError(f"{model} needs numbers, but X has dtype {matrix.dtype}.")


def _frame_as_matrix(frame: OpenedFrame, model: str, takes_sparse: bool) -> "Array | coo_matrix":
    """Return a frame's numbers as one matrix, or raise an error that lists the other columns."""
    if not (frame.names and len(frame.native)):
        return np.empty((len(frame.native), len(frame.names)))
    dtype_kinds = {dtype.kind for dtype in frame.numpy_dtypes()}
    if dtype_kinds and (dtype_kinds <= set("fiuc") or dtype_kinds == {"b"}):
        return frame.native.to_numpy()  # a view, if pandas holds the columns together
    if takes_sparse and (matrix := frame.as_sparse()) is not None:
        return matrix
    columns = []
    errors = {}
    for column in frame.columns():
        try:
            columns.append(column.numbers())
        except ValueError as error:
            errors[column.name] = error
    if errors:
        first_error = next(iter(errors.values()))
        cause = str(first_error).partition(". ")[0]
        raise ValueError(f"{model} takes only numbers. Encode or drop {list(errors)}. {cause}.")
    # A Polars column of arrays is 2D, and gives several columns of the matrix.
    return np.vstack([values.T for values in columns]).T
