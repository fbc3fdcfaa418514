"""Model numbers, moments or durations as categorical columns whose levels are bins."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ..._data.columns import NUMBERS, Column
from ..._kernels.binning import bin_numbers
from ..._types import Array
from ..bins import Bins, infinity_error
from .categorical import CategoricalColumns
from .kind import Use, as_plain_number


class BinnedColumns(CategoricalColumns):
    """A group of binned columns. A cell is the number of a bin, and no value is ever unseen."""

    columns: tuple[Bins, ...]  # type: ignore[assignment]

    name: ClassVar[str] = "binned"

    def encode(self, index: int, column: Column, out: Array, use: Use) -> None:
        bins = self.columns[index]
        if column.scale != bins.scale:
            _, levels = column.levels()
            if any(level is not None for level in levels):
                raise ValueError(
                    f"Column {bins.key!r} was fitted on {bins.scale}, but does not hold those now. "
                    "Give it the type that it had in fitting."
                )
        missing_code = len(bins.lows) + 1
        is_finite = bin_numbers(column.quantities(), bins.edges, missing_code, out)
        if not (is_finite or bins.takes_infinity):
            raise infinity_error(bins.key)

    def plain_cell(self, index: int, value: object) -> int | None:
        bins = self.columns[index]
        number = as_plain_number(value) if bins.scale == NUMBERS else None
        return None if number is None else bisect_left(bins.edge_list, number)

    def decode(self, index: int, cell: float) -> object:
        """Return the middle of the bin, as the user would write it."""
        bins = self.columns[index]
        return bins.as_given(float(bins.middles[int(cell)]))

    def describe(self, index: int, cell: float, column: Column) -> str:
        """Return the range of the bin, widened to include the row's value."""
        code = int(cell)
        value = float(column.quantities()[0])
        text = self.columns[index].text(code, code, value)
        return text if " to " in text else f"= {text}"

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        """Draw a bin and then one of its ends, as those are values that the column really had."""
        rows = np.empty((len(components), len(self.columns)), object)
        for index, bins in enumerate(self.columns):
            codes = self.draw_codes(index, components, random)
            takes_low_end = random.rand(len(codes)) < 0.5
            values = np.where(takes_low_end, bins.lows[codes], bins.highs[codes])
            rows[:, index] = values if bins.scale == NUMBERS else list(map(bins.as_given, values))
        return rows

    def parameters(self, index: int) -> dict[str, Array]:
        return {"edges": self.columns[index].edges, "probabilities": self.probabilities(index)}

    def summary_rows(self, index: int) -> Iterator[tuple[str, Array]]:
        bins = self.columns[index]
        for code, probabilities in enumerate(self.probabilities(index).T):
            yield f"P({bins.text(code, code)})", probabilities
