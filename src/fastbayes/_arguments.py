"""Checks of arguments, in the manner of scikit-learn's: at `fit`, never in a constructor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ._types import Array

# An abstract class is slow to ask, so the usual types come first.
_INTEGERS, _REALS = (int, Integral), (float, int, Real)


class InvalidParameterError(ValueError, TypeError):
    """An argument has the wrong value or type. Like scikit-learn's, it is both kinds of error."""


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def integer(lowest: int) -> Rule:
    return Rule(
        f"an integer of at least {lowest}",
        lambda value: isinstance(value, _INTEGERS) and int(value) >= lowest,
    )


def one_of(*options: str) -> Rule:
    return Rule(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("a bool", lambda value: isinstance(value, (bool, np.bool_)))
CALLABLE = Rule("a callable", callable)
NON_NEGATIVE = Rule(
    "a finite number of at least 0",
    lambda value: isinstance(value, _REALS) and 0 <= float(value) < inf,
)
POSITIVE = Rule(
    "a finite number above 0", lambda value: isinstance(value, _REALS) and 0 < float(value) < inf
)
ARRAY = Rule(
    "an array",
    lambda value: (
        not (np.isscalar(value) or isinstance(value, Mapping) or issparse(value))
        and (hasattr(value, "__len__") or hasattr(value, "__array__"))
    ),
)
SEED = (
    NONE
    | Rule(
        "an integer from 0 to 2**32 - 1",
        lambda value: isinstance(value, _INTEGERS) and 0 <= int(value) < 2**32,
    )
    | Rule("a numpy.random.RandomState", lambda value: isinstance(value, np.random.RandomState))
)
CLASS_PRIOR = (
    NONE | one_of("uniform") | ARRAY | Rule("a dict", lambda value: isinstance(value, Mapping))
)
THREADS = NONE | integer(1)
VERBOSITY = BOOLEAN | integer(0)


def check_arguments(owner: str, rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    for name, rule in rules.items():
        if not rule.accepts(values[name]):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {values[name]!r} instead."
            )


def finite_array(value: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """A float64 copy of an argument, which must be finite and have any shape that is given."""
    if np.ma.is_masked(value):
        raise ValueError(f"{name!r} has masked values.")
    array = np.asarray(value)
    if array.dtype.kind not in "fiubO":
        raise ValueError(f"{name!r} must hold real numbers, but has dtype {array.dtype}.")
    if shape is not None and array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}."
        )
    array = np.array(array, dtype=np.float64, order="C")
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name!r} is empty, or contains NaN or infinity.")
    return array
