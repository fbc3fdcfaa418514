"""Each segment's rows, column by column, as the user gave them. Those of several parts add up."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Columns, read_rows
from .._data.tables import Table, open_table
from .._data.weights import read_weights
from .._families.moments import Moments
from .._parallel import Block
from .._tables.encoding import matched, open_rows
from .._tables.schema import IGNORED, Schema
from .._types import Array


class Tally(NamedTuple):
    weight: Array
    keys: list[Hashable]  # of the columns of numbers
    moments: Moments
    levels: dict[Hashable, dict[Hashable, Array]]  # each one's weight, by column

    def __add__(self, other: Any) -> "Tally":
        levels = {key: dict(own) for key, own in self.levels.items()}
        for key, more in other.levels.items():
            for level, weight in more.items():
                levels[key][level] = levels[key].get(level, 0) + weight
        return Tally(self.weight + other.weight, self.keys, self.moments + other.moments, levels)


def tally(layout: Columns | Schema, k: int, model: Any, X: Any, y: None, weights: Any) -> Tally:
    """Noise is the last of the k segments."""
    labels, name = (np.asarray(model.predict(X)) % k).astype(np.int32), type(model).__name__
    weights = read_weights(weights, len(labels), may_be_all_zero=True)
    if isinstance(layout, Columns):
        rows = Block(read_rows(X, layout, name, True), weights, labels, model.n_threads)
        keys: Any = range(layout.count) if layout.names is None else layout.names
        return Tally(rows.label_weights(k), list(keys), Moments.of(rows, k, True), {})
    table = matched(open_rows(X, layout), layout, name)
    if table.outsized is None:
        return _of_table(table, layout, k, labels, weights)
    rows = Block(table.outsized, weights, labels, model.n_threads)
    return rows.map_reduce(_of_block, layout, k, cost=20 * layout.count)


def _of_block(block: Any, schema: Schema, k: int) -> Tally:
    table = open_table(block.X).renamed(schema.keys)
    return _of_table(table, schema, k, block.labels, block.weights)


def _of_table(table: Table, schema: Schema, k: int, labels: Array, weights: Array | None) -> Tally:
    numbers, levels = {}, {}
    for key, kind in schema.kind_of.items():
        if kind == "categorical":
            codes, found = schema.levels_of[key].read(table[key])
            cells = np.bincount((codes + 1) * np.intp(k) + labels, weights, (len(found) + 1) * k)
            own = levels[key] = dict[Hashable, Array]()
            for level, weight in zip(found, cells.reshape(-1, k)[1:], strict=True):
                own[level] = own.get(level, 0) + weight
            own.pop(None, None)
        elif kind not in (None, IGNORED):
            numbers[key] = table[key].quantities()
    rows = Block(np.reshape([*numbers.values()], (-1, len(labels))).T, weights, labels)
    moments = Moments.of(rows, k, True) if numbers else Moments.empty(k, 0)
    return Tally(rows.label_weights(k), list(numbers), moments, levels)
