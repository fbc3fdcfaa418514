"""A table as one matrix of floats, with a column for each key of its schema's groups in turn.

A level is its code, an unseen level is one past the last code, and a gap is NaN. A lognormal
column holds logarithms. Any cell can then be hidden or replaced in the same way.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from .._kernels.encoding import encode_items
from .._tables.encoding import Parts
from .._tables.schema import Schema
from .._types import Array, Rows


def keys_of(schema: Schema) -> list[Hashable]:
    return [key for group in schema.groups for key in group.keys]


def is_categorical(schema: Schema) -> Array:
    return np.array([group.has_levels for group in schema.groups for _ in group.keys], bool)


def level_counts(schema: Schema) -> Array:
    """0 for a column of numbers."""
    return np.array([len(it.values) for group in schema.groups for it in group.columns], np.intp)


def relaid(cells: Array, old: Schema, new: Schema) -> Array:
    """For another schema. A column that the old one lacks has gaps, and a level that the new one
    lacks is unseen."""
    if new is old:
        return cells
    places = {key: at for at, key in enumerate(keys_of(old))}
    laid = np.full((len(cells), len(keys_of(new))), np.nan)
    for key, own in zip(keys_of(new), laid.T, strict=True):
        own[:] = cells[:, places[key]] if key in places else np.nan
        if key in places and (codes := new.levels_of[key].codes):
            levels = *old.levels_of[key].values, None  # and the unseen one
            table = np.array([codes.get(level, len(codes)) for level in levels])
            own[~np.isnan(own)] = table[own[~np.isnan(own)].astype(np.intp)]
    return laid


def rows_by_missing_pattern(cells: Array) -> Iterator[tuple[Array | slice, Array]]:
    """The rows that have each pattern of gaps, and its marks."""
    gaps = np.isnan(cells)
    if not gaps.any():
        yield slice(None), gaps[0]
        return
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    codes, _ = encode_items(packed.view(f"V{packed.shape[1]}").ravel())
    for rows in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        yield rows, gaps[rows[0]]


def to_cells(rows: Rows, schema: Schema) -> Array:
    assert isinstance(rows, Parts)
    matrices = (
        np.where(x > [len(it.values) for it in group.columns], np.nan, x) if group.has_levels else x
        for group, x in zip(schema.groups, rows.matrices, strict=True)
    )
    cells = np.concatenate(list(matrices), axis=1, dtype=np.float64)
    if np.isinf(cells).any():
        raise ValueError("Input X contains infinity.")
    return cells


def to_parts(cells: Array, schema: Schema) -> Parts:
    ends = np.cumsum([len(group.keys) for group in schema.groups])
    return Parts(tuple(np.split(cells, ends[:-1], axis=1)), cells.shape)
