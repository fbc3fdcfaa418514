"""Read class labels as sorted classes, and an int32 code for each row.

The labels are first numbered in one pass. Only the distinct ones are then checked and sorted.
"""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import column_or_1d

from .._feedback import warn
from .._kernels.encoding import encode_items, encode_objects, encode_small, recode
from .._types import Array
from .columns import is_missing
from .containers import as_array

# Up to this many labels are hashed sooner than a lookup table is set up. It is a heuristic.
_FEW_LABELS = 4096
# float64 has 53 bits of precision, so it holds every whole number up to this one.
_EXACT_IN_FLOATS = 2**53
# Objects of these types are numeric labels.
_NUMBER_TYPES = Real, Decimal, np.bool_
# An item of one of these types is a row's several labels.
_COLLECTION_TYPES = list, tuple, set, frozenset, np.ndarray
_MULTILABEL_ADVICE = (
    "A row takes one label. For lists of labels, such as tags, wrap the model in scikit-learn's "
    "OneVsRestClassifier, and pass y through MultiLabelBinarizer."
)


def read_labels(y: object, n_rows: int, classes: Array | None = None) -> tuple[Array, Array]:
    """Return the classes, and each row's position among them.

    If `classes` is given, every label must be one of them. Otherwise they are found and sorted.
    """
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    distinct, codes = _factorise(y)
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
    # For many labels it is worth asking whether the codes are the positions already.
    if len(codes) <= _FEW_LABELS or (positions != np.arange(len(positions))).any():
        recode(codes, positions, -1, codes)
    return classes, codes


def read_some_labels(y: object, n_rows: int) -> tuple[Array, Array]:
    """Return the classes, and each row's position among them, or -1 if it has no label.

    In y, an unknown label is -1, None or NaN.
    """
    if y is None:
        return read_labels(y, n_rows)  # raises the usual error
    labels = _as_flat_labels(y)
    encode = encode_objects if labels.dtype.kind in "OT" else encode_items
    codes, first_rows = encode(labels)
    check_length(len(codes), n_rows)
    # An array of strings turns -1 into "-1".
    is_known = np.array(
        [not (is_missing(label) or label in (-1, "-1")) for label in labels[first_rows]]
    )
    positions = np.full(len(first_rows), -1)
    classes = labels[:0]
    if is_known.any():
        classes, positions[is_known] = read_labels(labels[first_rows[is_known]], is_known.sum())
    recode(codes, positions, -1, codes)
    return classes, codes


def check_length(n_labels: int, n_rows: int) -> None:
    """Raise an error unless y has as many values as X has rows."""
    if n_labels != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and y has {n_labels}."
        )


def read_classes(classes: object) -> Array:
    """Validate and sort the classes that a user declares, as in `partial_fit`."""
    distinct, _ = _factorise(list(classes) if isinstance(classes, set) else classes)
    return np.unique(distinct)


def united_classes(first: Array, second: Array) -> Array:
    """Return the sorted union of two sets of classes. It is `first` itself if that has them all."""
    if first is second or find_positions(second, first).min(initial=0) >= 0:
        return first
    if first.dtype.kind == second.dtype.kind:
        return np.union1d(first, second)
    both = np.fromiter([*_as_list(first), *_as_list(second)], object)
    return np.unique(_validate_objects(both))


def find_positions(labels: Array, classes: Array) -> Array:
    """Return each label's position among the classes, or -1. Labels compare as Python values."""
    if labels.dtype.kind == classes.dtype.kind in "mM":
        # Joining times brings them to one unit, in which they compare as integers.
        ticks = np.concatenate([labels, classes]).view(np.int64)
        labels, classes = np.split(ticks, [len(labels)])
    position_of = {label: position for position, label in enumerate(_as_list(classes))}
    return np.array([position_of.get(label, -1) for label in _as_list(labels)], dtype=np.intp)


