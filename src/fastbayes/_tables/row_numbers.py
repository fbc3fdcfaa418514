"""Recognise a column that only numbers the rows.

It says nothing of new rows. But in a file that was sorted by label, it predicts every label.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .._types import Array

_FEWEST_ROWS = 20
# Measurements in so narrow a range would be expected to have at least this many ties.
_EXPECTED_TIES = 5
# Once the rows are shuffled, only the name tells row numbers from ranks.
_NAME = re.compile(r"(^|[\W_])(?i:id|idx|index|row_?(names?|num|number)|unnamed: \d+)$|[a-z]I[dD]$")


class Numbering(NamedTuple):
    """A run of distinct whole numbers. The runs of a table's parts add up, in order."""

    n_rows: int
    first: float
    last: float
    direction: int | None  # 1 if they rise, -1 if they fall, 0 if neither; and None for one row

    @staticmethod
    def of(values: Array) -> "Numbering | None":
        """None unless the values are such a run."""
        for some in values[:64], values:  # the first few rule nearly all columns out
            is_whole = len(some) and np.isfinite(some).all() and (some == np.rint(some)).all()
            if not (is_whole and np.diff(np.sort(some)).all()):
                return None
        steps = np.diff(values)
        direction = int((steps > 0).all()) - int((steps < 0).all()) if len(steps) else None
        return Numbering(len(values), float(values[0]), float(values[-1]), direction)

    def followed_by(self, other: "Numbering") -> "Numbering":
        step = int(np.sign(other.first - self.last))
        direction = step if {self.direction, other.direction} <= {step, None} else 0
        return Numbering(self.n_rows + other.n_rows, self.first, other.last, direction)

    def numbers_the_rows(self, key: Hashable) -> bool:
        if self.n_rows < _FEWEST_ROWS:
            return False
        is_dense = self.n_rows**2 > 2 * _EXPECTED_TIES * abs(self.last - self.first)
        is_named_so = isinstance(key, str) and _NAME.search(key) is not None
        return is_named_so or (bool(self.direction) and is_dense)
