"""Find a table's schema: the kinds of its columns, and their levels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Annotated, Any, get_args

import numpy as np

from .._arguments import Rule
from .._data.columns import NUMBERS, Column, Level, is_gap
from .._data.reader import Reader
from .._data.tables import Table, as_key, open_table
from .._feedback import warn
from .._kernels.encoding import code_frequencies
from .._parallel import Block
from .._types import Array, Rows
from ..family import Family
from .bins import Sketch
from .encoding import each_column, encode_table, matched
from .kinds import KindName, NumberKindName
from .levels import Levels
from .schema import Kind, Schema

# A string column is doubtful if over this share of at least so many values are distinct, or are
# numbers.
_DOUBTFUL_SHARE, _LEAST_VALUES = 0.9, 20
# The distinct values that a sketch keeps: for one column, and for all together.
_LEAST_ROOM, _MOST_ROOM, _ROOM_FOR_ALL = 2**10, 2**16, 2**22


def _is_kind(kind: Any) -> bool:
    if isinstance(kind, type):
        return issubclass(kind, Family)
    return isinstance(kind, Family | None) or (isinstance(kind, str) and kind in get_args(KindName))


_RULE = Rule(
    f"a dict from column to a Family or one of {get_args(KindName)}",
    lambda value: isinstance(value, Mapping) and all(map(_is_kind, value.values())),
)
ColumnKinds = Annotated[Mapping[Any, KindName | Family | type[Family] | None], _RULE]


@dataclass
class Survey:
    schema: Schema
    doubts: dict[Hashable, str]
    sketches: dict[Hashable, Sketch]  # of the binned columns that have no bins yet

    def __add__(self, other: "Survey") -> "Survey":
        mine = self.sketches
        both = {key: mine[key] + it if key in mine else it for key, it in other.sketches.items()}
        return Survey(self.schema + other.schema, other.doubts | self.doubts, mine | both)


@dataclass(frozen=True)
class TableReader(Reader):
    model: str
    column_kinds: Mapping[Any, Any] | None
    n_threads: int | None
    known: Schema | None = None  # from earlier batches
    more_to_come: bool = False
    numbers: NumberKindName = "gaussian"

    def open(self, X: Any) -> Table:
        table = open_table(X)
        table = table.thinned(len(table.keys))
        if self.known is None:
            return table
        table = matched(table, self.known, self.model)
        new = [key for key in table.keys if key not in self.known.kind_of]
        if new and not table.from_dicts:
            raise ValueError(f"X has columns that earlier batches did not: {new}. Drop them.")
        return table

    def survey(self, opened: Table, weights: Array | None) -> Survey:
        if opened.outsized is not None:
            rows = Block(opened.outsized, weights, None, self.n_threads)
            return self._survey_in_blocks(rows, opened)
        fixed = self._fixed_kinds(opened)
        doubts: dict[Hashable, str] = {}
        known = {} if self.known is None else self.known.levels_of
        binned = {} if self.known is None else self.known.bins_of
        sketches: dict[Hashable, Sketch] = {}
        room = min(max(_ROOM_FOR_ALL // max(len(opened.keys), 1), _LEAST_ROOM), _MOST_ROOM)

        def describe(key: Hashable) -> tuple[Kind | None, tuple[Level, ...]]:
            kind = fixed.get(key)
            if kind not in (None, "categorical", "binned") or key in binned:
                return kind, ()
            column = opened[key]
            own = weights if weights is None or column.rows is None else weights[column.rows]
            if kind == "binned" or (
                kind is None and self.numbers == "binned" and _has_scale(column)
            ):
                if sketch := Sketch.of(column, own, room):
                    sketches[key] = sketch
                return "binned" if sketch else None, ()
            if kind is None and column.natural_kind() == "gaussian":
                return "gaussian" if _has_a_number(column, own) else None, ()
            counts = _level_counts(
                *known[key].read(column) if key in known else column.levels(), own
            )
            if kind is None and not column.is_declared_categorical and (doubt := _doubt(counts)):
                doubts[key] = doubt
            return kind or ("categorical" if counts else None), Levels.of(key, counts).values

        found = each_column(describe, opened.keys, opened, self.n_threads)
        kinds, levels = tuple(kind for kind, _ in found), tuple(levels for _, levels in found)
        in_column_order = {key: doubts[key] for key in opened.keys if key in doubts}
        return Survey(Schema(opened.keys, opened.form, kinds, levels), in_column_order, sketches)

    def _survey_in_blocks(self, source: Block, table: Table) -> Survey:
        def survey(block: Block) -> Survey:
            part = open_table(block.X).renamed(table.keys)
            part.form = table.form
            return self.survey(part, block.weights)

        return source.map_reduce(survey, cost=source.n_columns)

    def layout_from(self, survey: Survey) -> Schema:
        for key, doubt in survey.doubts.items():
            warn(f"Column {key!r} {doubt}")
        if not survey.schema.keys and not self.more_to_come:
            raise ValueError("Found a table with 0 feature(s): every dict in X is empty.")
        schema, sketches = survey.schema, survey.sketches
        if sketches:
            bins = tuple(sketches[key].bins() for key in schema.keys if key in sketches)
            schema = replace(schema, bins=bins)
        return schema if self.known is None else self.known + schema

    def encode(self, opened: Table, layout: Schema) -> Rows:
        return encode_table(opened, layout, self.n_threads, "learning")

    def _fixed_kinds(self, table: Table) -> dict[Hashable, Kind | None]:
        known = {} if self.known is None else self.known.kind_of
        present = known | dict.fromkeys(table.keys)
        keys = list(present)
        fixed: dict[Hashable, Kind | None] = {}
        for name, kind in (self.column_kinds or {}).items():
            key = as_key(name)
            if key not in present and isinstance(key, Integral) and 0 <= int(key) < len(keys):
                key = keys[int(key)]
            if key not in present and not (self.more_to_come and table.from_dicts):
                raise ValueError(f"column_kinds names {key!r}, which is not among {keys!r:.300}.")
            kind = kind() if isinstance(kind, type) else kind
            if fixed.setdefault(key, kind) != kind:
                raise ValueError(f"column_kinds gives two kinds for column {key!r}.")
            if known.get(key) is not None and kind not in (None, known[key]):
                raise ValueError(f"The kind of column {key!r} has changed since fitting. Call fit.")
        return fixed | {key: kind for key, kind in known.items() if kind is not None}


def _has_scale(column: Column) -> bool:
    if column.is_declared_categorical:
        return False
    return column.scale not in (NUMBERS, None) or column.natural_kind() == "gaussian"


def _has_a_number(column: Column, weights: Array | None) -> bool:
    numbers = column.numbers()
    if weights is None:
        return not (np.isnan(numbers[0]) and np.isnan(numbers).all())
    return bool(weights[~np.isnan(numbers)].any())


def _level_counts(codes: Array, levels: list[Level], weights: Array | None) -> dict[Level, int]:
    """How many rows of positive weight have each level."""
    n_rows = code_frequencies(codes if weights is None else codes[weights > 0], len(levels))
    counts: dict[Level, int] = {}
    for level, count in zip(levels, n_rows.tolist(), strict=True):
        if count and level is not None:
            counts[level] = counts.get(level, 0) + count
    return counts


def _doubt(counts: dict[Level, int]) -> str | None:
    n_values = sum(counts.values())
    if n_values < _LEAST_VALUES or not any(isinstance(level, str) for level in counts):
        return None
    others = 0
    for level, count in counts.items():
        others += 0 if _spells_a_number(level) else count
        if n_values - others <= _DOUBTFUL_SHARE * n_values:
            break
    else:
        return (
            "holds strings that are nearly all numbers, and is taken as categorical. Convert it "
            "to numbers, or say in column_kinds which kind it is."
        )
    if len(counts) > _DOUBTFUL_SHARE * n_values:
        return (
            "holds strings that are nearly all distinct, like names or identifiers. Drop it, "
            "or give it the kind 'ignore' in column_kinds, or 'categorical' to keep it."
        )
    return None


def _spells_a_number(level: Any) -> bool:
    try:
        return not is_gap(float(level.replace(",", "") if isinstance(level, str) else level))
    except (ValueError, OverflowError):
        return False
