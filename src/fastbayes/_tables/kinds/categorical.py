"""Levels. Codes count a column's levels, then "unseen", then a gap."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._data.columns import Column
from ..._families.categorical import ByLevels, LevelCounts, check_cells
from ..._families.moments import ratio
from ..._kernels.encoding import recode
from ..._parallel import Block
from ..._record import derived
from ..._types import Array
from .kind import ColumnKind, Use


class CategoricalColumns(ColumnKind, ByLevels):
    name: ClassVar[str] = "categorical"
    has_levels: ClassVar[bool] = True

    @derived
    def sizes(self) -> Array:
        return np.array([len(column.values) for column in self.columns], np.int64)

    @derived
    def dtype(self) -> type:
        return np.uint8 if self.sizes.max() < 255 else np.int32

    @derived
    def gaps(self) -> Array:
        return self.sizes + 1

    def encode(self, at: int, column: Column, out: Array, use: Use) -> str | None:
        known = self.columns[at]
        codes, levels = known.read(column)
        code_of, unseen, gap = known.codes.get, len(known.values), len(known.values) + 1
        table = [gap if level is None else code_of(level, unseen) for level in levels]
        if use == "predicting" and unseen in table:
            for place, level in enumerate(levels):
                code = known.code_of_respelled(level) if table[place] == unseen else None
                table[place] = table[place] if code is None else code
        recode(codes, table, gap, out)
        if use == "learning" or unseen not in table:
            return None
        strangers = [level for level, code in zip(levels, table, strict=True) if code == unseen]
        slips = [(level, known.twin_of(level)) for level in strangers[:1000]]
        message = "Column {!r} holds the unseen level {!r}. Did you mean {!r}?"
        slip = next((message.format(known.key, *it) for it in slips if it[1] is not None), None)
        if slip or min(table) < unseen:
            return slip
        # One row may well have a new level, and a detector is there to find a batch of them.
        is_text = {isinstance(level, str) for level in known.values[:1] + known.values[-1:]}
        if isinstance(strangers[0], str) in is_text and (
            (out == unseen).sum() == 1 or use == "judging"
        ):
            return None
        return (
            f"Column {known.key!r} has no level that was seen in fitting, such as "
            f"{known.values[:3]!r:.100}. Check that it is prepared as it was then."
        )

    def decode(self, at: int, cell: float) -> Any:
        return self.columns[at].values[int(cell)]

    def plain_cell(self, at: int, value: Any) -> int | None:
        return self.columns[at].codes.get(value) if type(value) in (str, int, bool) else None

    def describe(self, at: int, cell: float, column: Column) -> str:
        return f"= {self.decode(at, cell)}"

    def tally(self, block: Block, k: int, layout: Any) -> LevelCounts:
        return LevelCounts.with_sizes(block, k, self.sizes)

    def relaid(self, old: Self | None, statistics: Any, k: int) -> LevelCounts:
        sizes = self.sizes
        check_cells(self.keys, sizes, k)
        counts, starts = np.zeros((k, sizes.sum())), (np.cumsum(sizes) - sizes).tolist()
        new = {it.key: (start, it.codes) for it, start in zip(self.columns, starts, strict=True)}
        if old is not None:
            lines = [new[it.key][0] + new[it.key][1][v] for it in old.columns for v in it.values]
            counts[:, lines] = statistics.counts
        return LevelCounts(sizes, counts)

    def matches(self, statistics: Any) -> bool:
        return isinstance(statistics, LevelCounts) and np.array_equal(statistics.sizes, self.sizes)

    @derived
    def modelled(self) -> LevelCounts:
        own, sizes = self.statistics, self.statistics.sizes + self.smoothing.unseen_is_evidence
        return LevelCounts(sizes, own.widened(sizes)) if self.smoothing.unseen_is_evidence else own

    @property
    def alpha(self) -> Array | float:
        m = self.smoothing.m
        return self.smoothing.alpha if m is None else m / np.maximum(self.statistics.sizes, 1)

    def _column_totals(self, table: Array) -> Array:
        """For each component and level, the sum over all the levels of that column."""
        has_levels = self.sizes > 0
        totals = np.add.reduceat(table, self.statistics.starts[has_levels], axis=1)
        return np.repeat(totals, self.sizes[has_levels], axis=1)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """The roots of the levels' shares. Unlike logarithms they stay finite at 0, where many
        optima lie, and a row has the same information on each."""
        counts = self.statistics.counts
        roots = np.sqrt(ratio(counts, self._column_totals(counts)))
        return roots, np.broadcast_to(2 * np.sqrt(prior)[:, None], roots.shape)

    def moved(self, values: Array, prior: Array) -> Self:
        counts = self.statistics.counts
        squares = np.square(values).reshape(counts.shape)
        shares = ratio(squares, self._column_totals(squares))
        moved = LevelCounts(self.sizes, shares * self._column_totals(counts))
        return replace(self, statistics=moved)

    @property
    def n_parameters(self) -> int:
        return len(self.statistics.counts) * int(np.maximum(self.sizes - 1, 0).sum())

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        rows = np.full((len(components), len(self.columns)), None)
        for at in np.flatnonzero(self.sizes).tolist():
            rows[:, at] = self.parameters(at)["levels"][self.draw_codes(at, components, random)]
        return rows

    def draw_codes(self, at: int, components: Array, random: np.random.RandomState) -> Array:
        codes = np.empty(len(components), np.intp)
        for component, shares in enumerate(self.probabilities(at)):
            marks = components == component
            codes[marks] = random.choice(len(shares), marks.sum(), p=shares / shares.sum())
        return codes

    def probabilities(self, at: int) -> Array:
        start = self.modelled.starts[at]
        return np.exp(self.log_probabilities[:, start : start + self.sizes[at]])

    def parameters(self, at: int) -> dict[str, Array]:
        levels = np.fromiter(self.columns[at].values, object, self.sizes[at])
        return {"levels": levels, "probabilities": self.probabilities(at)}

    def figures(self, at: int) -> Iterator[tuple[str, Array]]:
        levels, table = self.parameters(at).values()
        return ((f"P({level})", shares) for level, shares in zip(levels, table.T, strict=True))
