"""Keep only the levels that recur. One that occurred once, such as a name, counts as never seen."""

from collections.abc import Hashable
from dataclasses import replace
from zlib import crc32

import numpy as np

from .._data.columns import Level
from .._tables.schema import Schema
from .._types import Array
from ._cells import is_categorical, keys_of, relaid

NO_FINGERPRINTS = np.zeros(0, np.uint32)


def _fingerprint(key: Hashable, level: Level) -> int:
    return crc32(ascii((key, level)).encode())


def with_recurring_levels(
    cells: Array, schema: Schema, known: Schema | None = None, met: Array = NO_FINGERPRINTS
) -> tuple[Array, Schema, Array]:
    """The rows under a schema that has just the levels which they show to recur; and the
    fingerprints of those that occur once, by which a stream may know them again.

    A level that occurs once stays if it is `known`, or if its fingerprint has been `met`.
    """
    kinds, levels = dict(schema.kind_of), dict(zip(schema.keys, schema.levels, strict=True))
    keys, lone, earlier = keys_of(schema), [], set(met.tolist())
    for at in np.flatnonzero(is_categorical(schema)).tolist():
        key, codes = keys[at], cells[:, at]
        own, old = levels[key], None if known is None else known.levels_of.get(key)
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(own))
        stays = counts[: len(own)] > 1
        for code in np.flatnonzero(counts[: len(own)] == 1).tolist():
            fingerprint = _fingerprint(key, own[code])
            stays[code] = (old is not None and own[code] in old.codes) or fingerprint in earlier
            lone += [] if stays[code] else [fingerprint]
        if own and not stays.all():
            levels[key] = tuple(own[code] for code in np.flatnonzero(stays).tolist())
            kinds[key] = kinds[key] if levels[key] else None

    parts = tuple(kinds), tuple(kinds.values()), tuple(levels.values())
    if known is not None and parts == (known.keys, known.kinds, known.levels):
        reduced = known
    elif parts[2] == schema.levels:
        reduced = schema
    else:
        reduced = replace(schema, kinds=parts[1], levels=parts[2])
    if not reduced.groups:
        raise ValueError(
            "X has only missing values and levels that occur once, so nothing is normal yet."
        )
    return relaid(cells, schema, reduced), reduced, np.array(lone, np.uint32)
