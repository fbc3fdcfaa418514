"""Model columns of levels by categorical distributions.

In a column of n levels, the codes 0 to n - 1 are the levels. Code n is any level that was not seen
in fitting, and code n + 1 is a missing value.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from ..._data.columns import Column, Level
from ..._families.categorical import ByLevels, LevelCounts, check_cells
from ..._families.moments import ratio
from ..._kernels.encoding import recode
from ..._parallel import Block
from ..._record import derived
from ..._types import Array
from ..levels import Levels
from .kind import ColumnKind, GroupStatistics, Use

# Only this many unseen levels are checked for misspellings, which bounds the time of the check.
_MAX_SPELLING_CHECKS = 1000


class CategoricalColumns(ColumnKind, ByLevels):
    """A group of columns with a probability for each component and level."""

    name: ClassVar[str] = "categorical"
    has_levels: ClassVar[bool] = True

    @derived
    def sizes(self) -> Array:
        """Return the number of levels in each column."""
        return np.array([len(column.values) for column in self.columns], np.int64)

    @derived
    def dtype(self) -> type:
        """Return uint8 if it can hold the largest code, which is size + 1, and otherwise int32."""
        return np.uint8 if self.sizes.max() < 255 else np.int32

    @derived
    def missing_cells(self) -> Array:
        return self.sizes + 1

    def encode(self, index: int, column: Column, out: Array, use: Use) -> str | None:
        known = self.columns[index]
        unseen_code = len(known.values)
        missing_code = unseen_code + 1

        # The column numbers its own distinct levels. `model_codes` translates those numbers.
        column_codes, levels = known.read(column)
        code_of = known.codes.get
        model_codes = [
            missing_code if level is None else code_of(level, unseen_code) for level in levels
        ]
        if use == "predicting" and unseen_code in model_codes:
            for position, level in enumerate(levels):
                if model_codes[position] == unseen_code:
                    respelled_code = known.code_of_respelled(level)
                    if respelled_code is not None:
                        model_codes[position] = respelled_code
        recode(column_codes, model_codes, missing_code, out)
        if use == "learning" or unseen_code not in model_codes:
            return None

        unseen = [
            level for level, code in zip(levels, model_codes, strict=True) if code == unseen_code
        ]
        warning = _misspelling_warning(known, unseen)
        has_known_level = min(model_codes) < unseen_code
        if warning or has_known_level:
            return warning
        return _all_unseen_warning(known, unseen, out, use)

    def is_usable(self, index: int, cell: int) -> bool:
        return bool(cell < self.sizes[index])

    def decode(self, index: int, cell: float) -> object:
        return self.columns[index].values[int(cell)]

    def plain_cell(self, index: int, value: object) -> int | None:
        return self.columns[index].codes.get(value) if type(value) in (str, int, bool) else None

    def describe(self, index: int, cell: float, column: Column) -> str:
        return f"= {self.decode(index, cell)}"

    def tally(self, block: Block, k: int, layout: object) -> LevelCounts:
        return LevelCounts.with_sizes(block, k, self.sizes)

    def realigned(
        self, old: Self | None, statistics: GroupStatistics | None, k: int
    ) -> LevelCounts:
        sizes = self.sizes
        check_cells(self.keys, sizes, k)
        counts = np.zeros((k, sizes.sum()))
        if old is not None:
            assert isinstance(statistics, LevelCounts)
            starts = (np.cumsum(sizes) - sizes).tolist()
            index_of = {key: index for index, key in enumerate(self.keys)}
            positions = []
            for old_column in old.columns:
                index = index_of[old_column.key]
                start = starts[index]
                codes = self.columns[index].codes
                positions += [start + codes[level] for level in old_column.values]
            counts[:, positions] = statistics.counts
        return LevelCounts(sizes, counts)

    def matches(self, statistics: GroupStatistics) -> bool:
        return isinstance(statistics, LevelCounts) and np.array_equal(statistics.sizes, self.sizes)

    @derived
    def modelled(self) -> LevelCounts:
        """Return the counts, with one more level in each column if unseen levels are evidence."""
        if not self.smoothing.unseen_is_evidence:
            return self.statistics
        sizes = self.statistics.sizes + 1
        return LevelCounts(sizes, self.statistics.widened(sizes))

    @property
    def alpha(self) -> Array | float:
        """Return the pseudo-count of a level. Under an m-estimate, each column has its own."""
        m = self.smoothing.m
        return self.smoothing.alpha if m is None else m / np.maximum(self.statistics.sizes, 1)

    def _column_totals(self, table: Array) -> Array:
        """Return, for each component and level, the sum over all the levels of that column."""
        has_levels = self.sizes > 0
        totals = np.add.reduceat(table, self.statistics.starts[has_levels], axis=1)
        return np.repeat(totals, self.sizes[has_levels], axis=1)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the square roots of the levels' shares, and the root of a row's information.

        Unlike logarithms, the roots stay finite at 0, where many optima lie. A row also has the
        same information on each of a component's roots.
        """
        counts = self.statistics.counts
        roots = np.sqrt(ratio(counts, self._column_totals(counts)))
        scales = np.broadcast_to(2 * np.sqrt(prior)[:, None], roots.shape)
        return roots, scales

    def moved(self, values: Array, prior: Array) -> Self:
        """Return a copy whose levels' shares are in proportion to the squares of `values`."""
        counts = self.statistics.counts
        squares = np.square(values).reshape(counts.shape)
        shares = ratio(squares, self._column_totals(squares))
        new_counts = shares * self._column_totals(counts)
        return replace(self, statistics=LevelCounts(self.sizes, new_counts))

    @property
    def n_parameters(self) -> int:
        return len(self.statistics.counts) * int(np.maximum(self.sizes - 1, 0).sum())

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        rows = np.full((len(components), len(self.columns)), None)
        for index in np.flatnonzero(self.sizes).tolist():
            codes = self.draw_codes(index, components, random)
            rows[:, index] = self._level_array(index)[codes]
        return rows

    def draw_codes(self, index: int, components: Array, random: np.random.RandomState) -> Array:
        """Draw a code of one column from each of the listed components."""
        codes = np.empty(len(components), np.intp)
        for component, shares in enumerate(self.probabilities(index)):
            is_member = components == component
            codes[is_member] = random.choice(len(shares), is_member.sum(), p=shares / shares.sum())
        return codes

    def probabilities(self, index: int) -> Array:
        """Return one column's smoothed probabilities, of shape (n_components, n_levels)."""
        start = self.modelled.starts[index]
        return np.exp(self.log_probabilities[:, start : start + self.sizes[index]])

    def _level_array(self, index: int) -> Array:
        return np.fromiter(self.columns[index].values, object, self.sizes[index])

    def parameters(self, index: int) -> dict[str, Array]:
        return {"levels": self._level_array(index), "probabilities": self.probabilities(index)}

    def summary_rows(self, index: int) -> Iterator[tuple[str, Array]]:
        levels = self.columns[index].values
        for level, probabilities in zip(levels, self.probabilities(index).T, strict=True):
            yield f"P({level})", probabilities


