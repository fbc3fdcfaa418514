"""The components of a table's columns of one kind. Each is a view of statistics, never saved."""

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln

from .._data.schema import Group, Schema
from .._kernels import float64
from .._record import Record, derived, saved
from .._types import Array
from ..family import Family
from .categorical import Categorical, LevelCounts
from .gaussian import scales_and_log_norms
from .moments import Moments, ratio

if TYPE_CHECKING:
    from .._kernels.vector import Density

Description = Iterator[tuple[Hashable, Any, Array]]  # a column, what is shown, and its k values


class Smoothing(Record):
    """A classifier replaces a variance that is too small, but EM needs a floor under it.

    For EM, `steps` has an array for each group: the least step between each column's values.
    """

    alpha: float = saved("alpha")
    m: float | None = saved("m")
    var_smoothing: float = saved("var_smoothing")
    steps: tuple[Array, ...] | None = saved("resolutions", default=None)
    unseen_is_evidence: bool = saved("unseen_is_evidence", default=False)


class ColumnGroup:
    """In the methods, x is the group's matrix."""

    def __init__(self, group: Group, schema: Schema, statistics: Any, smoothing: Smoothing) -> None:
        self.kind, self.keys = group
        self.schema, self.statistics, self.smoothing = schema, statistics, smoothing
        self.steps = smoothing.steps and smoothing.steps[schema.groups.index(group)]

    def density(self) -> "Density":
        raise NotImplementedError

    def density_input(self, x: Array) -> Array:
        return x

    def log_base(self, x: Array) -> Array | None:
        """By row and column, the part of the log-density that all components share."""
        return None

    def log_terms(self, row: Array) -> Array:
        """By component and column, the density's share from one row. NaN where it is skipped."""
        raise NotImplementedError

    def describe(self) -> Description:
        raise NotImplementedError

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        """A value for each of the listed components, column by column."""
        raise NotImplementedError

    @property
    def n_parameters(self) -> int:
        """Those of one component."""
        raise NotImplementedError


class NumberColumns(ColumnGroup):
    statistics: Moments

    @derived
    def overall(self) -> Moments:
        return self.statistics.pooled()

    @derived
    def used(self) -> Array:
        """A column that is constant overall says nothing."""
        return self.overall.variance > 0

    @derived
    def means(self) -> Array:
        return np.where(self.statistics.weight > 0, self.statistics.mean, self.overall.mean)


class GaussianColumns(NumberColumns):
    labels = ("mean", "sd")

    @derived
    def variances(self) -> Array:
        own, overall = self.statistics.variance, self.overall.variance
        floor = max(self.smoothing.var_smoothing, 1e-30) * overall  # below that is rounding
        if self.steps is not None:
            floor = np.maximum(floor, np.square(self.steps) / 12 * self.used)
            return np.where(self.statistics.weight > 0, np.maximum(own, floor), overall)
        return np.where(own < floor, overall, own)

    @derived
    def scales_and_log_norms(self) -> tuple[Array, Array]:
        return scales_and_log_norms(self.variances, self.used)

    def density(self) -> "Density":
        return float64.DiagonalGaussian(self.means, *self.scales_and_log_norms, skip_gaps=True)

    def log_terms(self, row: Array) -> Array:
        scales, log_norms = self.scales_and_log_norms
        return log_norms - ((row - self.means) * scales) ** 2

    def describe(self) -> Description:
        for at, key in enumerate(self.keys):
            yield key, self.labels[0], self.means[:, at]
            yield key, self.labels[1], np.sqrt(self.variances[:, at])

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        return list(random.normal(self.means[components], np.sqrt(self.variances[components])).T)

    @property
    def n_parameters(self) -> int:
        return 2 * int(self.used.sum())


class LogNormalColumns(GaussianColumns):
    """Its matrix holds logarithms."""

    labels = ("mean of log", "sd of log")

    def log_base(self, x: Array) -> Array:
        return -x * self.used

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        return [np.exp(column) for column in super().draw(components, random)]


