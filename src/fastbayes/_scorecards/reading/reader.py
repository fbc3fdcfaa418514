"""Read a table for a scorecard: with the user's edges, special values, and aspects."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from ..._data.columns import NUMBERS, ObjectColumn
from ..._data.containers import as_array
from ..._data.tables import Table
from ..._display import title
from ..._tables.aspects import HOURS, WEEKDAYS, Aspect
from ..._tables.bins import Bins, Sketch
from ..._tables.kinds import NumberKindName
from ..._tables.levels import sort_levels
from ..._tables.reader import Survey, TableReader, resolve_key
from ..._tables.schema import Kind, Schema
from ..._types import Array
from .special_values import special_runs

# Whole numbers may be codes if they have from so many to so many distinct values, and so many rows
# for each. Fewer values are told apart by their bins, and fewer rows show no effect.
_FEWEST_CODES = 25
_MOST_CODES = 2**14
_ROWS_PER_CODE = 4
# The edge beside a special code lies this share of the way toward it.
_CODE_EDGE_POSITION = 0.999


@dataclass(frozen=True)
class ScorecardReader(TableReader):
    """The reader of `WeightedNB`. `edges` are the user's, by a column's name or position.

    The columns in `keeps_all_levels` get every level that their ordered dtype declares.
    """

    numbers: NumberKindName | Literal["auto"] = "binned"
    ignores_identifiers: bool = True
    takes_texts: bool = True
    edges: Mapping[Hashable, object] = field(default_factory=dict)
    keeps_all_levels: Collection[Hashable] = ()

    takes_infinity: ClassVar[bool] = True

    def _fixed_kinds(self, table: Table) -> dict[Hashable, Kind | None]:
        kinds = super()._fixed_kinds(table)
        for key in keyed(self.edges, table.keys, "bins"):
            if kinds.get(key) not in (None, "binned"):
                raise ValueError(
                    f"bins has edges for column {key!r}, whose kind is {kinds[key]!r}."
                )
            kinds[key] = "binned"
        return kinds

    def _bins_from(self, sketch: Sketch, keys: tuple[Hashable, ...]) -> Bins:
        given = keyed(self.edges, keys, "bins")
        if sketch.key in given:
            return _given_bins(sketch, _read_edges(sketch, given[sketch.key]))
        return _bins_with_special_values(sketch, self.weight_unit)

    def layout_from(self, survey: Survey) -> Schema:
        """Add the levels' declared orders and the aspects to the schema."""
        unseen = [
            key
            for key in keyed(self.edges, survey.schema.keys, "bins")
            if key not in survey.sketches
        ]
        if unseen:
            raise ValueError(f"bins has edges for column {unseen[0]!r}, which has no values.")
        schema = super().layout_from(survey)
        aspects = [
            aspect
            for bins in schema.bins
            if not bins.is_given
            for aspect in _aspects_of(survey.sketches[bins.key], schema.keys)
        ]
        levels = tuple(
            sort_levels(survey.orders[key]) if key in self.keeps_all_levels else seen
            for key, seen in zip(schema.keys, schema.levels, strict=True)
        )
        return replace(schema, levels=levels, aspects=tuple(aspects), orders=survey.orders)


def keyed(
    by_name: Mapping[Hashable, object], keys: tuple[Hashable, ...], argument: str
) -> dict[Hashable, object]:
    """Return an argument that is a dict by the columns' names or positions, by their keys."""
    by_key = {resolve_key(keys, name): value for name, value in by_name.items()}
    if unknown := [key for key in by_key if key not in keys]:
        raise ValueError(f"{argument} names {unknown[0]!r}, which is not among {keys!r:.300}.")
    return by_key


def _read_edges(sketch: Sketch, given: object) -> Array:
    """Return the user's inner edges as numbers. Infinite outer ones are implied in any case."""
    array = as_array(given)
    if array.ndim != 1:
        raise ValueError(f"The edges of column {sketch.key!r} must be a flat list.")
    column = ObjectColumn(sketch.key, list(array))
    if column.scale not in (None, sketch.scale):
        raise ValueError(
            f"Column {sketch.key!r} holds {sketch.scale}, and its edges must too. Give times as "
            "Timestamps or Timedeltas, not as strings or numbers."
        )
    edges = column.quantities()
    if np.isnan(edges).any() or not (edges[:-1] < edges[1:]).all():
        raise ValueError(f"The edges of column {sketch.key!r} must rise, and none may be missing.")
    return edges[np.isfinite(edges)]


