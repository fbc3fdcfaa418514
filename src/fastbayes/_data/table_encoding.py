"""Turn a table into a matrix for each group of its schema."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from .._kernels.encoding import recode
from .._parallel import for_each, thread_count
from .._types import FLOAT64, Array, DType, Rows
from .chunked import ConvertedRows
from .columns import Column
from .schema import Group, Schema, loosely
from .tables import UNNAMED, Table, open_table

T = TypeVar("T")

_ROWS_WORTH_THREADS = 20_000


@dataclass(slots=True)
class Parts:
    """Numbers have NaN for gaps. Codes count a column's levels, then "unseen", then a gap."""

    matrices: tuple[Array, ...]
    shape: tuple[int, ...]

    @property
    def dtype(self) -> DType:
        return FLOAT64

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @staticmethod
    def joined(parts: list["Parts"]) -> "Parts":
        matrices = zip(*(part.matrices for part in parts), strict=True)
        n_rows = sum(part.shape[0] for part in parts)
        return Parts(tuple(map(np.concatenate, matrices)), (n_rows, parts[0].shape[1]))

    def __getitem__(self, rows: slice | Array) -> "Parts":
        n_rows = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        return Parts(tuple(matrix[rows] for matrix in self.matrices), (n_rows, self.shape[1]))


def each_column(
    function: Callable[[Any], T], items: Sequence[Any], table: Table, n_threads: int | None
) -> list[T]:
    if table.n_rows < _ROWS_WORTH_THREADS or not items:
        return list(map(function, items))
    return for_each(function, items, thread_count(n_threads))


def read_table(X: Any, schema: Schema, model: str, n_threads: int | None) -> Rows:
    """X, as a fitted model sees it."""
    table = matched(open_table(X), schema, model)
    if table.from_dicts and table.keys and schema.kind_of.keys().isdisjoint(table.keys):
        message = f"X has none of the model's columns, only {table.keys!r:.200}. All count as gaps."
        warnings.warn(message, UserWarning, stacklevel=4)
    return encode_table(table, schema, n_threads, learning=False)


def matched(table: Table, schema: Schema, model: str) -> Table:
    """The table with the schema's keys: by name if both have names, and else by position."""
    if table.keys == schema.keys:
        return table
    present = set(table.keys)
    missing = [key for key in schema.keys if key not in present and schema.kind_of[key] != "ignore"]
    numbered_alike = not missing or (table.from_dicts and present <= set(schema.keys))
    if table.named and (schema.form not in UNNAMED or numbered_alike):
        extra = {loosely(key): key for key in table.keys if key not in schema.kind_of}
        for key in missing:
            if loosely(key) in extra:
                raise ValueError(
                    f"X lacks column {key!r}, but has {extra[loosely(key)]!r}. Rename it."
                )
        if missing and not table.from_dicts:
            raise ValueError(f"X lacks the column(s) {missing}, which the model was fitted on.")
        return table
    if table.from_dicts:
        raise ValueError("The model was fitted without column names, so pass rows, not dicts.")
    if len(table.keys) != schema.count:
        raise ValueError(
            f"X has {len(table.keys)} features, but {model} is expecting {schema.count} features "
            "as input."
        )
    return table.renamed(schema.keys)


def encode_table(table: Table, schema: Schema, n_threads: int | None, learning: bool) -> Rows:
    if table.outsized is not None:
        return ConvertedRows(table.outsized, partial(_encode_block, table.keys, schema, learning))
    matrices, jobs = [], []
    for group in schema.groups:
        if table.array is not None and group == ("gaussian", table.keys):
            matrices.append(table.array)
            continue
        matrix: Array = np.empty((table.n_rows, len(group.keys)), _dtype(schema, group), order="F")
        matrices.append(matrix)
        jobs += [(group, key, matrix[:, at]) for at, key in enumerate(group.keys)]

    def fill(job: tuple[Group, Hashable, Array]) -> list[str]:
        group, key, out = job
        if group.kind == "categorical":
            return _fill_codes(out, table[key], schema, learning)
        out[:] = table[key].numbers()
        _prepare_numbers(out, key, group.kind)
        return []

    for doubts in each_column(fill, jobs, table, n_threads):
        for doubt in doubts:
            warnings.warn(doubt, UserWarning, stacklevel=5)
    width = sum(len(group.keys) for group in schema.groups)
    return Parts(tuple(matrices), (table.n_rows, width))


def _encode_block(keys: Sequence[Hashable], schema: Schema, learning: bool, block: Array) -> Rows:
    return encode_table(open_table(block).renamed(keys), schema, 1, learning)


def _dtype(schema: Schema, group: Group) -> type:
    if group.kind != "categorical":
        return np.float64
    return np.uint8 if all(len(schema.codes_of[key]) < 255 for key in group.keys) else np.int32


def _prepare_numbers(values: Array, key: Hashable, kind: Any) -> None:
    """Refuse what the kind cannot take. A lognormal column becomes its logarithm."""
    demand, bad = "finite numbers", np.isinf(values)
    if kind == "lognormal":
        demand, bad = "finite, positive numbers", bad | (values <= 0)
    elif kind == "poisson":
        demand, bad = (
            "counts: whole numbers from 0",
            bad | (values < 0) | (np.floor(values) < values),
        )
    if bad.any():
        value = values[bad.argmax()]
        raise ValueError(
            f"Column {key!r} contains {'infinity' if np.isinf(value) else value}, but a {kind} "
            f"column takes {demand}."
        )
    if kind == "lognormal":
        np.log(values, out=values)


def _fill_codes(out: Array, column: Column, schema: Schema, learning: bool) -> list[str]:
    known = schema.codes_of[column.name]
    codes, levels = column.levels()
    unseen, gap = len(known), len(known) + 1
    table = [gap if level is None else known.get(level, unseen) for level in levels]
    recode(codes, table, gap, out)
    if learning or unseen not in table:
        return []
    strangers = (level for level, code in zip(levels, table, strict=True) if code == unseen)
    slips = ((level, schema.twin_of(column.name, level)) for level in islice(strangers, 1000))
    return [
        f"Column {column.name!r} holds the unseen level {level!r}. Did you mean {twin!r}?"
        for level, twin in slips
        if twin is not None
    ][:1]
