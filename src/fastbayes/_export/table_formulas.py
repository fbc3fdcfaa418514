"""Turn the families of tables into a `Formula`: scorecards, and products over the columns."""

import re
from collections.abc import Hashable

import numpy as np

from .._data.columns import NUMBERS, Level
from .._data.tables import UNNAMED
from .._families.categorical import ByLevels
from .._scorecards.scorecard import Scorecard
from .._tables.aspects import CYCLES, Aspect
from .._tables.bins import Bins
from .._tables.distribution import TableDistribution
from .._tables.kinds.categorical import CategoricalColumns
from .._tables.kinds.gaussian import GaussianColumns, LogNormalColumns
from .._tables.kinds.poisson import PoissonColumns
from .._tables.levels import Levels
from .._tables.schema import IGNORED, Schema
from .._types import Array
from ..family import Family
from .terms import (
    BOOLEANS,
    STRINGS,
    Cycle,
    ExportedTerm,
    Formula,
    InputColumn,
    Intervals,
    LinearTerm,
    LookupTerm,
    Matches,
    NormalTerm,
)

# A level that is a time is held as Python's text of it. Engines spell these two in a longer way,
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SHORT_DURATION = re.compile(r"\d:\d\d:\d\d")
# and these in many ways: days and hours, and times with a zone or a fraction of a second.
_TIME_OF_MANY_SPELLINGS = re.compile(
    r"-?\d+ days?, \d+:\d\d:\d\d.*|(\d{4}-\d\d-\d\d )?\d+:\d\d:\d\d(\.\d{6}|\+00:00| \+ \d+ ns)+"
)


def scorecard_formula(scorecard: Scorecard, labels: Array, offsets: Array) -> Formula:
    """Return the formula of `WeightedNB`, which has a binning for each axis."""
    schema = scorecard.schema
    columns = _input_columns(schema)
    binnings = [
        _binning(schema, scorecard.known(number), axis.places)
        for number, axis in enumerate(scorecard.encoder.axes)
    ]
    terms = [LookupTerm(term.axes, term.scores) for term in scorecard.terms]
    return Formula(columns, labels, offsets, terms, binnings)


def table_formula(family: TableDistribution, labels: Array, offsets: Array) -> Formula:
    """Return the formula of `MixedNB` or `Mixture`, without what all the classes' scores share."""
    schema = family.schema
    columns = _input_columns(schema)
    binnings: list[Intervals | Matches] = []
    terms: list[ExportedTerm] = []
    for group in family.groups:
        positions = [schema.keys.index(key) for key in group.keys]
        if isinstance(group, GaussianColumns):
            is_lognormal = isinstance(group, LogNormalColumns)
            scales, log_norms = group.scales_and_log_norms
            terms.append(NormalTerm(positions, group.means, scales, log_norms, is_lognormal))
        elif isinstance(group, PoissonColumns):
            terms.append(LinearTerm(positions, group.log_rates, -group.rates * group.used))
        else:
            assert isinstance(group, CategoricalColumns)
            for coding, scores in zip(group.columns, level_scores(group), strict=True):
                # Unseen levels share the last bin with missing values.
                n_levels = len(coding.values)
                bin_of_code = np.minimum(np.arange(n_levels + 2), len(scores) - 1)
                terms.append(LookupTerm((len(binnings),), scores))
                binnings.append(_binning(schema, coding, bin_of_code))
    return Formula(columns, labels, offsets, terms, binnings)


def level_scores(family: ByLevels) -> list[Array]:
    """Return each column's log-probabilities by level and class, with a last row of zeros."""
    by_column = family.modelled.by_column(family.log_probabilities)
    return [np.pad(table.T, [(0, 1), (0, 0)]) for table in by_column]


def _input_columns(schema: Schema) -> list[InputColumn]:
    """Describe a table's columns, or raise if one cannot be exported."""
    is_unnamed = schema.form in UNNAMED
    return [
        InputColumn(f"x{key}" if is_unnamed else str(key), _content_of(schema, key))
        for key in schema.keys
    ]


def _content_of(schema: Schema, key: Hashable) -> str | None:
    """Return what a column holds, or None if it is not modelled."""
    kind = schema.kind_of[key]
    if kind in (None, IGNORED):
        return None
    if kind == "text":
        raise ValueError(
            f"Column {key!r} holds raw text, and neither SQL nor ONNX splits words as the model "
            "does. Fit the model without that column."
        )
    if isinstance(kind, Family):
        raise ValueError(f"Column {key!r} has a Family, whose Python code cannot be exported.")
    if kind == "binned":
        return schema.bins_of[key].scale
    levels = schema.levels_of[key].values
    types = set(map(type, levels))
    if str in types and len(types) > 1:
        raise ValueError(
            f"Column {key!r} has both strings and numbers as levels, but an exported column has "
            "one type. Fit the model with all of them as strings."
        )
    if str in types and any(_TIME_OF_MANY_SPELLINGS.fullmatch(str(level)) for level in levels):
        raise ValueError(
            f"Column {key!r} has times as levels, which each engine spells in its own way. Give it "
            "the kind 'binned', or make its levels numbers or names."
        )
    if str in types or (kind == "categorical" and not levels):
        return STRINGS
    return BOOLEANS if types == {bool} else NUMBERS


def _binning(
    schema: Schema, coding: Bins | Levels | Aspect, bin_of_code: Array
) -> Intervals | Matches:
    """Return the rule that bins a column. The last two codes are unseen and missing values."""
    *value_bins, unseen_bin, missing_bin = bin_of_code.tolist()
    column = schema.keys.index(coding.source if isinstance(coding, Aspect) else coding.key)
    if isinstance(coding, Bins):
        starts = np.flatnonzero(np.diff(value_bins)) + 1  # the codes that start a new bin
        bins = bin_of_code[np.append(0, starts)]
        return Intervals(column, coding.lower_edges[starts - 1], bins, missing_bin)

    if isinstance(coding, Aspect) and coding.name in CYCLES:
        cycle = Cycle(*CYCLES[coding.name], length=len(value_bins))
        return Matches(column, dict(enumerate(value_bins)), unseen_bin, missing_bin, {}, cycle)
    by_level = dict(zip(coding.values, value_bins, strict=True))
    for level, own_bin in list(by_level.items()):
        by_level.setdefault(_as_it_may_arrive(level), own_bin)
    folded = coding.code_by_folded_spelling if isinstance(coding, Levels) else {}
    folded_bins = {text: value_bins[code] for text, code in folded.items() if code is not None}
    return Matches(column, by_level, unseen_bin, missing_bin, folded_bins)


def _as_it_may_arrive(level: Level) -> Level:
    """Return the other form in which an engine may hold a level, or else the level itself."""
    if isinstance(level, float) and abs(level) < 1e38 and float(str(np.float32(level))) == level:
        return float(np.float32(level))  # the model reads a float32 0.1 as the level 0.1
    if isinstance(level, str) and _DATE.fullmatch(level):
        return f"{level} 00:00:00"
    if isinstance(level, str) and _SHORT_DURATION.fullmatch(level):
        return f"0{level}"
    return level
