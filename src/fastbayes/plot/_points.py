"""Read the user's rows as points to draw, sampling them if there are too many."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import read_rows
from .._data.tables import open_table
from .._display import title
from .._estimator.base import Estimator
from .._parallel import Block
from .._parallel.block import sampled_ranks
from .._tables.encoding import encode_table, matched, open_rows
from .._tables.schema import IGNORED
from .._types import Array, Data
from ..mixture import Mixture

# These heuristics trade the detail of a picture against its time and memory.
_MAX_POINTS = 20_000
_MAX_VALUES = 2**24  # in all the sampled rows together, which is 128 MiB
_MIN_POINTS = 200  # however wide the rows are
_MAX_INDICATORS = 12  # for the commonest levels of a column, in a projection


class PlotPoints(NamedTuple):
    """Rows as floats, in which a level is its code and a missing value is NaN."""

    rows: Array
    names: list[str]  # of the columns
    levels: dict[int, list[str]]  # the names of the levels, by the position of their column

    def as_numbers(self) -> Array:
        """Return the numeric columns, followed by an indicator for each of the commoner levels."""
        categorical = list(self.levels)
        blocks = [np.delete(self.rows, categorical, axis=1)]
        for codes in self.rows.T[categorical]:
            distinct, counts = np.unique_counts(codes[~np.isnan(codes)])
            commonest = distinct[np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]]
            indicators = codes[:, None] == commonest
            blocks.append(np.where(np.isnan(codes[:, None]), np.nan, indicators))
        return np.column_stack(blocks)


def array_points(model: Estimator[Any], X: Data) -> PlotPoints:
    """Read a sample of X for a model that was fitted to numeric columns."""
    columns = model._fitted().columns
    block = Block(read_rows(X, columns, type(model).__name__, True))
    n_rows, n_columns = block.shape
    rows = block.take(_sample_indices(n_rows, n_columns)).astype(np.float64)
    keys = range(columns.count) if columns.names is None else columns.names
    return PlotPoints(rows, [title(key) for key in keys], levels={})


def table_points(model: Mixture, X: Data) -> tuple[PlotPoints, Array]:
    """Read a sample of X for a `Mixture`, and return it with each row's component.

    A column that the mixture does not use is all NaN.
    """
    fitted = model._fitted().model
    schema = fitted.family.schema
    table = matched(open_rows(X, schema), schema, type(model).__name__)
    sampled = _sample_indices(table.n_rows, schema.count)
    if table.outsized is not None:  # read only the sample of an array that is too large
        table = open_table(np.asarray(table.outsized[sampled])).renamed(schema.keys)
        sampled = np.arange(len(sampled))
    encoded = encode_table(table, schema, model.n_threads, "predicting")[sampled]

    rows = np.full((len(sampled), schema.count), np.nan)
    level_names = {}
    for position, (key, kind) in enumerate(schema.kind_of.items()):
        if kind == "categorical":
            known = schema.levels_of[key]
            codes, levels = known.read(table[key])
            model_codes: list[Hashable] = [known.codes.get(level, np.nan) for level in levels]
            rows[:, position] = np.array([*model_codes, np.nan])[codes[sampled]]  # -1 is missing
            level_names[position] = [str(level) for level in known.values]
        elif kind not in (None, IGNORED):
            rows[:, position] = table[key].quantities()[sampled]
    labels = fitted.evaluate(encoded, "label", model.n_threads)
    return PlotPoints(rows, [title(key) for key in schema.keys], level_names), labels


def _sample_indices(n_rows: int, n_columns: int) -> Array:
    """Return the indices of the rows to draw, which are the same on every call."""
    count = min(_MAX_POINTS, max(_MAX_VALUES // n_columns, _MIN_POINTS))
    return sampled_ranks(n_rows, count, np.random.RandomState(0))
