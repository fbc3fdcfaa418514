"""Adapt a user's `Family` to a kind of column.

The family maps each value to a row of sufficient statistics, which are called its *terms* here.
The group accumulates the moments of the terms, and the family estimates its parameters from their
means. The family computes the log-densities in Python, and the kernels take those as given.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from ..._families.distribution import PENDING, Accumulators, Collected, Totals
from ..._families.moments import Moments
from ..._kernels import Density, Kernels
from ..._parallel import Block
from ..._record import derived
from ..._types import Array, Rows
from ...family import Family
from .kind import GroupStatistics, NumberKind


class CustomColumn(NumberKind):
    """A group of one column, which a user's family models.

    The number of terms is unknown until the column has had a value. Until then the statistics have
    the shape (n_components, 0).
    """

    family: Family = PENDING

    @property
    def name(self) -> str:  # type: ignore[override]
        return repr(self.family)

    @property
    def identity(self) -> Hashable:
        return self.keys

    def _terms(self, X: Rows) -> Array:
        """Return the family's terms, of shape (n_rows, n_terms), with NaN for missing values."""
        column = np.asarray(X)[:, 0]
        is_present = ~np.isnan(column)
        if not is_present.any():
            return np.empty((len(column), 0))
        found = np.asarray(self.family.statistics(column[is_present]), np.float64)
        if found.ndim == 1:
            found = found[:, None]
        if found.ndim != 2 or len(found) != is_present.sum() or not np.isfinite(found).all():
            raise ValueError(
                f"{self.name}.statistics must give a row of finite numbers for each value of "
                f"column {self.keys[0]!r}."
            )
        terms = np.full((len(column), found.shape[1]), np.nan)
        terms[is_present] = found
        return terms

    def tally(self, block: Block, k: int, layout: object) -> Moments:
        terms = replace(block, X=self._terms(block.X))
        return super().tally(terms, k, layout) if terms.n_columns else Moments.empty(k, 0)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        if not origins.size:
            origins = np.zeros((1, 1))  # the kernel needs a column
        terms = self._terms(X)
        if not terms.size:  # every value of this block is missing
            terms = np.full((len(terms), origins.shape[1]), np.nan)
        return super().accumulators(kernels, terms, k, origins)

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        if not origins.size:
            return Collected(Moments.empty(len(weight), 0), origins)
        return super().collect(weight, totals, origins)

    def realigned(self, old: Self | None, statistics: GroupStatistics | None, k: int) -> Moments:
        if old is None:
            return Moments.empty(k, 0)
        assert isinstance(statistics, Moments)
        return statistics

    def merge(self, first: Moments, second: Moments) -> Moments:
        if first.weight.size and second.weight.size:
            return first + second
        return first if first.weight.size else second

    def matches(self, statistics: GroupStatistics) -> bool:
        return isinstance(statistics, Moments)

    @derived
    def estimates(self) -> list[Mapping[str, float]]:
        """Return each component's parameters, or an empty list if the column has had no value."""
        if not self.overall.weight.any():
            return []
        return [self.family.estimate(means.copy()) for means in self.means]

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.GivenScores(len(self.statistics.weight))]

    def inputs(self, X: Rows) -> Array:
        """Return the log-densities, of shape (n_rows, n_components), with 0 for missing values."""
        column = np.asarray(X)[:, 0]
        scores = np.zeros((len(column), len(self.statistics.weight)), order="F")
        is_present = ~np.isnan(column)
        values = column[is_present]
        if not len(values):
            return scores
        for component, parameters in enumerate(self.estimates):
            found = np.asarray(self.family.log_density(values, **parameters), np.float64)
            if found.shape != values.shape or not (found < np.inf).all():
                raise ValueError(
                    f"{self.name}.log_density must give a number or -inf for each value of "
                    f"column {self.keys[0]!r}, but did not with the parameters {parameters}."
                )
            scores[is_present, component] = found
        return scores

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        rows = np.arange(len(values))[:, None]
        scores = self.inputs(values)[rows, components]
        return np.where(np.isnan(values), np.nan, scores)

    @property
    def n_parameters(self) -> int:
        return sum(values.size for values in self.parameters(0).values())

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        values = np.full(len(components), np.nan)
        for component, parameters in enumerate(self.estimates):
            is_member = components == component
            values[is_member] = self.family.sample(int(is_member.sum()), random, **parameters)
        return values[:, None]

    def parameters(self, index: int) -> dict[str, Array]:
        names = self.estimates[0] if self.estimates else ()
        return {name: np.array([estimate[name] for estimate in self.estimates]) for name in names}

    def summary_rows(self, index: int) -> Iterator[tuple[str, Array]]:
        return iter(self.parameters(index).items())
