"""Turn a table into a matrix for each group of its schema."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import coo_array

from .._data.chunked import ConvertedRows
from .._data.columns import is_missing
from .._data.containers import labels_of_row
from .._data.sparse import SparseRows, read_sparse
from .._data.tables import UNNAMED, Table, as_batch, open_table
from .._display import title
from .._feedback import warn
from .._parallel import for_each, thread_count
from .._types import FLOAT64, Array, DType, Rows
from .kinds import ColumnKind, Use
from .kinds.gaussian import GaussianColumns
from .levels import loosely
from .schema import IGNORED, Schema

T = TypeVar("T")

_ROWS_WORTH_THREADS = 20_000


@dataclass(slots=True)
class Parts:
    """A matrix for each group."""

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

    def clip(self, low: Array, high: Array) -> "Parts":
        matrices = (it.clip(low, high) if it.dtype.kind == "f" else it for it in self.matrices)
        return Parts(tuple(matrices), self.shape)

    def __getitem__(self, rows: slice | Array) -> "Parts":
        n_rows = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        return Parts(tuple(matrix[rows] for matrix in self.matrices), (n_rows, self.shape[1]))


def each_column(
    function: Callable[[Any], T], items: Sequence[Any], table: Table, n_threads: int | None
) -> list[T]:
    if table.n_rows < _ROWS_WORTH_THREADS or not items:
        return list(map(function, items))
    return for_each(function, items, thread_count(n_threads))


def open_rows(X: Any, schema: Schema) -> Table:
    """Rows for a fitted model. A series is one row if its labels are the model's columns."""
    labels = None if isinstance(X, Table | dict | list) else labels_of_row(X)
    if labels and not schema.kind_of.keys().isdisjoint(labels):
        is_row = len(labels) == schema.count or any(isinstance(label, str) for label in labels)
        X = as_batch(X) if is_row else X
    return open_table(X)


def read_table(
    X: Any,
    schema: Schema,
    model: str,
    n_threads: int | None,
    use: Use = "predicting",
    complete_columns: Callable[[], Collection[Hashable]] = tuple,
) -> Rows:
    """X, as a fitted model sees it. `complete_columns` gives those that every training row had."""
    row = X[0] if type(X) is list and len(X) == 1 else X
    if type(row) is dict and (parts := _plain_row(row, schema)):
        return parts
    table = matched(open_rows(X, schema), schema, model)
    if table.from_dicts and table.keys and schema.kind_of.keys().isdisjoint(table.keys):
        message = (
            f"X has none of the model's columns, only {table.keys!r:.200}. All count as missing."
        )
        warn(message)
    elif table.from_dicts and (unknown := [key for key in table.keys if key not in schema.kind_of]):
        absent = [key for key in complete_columns() if key not in table.places]
        if absent:
            raise ValueError(
                f"X lacks {absent!r:.200}, which every training row had, but has the unknown "
                f"{unknown!r:.200}. If a key was renamed, give it its old name. If the value is "
                "missing, pass None for it."
            )
    return encode_table(table, schema, n_threads, use)


def _plain_row(row: dict[Any, Any], schema: Schema) -> Parts | None:
    """One request to a server, if nothing in it needs a closer look."""
    keys = schema.kind_of.keys()
    if schema.form in UNNAMED or not (row.keys() <= keys or row.keys() >= keys):
        return None
    matrices: list[Array] = []
    for group in schema.groups:
        cells = []
        for at, value in enumerate(map(row.get, group.keys)):
            if (cell := group.plain_cell(at, value)) is None and not is_missing(value):
                return None
            cells.append(group.gaps[at] if cell is None else cell)
        matrices.append(np.array([cells], group.dtype))
    return Parts(tuple(matrices), (1, sum(it.size for it in matrices)))


def describe_row(table: Table, row: Parts, schema: Schema) -> dict[Hashable, str]:
    """The name and value of each column that has one, in one row as it was given and encoded."""
    table, texts = matched(table, schema, ""), {}
    for group, (cells,) in zip(schema.groups, row.matrices, strict=True):
        for at, (key, cell) in enumerate(zip(group.keys, cells.tolist(), strict=True)):
            if cell < group.gaps[at] - 1 if group.has_levels else cell == cell:
                texts[key] = f"{title(key)} {group.describe(at, cell, table[key])}"
    return texts


def matched(table: Table, schema: Schema, model: str) -> Table:
    """The table with the schema's keys: by name if both have names, and else by position."""
    if table.keys == schema.keys:
        return table
    present = set(table.keys)
    missing = [key for key in schema.keys if key not in present and schema.kind_of[key] != IGNORED]
    numbered_alike = not missing or (table.from_dicts and present <= set(schema.keys))
    if table.has_names and (schema.form not in UNNAMED or numbered_alike):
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


def encode_table(table: Table, schema: Schema, n_threads: int | None, use: Use) -> Rows:
    if table.outsized is not None:
        return ConvertedRows(table.outsized, partial(_encode_block, table.keys, schema, use))
    width = sum(len(group.keys) for group in schema.groups)
    table = table.thinned(width)
    if table.is_thin:
        return ConvertedRows(
            _given_cells(table, schema, use), partial(_with_missing, schema.groups)
        )
    matrices, jobs = [], []
    for group in schema.groups:
        if table.array is not None and type(group) is GaussianColumns and group.keys == table.keys:
            matrices.append(table.array)
            continue
        matrix: Array = np.empty((table.n_rows, len(group.keys)), group.dtype, order="F")
        matrices.append(matrix)
        jobs += [(group, at, matrix[:, at]) for at in range(len(group.keys))]

    def fill(job: tuple[ColumnKind, int, Array]) -> str | None:
        group, at, out = job
        return group.encode(at, table[group.keys[at]], out, use)

    for doubt in filter(None, each_column(fill, jobs, table, n_threads)):
        warn(doubt)
    return Parts(tuple(matrices), (table.n_rows, width))


def _encode_block(keys: Sequence[Hashable], schema: Schema, use: Use, block: Array) -> Rows:
    return encode_table(open_table(block).renamed(keys), schema, 1, use)


def _given_cells(table: Table, schema: Schema, use: Use) -> SparseRows:
    """Those of a thin table, with the groups side by side. What is not stored is a gap."""
    members = [(group, at) for group in schema.groups for at in range(len(group.keys))]
    found = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
    for place, (group, at) in enumerate(members):
        column = table[group.keys[at]] if group.keys[at] in table.places else None
        if column and column.rows is not None:
            cells: Array = np.empty(len(column.rows), group.dtype)
            if doubt := group.encode(at, column, cells, use):
                warn(doubt)
            found.append((cells, column.rows, np.full(len(cells), place)))
    cells, rows, places = map(np.concatenate, zip(*found, strict=True))
    return read_sparse(coo_array((cells, (rows, places)), (table.n_rows, len(members))))


def _with_missing(groups: Sequence[ColumnKind], block: SparseRows) -> Parts:
    given, matrices, start = block.to_scipy().tocoo(), [], 0
    for group in groups:
        matrix: Array = np.tile(group.gaps.astype(group.dtype), (block.shape[0], 1))
        own = (given.col >= start) & (given.col < start + len(group.keys))
        matrix[given.row[own], given.col[own] - start] = given.data[own]
        matrices.append(matrix)
        start += len(group.keys)
    return Parts(tuple(matrices), block.shape)