def _as_list(labels: Array) -> list[object]:
    """Return labels as a list. Times stay NumPy's, because `tolist` turns some into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def as_labels(y: object) -> Array:
    """Convert labels of any shape to an array, without changing any of them.

    A list gives an array of objects where NumPy would turn its numbers into strings, or round them.
    """
    if not isinstance(y, list | tuple):
        return as_array(y)
    if y and isinstance(y[0], str):
        return np.fromiter(y, object, len(y))
    labels = as_array(y)
    may_be_rounded = labels.dtype.kind == "f" and (np.abs(labels) >= _EXACT_IN_FLOATS).any()
    return np.array(y, object) if may_be_rounded or labels.dtype.kind == "U" else labels


def _as_flat_labels(y: object) -> Array:
    """Return y as a 1D array. A column vector gives a warning, and multilabel targets an error."""
    if issparse(y) or (isinstance(y, list | tuple) and _is_multilabel(y)):
        raise ValueError(_MULTILABEL_ADVICE)
    labels = as_labels(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has the shape {labels.shape}. {_MULTILABEL_ADVICE}"
        )
    if labels.ndim == 1 and labels.dtype.kind == "O" and _is_multilabel(labels):
        raise ValueError(_MULTILABEL_ADVICE)
    if labels.shape[1:] == (1,):
        sklearn_wording = "A column-vector y was passed when a 1d array was expected"
        warn(f"{sklearn_wording}. Its one column is used.", DataConversionWarning)
        labels = labels[:, 0]
    if labels.ndim == 1 and labels.dtype.kind != "c":
        return labels
    return column_or_1d(labels)  # scikit-learn names the fault


def _is_multilabel(y: Sequence[object] | Array) -> bool:
    """Return whether the items of y are collections of labels, to go by the first.

    A list of rows with one label each does not count, because it is a column vector.
    """
    if not (len(y) and isinstance(y[0], _COLLECTION_TYPES) and getattr(y[0], "ndim", 1)):
        return False
    return not isinstance(y, list | tuple) or any(np.shape(row) != (1,) for row in y)


def _factorise(y: object) -> tuple[Array, Array]:
    """Return the validated distinct labels, in any order, and each row's position among them."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind not in "cO":
        labels = y
    else:
        labels = _as_flat_labels(y)

    # Small whole numbers are their own codes, unless some in their range are absent.
    if labels.dtype.kind == "i" and len(labels) > _FEW_LABELS and (small := encode_small(labels)):
        codes, distinct = small
        largest = distinct[-1]
        if largest >= len(distinct):
            positions = np.searchsorted(distinct, np.arange(largest + 1))
            recode(codes, positions, -1, codes)
        return distinct.astype(labels.dtype), codes

    if labels.dtype.kind not in "OT":
        codes, first_rows = encode_items(labels)
        return _validate_numbers(labels[first_rows]), codes

    try:
        codes, first_rows = encode_objects(labels)
    except TypeError:  # some label has no hash
        raise ValueError(f"Unknown label type: y holds a container. {_MULTILABEL_ADVICE}") from None
    distinct = _validate_objects(labels[first_rows].astype(object))
    if isinstance(y, list | tuple) and len(distinct) and isinstance(distinct[0], str):
        # An enum's own `__str__` would give its name in place of its value.
        distinct = np.array([str.__str__(label) for label in distinct])
    return distinct, codes


def _validate_objects(labels: Array) -> Array:
    """Check that objects are all strings or all whole numbers, and give numbers a NumPy dtype."""
    if all(isinstance(label, str) for label in labels):
        return labels
    if any(map(is_missing, labels)):
        raise ValueError("Input y contains NaN, None, nulls or masked labels. Drop those rows.")
    if all(map(_is_number, labels)):
        return _as_exact_array(list(map(_as_python_number, labels)))
    type_names = sorted({type(label).__name__ for label in labels})
    raise ValueError(
        f"Unknown label type: y holds {' and '.join(type_names)}. Labels must be all strings or "
        "all whole numbers."
    )


def _is_number(label: object) -> bool:
    return isinstance(label, _NUMBER_TYPES) and not isinstance(label, np.timedelta64)


def _as_python_number(number: float | Decimal | np.bool_) -> float:
    """Return a decimal or a NumPy scalar as Python's own bool, int or float."""
    if isinstance(number, Decimal):  # databases give whole numbers as decimals
        return int(number) if number.is_finite() and number == int(number) else float(number)
    return number.item() if isinstance(number, np.generic) else number


def _as_exact_array(numbers: list[float]) -> Array:
    """Return whole numbers as an array whose dtype rounds none of them."""
    labels = _validate_numbers(np.array(numbers))
    if labels.dtype.kind != "f":
        return labels
    if labels.tolist() == numbers and float in map(type, numbers):
        return labels
    # NumPy rounded some, or chose floats for integers.
    integers = list(map(int, numbers))
    for dtype in (np.int64, np.uint64):
        limits = np.iinfo(dtype)
        if limits.min <= min(integers) and max(integers) <= limits.max:
            return np.array(integers, dtype)
    return np.array(integers, object)


def _validate_numbers(labels: Array) -> Array:
    """Return the labels, after checking that none is complex, missing, infinite or fractional."""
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