def _given_bins(sketch: Sketch, lower_edges: Array) -> Bins:
    """Return the bins that start at these edges, and one before the first.

    An edge beyond all the values is left out, because nothing could be learned of the bin outside
    it. A bin between two others may be empty.
    """
    values = sketch.values
    if sketch.scale == NUMBERS:
        lower_edges = np.array([_including_float32(edge) for edge in lower_edges.tolist()])
    lower_edges = lower_edges[(lower_edges > values[0]) & (lower_edges <= values[-1])]
    bounds = np.r_[0, np.searchsorted(values, lower_edges), len(values)]
    starts, stops = bounds[:-1], bounds[1:]
    edges = np.nextafter(lower_edges, -np.inf)  # since a value on one of these is in the lower bin
    if_empty = np.r_[values[0], lower_edges]
    lows = np.where(starts < stops, values[starts], if_empty)
    highs = np.where(starts < stops, values[stops - 1], if_empty)
    return Bins(sketch.key, sketch.scale, lows, highs, edges, takes_infinity=True, is_given=True)


def _including_float32(edge: float) -> float:
    """Lower a short decimal such as 0.7 to its float32, so that its bin has it in either type."""
    is_short_decimal = not edge.is_integer() and float(f"{edge:.6g}") == edge and abs(edge) > 1e-30
    return min(edge, float(np.float32(edge))) if is_short_decimal else edge


def _bins_with_special_values(sketch: Sketch, weight_unit: float) -> Bins:
    """Return fine bins, in which each special run of values has one of its own."""
    runs = special_runs(sketch.values, sketch.weights, weight_unit)
    is_cut = np.zeros(len(sketch.values) + 1, bool)  # before each value, and after the last
    is_cut[sketch.fine_cuts(weight_unit) + 1] = True
    for run in runs:
        is_cut[run.start : run.stop] = False
        is_cut[[run.start, run.stop]] = True
    cuts = np.flatnonzero(is_cut[1:-1])
    bins = sketch.cut_after(cuts)

    special = np.searchsorted(cuts, [run.start for run in runs]).tolist()
    codes = {at for at, run in zip(special, runs, strict=True) if run.is_code}
    edges = bins.edges.copy()
    for edge in {at + side for at in codes for side in (-1, 0)} & set(range(len(edges))):
        ends = bins.highs[edge], bins.lows[edge + 1]
        if (edge in codes) != (edge + 1 in codes) and np.isfinite(ends).all():
            code, ordinary = ends if edge in codes else ends[::-1]
            moved = _CODE_EDGE_POSITION * code + (1 - _CODE_EDGE_POSITION) * ordinary
            edges[edge] = np.clip(moved, ends[0], np.nextafter(ends[1], ends[0]))
    fixed_edges = edges if codes else None
    return replace(bins, fixed_edges=fixed_edges, takes_infinity=True, special=tuple(special))


def _aspects_of(sketch: Sketch, taken: Collection[Hashable]) -> list[Aspect]:
    """Return the aspects that a binned column may have. The fit finds out which of them matter."""

    def aspect(name: str, values: tuple[Hashable, ...]) -> Aspect:
        zone = ", UTC" if sketch.scale == "zoned moments" else ""
        key = f"{title(sketch.key)} ({name}{zone})"
        while key in taken:
            key += "'"
        return Aspect(key, sketch.key, name, values)

    if sketch.scale.endswith("moments"):
        return [aspect("hour", HOURS), aspect("weekday", WEEKDAYS)]
    values = sketch.values
    n_rows = max(sketch.n_rows, sketch.weights.sum())
    is_complete = len(values) < sketch.capacity // 2 - 1  # or else the sketch may have been thinned
    has_few_enough = is_complete and len(values) <= min(_MOST_CODES, n_rows / _ROWS_PER_CODE)
    if sketch.scale != NUMBERS or not has_few_enough or len(values) < _FEWEST_CODES:
        return []
    are_whole = np.isfinite(values).all() and (values == np.rint(values)).all()
    return [aspect("value", tuple(map(int, values.tolist())))] if are_whole else []
