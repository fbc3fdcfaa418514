"""A fitted scorecard: a table for each term, whose values add up to the classes' scores."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._families.distribution import Distribution
from .._kernels import Density, Kernels, Scorer
from .._kernels.binning import Placer
from .._record import AMOUNT, Record, derived, saved
from .._tables.encoding import Parts
from .._tables.schema import Schema
from .._types import Array, Rows
from .axes import Axis
from .cells import Grid, width_for


class Placing(Record):
    """From a table's codes to a matrix with a column of bins for each axis."""

    schema: Schema = saved()
    axes: tuple[Axis, ...] = saved("axes", own="bc")

    def is_sound(self) -> Any:
        has_codes = all(group.has_levels for group in self.schema.groups)
        n_codes = self.schema.n_codes
        return has_codes and all(len(it.places) == n_codes[it.column] + 2 for it in self.axes)

    @derived
    def keys(self) -> list[Hashable]:
        return [self.schema.keys[axis.column] for axis in self.axes]

    @derived
    def sizes(self) -> Array:
        return np.array([len(axis.shares) for axis in self.axes], np.int64)

    @derived
    def _placer(self) -> Placer:
        groups = enumerate(self.schema.groups)
        sources = {key: (at, j) for at, group in groups for j, key in enumerate(group.keys)}
        return Placer([sources[key] for key in self.keys], [axis.places for axis in self.axes])

    def __call__(self, X: Any) -> Array:
        return self._placer(X.matrices, X.shape[0])


class Term(NamedTuple):
    name: Hashable
    axes: tuple[int, ...]
    scores: Array  # by the bins of each axis, and then by class


class Scorecard(Distribution):
    """Its "log-density" is the sum of the terms."""

    placing: Placing = saved()
    n_classes: int = saved("n_components", "k")
    term_axes: Array = saved("term_axes", "t2", "i", within=AMOUNT)
    table: Array = saved("term_scores", "lv", within=(-1e6, 1e6))
    term_sizes: Array = saved("term_sizes", "t", within=AMOUNT)  # mean absolute scores

    def is_sound(self) -> Any:
        return not self.placing.axes or self.placing._placer

    @property
    def schema(self) -> Schema:
        return self.placing.schema

    @derived
    def grid(self) -> Grid:
        return Grid(self.placing.sizes, self.term_axes)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        if not len(self.term_axes):
            return [kernels.GivenScores(self.n_classes)]
        return [kernels.CellScores(self.grid.kernel, self.table, self.n_classes)]

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        bins = self.placing(X) if len(self.term_axes) else np.zeros((len(out), self.n_classes))
        return scorer.evaluate(bins, output, out)

    @property
    def operations(self) -> float:
        return 16 * (1 + len(self.term_axes)) / max(self.schema.count, 1)

    @derived
    def terms(self) -> list[Term]:
        tables, terms = self.grid.by_term(self.table) if len(self.term_axes) else [], []
        taken = set(self.schema.keys)
        for (first, second), table in zip(self.term_axes.tolist(), tables, strict=True):
            if width_for(self.n_classes) < self.n_classes:
                table = np.concatenate([np.zeros_like(table), table], axis=2)
            if first == second:
                terms.append(Term(self.placing.keys[first], (first,), table[0]))
            else:
                name = f"{self.placing.keys[first]} × {self.placing.keys[second]}"
                while name in taken:
                    name += "'"
                taken.add(name)
                terms.append(Term(name, (first, second), table))
        return terms

    @property
    def strongest_terms(self) -> list[Term]:
        return [self.terms[at] for at in np.argsort(-self.term_sizes, kind="stable")]

    @derived
    def pairs(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The columns of each term that has two."""
        keys = self.placing.keys
        return {it.name: tuple(keys[at] for at in it.axes) for it in self.terms if it.axes[1:]}

    def complete_columns(self, total_weight: float) -> list[Hashable]:
        """Those with a term that had no gap in fitting."""
        pairs = zip(self.placing.keys, self.placing.axes, strict=True)
        return list(dict.fromkeys(key for key, axis in pairs if not axis.has_missing))

    def known(self, axis: int) -> Any:
        """Its column's levels or bins."""
        return self.schema.coding[self.placing.keys[axis]]

    def terms_by_name(self, X: Parts, components: Array) -> Iterator[tuple[Hashable, Array]]:
        """Each term's score for the rows' components. NaN where it is skipped."""
        bins = self.placing(X).T if self.terms else np.empty(0)
        for name, axes, scores in self.terms:
            is_skipped = np.any([bins[at] == self.placing.sizes[at] - 1 for at in axes], axis=0)
            yield name, np.where(is_skipped, np.nan, scores[*bins[list(axes)], components])

    @derived
    def importances(self) -> Array:
        """Each column's share of the terms' sizes. A pair gives half to either."""
        columns = np.array([axis.column for axis in self.placing.axes], np.intp)[self.term_axes]
        totals = np.bincount(columns.ravel(), np.repeat(self.term_sizes, 2), self.schema.count)
        return totals / (totals.sum() or 1.0)
