"""Read a table for segments: a sound kind for each column, few bins, and no column twice."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._data.columns import Column, as_level
from ..._data.tables import Table
from ..._estimator.arguments import generator_for
from ..._parallel.block import sampled_ranks
from ..._tables.reader import Survey, TableReader
from ..._tables.schema import IGNORED, Schema
from ..._types import Array
from .kinds import kind_for, n_bins_for
from .recodes import recoded_columns

_SAMPLED_ROWS = 2000


class RowSample(NamedTuple):
    """Some of `n_rows` rows, by column: floats with NaN for gaps, or levels with None."""

    n_rows: int
    size: int
    columns: dict[Hashable, Array]

    def joined(self, other: "RowSample") -> "RowSample":
        """Each gives its share of the rows."""
        n_rows = self.n_rows + other.n_rows
        shares = (round(_SAMPLED_ROWS * it.n_rows / n_rows) for it in (self, other))
        mine, theirs = (
            sampled_ranks(it.size, n, generator_for(0))
            for it, n in zip((self, other), shares, strict=True)
        )
        both = (key for key in self.columns if key in other.columns)
        columns = {
            key: np.append(self.columns[key][mine], other.columns[key][theirs]) for key in both
        }
        return RowSample(n_rows, len(mine) + len(theirs), columns)


@dataclass
class SampledSurvey:
    survey: Survey
    sample: RowSample

    def __add__(self, other: "SampledSurvey") -> "SampledSurvey":
        if not (self.sample.n_rows and other.sample.n_rows):
            return SampledSurvey(
                self.survey + other.survey, max(self.sample, other.sample, key=lambda it: it.n_rows)
            )
        return SampledSurvey(self.survey + other.survey, self.sample.joined(other.sample))


@dataclass(frozen=True)
class SegmentReader(TableReader):
    ignores_identifiers: bool = True

    def survey_of_part(self, table: Table, weights: Array | None) -> SampledSurvey:
        survey = super().survey_of_part(table, weights)
        rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        chosen = rows[sampled_ranks(len(rows), _SAMPLED_ROWS, generator_for(0))]
        columns = {
            key: _sampled(table[key], kind == "categorical", chosen)
            for key, kind in survey.schema.kind_of.items()
            if kind in ("categorical", "binned", "gaussian", "lognormal", "poisson")
            and not table.is_thin
        }
        return SampledSurvey(survey, RowSample(len(rows), len(chosen), columns))

    def layout_from(self, sampled: SampledSurvey) -> Schema:  # type: ignore[override]
        survey, sample = sampled.survey, sampled.sample
        schema = super().layout_from(survey)
        named = self.named_columns(schema.keys)
        modelled = {key: it for key, it in sample.columns.items() if schema.kind_of[key] != IGNORED}
        recoded = recoded_columns(modelled, kept=named)
        kinds = schema.kind_of | dict.fromkeys(recoded, IGNORED)
        levels = {key: () if key in recoded else it.values for key, it in schema.levels_of.items()}

        is_alone = sum(kind not in (None, IGNORED) for kind in kinds.values()) == 1
        bins = []
        for key in (key for key in schema.keys if kinds[key] == "binned"):
            sketch = survey.sketches[key]
            if self.numbers == "auto" and key not in named and self.column_kinds != "binned":
                kinds[key] = kind_for(sketch, is_alone)
            if kinds[key] == "categorical":
                levels[key] = tuple(map(as_level, sketch.values))
            elif kinds[key] == "binned":
                bins.append(sketch.even_bins(n_bins_for(sketch)))
        return replace(
            schema, kinds=tuple(kinds.values()), levels=tuple(levels.values()), bins=tuple(bins)
        )


def _sampled(column: Column, has_levels: bool, rows: Array) -> Array:
    if not has_levels:
        return column.quantities()[rows]
    codes, levels = column.levels()
    return np.fromiter([*levels, None], object)[codes[rows]]
