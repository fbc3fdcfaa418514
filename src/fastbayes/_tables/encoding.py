"""Match a table's columns with a schema, and encode them as a matrix for each of its groups.

Most tables are encoded at once, a column at a time. Three cases have paths of their own: one dict
of plain values, many dicts that lack most keys, and numbers that are too many for memory. The last
two are encoded a block at a time, as they are read.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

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
from .levels import loose_spelling
from .schema import IGNORED, Schema

Item = TypeVar("Item")
Result = TypeVar("Result")

# Shorter columns than this do not repay the cost of handing them to threads. It is a heuristic.
_ROWS_WORTH_THREADS = 20_000


@dataclass(slots=True)
class EncodedTable:
    """The encoded rows of a table, as one matrix for each group of its schema."""

    matrices: tuple[Array, ...]
    shape: tuple[int, ...]  # the number of rows, and that of the columns in all the groups

    @property
    def dtype(self) -> DType:
        """Return the dtype that tables are computed in. Each matrix also has its own."""
        return FLOAT64

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @staticmethod
    def joined(parts: list["EncodedTable"]) -> "EncodedTable":
        """Return the rows of several encoded tables, one table after another."""
        matrices_by_group = zip(*(part.matrices for part in parts), strict=True)
        n_rows = sum(part.shape[0] for part in parts)
        return EncodedTable(
            tuple(map(np.concatenate, matrices_by_group)), (n_rows, parts[0].shape[1])
        )

    def clip(self, low: Array, high: Array) -> "EncodedTable":
        """Return the rows with their floats clipped, and their codes as they are."""
        matrices = tuple(
            matrix.clip(low, high) if matrix.dtype.kind == "f" else matrix
            for matrix in self.matrices
        )
        return EncodedTable(matrices, self.shape)

    def side_by_side(self) -> Array:
        """Return all the cells as one matrix of float64."""
        return np.hstack([np.empty((self.shape[0], 0)), *self.matrices], dtype=np.float64)

    def __getitem__(self, rows: slice | Array) -> "EncodedTable":
        n_rows = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        return EncodedTable(
            tuple(matrix[rows] for matrix in self.matrices), (n_rows, self.shape[1])
        )


def map_columns(
    function: Callable[[Item], Result], items: Sequence[Item], table: Table, n_threads: int | None
) -> list[Result]:
    """Call a function on items that stand for a table's columns, in threads if it is long."""
    if table.n_rows < _ROWS_WORTH_THREADS or not items:
        return list(map(function, items))
    return for_each(function, items, thread_count(n_threads))


def open_rows(X: object, schema: Schema) -> Table:
    """Open X for a fitted model. A series is one row if its labels are the model's columns."""
    labels = None if isinstance(X, Table | dict | list) else labels_of_row(X)
    if labels and not schema.kind_of.keys().isdisjoint(labels):
        is_row = len(labels) == schema.count or any(isinstance(label, str) for label in labels)
        if is_row:
            X = as_batch(X)
    return open_table(X)


def read_table(
    X: object,
    schema: Schema,
    model: str,
    n_threads: int | None,
    use: Use = "predicting",
    complete_columns: Callable[[], Collection[Hashable]] = tuple,
) -> Rows:
    """Return X encoded for a fitted model, whose name in error messages is `model`.

    `complete_columns` gives the columns that every training row had. It is called only for dicts
    that have unknown keys.
    """
    row = X[0] if type(X) is list and len(X) == 1 else X
    if type(row) is dict and (encoded := _encode_plain_row(row, schema)):
        return encoded
    table = matched(open_rows(X, schema), schema, model)
    if table.from_dicts:
        _check_dict_keys(table, schema, complete_columns)
    return encode_table(table, schema, n_threads, use)


def _check_dict_keys(
    table: Table, schema: Schema, complete_columns: Callable[[], Collection[Hashable]]
) -> None:
    """Warn if dicts have no known key, and raise an error if a key seems to have been renamed."""
    unknown = [key for key in table.keys if key not in schema.kind_of]
    if not unknown:
        return
    if len(unknown) == len(table.keys):
        warn(f"X has none of the model's columns, only {table.keys!r:.200}. All count as missing.")
        return
    absent = [key for key in complete_columns() if key not in table.places]
    if absent:
        raise ValueError(
            f"X lacks {absent!r:.200}, which every training row had, but has the unknown "
            f"{unknown!r:.200}. If a key was renamed, give it its old name. If the value is "
            "missing, pass None for it."
        )


def _encode_plain_row(row: dict[Hashable, object], schema: Schema) -> EncodedTable | None:
    """Encode one dict, such as a request to a server, without building a table.

    Returns None if any key or value needs the checks of the general path.
    """
    keys = schema.kind_of.keys()
    if schema.form in UNNAMED or not (row.keys() <= keys or row.keys() >= keys):
        return None
    matrices: list[Array] = []
    for group in schema.groups:
        cells = []
        for index, value in enumerate(map(row.get, group.sources)):
            cell = group.plain_cell(index, value)
            if cell is None:
                if not is_missing(value):
                    return None
                cell = group.missing_cells[index]
            cells.append(cell)
        matrices.append(np.array([cells], group.dtype))
    return EncodedTable(tuple(matrices), (1, sum(matrix.size for matrix in matrices)))


