"""The base class of all estimators.

All that a fit learns is one immutable `Record`, which the fit publishes by one assignment to
`_state`. So a failed fit changes nothing, and one thread can predict while another learns.
"""

import os
import threading
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from operator import attrgetter
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform, overload
from weakref import WeakKeyDictionary

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._format import FORMAT_VERSION, fields_of, migrated, migrated_arguments, state_from
from .._record import Record, read_only
from .._types import Array
from .arguments import check_arguments

ESTIMATOR_TYPES: dict[str, Any] = {}  # ours, by name

State = TypeVar("State", bound=Record)
T = TypeVar("T")

# Kept apart from the models, so that no lock is pickled, copied or inherited while held.
_WRITE_LOCKS: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WRITE_LOCKS.clear)


class FittedAttribute(Generic[T]):
    """A public attribute such as `means_`, which reads its value from the fitted state.

    `view` is a dotted path into the state, or a function of it. If that gives None, the attribute
    does not exist. It can be assigned only if `assign(estimator, value)` is given, which returns a
    new state. A user's subclass may set or delete any other, as scikit-learn's `validate_data`
    does. That holds until the next fit.
    """

    def __init__(
        self, view: str | Callable[[Any], Any], assign: Callable[[Any, Any], Any] | None = None
    ) -> None:
        self.view = attrgetter(view) if isinstance(view, str) else view
        self.assign = assign

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: "Estimator[State]", owner: type) -> T: ...
    def __get__(self, estimator: "Estimator[State] | None", owner: type) -> Self | T:
        if estimator is None:
            return self
        state = estimator._state
        if self.name in estimator._overrides:
            value = estimator._overrides[self.name]
        else:
            value = None if state is None else self.view(state)
        if value is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")
        return value if self.name in estimator._overrides else read_only(value)

    def __set__(self, estimator: "Estimator[State]", value: object) -> None:
        is_subclass = ESTIMATOR_TYPES.get(type(estimator).__name__) is not type(estimator)
        if is_subclass and self.assign in (None, _confirm_width):
            estimator._overrides = {**estimator._overrides, self.name: value}
        elif self.assign is None or value is None:
            raise AttributeError(f"{self.name} comes from fitting, and cannot be assigned.")
        else:
            with estimator._write_lock():
                estimator._state = self.assign(estimator, value)

    def __delete__(self, estimator: "Estimator[State]") -> None:
        self.__set__(estimator, None)


def _confirm_width(estimator: "Estimator[State]", value: object) -> State | None:
    """Let `n_features_in_` be assigned the value that it has, and no other."""
    if value != getattr(estimator, "n_features_in_", None):
        raise AttributeError("n_features_in_ follows from the model's parameters.")
    return estimator._state


class Estimator(BaseEstimator, Generic[State]):
    """An estimator whose fitted state is one immutable record.

    A predicting method reads `_state` once and takes no lock. A fit holds the model's write lock.
    """

    n_threads: int | None
    _state: State | None = None
    _overrides: Mapping[str, Any] = MappingProxyType({})  # of fitted attributes, by a subclass
    _state_type: ClassVar[type[Record]]  # whose records declare the saved fields
    _constructor: ClassVar[Callable[..., None]]  # ours, even in a subclass of the user's
    _input_tags: ClassVar[dict[str, bool]] = {}  # scikit-learn's

    n_features_in_ = FittedAttribute[int]("columns.count", _confirm_width)
    feature_names_in_ = FittedAttribute[Array]("columns.names")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, **self._input_tags)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _fitted(self) -> State:
        """Return the fitted state, or raise `NotFittedError`."""
        state = self._state
        if state is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return state

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], DTypeLike]:
        """Return the shape and dtype of a method's answer for one row of X, which Dask needs."""
        raise NotImplementedError

    def _write_lock(self) -> threading.RLock:
        return _WRITE_LOCKS.setdefault(self, threading.RLock())

    def _learning(self) -> threading.RLock:
        """Check the arguments, and return the lock that a fit must hold."""
        self._check_arguments()
        self.__dict__.pop("_overrides", None)
        return self._write_lock()

    def _check_arguments(self) -> None:
        check_arguments(type(self)._constructor, vars(self))

    def __copy__(self) -> Self:
        """Return a copy that shares the state, and so the kernels' tables."""
        duplicate = type(self).__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate

    def __getstate__(self) -> dict[str, object]:
        """Return what is pickled, with the state as the named fields of the file format."""
        attributes = dict(vars(self))
        state = attributes.get("_state")
        return attributes | {"_state": state and fields_of(state), "_format": FORMAT_VERSION}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Restore a pickle of this release or of an earlier one."""
        attributes = dict(attributes)
        version, fields = attributes.pop("_format"), attributes["_state"]
        if version > FORMAT_VERSION:
            raise ValueError("This model was saved by a newer fastbayes. Upgrade to open it.")
        state = fields and state_from(self._state_type, migrated(fields, version), None)
        constructor = type(self)._constructor
        name = constructor.__qualname__.removesuffix(".__init__")
        attributes = migrated_arguments(name, attributes, version)
        # Any other argument that was added after the model was saved takes its default.
        defaults = constructor.__kwdefaults__ or {}
        self.__dict__.update(defaults | attributes, _state=state)


E = TypeVar("E", bound=Estimator[Any])


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def estimator(cls: type[E]) -> type[E]:
    """Give a class a constructor of its annotated arguments, and let model files name it."""
    made: Any = dataclass(eq=False, repr=False, match_args=False, kw_only=True)(cls)
    del made.__dataclass_fields__  # or Dask would take the arguments for the whole model
    made._constructor, ESTIMATOR_TYPES[cls.__name__] = made.__init__, cls
    return cls


def own_arguments(model: Estimator[State]) -> dict[str, Any]:
    """Return the arguments of our constructor, whatever a subclass's constructor takes."""
    names = type(model)._constructor.__annotations__
    return {name: getattr(model, name) for name in names if name != "return"}


def checked_clone(model: E, n_threads: int | None) -> E:
    """Return an unfitted copy with checked arguments, for a meta-estimator to use.

    `n_threads` replaces the model's own, unless it is None.
    """
    duplicate = clone(model)
    duplicate.n_threads = n_threads or duplicate.n_threads
    duplicate._check_arguments()
    return duplicate


def with_state(model: E, state: Record | None) -> E:
    """Return a copy of the model with this state, which no other thread can change."""
    duplicate = copy(model)
    duplicate._state = state
    return duplicate


def state_of(model: Estimator[State]) -> State:
    """Return another estimator's fitted state, or raise `NotFittedError`."""
    return model._fitted()
