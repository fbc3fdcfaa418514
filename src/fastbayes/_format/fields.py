"""Turn a fitted state into named fields, and back, by what its records declare with `saved`.

The same declarations check a file's types, shapes and ranges, so that no forged value reaches a
kernel. A pickle can run any code anyway, so its fields are not checked.
"""

from dataclasses import MISSING, Field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._kernels.text import Vocabulary, unspelled
from .._record import Record, Saved
from .._types import is_dask

Fields = dict[str, Any]  # saved values by name, whose types a file may have forged
Sizes = dict[str, int] | None  # what each letter of a shape stands for. None checks nothing.

_SCALARS = {int: Integral, float: Real, bool: bool | np.bool_}


def fields_of(record: Record) -> Fields:
    """Return a record's saved fields by name, with those of its unnamed inner records."""
    record, found = record.to_save(), {}
    for field in fields(record):
        value, declaration = getattr(record, field.name), field.metadata.get(Saved)
        if declaration and declaration.name:
            found[declaration.name] = _plain(value)
        elif declaration and value is not None:
            found |= fields_of(value)
    return found


def _plain(value: object) -> object:
    """Return a value in the form that is saved, with any records in it as dicts."""
    if isinstance(value, Record):
        return fields_of(value)
    if isinstance(value, Vocabulary):
        return np.frombuffer(value.spelling(), np.uint8)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return None if is_dask(value) else value  # lazy labels stand for rows, which are not saved


def state_from(kind: Any, saved: Fields, sizes: Sizes) -> Any:
    """Build a record of some type from its saved fields.

    Unless `sizes` is None, raise `ValueError` for fields that no fit could have given.
    """
    if unknown := saved.keys() - names_in(kind):
        raise ValueError(f"this release of fastbayes knows no field {min(unknown)!r:.50}. Upgrade.")
    return _record(kind, saved, sizes)


@cache
def _declarations(kind: Any) -> list[tuple[Field[Any], Saved, object]]:
    """Return each saved field of a record type, with its declaration and its annotation."""
    plain = get_origin(kind) or kind
    hints = get_type_hints(plain)
    hints |= {name: get_args(kind)[0] for name, it in hints.items() if isinstance(it, TypeVar)}
    return [(it, it.metadata[Saved], hints[it.name]) for it in fields(plain) if it.metadata]


@cache
def names_in(kind: Any) -> frozenset[str]:
    """Return the names of all the fields that a record type saves."""
    names: set[str] = set()
    for _, declaration, hint in _declarations(kind):
        names |= {declaration.name} if declaration.name else names_in(_options(hint)[0])
    return frozenset(names)


def _record(kind: Any, saved: Fields, sizes: Sizes) -> Record:
    """Build a record from those of the saved fields that are its own."""
    values: Fields = {}
    for field, declaration, hint in _declarations(kind):
        if not declaration.name:
            inner, *absent = _options(hint)
            is_absent = absent and names_in(inner).isdisjoint(saved)
            values[field.name] = None if is_absent else _record(inner, saved, sizes)
        elif declaration.name in saved or field.default is MISSING:
            value = values[field.name] = _value(hint, saved[declaration.name], declaration, sizes)
            if not (sizes is None or (_has_type(value, hint) and _fits(value, declaration, sizes))):
                raise ValueError(f"{declaration.name!r} has the wrong type, shape or range.")
    record = (get_origin(kind) or kind)(**values)
    if sizes is not None and not record.is_sound():
        raise ValueError(f"{sorted(names_in(kind))} do not go together.")
    return record


def _value(hint: object, value: Any, declaration: Saved, sizes: Sizes) -> object:
    """Return one saved value as the type that its annotation names."""
    if hint is Vocabulary:
        spelling = value.tobytes()
        unspelled(spelling)  # which raises ValueError unless it is text
        return Vocabulary(spelling)
    if isinstance(value, np.ndarray):  # a pickle's buffers may come over a network, unaligned
        return np.require(value, requirements="A")
    kind, *others = (it for it in _options(hint) if it is not NoneType)
    if isinstance(value, tuple) and get_origin(kind) is tuple:
        return tuple(_value(get_args(kind)[0], item, declaration, sizes) for item in value)
    if not isinstance(value, dict):
        return value
    kind = next((it for it in others if names_in(it) >= value.keys()), kind)
    if sizes is not None and declaration.own_sizes:
        sizes = {letter: it for letter, it in sizes.items() if letter not in declaration.own_sizes}
    return state_from(kind, value, sizes)


def _options(hint: object) -> tuple[Any, ...]:
    """Return the members of a union, or else the one type."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _has_type(value: object, hint: object) -> bool:
    """Return whether a value matches an annotation."""
    kind: Any = get_origin(hint) or hint
    if kind in (Union, UnionType):
        return any(_has_type(value, option) for option in get_args(hint))
    if kind is tuple:
        return isinstance(value, tuple) and all(_has_type(it, get_args(hint)[0]) for it in value)
    if hasattr(kind, "__value__"):  # an alias, such as NumPy's NDArray
        return _has_type(value, kind.__value__)
    return kind is Any or isinstance(value, _SCALARS.get(kind, kind))


def _fits(value: Any, declaration: Saved, sizes: dict[str, int]) -> bool:
    """Return whether a value has the declared dtype, range and shape.

    A letter of the shape that is not yet in `sizes` gets its size from this value.
    """
    letters, kinds = declaration.shape.removeprefix("?"), declaration.dtype_kinds
    if isinstance(value, np.ndarray) and kinds and value.dtype.kind not in kinds:
        return False
    if declaration.within and not _is_within(value, *declaration.within):
        return False
    if value is None or not letters or (declaration.shape[0] == "?" and np.ndim(value) == 0):
        return True
    shape = _shape_of(value, len(letters))
    if len(shape) != len(letters):
        return False
    for letter, size in zip(letters, shape, strict=True):
        expected = int(letter) if letter.isdigit() else sizes.setdefault(letter, size)
        if size != expected:
            return False
    return True


def _shape_of(value: Any, n_axes: int) -> tuple[int, ...]:
    """Return the sizes that a value stands for. An integer, or a pair, is its own shape."""
    if isinstance(value, tuple) and n_axes > 1:
        return value
    if isinstance(value, Integral):
        return (int(value),)
    return getattr(value, "shape", ()) or (len(value),)


def _is_within(value: Any, least: float, most: float) -> bool:
    """Return whether all the numbers of a value lie in a range."""
    if isinstance(value, tuple):
        return all(_is_within(item, least, most) for item in value)
    if value is None or not np.size(value):
        return True
    return least <= float(np.min(value)) and float(np.max(value)) <= most
