"""Represent a table as one float64 matrix, in which any value can be hidden or replaced.

The columns are those of the schema's groups, one group after another. A level is stored as its
code, an unseen level as one more than the last code, and a missing value as NaN. A lognormal column
holds logarithms. In this package, an array that is called `rows` has this form.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from .._kernels.encoding import encode_items
from .._tables.encoding import EncodedTable
from .._tables.schema import Schema
from .._types import Array, Rows


def column_keys(schema: Schema) -> list[Hashable]:
    """Return the key of each column of the matrix."""
    return [key for group in schema.groups for key in group.keys]


def is_categorical(schema: Schema) -> Array:
    """Return a mask of the matrix's categorical columns."""
    return np.array([group.has_levels for group in schema.groups for _ in group.keys], bool)


def level_counts(schema: Schema) -> Array:
    """Return the number of levels in each column of the matrix, which is 0 for a numeric one."""
    counts = [len(column.values) for group in schema.groups for column in group.columns]
    return np.array(counts, np.intp)


def recode(rows: Array, old: Schema, new: Schema) -> Array:
    """Convert rows from the columns and level codes of one schema to those of another.

    A column that the old schema lacks is all missing. A level that the new one lacks is unseen.
    """
    if new is old:
        return rows
    old_positions = {key: position for position, key in enumerate(column_keys(old))}
    new_keys = column_keys(new)
    recoded = np.full((len(rows), len(new_keys)), np.nan)
    for key, column in zip(new_keys, recoded.T, strict=True):
        if key not in old_positions:
            continue
        column[:] = rows[:, old_positions[key]]
        if codes := new.levels_of[key].codes:
            old_levels = (*old.levels_of[key].values, None)  # None stands for the unseen level
            new_codes = np.array([codes.get(level, len(codes)) for level in old_levels])
            is_present = ~np.isnan(column)
            column[is_present] = new_codes[column[is_present].astype(np.intp)]
    return recoded


def rows_by_missing_pattern(rows: Array) -> Iterator[tuple[Array | slice, Array]]:
    """Yield, for each pattern of missing values, the indices of its rows and its column mask."""
    is_missing = np.isnan(rows)
    if not is_missing.any():
        yield slice(None), is_missing[0]
        return
    packed = np.ascontiguousarray(np.packbits(is_missing, axis=1))
    patterns, _ = encode_items(packed.view(f"V{packed.shape[1]}").ravel())
    order = np.argsort(patterns, kind="stable")
    ends = np.cumsum(np.bincount(patterns))
    for indices in np.split(order, ends[:-1]):
        yield indices, is_missing[indices[0]]


def to_matrix(parts: Rows, schema: Schema) -> Array:
    """Join an encoded table, which has a matrix for each group of columns, into one matrix."""
    assert isinstance(parts, EncodedTable)
    matrices = []
    for group, matrix in zip(schema.groups, parts.matrices, strict=True):
        if group.has_levels:
            # A code beyond that of the unseen level stands for a missing value.
            unseen_codes = [len(column.values) for column in group.columns]
            matrices.append(np.where(matrix > unseen_codes, np.nan, matrix))
        else:
            matrices.append(matrix)
    rows = np.concatenate(matrices, axis=1, dtype=np.float64)
    if np.isinf(rows).any():
        raise ValueError("Input X contains infinity.")
    return rows


def to_parts(rows: Array, schema: Schema) -> EncodedTable:
    """Split the matrix into one for each group of columns, as the models of tables take it."""
    ends = np.cumsum([len(group.keys) for group in schema.groups])
    return EncodedTable(tuple(np.split(rows, ends[:-1], axis=1)), rows.shape)
