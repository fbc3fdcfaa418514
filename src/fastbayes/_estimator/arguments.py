"""Check estimators' arguments by rules that their type annotations carry.

`n_init: Count` tells a type checker that the argument is an integer, and tells `check_arguments`
that it must be at least 1. As in scikit-learn, `fit` checks the arguments, and no constructor does.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from math import inf
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from .._data.containers import as_numbers
from .._types import Array, holds_numbers
from ..exceptions import InvalidParameterError

# An abstract class is slow to ask, so the usual types come first.
_INTEGERS = int, Integral
_REALS = float, int, Real


class Rule(NamedTuple):
    """A test of an argument's value, and the words for it in an error message."""

    description: str
    accepts: Callable[[Any], bool]

    def __repr__(self) -> str:
        return repr(self.description)


def integer(lowest: int, end: float = inf) -> Rule:
    """Return the rule for an integer from `lowest` up to, but not including, `end`."""
    limits = f"of at least {lowest}" if end == inf else f"from {lowest} to {end - 1}"
    name = f"an integer {limits}"
    return Rule(name, lambda it: isinstance(it, _INTEGERS) and lowest <= int(it) < end)


def number(description: str, accepts: Callable[[float], bool]) -> Rule:
    """Return the rule for a real number that passes a test."""
    return Rule(description, lambda it: isinstance(it, _REALS) and accepts(float(it)))


def instance(description: str, *classes: type) -> Rule:
    """Return the rule for an instance of one of some classes."""
    return Rule(description, lambda it: isinstance(it, classes))


def _is_array(value: object) -> bool:
    """Return whether NumPy would read the value as a dense array with at least one axis."""
    is_other = np.isscalar(value) or isinstance(value, Mapping) or issparse(value)
    return not is_other and (hasattr(value, "__len__") or hasattr(value, "__array__"))


Count = Annotated[int, integer(1)]
Natural = Annotated[int, integer(0)]
NonNegative = Annotated[float, number("a finite number of at least 0", lambda it: 0 <= it < inf)]
Positive = Annotated[float, number("a finite number above 0", lambda it: 0 < it < inf)]
Numbers = Annotated[ArrayLike, Rule("an array", _is_array)]
Function = Annotated[Callable[..., Any], Rule("a callable", callable)]
_Generator = Annotated[np.random.RandomState, instance("a RandomState", np.random.RandomState)]
Seed = Annotated[int, integer(0, 2**32)] | _Generator | None
Auto = Literal["auto"]
_ByClass = Annotated[Mapping[Any, float], instance("a dict", Mapping)]
ClassPrior = Literal["uniform"] | Numbers | _ByClass


def _rule_for(hint: object) -> Rule | None:
    """Return the rule that an annotation implies, or None if it implies none."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return Rule(" or ".join(map(repr, parts)), lambda it: isinstance(it, str) and it in parts)
    if origin in (Union, UnionType):
        rules = list(filter(None, map(_rule_for, parts)))
        return reduce(_either, rules) if len(rules) == len(parts) else None
    plain: dict[object, Rule] = {
        NoneType: instance("None", NoneType),
        bool: instance("a bool", bool, np.bool_),
    }
    return parts[1] if origin is Annotated else plain.get(hint)


def _either(one: Rule, other: Rule) -> Rule:
    """Return the rule that accepts whatever one of two rules does."""
    first, second = one.accepts, other.accepts
    return Rule(f"{one.description} or {other.description}", lambda it: first(it) or second(it))


@cache
def _rules_of(function: Callable[..., object]) -> list[tuple[str, Rule, object]]:
    """Return each checked argument's name, rule and default. A default needs no check."""
    defaults = function.__kwdefaults__ or {}
    no_default = object()
    checked = []
    for name, hint in function.__annotations__.items():
        if name != "return" and (rule := _rule_for(hint)):
            checked.append((name, rule, defaults.get(name, no_default)))
    return checked


def check_arguments(function: Callable[..., object], values: Mapping[str, object]) -> None:
    """Raise `InvalidParameterError` if a value breaks the rule in the function's annotation."""
    for name, rule, default in _rules_of(function):
        if values[name] is not default and not rule.accepts(values[name]):
            owner = function.__qualname__.removesuffix(".__init__")
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {values[name]!r} instead."
            )


def finite_array(value: object, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """Return a float64 copy of an argument, which must be finite and have any given shape."""
    array = as_numbers(value)
    if not holds_numbers(array.dtype):
        raise ValueError(f"{name!r} must hold real numbers, but has dtype {array.dtype}.")
    if shape is not None and array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}."
        )
    array = np.array(array, dtype=np.float64, order="C")
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name!r} is empty, or contains NaN, infinity or masked values.")
    return array


class _NoEntropy(np.random.bit_generator.ISeedSequence):
    """A seed sequence that costs nothing, for a generator that is seeded again at once."""

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> list[int]:  # type: ignore[override]
        return [1] * n_words


def generator_for(seed: Seed) -> np.random.RandomState:
    """Return the random generator for a `random_state` argument, as scikit-learn would.

    `RandomState(seed)` first hashes fresh entropy into a state that it then overwrites, which takes
    as long as a whole fit of a small table. This skips that step, and gives the same draws.
    """
    if not isinstance(seed, int | Integral):
        return check_random_state(seed)
    random = np.random.RandomState(np.random.MT19937(_NoEntropy()))  # type: ignore[arg-type]
    random.seed(int(seed))
    return random
