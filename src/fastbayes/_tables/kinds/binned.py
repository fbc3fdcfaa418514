"""Numbers, moments or durations, as the levels of their bins."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ..._data.columns import NUMBERS, Column
from ..._kernels.binning import bin_numbers
from ..._types import Array
from ..bins import Bins, infinity_in
from .categorical import CategoricalColumns
from .kind import Use, is_plain_number


class BinnedColumns(CategoricalColumns):
    columns: tuple[Bins, ...]  # type: ignore[assignment]

    name: ClassVar[str] = "binned"

    def encode(self, at: int, column: Column, out: Array, use: Use) -> None:
        bins = self.columns[at]
        if column.scale != bins.scale and any(it is not None for it in column.levels()[1]):
            raise ValueError(
                f"Column {bins.key!r} was fitted on {bins.scale}, but does not hold those now. "
                "Give it the type that it had in fitting."
            )
        if not bin_numbers(column.quantities(), bins.edges, len(bins.lows) + 1, out):
            raise infinity_in(bins.key)

    def plain_cell(self, at: int, value: Any) -> int | None:
        bins = self.columns[at]
        is_plain = bins.scale == NUMBERS and is_plain_number(value)
        return bisect_left(bins.edge_list, float(value)) if is_plain else None

    def decode(self, at: int, cell: float) -> Any:
        return self.columns[at].as_given(float(self.columns[at].middles[int(cell)]))

    def describe(self, at: int, cell: float, column: Column) -> str:
        text = self.columns[at].text(int(cell), int(cell), float(column.quantities()[0]))
        return text if " to " in text else f"= {text}"

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        """One end of a bin or the other, as those are values that the column really had."""
        rows = np.empty((len(components), len(self.columns)), object)
        for at, bins in enumerate(self.columns):
            codes = self.draw_codes(at, components, random)
            values = np.where(random.rand(len(codes)) < 0.5, bins.lows[codes], bins.highs[codes])
            rows[:, at] = values if bins.scale == NUMBERS else list(map(bins.as_given, values))
        return rows

    def parameters(self, at: int) -> dict[str, Array]:
        return {"edges": self.columns[at].edges, "probabilities": self.probabilities(at)}

    def figures(self, at: int) -> Iterator[tuple[str, Array]]:
        lines = enumerate(self.probabilities(at).T)
        return ((f"P({self.columns[at].text(code, code)})", shares) for code, shares in lines)
