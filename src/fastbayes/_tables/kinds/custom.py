"""The adapter from a user's `Family`. Its statistics are the moments of the family's terms."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._families.distribution import PENDING, Accumulators, Collected, Totals
from ..._families.moments import Moments
from ..._kernels import Density, Kernels
from ..._parallel import Block
from ..._record import derived
from ..._types import Array, Rows
from ...family import Family
from .kind import NumberKind


class CustomColumn(NumberKind):
    """It has one column, and no terms until that has had a value."""

    family: Family = PENDING

    @property
    def name(self) -> str:  # type: ignore[override]
        return repr(self.family)

    @property
    def identity(self) -> Hashable:
        return self.keys

    def _terms(self, x: Any) -> Array:
        present = ~np.isnan(x[:, 0])
        if not present.any():
            return np.empty((len(x), 0))
        found = np.asarray(self.family.statistics(x[present, 0]), np.float64)
        found = found[:, None] if found.ndim == 1 else found
        if found.ndim != 2 or len(found) != present.sum() or not np.isfinite(found).all():
            raise ValueError(
                f"{self.name}.statistics must give a row of finite numbers for each value of "
                f"column {self.keys[0]!r}."
            )
        terms = np.full((len(x), found.shape[1]), np.nan)
        terms[present] = found
        return terms

    def tally(self, block: Block, k: int, layout: Any) -> Moments:
        terms = replace(block, X=self._terms(block.X))
        return super().tally(terms, k, layout) if terms.n_columns else Moments.empty(k, 0)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        origins = origins if origins.size else np.zeros((1, 1))  # the kernel needs a column
        terms = self._terms(X)
        terms = terms if terms.size else np.full((len(terms), origins.shape[1]), np.nan)
        return super().accumulators(kernels, terms, k, origins)

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        if not origins.size:
            return Collected(Moments.empty(len(weight), 0), origins)
        return super().collect(weight, totals, origins)

    def relaid(self, old: Self | None, statistics: Any, k: int) -> Moments:
        return Moments.empty(k, 0) if old is None else statistics

    def merge(self, first: Moments, second: Moments) -> Moments:
        if first.weight.size and second.weight.size:
            return first + second
        return first if first.weight.size else second

    def matches(self, statistics: Any) -> bool:
        return isinstance(statistics, Moments)

    @derived
    def estimates(self) -> list[Mapping[str, float]]:
        """By component."""
        seen = self.overall.weight.any()
        return [self.family.estimate(means.copy()) for means in self.means] if seen else []

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.GivenScores(len(self.statistics.weight))]

    def inputs(self, X: Any) -> Array:
        scores = np.zeros((len(X), len(self.statistics.weight)), order="F")
        present = ~np.isnan(X[:, 0])
        values = X[present, 0]
        for component, parameters in enumerate(self.estimates if len(values) else ()):
            found = np.asarray(self.family.log_density(values, **parameters), np.float64)
            if found.shape != values.shape or not (found < np.inf).all():
                raise ValueError(
                    f"{self.name}.log_density must give a number or -inf for each value of "
                    f"column {self.keys[0]!r}, but did not with the parameters {parameters}."
                )
            scores[present, component] = found
        return scores

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        scores = self.inputs(values)[np.arange(len(values))[:, None], components]
        return np.where(np.isnan(values), np.nan, scores)

    @property
    def n_parameters(self) -> int:
        return sum(values.size for values in self.parameters(0).values())

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        values = np.full(len(components), np.nan)
        for component, parameters in enumerate(self.estimates):
            marks = components == component
            values[marks] = self.family.sample(int(marks.sum()), random, **parameters)
        return values[:, None]

    def parameters(self, at: int) -> dict[str, Array]:
        names = self.estimates[0] if self.estimates else ()
        return {name: np.array([each[name] for each in self.estimates]) for name in names}

    def figures(self, at: int) -> Iterator[tuple[str, Array]]:
        return iter(self.parameters(at).items())
