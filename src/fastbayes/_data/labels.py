"""Class labels, as sorted classes and an int32 code for each row."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from .._kernels.encoding import encode_items, encode_objects, recode
from .._types import Array
from .columns import is_gap


def read_labels(y: Any, n_rows: int, classes: Array | None = None) -> tuple[Array, Array]:
    """The classes, found or as given, and each row's position among them."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    distinct, codes = _encode(y)
    check_length(len(codes), n_rows)
    if classes is None:
        if len(distinct) == 1:
            return distinct, codes
        classes, positions = np.unique(distinct, return_inverse=True)
    else:
        positions = find_positions(distinct, classes)
        if (positions < 0).any():
            raise ValueError(
                f"The target label(s) {distinct[positions < 0]} in y do not exist in the initial "
                f"classes {classes}."
            )
    recode(codes, positions, -1, codes)
    return classes, codes


def read_some_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The same where -1, None and NaN stand for an unknown label, whose code is -1."""
    if y is None:
        return read_labels(y, n_rows)
    y = with_nulls(y)
    labels = np.asarray(y) if hasattr(y, "__array__") else np.array(y, object)
    labels = np.array(y.tolist(), object) if np.ma.isMA(y) else column_or_1d(labels, warn=True)
    codes, firsts = (encode_objects if labels.dtype.kind in "OT" else encode_items)(labels)
    check_length(len(codes), n_rows)
    # An array of strings turns -1 into "-1".
    known = np.array([not (is_gap(label) or label in (-1, "-1")) for label in labels[firsts]])
    positions, classes = np.full(len(firsts), -1), labels[:0]
    if known.any():
        classes, positions[known] = read_labels(labels[firsts[known]], known.sum())
    recode(codes, positions, -1, codes)
    return classes, codes


def check_length(n_labels: int, n_rows: int) -> None:
    if n_labels != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and y has {n_labels}."
        )


def read_classes(classes: Any) -> Array:
    """The sorted classes of a declaration."""
    return np.unique(_encode(list(classes) if isinstance(classes, set) else classes)[0])


def united_classes(first: Array, second: Array) -> Array:
    """The sorted classes of both. They are the first, if those are all."""
    if first is second or set(first.tolist()).issuperset(second.tolist()):
        return first
    if first.dtype.kind != second.dtype.kind:
        _check_objects(np.array(first.tolist() + second.tolist(), object))
    return np.union1d(first, second)


def find_positions(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes, or -1. Labels compare as Python's values do."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()], dtype=np.intp)


def with_nulls(y: Any) -> Any:
    """NumPy loses the nulls of Arrow's dictionaries."""
    return y.to_pylist() if getattr(y, "null_count", 0) and hasattr(y, "to_pylist") else y


def _encode(y: Any) -> tuple[Array, Array]:
    labels = y = with_nulls(y)
    if type(y) is not np.ndarray or y.ndim != 1:
        if np.ma.is_masked(y):
            raise ValueError("Input y contains masked labels. Drop those rows.")
        labels = np.asarray(y) if isinstance(y, list) else y
        if type(labels) is not np.ndarray or labels.ndim != 1 or labels.dtype.kind == "c":
            labels = column_or_1d(y, warn=True)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy has turned any number or NaN among the strings into a string.
        items = np.array(y, dtype=object).ravel()
        codes, firsts = encode_objects(items)
        _check_objects(items[firsts])
    elif labels.dtype.kind in "OT":
        codes, firsts = encode_objects(labels)
        return _check_objects(labels[firsts].astype(object)), codes
    else:
        codes, firsts = encode_items(labels)
    return _check_numbers(labels[firsts]), codes


def _check_objects(labels: Array) -> Array:
    if all(isinstance(label, str) for label in labels):
        return labels
    if all(isinstance(label, Real | np.bool_) for label in labels):
        return _check_numbers(np.array(labels.tolist()))
    kinds = sorted({type(label).__name__ for label in labels})
    raise ValueError(
        f"Unknown label type: y holds {' and '.join(kinds)}. Labels must be all strings or all "
        "whole numbers, with no None or NaN."
    )


def _check_numbers(labels: Array) -> Array:
    if labels.dtype.kind in "cV":
        raise ValueError(f"Unknown label type: y has dtype {labels.dtype}.")
    if labels.dtype.kind in "fmM" and not np.isfinite(labels).all():
        cause = "NaN" if np.isnan(labels).any() else "infinity"
        raise ValueError(f"Input y contains {cause}. Drop those rows.")
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, but y has "
            "fractions."
        )
    return labels
