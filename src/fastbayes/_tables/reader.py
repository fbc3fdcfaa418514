"""Find a table's schema: the kinds of its columns, and their levels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np

from .._data.columns import NUMBERS, Column, Level
from .._data.reader import Reader
from .._data.tables import Table, as_key, open_table
from .._estimator.arguments import Rule
from .._feedback import warn
from .._kernels.encoding import code_frequencies
from .._parallel import Block
from .._types import Array, Rows
from ..family import Family
from .bins import Sketch
from .encoding import each_column, encode_table, matched
from .kinds import KindName, NumberKindName
from .levels import Levels
from .row_numbers import Numbering
from .schema import IGNORED, Kind, Schema
from .strings import content_of

# The distinct values that a sketch keeps: for one column, and for all together.
_LEAST_ROOM, _MOST_ROOM, _ROOM_FOR_ALL = 2**10, 2**16, 2**22


def _is_kind(kind: Any) -> bool:
    if isinstance(kind, type):
        return issubclass(kind, Family)
    return isinstance(kind, Family | None) or (isinstance(kind, str) and kind in get_args(KindName))


_RULE = Rule(
    f"one of {get_args(KindName)}, or a dict from column to one of those or a Family",
    lambda value: (
        all(map(_is_kind, value.values()))
        if isinstance(value, Mapping)
        else isinstance(value, str) and _is_kind(value)
    ),
)
ColumnKinds = Annotated[KindName | Mapping[Any, KindName | Family | type[Family] | None], _RULE]


class ColumnSurvey(NamedTuple):
    """What one part of a table shows of a column."""

    kind: Kind | None
    levels: tuple[Level, ...] = ()
    sketch: Sketch | None = None
    are_identifiers: bool = False
    numbering: Numbering | None = None


@dataclass
class Survey:
    schema: Schema
    sketches: dict[Hashable, Sketch]  # of the binned columns that have no bins yet
    identifiers: set[Hashable]  # the columns whose strings are nearly all distinct
    numberings: dict[Hashable, Numbering]  # of the columns that may only number the rows
    n_rows: int  # of positive weight

    def __add__(self, other: "Survey") -> "Survey":
        mine = self.sketches
        both = {key: mine[key] + it if key in mine else it for key, it in other.sketches.items()}
        numberings = self.numberings if self.n_rows else other.numberings
        if self.n_rows and other.n_rows:
            numberings = {
                key: it.followed_by(other.numberings[key])
                for key, it in numberings.items()
                if key in other.numberings
            }
        identifiers, n_rows = self.identifiers | other.identifiers, self.n_rows + other.n_rows
        return Survey(self.schema + other.schema, mine | both, identifiers, numberings, n_rows)


@dataclass(frozen=True)
class TableReader(Reader):
    model: str
    column_kinds: str | Mapping[Any, Any] | None
    n_threads: int | None
    known: Schema | None = None  # from earlier batches
    more_to_come: bool = False
    numbers: NumberKindName | Literal["auto"] = "gaussian"  # "auto" is surveyed as "binned"
    ignores_identifiers: bool = False  # and row numbers, unless their kind is named
    weight_unit: float = 1  # the weight of one observation, which sets the number of bins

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

    def survey(self, opened: Table, weights: Array | None) -> Any:
        if opened.outsized is None:
            return self.survey_of_part(opened, weights)

        def survey(block: Block) -> Any:
            part = open_table(block.X).renamed(opened.keys)
            part.form = opened.form
            return self.survey_of_part(part, block.weights)

        rows = Block(opened.outsized, weights, None, self.n_threads)
        return rows.map_reduce(survey, cost=rows.n_columns)

    def survey_of_part(self, table: Table, weights: Array | None) -> Any:
        """Of rows that are in memory."""
        fixed, binned = self._fixed_kinds(table), {} if self.known is None else self.known.bins_of
        room = min(max(_ROOM_FOR_ALL // max(len(table.keys), 1), _LEAST_ROOM), _MOST_ROOM)

        def describe(key: Hashable) -> ColumnSurvey:
            kind = fixed.get(key)
            if kind not in (None, "categorical", "binned") or key in binned:
                return ColumnSurvey(kind)
            column = table[key]
            own = weights if weights is None or column.rows is None else weights[column.rows]
            return self._describe(column, kind, own, room)

        found = dict(
            zip(table.keys, each_column(describe, table.keys, table, self.n_threads), strict=True)
        )
        kinds = tuple(it.kind for it in found.values())
        return Survey(
            Schema(table.keys, table.form, kinds, tuple(it.levels for it in found.values())),
            {key: it.sketch for key, it in found.items() if it.sketch},
            {key for key, it in found.items() if it.are_identifiers},
            {key: it.numbering for key, it in found.items() if it.numbering},
            table.n_rows if weights is None else int(np.count_nonzero(weights)),
        )

    def _describe(
        self, column: Column, kind: Kind | None, weights: Array | None, room: int
    ) -> ColumnSurvey:
        """A column whose kind is "categorical", "binned" or still to be found."""
        is_binned = kind == "binned" or (kind is None and self.numbers != "gaussian")
        has_numbers = kind == "binned" or (
            kind is None
            and (_has_scale(column) if is_binned else column.natural_kind() == "gaussian")
        )
        if not has_numbers:
            known = None if self.known is None else self.known.levels_of.get(column.name)
            counts = _level_counts(*known.read(column) if known else column.levels(), weights)
            is_settled = kind is not None or column.is_declared_categorical
            content = "levels" if is_settled else content_of(column.name, counts)
            if content != "numbers":
                levels = Levels.of(column.name, counts).values
                kind = kind or ("categorical" if counts else None)
                return ColumnSurvey(kind, levels, are_identifiers=content == "identifiers")

        numbering = None
        if self.ignores_identifiers and kind is None and column.scale == NUMBERS:
            values = column.quantities()
            numbering = Numbering.of(values if weights is None else values[weights > 0])
        if not is_binned:
            return ColumnSurvey(
                "gaussian" if _has_a_number(column, weights) else None, numbering=numbering
            )
        sketch = Sketch.of(column, weights, room)
        return ColumnSurvey("binned" if sketch else None, sketch=sketch, numbering=numbering)

    def layout_from(self, survey: Survey) -> Schema:
        if not survey.schema.keys and not self.more_to_come:
            raise ValueError("Found a table with 0 feature(s): every dict in X is empty.")
        schema, unnamed = survey.schema, _identifiers_in(survey)
        if self.ignores_identifiers:
            schema = schema.ignoring(unnamed)
        else:
            for key in unnamed:
                warn(
                    f"Column {key!r} holds strings that are nearly all distinct, like names or "
                    "identifiers, and the model keeps every one. Drop it, or name its kind."
                )
        sketched = (key for key in schema.keys if key in survey.sketches)
        binned = [survey.sketches[key] for key in sketched if schema.kind_of[key] == "binned"]
        if binned:
            schema = replace(schema, bins=tuple(sketch.bins(self.weight_unit) for sketch in binned))
        return schema if self.known is None else self.known + schema

    def encode(self, opened: Table, layout: Schema) -> Rows:
        return encode_table(opened, layout, self.n_threads, "learning")

    def named_columns(self, keys: Sequence[Hashable]) -> set[Hashable]:
        """Those that `column_kinds` gives a kind, one by one."""
        named = self.column_kinds if isinstance(self.column_kinds, Mapping) else {}
        return {_key_among(keys, name) for name, kind in named.items() if kind is not None}

    def _fixed_kinds(self, table: Table) -> dict[Hashable, Kind | None]:
        known = {} if self.known is None else self.known.kind_of
        present = known | dict.fromkeys(table.keys)
        keys, named = list(present), self.column_kinds or {}
        fixed: dict[Hashable, Kind | None] = {}
        for name, kind in (dict.fromkeys(keys, named) if isinstance(named, str) else named).items():
            key = name if name in present else _key_among(keys, name)
            if key not in present and not (self.more_to_come and table.from_dicts):
                raise ValueError(f"column_kinds names {key!r}, which is not among {keys!r:.300}.")
            kind = kind() if isinstance(kind, type) else kind
            if fixed.setdefault(key, kind) != kind:
                raise ValueError(f"column_kinds gives two kinds for column {key!r}.")
            if known.get(key) is not None and kind not in (None, known[key]):
                raise ValueError(f"The kind of column {key!r} has changed since fitting. Call fit.")
        return fixed | {key: kind for key, kind in known.items() if kind is not None}


def _key_among(keys: Sequence[Hashable], name: Any) -> Hashable:
    """The column that a name or a position stands for."""
    key = as_key(name)
    is_position = isinstance(key, Integral) and 0 <= int(key) < len(keys) and key not in keys
    return keys[int(key)] if is_position else key  # type: ignore[call-overload]


def _identifiers_in(survey: Survey) -> list[Hashable]:
    """The columns of distinct strings, and those of row numbers unless there is nothing else."""
    schema = survey.schema
    found = {
        key
        for key in survey.identifiers  # in some part, which may be small
        if len(schema.levels_of[key].values) > survey.n_rows / 20
    }
    numbered = {key for key, it in survey.numberings.items() if it.numbers_the_rows(key)}
    modelled = {key for key, kind in schema.kind_of.items() if kind not in (None, IGNORED)}
    found |= numbered if modelled - found - numbered else set()
    return [key for key in schema.keys if key in found]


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
