"""Read a table for `Mixture`.

This reader differs from that of `MixedNB` in three ways. It chooses each numeric column's kind by
its shape (`kinds.py`), it makes few bins, and it ignores columns that only recode another
(`recodes.py`). The last needs whole rows, so its survey also carries a sample of them.
"""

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

# The rows on which columns are compared. A heuristic that trades time against rare exceptions.
_SAMPLED_ROWS = 2000
# The kinds of column that are compared.
_SAMPLED_KINDS = "categorical", "binned", "gaussian", "lognormal", "poisson"


class RowSample(NamedTuple):
    """A sample of a table's rows, stored by column."""

    n_rows: int  # in the table
    size: int  # the number of rows in the sample
    columns: dict[Hashable, Array]  # floats with NaN for a missing value, or levels with None

    def joined(self, other: "RowSample") -> "RowSample":
        """Return a sample of both tables, to which each gives its share of the rows."""
        n_rows = self.n_rows + other.n_rows
        mine = self._share_of_rows(n_rows)
        theirs = other._share_of_rows(n_rows)
        columns = {
            key: np.append(column[mine], other.columns[key][theirs])
            for key, column in self.columns.items()
            if key in other.columns
        }
        return RowSample(n_rows, len(mine) + len(theirs), columns)

    def _share_of_rows(self, n_joined_rows: int) -> Array:
        """Return the indices of the rows that this sample gives to that of a longer table."""
        count = round(_SAMPLED_ROWS * self.n_rows / n_joined_rows)
        return sampled_ranks(self.size, count, generator_for(0))


@dataclass
class SampledSurvey:
    """A table's survey with a sample of its rows. Those of a table's parts add up."""

    survey: Survey
    sample: RowSample

    def __add__(self, other: "SampledSurvey") -> "SampledSurvey":
        survey = self.survey + other.survey
        if self.sample.n_rows and other.sample.n_rows:
            return SampledSurvey(survey, self.sample.joined(other.sample))
        return SampledSurvey(survey, other.sample if other.sample.n_rows else self.sample)


@dataclass(frozen=True)
class SegmentReader(TableReader):
    """The reader of the tables that `Mixture` is fitted to."""

    ignores_identifiers: bool = True

    def survey_of_part(self, table: Table, weights: Array | None) -> SampledSurvey:
        """Survey one part of a table, and sample its rows of positive weight."""
        survey = super().survey_of_part(table, weights)
        rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        sampled = rows[sampled_ranks(len(rows), _SAMPLED_ROWS, generator_for(0))]
        columns = {
            key: _values_at(table[key], kind == "categorical", sampled)
            for key, kind in survey.schema.kind_of.items()
            if kind in _SAMPLED_KINDS and not table.is_thin
        }
        return SampledSurvey(survey, RowSample(len(rows), len(sampled), columns))

    def layout_from(self, sampled: SampledSurvey) -> Schema:  # type: ignore[override]
        """Return the schema, with recodes ignored and the numeric columns' kinds chosen."""
        survey = sampled.survey
        schema = super().layout_from(survey)
        named = self.named_columns(schema.keys)
        modelled = {
            key: values
            for key, values in sampled.sample.columns.items()
            if schema.kind_of[key] != IGNORED
        }
        recoded = recoded_columns(modelled, kept=named)
        kinds = schema.kind_of | dict.fromkeys(recoded, IGNORED)
        levels = {
            key: () if key in recoded else known.values for key, known in schema.levels_of.items()
        }

        is_alone = sum(kind not in (None, IGNORED) for kind in kinds.values()) == 1
        bins = []
        for key in schema.keys:
            if kinds[key] != "binned":
                continue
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


def _values_at(column: Column, has_levels: bool, rows: Array) -> Array:
    """Return a column's values in some rows, in the form of `RowSample.columns`."""
    if not has_levels:
        return column.quantities()[rows]
    codes, levels = column.levels()
    return np.fromiter([*levels, None], object)[codes[rows]]
