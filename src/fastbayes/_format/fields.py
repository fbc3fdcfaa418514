"""From a state to its saved fields, and back, by what its records declare with `saved`."""

from dataclasses import MISSING, Field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._kernels.text import Vocabulary, unspelled
from .._record import Record, Saved
from .._types import is_dask

Sizes = dict[str, int] | None  # what each letter of a shape stands for. None checks nothing.

_SCALARS = {int: Integral, float: Real, bool: bool | np.bool_}


def fields_of(record: Record) -> dict[str, Any]:
    record, found = record.to_save(), {}
    for field in fields(record):
        value, statement = getattr(record, field.name), field.metadata.get(Saved)
        if statement and statement.name:
            found[statement.name] = _plain(value)
        elif statement and value is not None:
            found |= fields_of(value)
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        return fields_of(value)
    if isinstance(value, Vocabulary):
        return np.frombuffer(value.spelling(), np.uint8)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return None if is_dask(value) else value  # lazy labels stand for rows, which are not saved


def state_from(kind: Any, saved: dict[str, Any], sizes: Sizes) -> Any:
    """A record of some type. Given sizes, it must have what a fit would have given it."""
    if unknown := saved.keys() - names_in(kind):
        raise ValueError(f"this release of fastbayes knows no field {min(unknown)!r:.50}. Upgrade.")
    return _record(kind, saved, sizes)


@cache
def _statements(kind: Any) -> list[tuple[Field[Any], Saved, Any]]:
    """Each saved field of a record, and its type."""
    plain = get_origin(kind) or kind
    hints = get_type_hints(plain)
    hints |= {name: get_args(kind)[0] for name, it in hints.items() if isinstance(it, TypeVar)}
    return [(it, it.metadata[Saved], hints[it.name]) for it in fields(plain) if it.metadata]


@cache
def names_in(kind: Any) -> frozenset[str]:
    names = ({it.name} if it.name else names_in(_options(t)[0]) for _, it, t in _statements(kind))
    return frozenset().union(*names)


def _record(kind: Any, saved: dict[str, Any], sizes: Sizes) -> Record:
    values = {}
    for field, statement, hint in _statements(kind):
        if not statement.name:
            inner, *absent = _options(hint)
            is_absent = absent and names_in(inner).isdisjoint(saved)
            values[field.name] = None if is_absent else _record(inner, saved, sizes)
        elif statement.name in saved or field.default is MISSING:
            value = values[field.name] = _value(hint, saved[statement.name], statement, sizes)
            if not (sizes is None or (_has_type(value, hint) and _fits(value, statement, sizes))):
                raise ValueError(f"{statement.name!r} has the wrong type, shape or range.")
    record = (get_origin(kind) or kind)(**values)
    if sizes is not None and not record.is_sound():
        raise ValueError(f"{sorted(names_in(kind))} do not go together.")
    return record


def _value(hint: Any, value: Any, statement: Saved, sizes: Sizes) -> Any:
    if hint is Vocabulary:
        spelling = value.tobytes()
        unspelled(spelling)  # which raises ValueError unless it is text
        return Vocabulary(spelling)
    if isinstance(value, np.ndarray):  # a pickle's buffers may come over a network, unaligned
        return np.require(value, requirements="A")
    kind, *others = (it for it in _options(hint) if it is not NoneType)
    if isinstance(value, tuple) and get_origin(kind) is tuple:
        return tuple(_value(get_args(kind)[0], item, statement, sizes) for item in value)
    if not isinstance(value, dict):
        return value
    kind = next((it for it in others if names_in(it) >= value.keys()), kind)
    if sizes is not None and statement.own_sizes:
        sizes = {letter: it for letter, it in sizes.items() if letter not in statement.own_sizes}
    return state_from(kind, value, sizes)


def _options(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _has_type(value: Any, hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        return any(_has_type(value, option) for option in get_args(hint))
    if kind is tuple:
        return isinstance(value, tuple) and all(_has_type(it, get_args(hint)[0]) for it in value)
    if hasattr(kind, "__value__"):  # an alias, such as NumPy's NDArray
        return _has_type(value, kind.__value__)
    return kind is Any or isinstance(value, _SCALARS.get(kind, kind))


def _fits(value: Any, statement: Saved, sizes: dict[str, int]) -> bool:
    letters, kinds = statement.shape.removeprefix("?"), statement.dtype_kinds
    if isinstance(value, np.ndarray) and kinds and value.dtype.kind not in kinds:
        return False
    if statement.within and not _is_within(value, *statement.within):
        return False
    if value is None or not letters or (statement.shape[0] == "?" and np.ndim(value) == 0):
        return True
    shape: Any = getattr(value, "shape", ())
    is_shape = isinstance(value, tuple) and len(letters) > 1
    shape = value if is_shape else shape or (value if isinstance(value, Integral) else len(value),)
    return len(shape) == len(letters) and all(
        (int(letter) if letter.isdigit() else sizes.setdefault(letter, size)) == size
        for letter, size in zip(letters, shape, strict=True)
    )


def _is_within(value: Any, least: float, most: float) -> bool:
    if isinstance(value, tuple):
        return all(_is_within(item, least, most) for item in value)
    if value is None or not np.size(value):
        return True
    return least <= float(np.min(value)) and float(np.max(value)) <= most
