"""Immutable records, of which fitted state is made, and the declaration of their saved fields."""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from math import ulp
from sys import float_info
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, dataclass_transform, overload

from numpy import ndarray

T = TypeVar("T")

Range = tuple[float, float]
FINITE = -float_info.max, float_info.max
AMOUNT = 0, float_info.max
POSITIVE = ulp(0), float_info.max


class Saved(NamedTuple):
    """How one field of a record is saved and checked. `saved` describes the parts."""

    name: str
    shape: str
    dtype_kinds: str
    own_sizes: str
    within: Range | None


def saved(
    name: str = "",
    shape: str = "",
    kinds: str = "f",
    *,
    own: str = "",
    within: Range | None = None,
    default: object = MISSING,
) -> Any:
    """Declare a field of the file format, whose `name` outlives that of the attribute.

    Parameters
    ----------
    name : str
        Without one, the field is a record whose own fields are saved beside its owner's.
    shape : str
        A letter or a digit for each axis. A letter has one size throughout a model. An integer, or
        a pair of them, is its own shape. A leading "?" allows one number in place of an array.
    kinds : str
        NumPy's letters for the kinds of dtype that an array may have, or "" for any.
    own : str
        The letters whose sizes inside this nested record are independent of those outside.
    within : (float, float)
        The range in which all the numbers must lie.
    default : object
        The value for a model that was saved before the field existed.
    """
    return field(default=default, metadata={Saved: Saved(name, shape, kinds, own, within)})


def read_only(value: T) -> T:
    """Make an array read-only in place, and return it. Other values are returned as they are."""
    if isinstance(value, ndarray):
        value.setflags(write=False)
    return value


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field, saved))
class Record:
    """A frozen dataclass that owns its arrays, and makes them read-only."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            if isinstance(value, ndarray):
                value.setflags(write=False)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Pickle the fields alone, without the `derived` attributes."""
        return type(self), tuple(getattr(self, it.name) for it in fields(self))

    def to_save(self) -> Self:
        """Return an equal record, in the form that is saved."""
        return self

    def is_sound(self) -> object:
        """Return whether loaded fields agree, in what their types and shapes cannot say."""
        return True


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