def describe_row(table: Table, row: EncodedTable, schema: Schema) -> dict[Hashable, str]:
    """Return a text such as "age = 42" for each column in which one row has a usable value.

    `table` is the row as it was given, and `row` is the same row encoded.
    """
    table = matched(table, schema, "")
    texts = {}
    for group, (cells,) in zip(schema.groups, row.matrices, strict=True):
        for index, (key, cell) in enumerate(zip(group.keys, cells.tolist(), strict=True)):
            if group.is_usable(index, cell):
                texts[key] = (
                    f"{title(key)} {group.describe(index, cell, table[group.sources[index]])}"
                )
    return texts


def keys_with_unseen_levels(row: EncodedTable, schema: Schema) -> list[Hashable]:
    """Return the columns in which one encoded row has a level that was not seen in fitting."""
    return [
        key
        for group, (cells,) in zip(schema.groups, row.matrices, strict=True)
        for key, cell, missing in zip(group.keys, cells, group.missing_cells, strict=True)
        if group.has_levels and cell == missing - 1
    ]


def matched(table: Table, schema: Schema, model: str) -> Table:
    """Return the table under the schema's keys: by name if both have names, or else by position.

    A schema without names still matches by name if the table's names are its column numbers.
    """
    if table.keys == schema.keys:
        return table
    present = set(table.keys)
    absent = [key for key in schema.keys if key not in present and schema.kind_of[key] != IGNORED]
    is_numbered_alike = not absent or (table.from_dicts and present <= set(schema.keys))
    if table.has_names and (schema.form not in UNNAMED or is_numbered_alike):
        unknown = {loose_spelling(key): key for key in table.keys if key not in schema.kind_of}
        for key in absent:
            spelling = loose_spelling(key)
            if spelling in unknown:
                raise ValueError(
                    f"X lacks column {key!r}, but has {unknown[spelling]!r}. Rename it."
                )
        if absent and not table.from_dicts:
            raise ValueError(f"X lacks the column(s) {absent}, which the model was fitted on.")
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
    """Encode a table that has the schema's keys, as an `EncodedTable` or as rows of such blocks."""
    if table.outsized is not None:
        return ConvertedRows(table.outsized, partial(_encode_block, table.keys, schema, use))
    width = sum(len(group.keys) for group in schema.groups)
    if not schema.text_keys:  # a thin table's cells are numbers
        table = table.thinned(width)
    if table.is_thin:
        cells = _encode_thin_table(table, schema, use)
        return ConvertedRows(cells, partial(_expand_thin_block, schema.groups))

    matrices = []
    jobs = []
    for group in schema.groups:
        if table.array is not None and type(group) is GaussianColumns and group.keys == table.keys:
            matrices.append(table.array)  # the kernels read it where it is
            continue
        matrix: Array = np.empty((table.n_rows, len(group.keys)), group.dtype, order="F")
        matrices.append(matrix)
        jobs += [(group, index, matrix[:, index]) for index in range(len(group.keys))]

    def encode_column(job: tuple[ColumnKind, int, Array]) -> str | None:
        group, index, out = job
        return group.encode(index, table[group.sources[index]], out, use)

    for warning in map_columns(encode_column, jobs, table, n_threads):
        if warning:
            warn(warning)
    return EncodedTable(tuple(matrices), (table.n_rows, width))


def _encode_block(keys: Sequence[Hashable], schema: Schema, use: Use, block: Array) -> Rows:
    """Encode one block of a table that is too large for memory."""
    return encode_table(open_table(block).renamed(keys), schema, 1, use)


def _encode_thin_table(table: Table, schema: Schema, use: Use) -> SparseRows:
    """Encode a thin table as one sparse matrix, with the groups side by side.

    A cell that is not stored is a missing value, and not a zero.
    """
    members = [(group, index) for group in schema.groups for index in range(len(group.keys))]
    # The lists start with empty arrays, so that they can be joined even if no column has a value.
    cells: list[Array] = [np.zeros(0)]
    rows: list[Array] = [np.zeros(0, np.intp)]
    positions: list[Array] = [np.zeros(0, np.intp)]
    for position, (group, index) in enumerate(members):
        key = group.sources[index]
        column = table[key] if key in table.places else None
        if column and column.rows is not None:
            out: Array = np.empty(len(column.rows), group.dtype)
            if warning := group.encode(index, column, out, use):
                warn(warning)
            cells.append(out)
            rows.append(column.rows)
            positions.append(np.full(len(out), position))
    coordinates = np.concatenate(rows), np.concatenate(positions)
    matrix = coo_array((np.concatenate(cells), coordinates), (table.n_rows, len(members)))
    return read_sparse(matrix)


def _expand_thin_block(groups: Sequence[ColumnKind], block: SparseRows) -> EncodedTable:
    """Turn some rows of `_encode_thin_table` into a dense matrix for each group."""
    stored = block.to_scipy().tocoo()
    matrices = []
    start = 0
    for group in groups:
        stop = start + len(group.keys)
        matrix: Array = np.tile(group.missing_cells.astype(group.dtype), (block.shape[0], 1))
        in_group = (stored.col >= start) & (stored.col < stop)
        matrix[stored.row[in_group], stored.col[in_group] - start] = stored.data[in_group]
        matrices.append(matrix)
        start = stop
    return EncodedTable(tuple(matrices), block.shape)
