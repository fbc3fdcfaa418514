"""A table as one matrix of floats, with a column for each key of its schema's groups in turn.

A level is its code, an unseen level is one past the last code, and a gap is NaN. A lognormal
column holds logarithms. Any cell can then be hidden or replaced in the same way.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._tables.encoding import Parts
from .._tables.schema import Schema
from .._types import Array, Rows


def keys_of(schema: Schema) -> list[Hashable]:
    return [key for group in schema.groups for key in group.keys]


def is_categorical(schema: Schema) -> Array:
    return np.array([group.has_levels for group in schema.groups for _ in group.keys], bool)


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


def value_of(cell: float, column: int, schema: Schema) -> Any:
    """A cell as the user would write it. It must not be an unseen level."""
    group, at = [(it, at) for it in schema.groups for at in range(len(it.keys))][column]
    return None if np.isnan(cell) else group.decode(at, cell)


def completed(cells: Array, schema: Schema) -> Array:
    """With each gap filled from the nearest other row that has a value there."""
    present = ~np.isnan(cells)
    if present.all():
        return cells
    words = is_categorical(schema)
    numbers, weights = np.nan_to_num(cells[:, ~words]), present[:, ~words].astype(np.float64)
    counts = np.maximum(weights.sum(axis=0), 1)
    z = (numbers - numbers.sum(axis=0) / counts) * weights
    z /= np.sqrt(np.maximum((z * z).sum(axis=0) / counts, 1e-300))
    filled = cells.copy()
    for row in np.flatnonzero(~present.all(axis=1)):
        # Against a gap, a standardised value is as far as it is from a random one.
        distances = np.einsum("nj,j->n", (z - z[row]) ** 2 + 1 - weights, weights[row])
        distances += 2 * (cells[:, words] != cells[row, words]).sum(axis=1)
        order, gaps = np.argsort(distances, kind="stable"), np.flatnonzero(~present[row])
        filled[row, gaps] = cells[order[present[:, gaps][order].argmax(axis=0)], gaps]
    return filled
