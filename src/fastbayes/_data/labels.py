"""Class labels, as sorted classes and an int32 code for each row."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import column_or_1d

from .._feedback import warn
from .._kernels.encoding import encode_items, encode_objects, encode_small, recode
from .._types import Array
from .columns import is_missing
from .containers import as_array

_FEW = 4096  # labels, which are hashed sooner than a table is set up
_EXACT_IN_FLOATS = 2**53
_NUMBERS = Real, Decimal, np.bool_
_COLLECTIONS = list, tuple, set, frozenset, np.ndarray
_TAGS = (
    "A row takes one label. For lists of labels, such as tags, wrap the model in scikit-learn's "
    "OneVsRestClassifier, and pass y through MultiLabelBinarizer."
)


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
    if len(codes) <= _FEW or (positions != np.arange(len(positions))).any():
        recode(codes, positions, -1, codes)
    return classes, codes


def read_some_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The same where -1, None and NaN stand for an unknown label, whose code is -1."""
    if y is None:
        return read_labels(y, n_rows)
    labels = _flat(y)
    codes, firsts = (encode_objects if labels.dtype.kind in "OT" else encode_items)(labels)
    check_length(len(codes), n_rows)
    # An array of strings turns -1 into "-1".
    known = np.array([not (is_missing(label) or label in (-1, "-1")) for label in labels[firsts]])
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
    if first is second or find_positions(second, first).min(initial=0) >= 0:
        return first
    if first.dtype.kind == second.dtype.kind:
        return np.union1d(first, second)
    return np.unique(_check_objects(np.fromiter([*_values(first), *_values(second)], object)))


def find_positions(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes, or -1. Labels compare as Python's values do."""
    if labels.dtype.kind == classes.dtype.kind in "mM":  # in one unit
        labels, classes = np.split(np.concatenate([labels, classes]).view(np.int64), [len(labels)])
    position = {label: index for index, label in enumerate(_values(classes))}
    return np.array([position.get(label, -1) for label in _values(labels)], dtype=np.intp)


def _values(labels: Array) -> list[Any]:
    """`tolist` would turn some times into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def as_labels(y: Any) -> Array:
    """Of any shape. A list stays objects where NumPy would spell its numbers or round them."""
    if not isinstance(y, list | tuple):
        return as_array(y)
    if y and isinstance(y[0], str):
        return np.fromiter(y, object, len(y))
    labels = as_array(y)
    is_rounded = labels.dtype.kind == "f" and (np.abs(labels) >= _EXACT_IN_FLOATS).any()
    return np.array(y, object) if is_rounded or labels.dtype.kind == "U" else labels


def _flat(y: Any) -> Array:
    if issparse(y) or (isinstance(y, list | tuple) and _has_tags(y)):
        raise ValueError(_TAGS)
    labels = as_labels(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(f"y should be a 1d array, but has the shape {labels.shape}. {_TAGS}")
    if labels.ndim == 1 and labels.dtype.kind == "O" and _has_tags(labels):
        raise ValueError(_TAGS)
    if labels.shape[1:] == (1,):
        shape = "A column-vector y was passed when a 1d array was expected"  # scikit-learn's words
        warn(f"{shape}. Its one column is used.", DataConversionWarning)
        labels = labels[:, 0]
    return labels if labels.ndim == 1 and labels.dtype.kind != "c" else column_or_1d(labels)


def _has_tags(y: Any) -> bool:
    """A list of rows with one label each is a column."""
    if not (len(y) and isinstance(y[0], _COLLECTIONS) and getattr(y[0], "ndim", 1)):
        return False
    return not isinstance(y, list | tuple) or any(np.shape(it) != (1,) for it in y)


def _encode(y: Any) -> tuple[Array, Array]:
    labels = y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind not in "cO" else _flat(y)
    if labels.dtype.kind == "i" and len(labels) > _FEW and (small := encode_small(labels)):
        codes, distinct = small
        if distinct[-1] >= len(distinct):
            recode(codes, np.searchsorted(distinct, np.arange(distinct[-1] + 1)), -1, codes)
        return distinct.astype(labels.dtype), codes
    if labels.dtype.kind not in "OT":
        codes, firsts = encode_items(labels)
        return _check_numbers(labels[firsts]), codes
    try:
        codes, firsts = encode_objects(labels)
    except TypeError:  # which has no hash
        raise ValueError(f"Unknown label type: y holds a container. {_TAGS}") from None
    distinct = _check_objects(labels[firsts].astype(object))
    is_text = isinstance(y, list | tuple) and len(distinct) and isinstance(distinct[0], str)
    if is_text:  # by `str.__str__`, because an enum's own gives its name in place of its value
        distinct = np.array([str.__str__(label) for label in distinct])
    return distinct, codes


def _check_objects(labels: Array) -> Array:
    if all(isinstance(label, str) for label in labels):
        return labels
    if any(map(is_missing, labels)):
        raise ValueError("Input y contains NaN, None, nulls or masked labels. Drop those rows.")
    if all(isinstance(it, _NUMBERS) and not isinstance(it, np.timedelta64) for it in labels):
        return _exactly(list(map(_plain, labels)))
    kinds = sorted({type(label).__name__ for label in labels})
    raise ValueError(
        f"Unknown label type: y holds {' and '.join(kinds)}. Labels must be all strings or all "
        "whole numbers."
    )


def _plain(number: Any) -> Any:
    if isinstance(number, Decimal):  # as databases give whole numbers
        return int(number) if number.is_finite() and number == int(number) else float(number)
    return number.item() if isinstance(number, np.generic) else number


def _exactly(numbers: list[Any]) -> Array:
    labels = _check_numbers(np.array(numbers))
    if labels.dtype.kind != "f" or (labels.tolist() == numbers and float in map(type, numbers)):
        return labels
    whole = list(map(int, numbers))
    fits = (it for it in (np.int64, np.uint64) if np.iinfo(it).min <= min(whole))
    return np.array(whole, next((it for it in fits if max(whole) <= np.iinfo(it).max), object))


def _check_numbers(labels: Array) -> Array:
    if labels.dtype.kind in "cV":
        raise ValueError(f"Unknown label type: y has dtype {labels.dtype}.")
    if labels.dtype.kind in "fmM" and not np.isfinite(labels).all():
        cause = "NaN, nulls or masked labels" if np.isnan(labels).any() else "infinity"
        raise ValueError(f"Input y contains {cause}. Drop those rows.")
    if labels.dtype.kind == "f" and (labels != np.floor(labels)).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, but y has "
            "fractions."
        )
    return labels
