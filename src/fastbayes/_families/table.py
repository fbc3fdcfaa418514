"""A table's columns as a list of families, independent given the component."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.schema import Schema
from .._data.table_encoding import Parts
from .._display import Display
from .._kernels import Kernels
from .._record import derived, saved
from .._types import Array, Rows
from .column_groups import GROUP_TYPES, ColumnGroup, CustomColumn, Smoothing
from .model import Components
from .table_statistics import TableStatistics

if TYPE_CHECKING:
    from .._kernels.vector import Density, Scorer

_MOST_LEVELS_SHOWN = 50


class TableComponents(Components):
    statistics: TableStatistics = saved()
    smoothing: Smoothing = saved()

    @property
    def schema(self) -> Schema:
        return self.statistics.schema

    @property
    def operations(self) -> float:
        return 4

    @derived
    def groups(self) -> list[ColumnGroup]:
        return [
            GROUP_TYPES.get(group.kind, CustomColumn)(group, self.schema, part, self.smoothing)
            for group, part in zip(self.schema.groups, self.statistics.parts, strict=True)
        ]

    @property
    def n_parameters(self) -> int:
        return self.statistics.n_components * sum(group.n_parameters for group in self.groups)

    def with_matrices(self, rows: Rows) -> Iterable[tuple[ColumnGroup, Array]]:
        assert isinstance(rows, Parts)
        return zip(self.groups, rows.matrices, strict=True)

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        densities = [group.density() for group in self.groups]
        return densities or [kernels.GivenScores(self.statistics.n_components)]

    def inputs(self, rows: Rows) -> tuple[Array, ...]:
        """What each of the densities reads."""
        inputs = tuple(group.density_input(x) for group, x in self.with_matrices(rows))
        return inputs or (np.zeros((rows.shape[0], self.statistics.n_components)),)

    def write(self, scorer: "Scorer", output: str, rows: Rows, out: Array) -> int:
        n_impossible = scorer.evaluate(self.inputs(rows), output, out)
        if output in ("joint", "log_density"):
            out.T[...] += self.log_base(rows)
        return n_impossible

    def log_base(self, rows: Rows) -> Array | float:
        """The part of each row's log-density that the densities leave out."""
        bases = (group.log_base(x) for group, x in self.with_matrices(rows))
        return sum((np.nansum(base, axis=1) for base in bases if base is not None), 0.0)

    def terms_by_column(self, row: Rows) -> dict[Hashable, Array]:
        """Each modelled column's share of every component's density, in the table's order."""
        terms = {
            key: column
            for group, x in self.with_matrices(row)
            for key, column in zip(group.keys, group.log_terms(x[0]).T, strict=True)
        }
        gap = np.full(self.statistics.n_components, np.nan)
        kinds = self.schema.kind_of.items()
        return {key: terms.get(key, gap) for key, kind in kinds if kind != "ignore"}

    def summary(self, title: str, names: list[Any], share: str, prior: Array) -> Display:
        shown: dict[Hashable, list[list[Any]]] = {key: [] for key in self.schema.keys}
        for group in self.groups:
            for key, what, values in group.describe():
                shown[key].append([what, *values.tolist()])
        lines, blanks = (
            [["column", "", *map(str, names)], ["", share, *prior.tolist()]],
            [""] * len(names),
        )
        for key, figures in shown.items():
            if (n_more := len(figures) - _MOST_LEVELS_SHOWN) > 0:
                figures.sort(key=lambda line: -max(line[1:]))
                figures[_MOST_LEVELS_SHOWN:] = [[f"and {n_more} rarer levels", *blanks]]
            for at, line in enumerate(figures or [["not used", *blanks]]):
                lines.append(["" if at else str(key), *line])
        return Display.of(title, lines, n_labels=2)
