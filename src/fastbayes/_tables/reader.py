"""Find a table's schema: the kinds of its columns, and their levels or bins.

A column's kind comes from earlier batches, or from `column_kinds`, or else from its values. Each
part of the table is surveyed, column by column. The surveys add up, and the total decides which
columns are prose or identifiers, and where the bins are cut.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np

from .._data.columns import NUMBERS, Column, Level, as_level
from .._data.reader import Reader
from .._data.tables import Table, as_key, open_table
from .._estimator.arguments import Rule
from .._feedback import warn
from .._kernels.encoding import code_frequencies
from .._parallel import Block
from .._types import Array, Rows
from ..family import Family
from .bins import Bins, Sketch
from .encoding import encode_table, map_columns, matched
from .kinds import KindName, NumberKindName, TextColumn
from .levels import Levels
from .row_numbers import Numbering
from .schema import IGNORED, Kind, Schema
from .strings import classify_strings, is_prose

# The sketches of all the columns share a capacity of this many distinct values. This and the next
# two are heuristics, which trade memory against the accuracy of the bins' edges.
_TOTAL_SKETCH_CAPACITY = 2**22
# However wide the table is, one column's sketch has at least this capacity.
_MIN_SKETCH_CAPACITY = 2**10
# However narrow the table is, one column's sketch has at most this capacity.
_MAX_SKETCH_CAPACITY = 2**16
# One part, which may be small, can make a column look like identifiers. It counts only if the whole
# table has fewer than this many rows for each level. It is a heuristic.
_MAX_ROWS_PER_IDENTIFIER = 20


def _is_kind(kind: object) -> bool:
    """Return whether a value is the name of a kind, a `Family` or its class, or None."""
    if isinstance(kind, type):
        return issubclass(kind, Family)
    return isinstance(kind, Family | None) or (isinstance(kind, str) and kind in get_args(KindName))


def _is_valid_column_kinds(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_kind, value.values()))
    return isinstance(value, str) and _is_kind(value)


_RULE = Rule(
    f"one of {get_args(KindName)}, or a dict from column to one of those or a Family",
    _is_valid_column_kinds,
)
# The type of the estimators' argument `column_kinds`.
ColumnKinds = Annotated[KindName | Mapping[Any, KindName | Family | type[Family] | None], _RULE]


class ColumnSurvey(NamedTuple):
    """What one part of a table shows of a column."""

    kind: Kind | None
    levels: tuple[Level, ...] = ()
    sketch: Sketch | None = None
    are_identifiers: bool = False
    numbering: Numbering | None = None
    n_values: int = 0  # if it has levels only because of what its values are
    order: tuple[Level, ...] = ()  # of its levels, if its dtype declares one


@dataclass
class Survey:
    """What one part of a table, or several consecutive parts, show of all the columns."""

    schema: Schema
    sketches: dict[Hashable, Sketch]  # of the binned columns that have no bins yet
    identifiers: set[Hashable]  # the columns whose strings are nearly all distinct
    numberings: dict[Hashable, Numbering]  # of the columns that may only number the rows
    n_rows: int  # of positive weight
    n_values: Counter[Hashable]  # of the columns that may turn out to be prose
    orders: dict[Hashable, tuple[Level, ...]]  # of the columns whose levels have a declared one

    def __add__(self, other: "Survey") -> "Survey":
        """Return the survey of these rows and the following ones together."""
        sketches = dict(self.sketches)
        for key, sketch in other.sketches.items():
            sketches[key] = sketches[key] + sketch if key in sketches else sketch
        if self.n_rows and other.n_rows:
            numberings = {
                key: numbering.followed_by(other.numberings[key])
                for key, numbering in self.numberings.items()
                if key in other.numberings
            }
        else:
            numberings = self.numberings if self.n_rows else other.numberings
        return Survey(
            schema=self.schema + other.schema,
            sketches=sketches,
            identifiers=self.identifiers | other.identifiers,
            numberings=numberings,
            n_rows=self.n_rows + other.n_rows,
            n_values=self.n_values + other.n_values,
            orders=other.orders | self.orders,
        )


@dataclass(frozen=True)
class TableReader(Reader):
    """The reader of tables for fitting. Its survey is a `Survey`, and its layout a `Schema`."""

    model: str  # the estimator's name, for error messages
    column_kinds: str | Mapping[Any, Kind | type[Family] | None] | None
    n_threads: int | None
    known: Schema | None = None  # from earlier batches
    more_to_come: bool = False  # whether later batches may follow, whose dicts may have new keys
    # The kind of numeric columns that are given no other. "auto" is surveyed as "binned".
    numbers: NumberKindName | Literal["auto"] = "gaussian"
    ignores_identifiers: bool = False  # and row numbers, unless their kind is named
    weight_unit: float = 1  # the weight of one observation, which sets the number of bins
    takes_texts: bool = False  # whether the model has the kind "text"

    takes_infinity: ClassVar[bool] = False  # in binned columns

    def open(self, X: object) -> Table:
        table = open_table(X)
        if not self._expects_texts:
            table = table.thinned(len(table.keys))
        if self.known is None:
            return table
        table = matched(table, self.known, self.model)
        new_keys = [key for key in table.keys if key not in self.known.kind_of]
        if new_keys and not table.from_dicts:
            raise ValueError(f"X has columns that earlier batches did not: {new_keys}. Drop them.")
        return table

    @property
    def _expects_texts(self) -> bool:
        """Whether `column_kinds` or an earlier batch has a column of texts."""
        kinds = self.column_kinds
        named = list(kinds.values()) if isinstance(kinds, Mapping) else [kinds]
        if TextColumn.name in named and not self.takes_texts:
            raise ValueError(f"{self.model} has no kind 'text'. WeightedNB and MixedNB have.")
        return TextColumn.name in named or bool(self.known and self.known.text_keys)

    def survey(self, opened: Table, weights: Array | None) -> object:
        """Survey a table. One that is too large for memory is surveyed a block at a time."""
        if opened.outsized is None:
            return self.survey_of_part(opened, weights)

        def survey_block(block: Block) -> object:
            part = open_table(block.X).renamed(opened.keys)
            part.form = opened.form
            return self.survey_of_part(part, block.weights)

        rows = Block(opened.outsized, weights, None, self.n_threads)
        return rows.map_reduce(survey_block, cost=rows.n_columns)

    def survey_of_part(self, table: Table, weights: Array | None) -> Any:
        """Return the `Survey` of rows that are in memory. A subclass may return its own type."""
        fixed_kinds = self._fixed_kinds(table)
        known_bins = {} if self.known is None else self.known.bins_of
        fair_share = _TOTAL_SKETCH_CAPACITY // max(len(table.keys), 1)
        capacity = min(max(fair_share, _MIN_SKETCH_CAPACITY), _MAX_SKETCH_CAPACITY)

        def survey_column(key: Hashable) -> ColumnSurvey:
            kind = fixed_kinds.get(key)
            if kind not in (None, "categorical", "binned") or key in known_bins:
                return ColumnSurvey(kind)  # the values have nothing more to show
            column = table[key]
            if weights is None or column.rows is None:
                return self._describe(column, kind, weights, capacity)
            return self._describe(column, kind, weights[column.rows], capacity)

        columns = map_columns(survey_column, table.keys, table, self.n_threads)
        kinds = tuple(column.kind for column in columns)
        levels = tuple(column.levels for column in columns)
        pairs = list(zip(table.keys, columns, strict=True))
        return Survey(
            schema=Schema(table.keys, table.form, kinds, levels),
            sketches={key: column.sketch for key, column in pairs if column.sketch},
            identifiers={key for key, column in pairs if column.are_identifiers},
            numberings={key: column.numbering for key, column in pairs if column.numbering},
            n_rows=table.n_rows if weights is None else int(np.count_nonzero(weights)),
            n_values=Counter({key: column.n_values for key, column in pairs}),
            orders={key: column.order for key, column in pairs if column.order},
        )

    def _describe(
        self, column: Column, kind: Kind | None, weights: Array | None, room: int
    ) -> ColumnSurvey:
        """Survey a column whose kind is "categorical", "binned", or None if it is to be found.

        `room` is the capacity of its sketch, if it is binned.
        """
        if kind is None:
            is_binned = self.numbers != "gaussian"
            has_numbers = _is_binnable(column) if is_binned else column.natural_kind() == "gaussian"
        else:
            is_binned = has_numbers = kind == "binned"
        if not has_numbers and (survey := self._survey_levels(column, kind, weights)):
            return survey

        numbering = None
        if self.ignores_identifiers and kind is None and column.scale == NUMBERS:
            values = column.quantities()
            numbering = Numbering.of(values if weights is None else values[weights > 0])
        if not is_binned:
            kind = "gaussian" if _has_a_number(column, weights) else None
            return ColumnSurvey(kind, numbering=numbering)
        sketch = Sketch.of(column, weights, room, self.takes_infinity)
        return ColumnSurvey("binned" if sketch else None, sketch=sketch, numbering=numbering)

    def _survey_levels(
        self, column: Column, kind: Kind | None, weights: Array | None
    ) -> ColumnSurvey | None:
        """Survey a column as a categorical one, or return None if its strings spell numbers."""
        known = None if self.known is None else self.known.levels_of.get(column.name)
        codes, levels = known.read(column) if known else column.levels()
        counts = _level_counts(codes, levels, weights)
        is_settled = kind is not None or column.is_declared_categorical
        content = "levels" if is_settled else classify_strings(column.name, counts)
        if content == "numbers":
            return None
        if kind is None and counts:
            kind = "categorical"
        sorted_levels = Levels.of(column.name, counts).values
        may_be_prose = self.takes_texts and not is_settled and column.rows is None
        n_values = sum(counts.values()) - counts.get("", 0) if may_be_prose else 0
        return ColumnSurvey(
            kind,
            sorted_levels,
            are_identifiers=content == "identifiers",
            n_values=n_values,
            order=tuple(map(as_level, column.declared_order)),
        )

    def layout_from(self, survey: Survey) -> Schema:
        """Find prose and identifiers, cut the bins, and add the schema of earlier batches."""
        schema = survey.schema
        if not schema.keys and not self.more_to_come:
            raise ValueError("Found a table with 0 feature(s): every dict in X is empty.")
        prose_keys = [
            key
            for key, n_values in survey.n_values.items()
            if n_values and is_prose(schema.levels_of[key].values, n_values)
        ]
        schema = schema.with_kind(TextColumn.name, prose_keys)
        identifier_keys = _find_identifiers(replace(survey, schema=schema))
        if self.ignores_identifiers:
            schema = schema.ignoring(identifier_keys)
        else:
            for key in identifier_keys:
                warn(
                    f"Column {key!r} holds strings that are nearly all distinct, like names or "
                    "identifiers, and the model keeps every one. Drop it, or name its kind."
                )
        bins = tuple(
            self._bins_from(survey.sketches[key], schema.keys)
            for key in schema.keys
            if key in survey.sketches and schema.kind_of[key] == "binned"
        )
        if bins:
            schema = replace(schema, bins=bins)
        return schema if self.known is None else self.known + schema

    def _bins_from(self, sketch: Sketch, keys: tuple[Hashable, ...]) -> Bins:
        """Cut a column into bins. `keys` are those of the whole table."""
        return sketch.bins(self.weight_unit)

    def encode(self, opened: Table, layout: Schema) -> Rows:
        return encode_table(opened, layout, self.n_threads, "learning")

    def named_columns(self, keys: Sequence[Hashable]) -> set[Hashable]:
        """Return the keys of the columns to which a dict in `column_kinds` gives a kind."""
        named = self.column_kinds if isinstance(self.column_kinds, Mapping) else {}
        return {resolve_key(keys, name) for name, kind in named.items() if kind is not None}

    def _fixed_kinds(self, table: Table) -> dict[Hashable, Kind | None]:
        """Return the kinds that `column_kinds` and earlier batches fix, which must agree."""
        known = {} if self.known is None else self.known.kind_of
        present = known | dict.fromkeys(table.keys)
        keys = list(present)
        requested = self.column_kinds or {}
        if isinstance(requested, str):
            requested = dict.fromkeys(keys, requested)
        fixed: dict[Hashable, Kind | None] = {}
        for name, given in requested.items():
            key = name if name in present else resolve_key(keys, name)
            if key not in present and not (self.more_to_come and table.from_dicts):
                raise ValueError(f"column_kinds names {key!r}, which is not among {keys!r:.300}.")
            kind = given() if isinstance(given, type) else given  # it may be a family's class
            if fixed.setdefault(key, kind) != kind:
                raise ValueError(f"column_kinds gives two kinds for column {key!r}.")
            if known.get(key) is not None and kind not in (None, known[key]):
                raise ValueError(f"The kind of column {key!r} has changed since fitting. Call fit.")
        return fixed | {key: kind for key, kind in known.items() if kind is not None}


def resolve_key(keys: Sequence[Hashable], name: object) -> Hashable:
    """Return the key that a name or a position stands for. A key wins over a position."""
    key = as_key(name)
    if isinstance(key, Integral) and 0 <= int(key) < len(keys) and key not in keys:
        return keys[int(key)]
    return key


def _find_identifiers(survey: Survey) -> list[Hashable]:
    """Return the keys of the columns of distinct strings or of row numbers, in the table's order.

    Row numbers are not listed if no other column would be left to model.
    """
    schema = survey.schema
    found = {
        key
        for key in survey.identifiers
        if len(schema.levels_of[key].values) > survey.n_rows / _MAX_ROWS_PER_IDENTIFIER
    }
    row_numbers = {
        key for key, numbering in survey.numberings.items() if numbering.numbers_the_rows(key)
    }
    modelled = {key for key, kind in schema.kind_of.items() if kind not in (None, IGNORED)}
    if modelled - found - row_numbers:
        found |= row_numbers
    return [key for key in schema.keys if key in found]


def _is_binnable(column: Column) -> bool:
    """Return whether a column holds numbers or times, and is not declared categorical."""
    if column.is_declared_categorical:
        return False
    return column.scale not in (NUMBERS, None) or column.natural_kind() == "gaussian"


def _has_a_number(column: Column, weights: Array | None) -> bool:
    """Return whether any row of positive weight has a value."""
    numbers = column.numbers()
    if weights is None:  # the first value usually settles it, which saves a pass
        return not (np.isnan(numbers[0]) and np.isnan(numbers).all())
    return bool(weights[~np.isnan(numbers)].any())


def _level_counts(codes: Array, levels: list[Level], weights: Array | None) -> dict[Level, int]:
    """Count the rows of positive weight that have each level. Several codes may share a level."""
    rows_by_code = code_frequencies(codes if weights is None else codes[weights > 0], len(levels))
    counts: dict[Level, int] = {}
    for level, count in zip(levels, rows_by_code.tolist(), strict=True):
        if count and level is not None:
            counts[level] = counts.get(level, 0) + count
    return counts
