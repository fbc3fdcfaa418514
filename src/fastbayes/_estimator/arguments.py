"""Types that carry rules for arguments. As in scikit-learn, `fit` checks, and no constructor."""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from math import inf
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from .._data.containers import as_numbers
from .._types import Array, holds_numbers
from ..exceptions import InvalidParameterError

# An abstract class is slow to ask, so the usual types come first.
_INTEGERS, _REALS = (int, Integral), (float, int, Real)


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __repr__(self) -> str:
        return repr(self.description)


def integer(lowest: int, end: float = inf) -> Rule:
    limits = f"of at least {lowest}" if end == inf else f"from {lowest} to {end - 1}"
    name = f"an integer {limits}"
    return Rule(name, lambda it: isinstance(it, _INTEGERS) and lowest <= int(it) < end)


def number(description: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(description, lambda it: isinstance(it, _REALS) and accepts(float(it)))


def instance(description: str, *kinds: Any) -> Rule:
    return Rule(description, lambda it: isinstance(it, kinds))


def _is_array(value: Any) -> bool:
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


def _rule_for(hint: Any) -> Rule | None:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return Rule(" or ".join(map(repr, parts)), lambda it: isinstance(it, str) and it in parts)
    if origin in (Union, UnionType):
        rules = list(filter(None, map(_rule_for, parts)))
        return reduce(_either, rules) if len(rules) == len(parts) else None
    plain = {NoneType: instance("None", NoneType), bool: instance("a bool", bool, np.bool_)}
    return parts[1] if origin is Annotated else plain.get(hint)


def _either(one: Rule, other: Rule) -> Rule:
    first, second = one.accepts, other.accepts
    return Rule(f"{one.description} or {other.description}", lambda it: first(it) or second(it))


@cache
def _rules_of(function: Any) -> list[tuple[str, Rule, Any]]:
    """Each with the argument's default, which needs no check."""
    defaults = function.__kwdefaults__ or {}
    hints = (pair for pair in function.__annotations__.items() if pair[0] != "return")
    rules = ((name, _rule_for(hint)) for name, hint in hints)
    return [(name, rule, defaults.get(name, rule)) for name, rule in rules if rule]


def check_arguments(function: Any, values: Mapping[str, Any]) -> None:
    """Against the function's annotations."""
    for name, rule, default in _rules_of(function):
        if values[name] is not default and not rule.accepts(values[name]):
            owner = function.__qualname__.removesuffix(".__init__")
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {values[name]!r} instead."
            )


def finite_array(value: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """A float64 copy of an argument, which must be finite and have any shape that is given."""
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
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [1] * n_words


def generator_for(seed: Seed) -> np.random.RandomState:
    """`RandomState(seed)` first hashes fresh entropy into a state that it then overwrites, which
    takes longer than a small fit. This one gives the same draws."""
    if not isinstance(seed, int | Integral):
        return check_random_state(seed)
    random = np.random.RandomState(np.random.MT19937(_NoEntropy()))  # type: ignore[arg-type]
    random.seed(int(seed))
    return random
