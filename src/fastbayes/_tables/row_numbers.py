"""Recognise a column that only numbers the rows.

Such a column says nothing about new rows. But in a file that was sorted by label, it predicts
every label. It holds distinct whole numbers, and either has a name such as "id", or is in order
and densely packed.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .._types import Array

# Fewer rows than this are too few to tell. It is a heuristic.
_MIN_ROWS = 20
# Distinct numbers are densely packed if measurements in so narrow a range would be expected to
# have more than this many ties. Among n uniform values in a range r, about n² / 2r pairs are tied.
_EXPECTED_TIES = 5
# This many values are tested first, because they rule out nearly all columns cheaply.
_FIRST_VALUES = 64
# Once the rows are shuffled, only the name tells row numbers from ranks.
_ROW_NUMBER_NAME = re.compile(
    r"(^|[\W_])(?i:id|idx|index|row_?(names?|num|number)|unnamed: \d+)$|[a-z]I[dD]$"
)


class Numbering(NamedTuple):
    """An outline of a column of distinct whole numbers. Those of a table's parts join, in order."""

    n_rows: int
    first: float
    last: float
    direction: int | None  # 1 if they rise, -1 if they fall, 0 if neither; and None for one row

    @staticmethod
    def of(values: Array) -> "Numbering | None":
        """Return the outline of the values, or None unless they are distinct whole numbers."""
        if not (_are_distinct_integers(values[:_FIRST_VALUES]) and _are_distinct_integers(values)):
            return None
        steps = np.diff(values)
        direction = int((steps > 0).all()) - int((steps < 0).all()) if len(steps) else None
        return Numbering(len(values), float(values[0]), float(values[-1]), direction)

    def followed_by(self, other: "Numbering") -> "Numbering":
        """Return the outline of this part and the next one together."""
        step = int(np.sign(other.first - self.last))
        direction = step if {self.direction, other.direction} <= {step, None} else 0
        return Numbering(self.n_rows + other.n_rows, self.first, other.last, direction)

    def numbers_the_rows(self, key: Hashable) -> bool:
        """Return whether the column, whose name is `key`, should be taken for row numbers."""
        if self.n_rows < _MIN_ROWS:
            return False
        is_dense = self.n_rows**2 > 2 * _EXPECTED_TIES * abs(self.last - self.first)
        has_telling_name = isinstance(key, str) and _ROW_NUMBER_NAME.search(key) is not None
        return has_telling_name or (bool(self.direction) and is_dense)


def _are_distinct_integers(values: Array) -> bool:
    are_whole = len(values) and np.isfinite(values).all() and (values == np.rint(values)).all()
    return bool(are_whole and np.diff(np.sort(values)).all())
