"""Sum up, by segment, the columns that the model did not use: an outcome such as churn, say."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._data.arrays import Columns
from .._data.columns import NUMBERS, Column
from .._data.containers import as_array, open_frame
from .._data.tables import Table, open_table
from .._data.weights import read_weights
from .._tables.encoding import open_rows
from .._tables.reader import resolve_key
from .._tables.schema import IGNORED, Schema
from .._types import Data
from .statistics import Segmenter, SegmentStatistics, segment_statistics, table_statistics

_MOST_LEVELS = 50  # a column with more, such as one of names, has no level that describes a segment


class ProfileStatistics(NamedTuple):
    """The statistics of the model's columns, and of each other one. Those of parts add up."""

    used: SegmentStatistics
    unused: dict[Hashable, SegmentStatistics | None]  # None for one that cannot be described

    def __add__(self, other: "ProfileStatistics") -> "ProfileStatistics":  # type: ignore[override]
        unused = self.unused | other.unused
        for key in self.unused.keys() & other.unused.keys():
            mine, theirs = self.unused[key], other.unused[key]
            are_alike = mine and theirs and mine.numeric_keys == theirs.numeric_keys
            unused[key] = _if_few_levels(mine + theirs) if mine and theirs and are_alike else None
        return ProfileStatistics(self.used + other.used, unused)


def all_statistics(
    layout: Columns | Schema,
    n_segments: int,
    model: Segmenter,
    X: Data,
    extra: Data | None,
    sample_weight: Data | None,
) -> ProfileStatistics:
    """Assign the rows of X to segments, and sum up all their columns and the `extra` ones."""
    X, others = _split_columns(X, layout, model)
    labels = (np.asarray(model.predict(X)) % n_segments).astype(np.int32)
    weights = read_weights(sample_weight, len(labels), may_be_all_zero=True)
    if extra is not None:
        table = _extra_table(extra)
        if table.n_rows != len(labels):
            raise ValueError(f"extra has {table.n_rows} rows, but X has {len(labels)}.")
        others += [(table, key) for key in table.keys]

    unused: dict[Hashable, SegmentStatistics | None] = {}
    for table, key in others:
        unused[key] = None
        if kind := _kind_of(table[key]):
            alone = Schema((key,), table.form, (kind,), ((),))
            statistics = table_statistics(table, alone, n_segments, labels, weights)
            unused[key] = _if_few_levels(statistics)
            if not (statistics.moments.weight.any() or statistics.level_weights.get(key)):
                del unused[key]  # it has no value in this part, and its kind is a guess
    used = segment_statistics(layout, n_segments, model, X, labels, weights)
    return ProfileStatistics(used, unused)


def _split_columns(
    X: Data, layout: Columns | Schema, model: Segmenter
) -> tuple[Data, list[tuple[Table, Hashable]]]:
    """Return X as the model takes it, and its columns that are new or were set to "ignore"."""
    if isinstance(layout, Schema):
        table = open_rows(X, layout)
        given = getattr(model, "column_kinds", None)
        named = given.items() if isinstance(given, Mapping) else ()
        ignored = {resolve_key(layout.keys, name) for name, kind in named if kind == IGNORED}
        keys = table.keys if table.has_names else ()
        return X, [(table, key) for key in keys if key in ignored or key not in layout.kind_of]
    frame = open_frame(X)
    if frame is None or layout.names is None or not set(layout.names) < set(frame.names):
        return X, []
    table, names = open_table(X), layout.names.tolist()
    own = nw.from_native(frame.native, eager_only=True).select(names).to_native()
    return own, [(table, key) for key in table.keys if key not in names]


def _extra_table(extra: Data) -> Table:
    """Open the argument `extra`, which may be one column."""
    series = nw.from_native(extra, allow_series=True, pass_through=True)
    if isinstance(series, nw.Series):
        return open_table(series.alias(str(series.name or "extra")).to_frame().to_native())
    if open_frame(extra) is None and (values := as_array(extra)).ndim == 1:
        return open_table(values[:, None]).renamed(["extra"])
    return open_table(extra)


def _kind_of(column: Column) -> str | None:
    """Return whether a column is described by a level or by its mean, or None if by neither."""
    try:
        if column.is_declared_categorical:
            return "categorical"
        kind = column.natural_kind() if column.scale in (NUMBERS, None) else "gaussian"
        return None if kind == "gaussian" and np.isinf(column.quantities()).any() else kind
    except ValueError:  # it holds lists or other objects
        return None


def _if_few_levels(statistics: SegmentStatistics) -> SegmentStatistics | None:
    n_levels = sum(map(len, statistics.level_weights.values()))
    return statistics if n_levels <= _MOST_LEVELS else None
