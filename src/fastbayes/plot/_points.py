"""A model's rows as points to draw."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import read_rows
from .._data.tables import open_table
from .._display import title
from .._parallel import Block
from .._parallel.block import sampled_ranks
from .._tables.encoding import encode_table, matched, open_rows
from .._tables.schema import IGNORED
from .._types import Array

_MOST_POINTS, _MOST_VALUES, _MOST_LEVELS = 20_000, 2**24, 12


class Points(NamedTuple):
    """A level is its code, and a gap is NaN."""

    rows: Array
    names: list[str]
    levels: dict[int, list[str]]  # by column

    def as_numbers(self) -> Array:
        """With a flag for each of the commoner levels."""
        parts = [np.delete(self.rows, list(self.levels), axis=1)]
        for codes in self.rows.T[list(self.levels)]:
            found = np.unique_counts(codes[~np.isnan(codes)])
            common = found.values[np.argsort(-found.counts, kind="stable")[:_MOST_LEVELS]]
            parts.append(np.where(np.isnan(codes[:, None]), np.nan, codes[:, None] == common))
        return np.column_stack(parts)


def array_points(model: Any, X: Any) -> Points:
    """The rows, or as many random ones as a picture can show."""
    columns = model._fitted().columns
    rows = Block(read_rows(X, columns, type(model).__name__, True))
    values = rows.take(_shown(*rows.shape)).astype(np.float64)
    keys = range(columns.count) if columns.names is None else columns.names
    return Points(values, list(map(title, keys)), {})


def table_points(model: Any, X: Any) -> tuple[Points, Array]:
    """The same for a `Mixture`, with their labels. A column that it does not use has only gaps."""
    fitted = model._fitted().model
    schema = fitted.family.schema
    table = matched(open_rows(X, schema), schema, type(model).__name__)
    shown = _shown(table.n_rows, schema.count)
    if table.outsized is not None:
        table = open_table(np.asarray(table.outsized[shown])).renamed(schema.keys)
        shown = np.arange(len(shown))
    encoded = encode_table(table, schema, model.n_threads, "predicting")[shown]
    rows, levels = np.full((len(shown), schema.count), np.nan), {}
    for at, (key, kind) in enumerate(schema.kind_of.items()):
        if kind == "categorical":
            known, (codes, found) = schema.levels_of[key], schema.levels_of[key].read(table[key])
            places: list[Hashable] = [known.codes.get(level, np.nan) for level in found]
            rows[:, at] = np.array([*places, np.nan])[codes[shown]]
            levels[at] = list(map(str, known.values))
        elif kind not in (None, IGNORED):
            rows[:, at] = table[key].quantities()[shown]
    labels = fitted.evaluate(encoded, "label", model.n_threads)
    return Points(rows, list(map(title, schema.keys)), levels), labels


def _shown(n_rows: int, n_columns: int) -> Array:
    count = min(_MOST_POINTS, max(_MOST_VALUES // n_columns, 200))
    return sampled_ranks(n_rows, count, np.random.RandomState(0))
