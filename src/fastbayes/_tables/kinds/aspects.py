"""Encode the aspects of binned columns as one more group of categorical columns."""

from collections.abc import Hashable
from typing import ClassVar

import numpy as np

from ..._data.columns import Column
from ..._kernels.binning import bin_numbers
from ..._record import derived
from ..._types import Array
from ..aspects import CYCLES, Aspect
from .categorical import CategoricalColumns
from .kind import Use, as_plain_number


class AspectColumns(CategoricalColumns):
    """A group of aspects. Their columns are binned too, which is where the values are checked."""

    columns: tuple[Aspect, ...]  # type: ignore[assignment]

    name: ClassVar[str] = "aspects"

    @derived
    def sources(self) -> tuple[Hashable, ...]:
        return tuple(aspect.source for aspect in self.columns)

    def encode(self, index: int, column: Column, out: Array, use: Use) -> None:
        aspect = self.columns[index]
        size = len(aspect.values)
        quantities = column.quantities()
        if aspect.name == "value":
            bin_numbers(quantities, aspect.numbers[:-1], 0, out)
            out[aspect.numbers.take(out) != quantities] = size
        else:
            seconds, first = CYCLES[aspect.name]
            steps = np.floor(np.where(np.isfinite(quantities), quantities, 0) / seconds)
            out[:] = (steps + first) % size
        out[np.isnan(quantities)] = size + 1

    def plain_cell(self, index: int, value: object) -> int | None:
        aspect = self.columns[index]
        number = as_plain_number(value) if aspect.name == "value" else None
        return None if number is None else aspect.codes.get(number, len(aspect.values))
