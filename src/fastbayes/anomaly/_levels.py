"""Drop the levels that occur only once, such as a person's name, so that they count as unseen.

A stream keeps a checksum of each dropped level, by which it knows the level if it comes again.
"""

from collections.abc import Hashable
from dataclasses import replace
from zlib import crc32

import numpy as np

from .._data.columns import Level
from .._tables.schema import Schema
from .._types import Array
from ._matrix import column_keys, is_categorical, recode

NO_CHECKSUMS = np.zeros(0, np.uint32)


def _checksum(key: Hashable, level: Level) -> int:
    return crc32(ascii((key, level)).encode())


def keep_recurring_levels(
    rows: Array, schema: Schema, known: Schema | None = None, seen_once: Array = NO_CHECKSUMS
) -> tuple[Array, Schema, Array]:
    """Reduce the schema to the levels that recur in the rows.

    A level that occurs once stays if the `known` schema has it, or if its checksum is in
    `seen_once`. Returns the recoded rows, the reduced schema, and the checksums of the levels that
    were dropped for occurring once. The schema is `known` itself if the two are equal.
    """
    kind_of = dict(schema.kind_of)
    levels_of = dict(zip(schema.keys, schema.levels, strict=True))
    keys = column_keys(schema)
    earlier_checksums = set(seen_once.tolist())
    dropped_checksums = []
    for column in np.flatnonzero(is_categorical(schema)).tolist():
        key = keys[column]
        levels = levels_of[key]
        known_levels = None if known is None else known.levels_of.get(key)
        codes = rows[:, column]
        codes = codes[~np.isnan(codes)].astype(np.intp)
        counts = np.bincount(codes, minlength=len(levels))[: len(levels)]
        stays = counts > 1
        for code in np.flatnonzero(counts == 1).tolist():
            checksum = _checksum(key, levels[code])
            is_known = known_levels is not None and levels[code] in known_levels.codes
            if is_known or checksum in earlier_checksums:
                stays[code] = True
            else:
                dropped_checksums.append(checksum)
        if levels and not stays.all():
            levels_of[key] = tuple(levels[code] for code in np.flatnonzero(stays).tolist())
            if not levels_of[key]:
                kind_of[key] = None

    new_kinds = tuple(kind_of.values())
    new_levels = tuple(levels_of.values())
    layout = (tuple(kind_of), new_kinds, new_levels)
    if known is not None and layout == (known.keys, known.kinds, known.levels):
        reduced = known
    elif new_levels == schema.levels:
        reduced = schema
    else:
        reduced = replace(schema, kinds=new_kinds, levels=new_levels)
    if not reduced.groups:
        raise ValueError(
            "X has only missing values and levels that occur once, so nothing is normal yet."
        )
    return recode(rows, schema, reduced), reduced, np.array(dropped_checksums, np.uint32)
