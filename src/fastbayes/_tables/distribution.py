"""A table's groups of columns, which are independent given the component."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._families.categorical import LevelCounts
from .._families.distribution import PENDING, Accumulators, Collected, Distribution, Totals
from .._kernels import Density, Kernels, Scorer
from .._parallel import Block, row_cost
from .._record import derived, read_only, saved
from .._types import Array, Rows, Shaped
from .encoding import Parts
from .kinds import ColumnKind, Smoothing
from .kinds.categorical import CategoricalColumns
from .kinds.gaussian import GaussianColumns
from .schema import Schema
from .statistics import TableStatistics


class TableDistribution(Distribution):
    smoothing: Smoothing = saved()
    statistics: TableStatistics = saved(default=PENDING)
    blend: float = 0  # the share of each component's levels that comes from the whole table

    when_impossible = "A row of X has density 0 in every component. Check its family."

    @property
    def schema(self) -> Schema:
        return self.statistics.schema

    @derived
    def groups(self) -> list[ColumnKind]:
        blanks, smoothing = self.schema.groups, self.smoothing
        resolutions = smoothing.resolutions or [None] * len(blanks)
        return [
            blank.fitted(smoothing, resolution, part)
            for blank, resolution, part in zip(
                blanks, resolutions, self.statistics.parts, strict=True
            )
        ]

    def with_matrices(self, X: Rows) -> Iterable[tuple[ColumnKind, Array]]:
        assert isinstance(X, Parts)
        return zip(self.groups, X.matrices, strict=True)

    def tally(self, block: Block, k: int, layout: Schema) -> TableStatistics:
        return TableStatistics.of(block, k, layout)

    @property
    def origins(self) -> list[Any]:
        return [group.origins for group in self.groups]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: list[Any]) -> Accumulators:
        pairs = zip(self.with_matrices(X), origins, strict=True)
        return [group.accumulators(kernels, x, k, own)[0] for (group, x), own in pairs]

    def collect(self, weight: Array, totals: Totals, origins: list[Any]) -> Collected:
        triples = zip(self.groups, totals, origins, strict=True)
        found = [group.collect(weight, [own], about) for group, own, about in triples]
        statistics = TableStatistics(self.schema, len(weight), tuple(it[0] for it in found))
        reach = max((it.reach for it in found), default=0)
        return Collected(statistics, [it.means for it in found], reach)

    def estimate(self, weight: Array, statistics: TableStatistics) -> Self:
        if self.blend:
            from_all = self.blend * weight[:, None] / weight.sum()
            shares = (np.eye(len(weight)) + from_all) / (1 + self.blend)
            pairs = zip(self.schema.groups, statistics.parts, strict=True)
            parts = tuple(part.mixed(shares) if it.has_levels else part for it, part in pairs)
            statistics = replace(statistics, parts=parts)
        return type(self)(self.smoothing, statistics, self.blend)

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        size = k * sum(self.schema.n_codes) + 500 * len(self.groups)
        return 2 * row_cost(X, max(k, 8), 2), size

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        return np.any([prior * n_rows < 2, *(it.collapsed(prior, n_rows) for it in self.groups)], 0)

    def widened(self, marks: Array, prior: Array) -> Self:
        parts = tuple(group.widened(marks, prior).statistics for group in self.groups)
        return replace(self, statistics=replace(self.statistics, parts=parts))

    @property
    def is_gaussian(self) -> bool:
        return bool(self.groups) and all(isinstance(it, GaussianColumns) for it in self.groups)

    @property
    def extrapolates(self) -> bool:
        """Whether every column has coordinates in which EM's steps can be lengthened."""
        kinds = GaussianColumns, CategoricalColumns
        return bool(self.groups) and all(isinstance(it, kinds) for it in self.groups)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        values, scales = zip(*(group.coordinates(prior) for group in self.groups), strict=True)
        return np.concatenate(values, None), np.concatenate(scales, None)

    def moved(self, values: Array, prior: Array) -> Self:
        ends = np.cumsum([group.coordinates(prior)[0].size for group in self.groups])
        pairs = zip(self.groups, np.split(values, ends[:-1]), strict=True)
        parts = tuple(group.moved(own, prior).statistics for group, own in pairs)
        return replace(self, statistics=replace(self.statistics, parts=parts))

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        densities = [group.densities(kernels, False)[0] for group in self.groups]
        return densities or [kernels.GivenScores(self.statistics.n_components)]

    def inputs(self, X: Rows) -> tuple[Any, ...]:
        inputs = tuple(group.inputs(x) for group, x in self.with_matrices(X))
        return inputs or (np.zeros((X.shape[0], self.statistics.n_components)),)

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        n_impossible = scorer.evaluate(self.inputs(X), output, out)
        if output in ("joint", "log_density"):
            out.T[...] += self.log_base(X)
        return n_impossible

    def log_base(self, X: Rows) -> Array | float:
        """The part of each row's log-density that the densities leave out."""
        bases = (group.log_base(x) for group, x in self.with_matrices(X))
        return sum((np.nansum(base, axis=1) for base in bases if base is not None), 0.0)

    operations = 4

    @property
    def pairs(self) -> dict[Hashable, tuple[Hashable, ...]]:
        return {}

    def complete_columns(self, total_weight: float) -> list[Hashable]:
        """Those that had a value in all the rows, which had this weight."""
        complete = []
        for group, part in zip(self.schema.groups, self.statistics.parts, strict=True):
            if isinstance(part, LevelCounts):
                observed = [counts.sum() for counts in part.by_column(part.counts)]
            else:
                observed = list(part.weight.sum(axis=0))
            pairs = zip(group.keys, observed, strict=False)  # a Family has several statistics
            complete += [key for key, weight in pairs if weight > (1 - 1e-9) * total_weight]
        return complete

    def terms_by_name(self, X: Rows, components: Array) -> Iterable[tuple[Hashable, Array]]:
        """Each column's share of the rows' components' densities. NaN where it is skipped."""
        for group, x in self.with_matrices(X):
            terms = group.log_terms(x, np.arange(len(group.keys)), components[..., None])
            yield from zip(group.keys, np.moveaxis(terms, -1, 0), strict=True)

    @property
    def n_parameters(self) -> int:
        return sum(group.n_parameters for group in self.groups)

    def draw(self, components: Array, random: np.random.RandomState) -> dict[Hashable, Array]:
        columns = dict.fromkeys(self.schema.keys, np.full(len(components), np.nan))
        for group in self.groups:
            columns |= zip(group.keys, group.draw(components, random).T, strict=True)
        return columns

    @property
    def places(self) -> dict[Hashable, tuple[ColumnKind, int]]:
        """Each modelled column's group and its place there, in the table's order."""
        found = {key: (group, at) for group in self.groups for at, key in enumerate(group.keys)}
        return {key: found[key] for key in self.schema.keys if key in found}

    @property
    def parameters(self) -> dict[Hashable, dict[str, Array]]:
        return {
            key: {name: read_only(values) for name, values in group.parameters(at).items()}
            for key, (group, at) in self.places.items()
        }
