"""Immutable values, of which fitted state is made, and their plain form for pickles."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform, overload

import numpy as np

from ._kernels.text import Vocabulary
from ._types import is_dask

T = TypeVar("T")

RECORD_TYPES: dict[str, Callable[..., Any]] = {"Vocabulary": Vocabulary}


def read_only(value: T) -> T:
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Record:
    """A frozen dataclass that owns its arrays, and makes them read-only.

    Saved models name records and their fields. To rename either takes a migration.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False, repr=False)(cls)
        if cls.__module__.startswith("fastbayes."):
            RECORD_TYPES[cls.__name__] = cls

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_plain, (to_plain(self),)


class derived(Generic[T]):
    """An attribute that is computed on first use, and never saved.

    Unlike `functools.cached_property` in Python 3.11 it takes no lock. Threads that race
    compute equal values.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: object, owner: type) -> T: ...
    def __get__(self, record: object, owner: type) -> Self | T:
        if record is None:
            return self
        return vars(record).setdefault(self.compute.__name__, read_only(self.compute(record)))


def to_plain(value: Any) -> Any:
    """Records as nested dicts, so that a saved model does not depend on our private modules."""
    if isinstance(value, Record):
        parts = {part.name: to_plain(getattr(value, part.name)) for part in fields(value)}
        return {"record": type(value).__name__, **parts}
    if isinstance(value, Vocabulary):
        return {"record": "Vocabulary", "spelling": np.frombuffer(value.spelling(), np.uint8)}
    if isinstance(value, tuple):
        return tuple(map(to_plain, value))
    if is_dask(value):  # lazy labels stand for the training rows, which are not saved
        return None
    return value


def from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        parts = {name: from_plain(part) for name, part in value.items() if name != "record"}
        return RECORD_TYPES[value["record"]](**parts)
    if isinstance(value, tuple):
        return tuple(map(from_plain, value))
    return value