def _misspelling_warning(known: Levels, unseen: list[Level]) -> str | None:
    """Return a warning about the first unseen level that looks like a known one, or None."""
    checked = unseen[:_MAX_SPELLING_CHECKS]
    # Every level is looked up, because one that differs in type raises an error.
    lookalikes = [known.find_lookalike(level) for level in checked]
    for level, lookalike in zip(checked, lookalikes, strict=True):
        if lookalike is not None:
            message = "Column {!r} holds the unseen level {!r}. Did you mean {!r}?"
            return message.format(known.key, level, lookalike)
    return None


def _all_unseen_warning(known: Levels, unseen: list[Level], codes: Array, use: Use) -> str | None:
    """Return a warning about a column that has only unseen levels, unless that is plausible.

    One row may well have a new level, and a detector is there to find a batch of them. Even so,
    strings in place of numbers, or numbers in place of strings, always get the warning.
    """
    # Numbers are sorted before strings, so the two ends show which of those types are known.
    ends = known.values[:1] + known.values[-1:]
    has_known_type = isinstance(unseen[0], str) in {isinstance(level, str) for level in ends}
    unseen_code = len(known.values)
    if has_known_type and ((codes == unseen_code).sum() == 1 or use == "detecting"):
        return None
    return (
        f"Column {known.key!r} has no level that was seen in fitting, such as "
        f"{known.values[:3]!r:.100}. Check that it is prepared as it was then."
    )
