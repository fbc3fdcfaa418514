"""A loaded state must have the types and the shapes that a fit would have given it."""

from dataclasses import fields
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._estimator import Estimator
from .._kernels import float64
from .._record import RECORD_TYPES, Record

# A letter names a size, and has one value throughout a model: k components and d columns. An
# integer field has its own value as its shape. "?" allows one number in place of the array.
_SHAPES = {
    "AdaBoostState": {"classes": "k", "weights": "r", "errors": "r"},
    "Bernoulli": {"totals": "k", "alpha": "?d"},
    "Calibration": {"scores": "s", "reference": "rd"},
    "Categorical": {"alpha": "?d"},
    "Centroids": {"centres": "kd"},
    "Columns": {"count": "d", "names": "d"},
    "Complement": {"alpha": "?d"},
    "Counts": {"sums": "kd", "gaps": "kd"},
    "Ensemble": {"columns": "c", "constants": "d"},
    "GaussianMixtureState": {"weights": "k", "means": "kd"},
    "Gaussians": {"means": "kd"},
    "KMeansState": {"counts": "k"},
    "Layer": {"vocabulary": "d", "counts": "kd"},
    "LevelCounts": {"sizes": "d", "counts": "kl"},
    "Model": {"prior": "k"},
    "Moments": {"weight": "kd", "mean": "kd", "squares": "kd"},
    "Multinomial": {"alpha": "?d"},
    "NaiveBayesState": {"classes": "k", "class_count": "k"},
    "Schema": {"keys": "w", "kinds": "w", "levels": "w"},
    "Stumps": {"shape": "2", "columns": "s", "thresholds": "s", "gaps_go_left": "s", "votes": "s2"},
    "TableStatistics": {"n_components": "k"},
    "TermCounts": {"totals": "k"},
    "TextModel": {"class_count": "k", "prior": "k"},
    "Tokenising": {"ngram_range": "2"},
    "Weighting": {"scale": "?t"},
}
# The sizes that each record in these fields has to itself.
_OWN_SIZES = {"parts": "dl", "layers": "d", "overall": "k", "gaussians": "kd", "tables": "k"}
_ANY_DTYPE = ("classes", "names", "labels", "selection")
_WHOLE_NUMBERS = ("sizes", "columns", "votes", "gaps_go_left")
_SCALARS = {int: Integral, float: Real, bool: bool | np.bool_}


def check_state(model: Estimator[Any]) -> None:
    bases = (base for kind in type(model).__mro__ for base in vars(kind).get("__orig_bases__", ()))
    (state_type,) = get_args(next(base for base in bases if get_args(base)))
    _require(isinstance(model._state, state_type), "the state")
    with np.errstate(all="ignore"):
        _check_record(model._state, {"2": 2})


def _require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} has the wrong type, shape or range.")


def _check_record(record: Any, sizes: dict[str, int]) -> None:
    kind = type(record).__name__
    for field in fields(record):
        value, name = getattr(record, field.name), f"{kind}.{field.name}"
        _require(_has_type(value, _annotations(kind)[field.name]), name)
        if isinstance(value, np.ndarray) and field.name not in _ANY_DTYPE:
            _require(value.dtype.kind in ("ib" if field.name in _WHOLE_NUMBERS else "f"), name)
        if value is not None and field.name in _SHAPES.get(kind, ()):
            _require(_has_shape(value, _SHAPES[kind][field.name], sizes), name)
        own = _OWN_SIZES.get(field.name, "")
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, Record):
                _check_record(
                    part, {k: v for k, v in sizes.items() if k not in own} if own else sizes
                )
    _require(_is_consistent(record), kind)


@cache
def _annotations(name: str) -> dict[str, Any]:
    return get_type_hints(RECORD_TYPES[name])


def _has_type(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_has_type(value, option) for option in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_has_type(item, arguments[0]) for item in value)
    if isinstance(annotation, TypeVar):
        return _has_type(value, annotation.__bound__)
    if hasattr(origin or annotation, "__value__"):  # an alias, such as NumPy's NDArray
        return _has_type(value, (origin or annotation).__value__)
    return annotation is Any or isinstance(value, _SCALARS.get(annotation, origin or annotation))


def _has_shape(value: Any, letters: str, sizes: dict[str, int]) -> bool:
    if letters.startswith("?") and np.ndim(value) == 0:
        return True
    letters = letters.removeprefix("?")
    shape: Any = getattr(value, "shape", None) or (
        value if isinstance(value, Integral) else len(value),
    )
    return len(shape) == len(letters) and all(
        sizes.setdefault(letter, size) == size for letter, size in zip(letters, shape, strict=True)
    )


def _is_consistent(record: Any) -> Any:
    """What shapes cannot say. Building the kernels' tables checks the rest, indices included."""
    match type(record).__name__:
        case "LevelCounts":
            return record.sizes.min() >= 0 and sum(record.sizes.tolist()) == record.counts.shape[1]
        case "TableStatistics":
            return all(
                np.array_equal(part.sizes, record.schema.sizes(group))
                if group.kind == "categorical"
                else not isinstance(group.kind, str) or part.mean.shape[1] == len(group.keys)
                for group, part in zip(record.schema.groups, record.parts, strict=True)
            )
        case "Gaussians":
            shape = record.kind.shape(*record.means.shape)
            return record.covariances.shape == record.roots.shape == shape
        case "GaussianMixtureState":
            return record.missing or (
                _is_consistent(record.model.family) and _is_consistent(record.model)
            )
        case "Tokenising":
            return 1 <= record.ngram_range[0] <= record.ngram_range[1] <= 16
        case "TermCounts":
            return record.n_terms == len(record.flat.vocabulary)
        case "Ensemble":
            return np.isin(record.columns, np.arange(len(record.constants))).all()
        case "Centroids":
            return record.centres.size and np.isfinite(record.centres).all()
        case "NaiveBayesState":
            return record.learned
        case "Model":
            return record.scorer(float64, False)
        case "TextModel":
            record.prepare(1)
    return True