class PoissonColumns(NumberColumns):
    @derived
    def rates(self) -> Array:
        """Where a class has had only zeros, it is given half a count, so that 1 is possible."""
        if self.steps is not None:
            return np.maximum(self.means, self.smoothing.var_smoothing * self.overall.mean)
        half_a_count = ratio(np.array(0.5), self.statistics.weight)
        return np.where(self.means > 0, self.means, np.minimum(half_a_count, self.overall.mean))

    @derived
    def log_rates(self) -> Array:
        return np.log(np.where(self.used, np.maximum(self.rates, 1e-300), 1))

    def density(self) -> "Density":
        rates = self.rates * self.used
        return float64.Linear(self.log_rates, -rates.sum(axis=1), gap_weights=rates)

    def log_base(self, x: Array) -> Array:
        return -gammaln(x + 1) * self.used

    def log_terms(self, row: Array) -> Array:
        return row * self.log_rates - self.rates * self.used

    def describe(self) -> Description:
        for key, rates in zip(self.keys, self.rates.T, strict=True):
            yield key, "rate", rates

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        return list(random.poisson(self.rates[components]).T)

    @property
    def n_parameters(self) -> int:
        return int(self.used.sum())


class CategoricalColumns(ColumnGroup):
    statistics: LevelCounts

    @derived
    def family(self) -> Categorical:
        levels, m = self.statistics, self.smoothing.m
        alpha = self.smoothing.alpha if m is None else m / np.maximum(levels.sizes, 1)
        if self.smoothing.unseen_is_evidence:
            levels = LevelCounts(levels.sizes + 1, levels.widened(levels.sizes + 1))
        return Categorical(levels, np.array(alpha))

    def density(self) -> "Density":
        return self.family.densities(float64, False)[0]

    def log_terms(self, row: Array) -> Array:
        return self.family.log_terms(row, slice(None))

    def tables(self) -> Iterator[tuple[Hashable, list[Any], Array]]:
        """Each column, its levels, and their probabilities by component."""
        tables = self.family.statistics.by_column(np.exp(self.family.log_probabilities))
        for key, table in zip(self.keys, tables, strict=True):
            levels = list(self.schema.codes_of[key])
            yield key, levels, table[:, : len(levels)]

    def describe(self) -> Description:
        for key, levels, table in self.tables():
            for level, probabilities in zip(levels, table.T, strict=True):
                yield key, f"P({level})", probabilities

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        columns = []
        for _, levels, table in self.tables():
            codes = np.full(len(components), len(levels))
            for component, shares in enumerate(table if levels else ()):
                rows = components == component
                codes[rows] = random.choice(len(levels), rows.sum(), p=shares / shares.sum())
            columns.append(np.array([*levels, None], object)[codes])
        return columns

    @property
    def n_parameters(self) -> int:
        return int(np.maximum(self.statistics.sizes - 1, 0).sum())


class CustomColumn(NumberColumns):
    """One column of a user's family. Its statistics are the moments of the family's terms."""

    kind: Family

    @derived
    def parameters(self) -> list[Mapping[str, float]]:
        """By component. None at all, until the column has had a value."""
        seen = self.overall.weight.size and self.overall.weight.any()
        return [self.kind.estimate(means.copy()) for means in self.means] if seen else []

    def density(self) -> "Density":
        return float64.GivenScores(len(self.statistics.weight))

    def density_input(self, x: Array) -> Array:
        scores = np.zeros((len(x), len(self.statistics.weight)), order="F")
        present = ~np.isnan(x[:, 0])
        values = x[present, 0]
        for component, parameters in enumerate(self.parameters if len(values) else ()):
            found = np.asarray(self.kind.log_density(values, **parameters), np.float64)
            if found.shape != values.shape or not (found < np.inf).all():
                raise ValueError(
                    f"{self.kind!r}.log_density must give a number or -inf for each value of "
                    f"column {self.keys[0]!r}, but did not with the parameters {parameters}."
                )
            scores[present, component] = found
        return scores

    def log_terms(self, row: Array) -> Array:
        return np.where(np.isnan(row), np.nan, self.density_input(row[None]).T)

    def describe(self) -> Description:
        for name in self.parameters[0] if self.parameters else ():
            yield self.keys[0], name, np.array([each[name] for each in self.parameters], object)

    def draw(self, components: Array, random: np.random.RandomState) -> list[Array]:
        values = np.full(len(components), np.nan)
        for component, parameters in enumerate(self.parameters):
            rows = components == component
            values[rows] = self.kind.sample(int(rows.sum()), random, **parameters)
        return [values]

    @property
    def n_parameters(self) -> int:
        return sum(map(np.size, self.parameters[0].values())) if self.parameters else 0


GROUP_TYPES: dict[Any, type[ColumnGroup]] = {
    "gaussian": GaussianColumns,
    "lognormal": LogNormalColumns,
    "poisson": PoissonColumns,
    "categorical": CategoricalColumns,
}
