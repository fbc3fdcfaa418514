"""Aspects: further categorical readings of a binned column, whose bins cannot show them.

A timestamp has an hour and a weekday. A whole number may be a code, such as a postcode, so that
each value has an effect of its own.
"""

from collections.abc import Hashable
from typing import Literal

import numpy as np

from .._data.columns import Level
from .._record import Record, derived, saved
from .._types import Array

AspectName = Literal["hour", "weekday", "value"]

HOURS = tuple(range(24))
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
# For each cycle: the seconds in one step, and the step in which the Unix epoch fell.
CYCLES = {"hour": (3600, 0), "weekday": (86400, WEEKDAYS.index("Thursday"))}


class Aspect(Record):
    """One reading of the column `source`. `values` and `codes` let it stand in for `Levels`."""

    key: Hashable = saved("name")  # such as "when (hour)"
    source: Hashable = saved("column")
    name: str = saved("aspect")
    values: tuple[Level, ...] = saved("levels")

    def is_sound(self) -> bool:
        if self.name == "value":
            return len(self.values) > 0 and bool((np.diff(self.numbers) > 0).all())
        return self.values == {"hour": HOURS, "weekday": WEEKDAYS}.get(self.name)

    @derived
    def codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.values)}

    @derived
    def numbers(self) -> Array:
        """The levels of the aspect "value", as an array."""
        return np.array(self.values, np.float64)
