"""Define the distribution of a table, whose columns are independent given the component.

It is a product of the schema's groups, so most methods call each group and join the results.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from .._families.capabilities import Extrapolates, LearnsByEM, LearnsFromLabels, Samples, Selectable
from .._families.categorical import LevelCounts
from .._families.distribution import PENDING, Accumulators, Collected, Distribution, Totals
from .._families.moments import Moments
from .._kernels import Density, Kernels, Scorer
from .._parallel import Block, Source, row_cost
from .._record import derived, read_only, saved
from .._text.term_counts import TermCounts
from .._types import Array, Rows, Shaped
from .encoding import EncodedTable
from .kinds import ColumnKind, Smoothing
from .kinds.categorical import CategoricalColumns
from .kinds.gaussian import GaussianColumns
from .kinds.text import TextColumn
from .schema import Schema
from .statistics import TableStatistics, as_one_class, mixed_part

# When blocks are sized, merging one group's totals counts as this many more numbers, for the
# overhead in Python. It is a heuristic.
_GROUP_OVERHEAD = 500
# A column is complete if it lacks less than this share of the weight, which allows for rounding.
_WEIGHT_TOLERANCE = 1e-9


class TableDistribution(
    Distribution,
    LearnsFromLabels[TableStatistics],
    LearnsByEM[TableStatistics, list[Any]],
    Selectable,
    Extrapolates,
    Samples,
):
    """The components of a table model. The rows that it takes are `EncodedTable`."""

    smoothing: Smoothing = saved()
    statistics: TableStatistics = saved(default=PENDING)
    blend: float = 0  # the share of each component's levels that comes from the whole table

    impossible_row_message = "A row of X has density 0 in every component. Check its family."

    @property
    def operations(self) -> float:
        """A rough cost for each value and component. A text takes about a microsecond."""
        return 10_000 if self.schema.text_keys else 4

    @property
    def schema(self) -> Schema:
        return self.statistics.schema

    @derived
    def groups(self) -> list[ColumnKind]:
        """Return the schema's groups, each with its part of the statistics."""
        blank_groups = self.schema.groups
        resolutions = self.smoothing.resolutions or [None] * len(blank_groups)
        triples = zip(blank_groups, resolutions, self.statistics.parts, strict=True)
        return [
            group.fitted(self.smoothing, resolution, part) for group, resolution, part in triples
        ]

    def with_matrices(self, X: Rows) -> Iterable[tuple[ColumnKind, Array]]:
        """Pair each group with its matrix of the encoded rows."""
        assert isinstance(X, EncodedTable)
        return zip(self.groups, X.matrices, strict=True)

    # Accumulating and estimating.

    def tally(self, block: Block, k: int, layout: Schema) -> TableStatistics:
        return TableStatistics.of(block, k, layout)

    def surveyed(self, source: Source) -> Self:
        """Add the words of the source's texts to the vocabularies, which no E-step extends."""
        if not self.schema.text_keys:
            return self
        seen = TableStatistics.of(source.mapped(as_one_class), 1, self.schema)
        parts = tuple(
            group.with_words_of(cast(TermCounts, part))
            if isinstance(group, TextColumn)
            else group.statistics
            for group, part in zip(self.groups, seen.parts, strict=True)
        )
        return replace(self, statistics=replace(self.statistics, parts=parts))

    @property
    def origins(self) -> list[Array | None]:
        return [group.origins for group in self.groups]

    def accumulators(
        self, kernels: Kernels, X: Rows, k: int, origins: list[Array | None]
    ) -> Accumulators:
        return [
            group.accumulators(kernels, matrix, k, group_origins)[0]
            for (group, matrix), group_origins in zip(self.with_matrices(X), origins, strict=True)
        ]

    def collect(self, weight: Array, totals: Totals, origins: list[Array | None]) -> Collected:
        results = [
            group.collect(weight, [group_totals], group_origins)
            for group, group_totals, group_origins in zip(self.groups, totals, origins, strict=True)
        ]
        parts = tuple(result.statistics for result in results)
        means = [result.means for result in results]
        reach = max((result.reach for result in results), default=0)
        return Collected(TableStatistics(self.schema, len(weight), parts), means, reach)

    def estimate(self, weight: Array, statistics: TableStatistics) -> Self:
        """Return the distribution with new statistics, whose level counts are blended first.

        EM never revives a count of 0, so a search blends in a little of the whole table.
        """
        if self.blend:
            share_of_whole = self.blend * weight[:, None] / weight.sum()
            shares = (np.eye(len(weight)) + share_of_whole) / (1 + self.blend)
            parts = tuple(
                mixed_part(part, shares) if group.has_levels else part
                for group, part in zip(self.schema.groups, statistics.parts, strict=True)
            )
            statistics = replace(statistics, parts=parts)
        return type(self)(self.smoothing, statistics, self.blend)

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        size = k * sum(self.schema.n_codes) + _GROUP_OVERHEAD * len(self.groups)
        return 2 * row_cost(X, max(k, 8), 2), size

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Mark the components that have under two rows, or that have collapsed in any group."""
        is_tiny = prior * n_rows < 2
        by_group = [group.collapsed(prior, n_rows) for group in self.groups]
        return np.any([is_tiny, *by_group], axis=0)

    def widened(self, marks: Array, prior: Array) -> Self:
        parts = tuple(group.widened(marks, prior).statistics for group in self.groups)
        return replace(self, statistics=replace(self.statistics, parts=parts))

    # Extrapolating EM.

    @property
    def is_gaussian(self) -> bool:
        """Return whether every modelled column is Gaussian or log-normal."""
        groups = self.groups
        return bool(groups) and all(isinstance(group, GaussianColumns) for group in groups)

    @property
    def extrapolates(self) -> bool:
        """Return whether every column has coordinates in which EM's steps can be lengthened."""
        kinds = GaussianColumns, CategoricalColumns
        return bool(self.groups) and all(isinstance(group, kinds) for group in self.groups)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        values, scales = zip(*(group.coordinates(prior) for group in self.groups), strict=True)
        return np.concatenate(values, axis=None), np.concatenate(scales, axis=None)

    def moved(self, values: Array, prior: Array) -> Self:
        sizes = [group.coordinates(prior)[0].size for group in self.groups]
        values_by_group = np.split(values, np.cumsum(sizes)[:-1])
        parts = tuple(
            group.moved(group_values, prior).statistics
            for group, group_values in zip(self.groups, values_by_group, strict=True)
        )
        return replace(self, statistics=replace(self.statistics, parts=parts))

    # The density.

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """Return a density for each group. Without any group, one stands in that scores 0."""
        densities = [group.densities(kernels, False)[0] for group in self.groups]
        return densities or [kernels.GivenScores(self.statistics.n_components)]

    def inputs(self, X: Rows) -> tuple[Rows, ...]:
        """Return the matrix that each of the densities reads."""
        inputs = tuple(group.inputs(matrix) for group, matrix in self.with_matrices(X))
        if inputs:
            return inputs  # type: ignore[return-value]  # a group reads one matrix, not a tuple
        return (np.zeros((X.shape[0], self.statistics.n_components)),)

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        n_impossible = scorer.evaluate(self.inputs(X), output, out)
        if output in ("joint", "log_density"):  # the base cancels from the other outputs
            out.T[...] += self.log_base(X)
        return n_impossible

    def log_base(self, X: Rows) -> Array | float:
        """Return the part of each row's log-density that is the same for all the components.

        The kernels' densities leave it out.
        """
        bases = (group.log_base(matrix) for group, matrix in self.with_matrices(X))
        return sum((np.nansum(base, axis=1) for base in bases if base is not None), 0.0)

    # Explaining and drawing.

    @property
    def added_terms(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Return the terms besides each column's own. Only a scorecard has any."""
        return {}

    def complete_columns(self, total_weight: float) -> list[Hashable]:
        """Return the keys of the columns that had a value in every training row.

        `total_weight` is the weight of all those rows.
        """
        least_weight = (1 - _WEIGHT_TOLERANCE) * total_weight
        complete = []
        for group, part in zip(self.schema.groups, self.statistics.parts, strict=True):
            if isinstance(part, LevelCounts):
                observed = [counts.sum() for counts in part.by_column(part.counts)]
            elif isinstance(part, Moments):
                observed = list(part.weight.sum(axis=0))
            else:  # the counts of words do not tell
                observed = []
            pairs = zip(group.keys, observed, strict=False)  # a Family has several statistics
            complete += [key for key, weight in pairs if weight > least_weight]
        return complete

    def terms_by_name(self, X: Rows, components: Array) -> Iterable[tuple[Hashable, Array]]:
        """Yield each column's key, and its term of the rows' log-densities under `components`.

        A term is NaN where the row's value is skipped.
        """
        for group, matrix in self.with_matrices(X):
            terms = group.log_terms(matrix, np.arange(len(group.keys)), components[..., None])
            yield from zip(group.keys, np.moveaxis(terms, -1, 0), strict=True)

    def word_evidence(self, key: Hashable, text: str) -> tuple[list[str], Array]:
        """Return the words of one column's text, and their terms by component and word."""
        group, _ = self.places[key]
        assert isinstance(group, TextColumn)
        return group.word_evidence(text)

    @property
    def n_parameters(self) -> int:
        return sum(group.n_parameters for group in self.groups)

    def draw(self, components: Array, random: np.random.RandomState) -> dict[Hashable, Array]:
        """Draw a row from each listed component, as columns. Those not modelled are all NaN."""
        columns = dict.fromkeys(self.schema.keys, np.full(len(components), np.nan))
        for group in self.groups:
            columns |= zip(group.keys, group.draw(components, random).T, strict=True)
        return columns

    @property
    def places(self) -> dict[Hashable, tuple[ColumnKind, int]]:
        """Return each modelled column's group and its index there, in the table's order."""
        places = {
            key: (group, index) for group in self.groups for index, key in enumerate(group.keys)
        }
        return {key: places[key] for key in self.schema.keys if key in places}

    @property
    def parameters(self) -> dict[Hashable, dict[str, Array]]:
        """Return each modelled column's parameters by name, as read-only arrays."""
        return {
            key: {name: read_only(values) for name, values in group.parameters(index).items()}
            for key, (group, index) in self.places.items()
        }
