"""Define the base classes of the kinds of column.

A kind of column is a distribution that also owns its encoding, its checks and the merging of its
statistics. An instance is a *group*: all of a table's columns of that kind, encoded as one matrix.
A *cell* is one encoded value in that matrix, and `index` is a column's position within the group.
"""

from collections.abc import Hashable, Iterator
from math import isnan
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..._data.columns import Column
from ..._families.capabilities import (
    Explains,
    Extrapolates,
    LearnsByEM,
    LearnsFromLabels,
    Samples,
    Selectable,
)
from ..._families.categorical import LevelCounts
from ..._families.distribution import PENDING, Distribution
from ..._families.moments import ByMoments, Moments
from ..._record import AMOUNT, Record, derived, saved
from ..._text.term_counts import TermCounts
from ..._types import Array
from ..levels import Levels

# What rows are being encoded for. Predicting skips an unseen level. Anomaly detection, which is
# "detecting", counts it as evidence against the row.
Use = Literal["learning", "predicting", "detecting"]
GroupStatistics = Moments | LevelCounts | TermCounts

_PLAIN_NUMBER_TYPES = float, int, np.float64, np.int64
# A round bound within the range of float64. It rules out infinity, NaN and huge integers.
_PLAIN_NUMBER_LIMIT = 1e300


def as_plain_number(value: object) -> float | None:
    """Return a finite number of a common type as a float, and None for any other value."""
    if type(value) in _PLAIN_NUMBER_TYPES:
        number: float = value  # type: ignore[assignment]
        if -_PLAIN_NUMBER_LIMIT < number < _PLAIN_NUMBER_LIMIT:
            return float(number)
    return None


class Smoothing(Record):
    """The settings that turn a table's statistics into parameters.

    A classifier replaces a variance that is too small, but EM needs a floor under it. So only EM
    has `resolutions`: for each group, an array of the least step between each column's values.
    """

    # The pseudo-count of each level.
    alpha: float = saved("alpha", within=AMOUNT)
    # If given, it replaces `alpha` by this total, shared among a column's levels (an m-estimate).
    m: float | None = saved("m", within=AMOUNT)
    # The least variance, as a share of the column's overall variance.
    var_smoothing: float = saved("var_smoothing", within=AMOUNT)
    resolutions: tuple[Array, ...] | None = saved("resolutions", within=AMOUNT, default=None)
    # Whether unseen levels are modelled as one more level with a count of 0, and not skipped.
    unseen_is_evidence: bool = saved("unseen_is_evidence", default=False)
    # Whether a class that is constant in a column takes the least of the other classes' variances
    # and the overall one. Earlier models gave it the overall one.
    constant_takes_least: bool = saved("constant_takes_least", default=False)


class ColumnKind(
    Distribution,
    LearnsFromLabels[Any],
    LearnsByEM[Any, Any],
    Selectable,
    Extrapolates,
    Explains,
    Samples,
):
    """A group of columns of one kind, with one density and one accumulator.

    A schema holds *blank* groups, which know only their columns. `fitted` gives one its share of
    the table's statistics. A group is only a view of those, and is never saved.
    """

    columns: tuple[Levels, ...]
    smoothing: Smoothing = PENDING
    resolution: Array | None = None  # this group's array of `Smoothing.resolutions`
    statistics: Any = PENDING

    name: ClassVar[str]
    has_levels: ClassVar[bool] = False

    @derived
    def keys(self) -> tuple[Hashable, ...]:
        return tuple(column.key for column in self.columns)

    @derived
    def sources(self) -> tuple[Hashable, ...]:
        """Return the key of the table's column that each of the group's columns is read from."""
        return self.keys

    def fitted(
        self, smoothing: Smoothing, resolution: Array | None, statistics: GroupStatistics
    ) -> Self:
        """Return a copy of this blank group that has statistics.

        Unlike `replace`, this shares the derived attributes. That is safe because a blank group
        derives only what follows from its columns.
        """
        group = object.__new__(type(self))
        vars(group).update(
            vars(self), smoothing=smoothing, resolution=resolution, statistics=statistics
        )
        return group

    @property
    def identity(self) -> Hashable:
        """Return the key that matches this group with its counterpart in another schema."""
        return self.name

    # Encoding.

    @property
    def dtype(self) -> type:
        """Return the dtype of the group's matrix."""
        return np.float64

    @derived
    def missing_cells(self) -> Array:
        """Return, for each column, the cell that stands for a missing value."""
        return np.full(len(self.columns), np.nan)

    def encode(self, index: int, column: Column, out: Array, use: Use) -> str | None:
        """Write a column's cells to `out`, and return the text of a warning, if one is due.

        Values that this kind cannot take raise an error.
        """
        raise NotImplementedError

    def plain_cell(self, index: int, value: object) -> float | None:
        """Return the cell for one value, or None if the value needs the checks of `encode`."""
        return None

    def is_usable(self, index: int, cell: Any) -> bool:
        """Return whether a cell is neither a missing value nor an unseen level."""
        return not isnan(cell)

    def decode(self, index: int, cell: float) -> object:
        """Return the value of a cell, as the user would write it."""
        return float(cell)

    def describe(self, index: int, cell: float, column: Column) -> str:
        """Return the text that follows a column's name in the explanation of one row.

        `column` holds that row's value as it was given, and the value is not missing.
        """
        return f"= {self.decode(index, cell):.7g}"

    # Statistics.

    def realigned(
        self, old: Self | None, statistics: GroupStatistics | None, k: int
    ) -> GroupStatistics:
        """Return the statistics of the group `old`, laid out for this group's columns and levels.

        This group must have all the columns and levels of `old`. The others get zeros, as all do if
        `old` is None. There are `k` components.
        """
        raise NotImplementedError

    def merge(self, first: Any, second: Any) -> GroupStatistics:
        """Add two sets of statistics that are both laid out for this group."""
        return first + second

    def matches(self, statistics: GroupStatistics) -> bool:
        """Return whether loaded statistics have the type and the shape that this group needs."""
        raise NotImplementedError

    # Density and parameters.

    def log_base(self, x: Array) -> Array | None:
        """Return, by row and column, any part of the log-density that all components share."""
        return None

    def parameters(self, index: int) -> dict[str, Array]:
        """Return one column's parameters by name. Estimates have a row for each component."""
        raise NotImplementedError

    def summary_rows(self, index: int) -> Iterator[tuple[str, Array]]:
        """Yield one column's rows of a summary: a label, and a number for each component."""
        return ((name.replace("_", " "), values) for name, values in self.parameters(index).items())


class NumberKind(ColumnKind, ByMoments):
    """A group of numeric columns, whose statistics are `Moments`."""

    # What the values must be, in the words of an error message.
    requirement: ClassVar[str] = "finite numbers"

    def is_invalid(self, values: Array) -> Array:
        """Mark the values that do not meet the `requirement`. NaN is valid, as a missing value."""
        return np.isinf(values)

    def encode(self, index: int, column: Column, out: Array, use: Use) -> None:
        out[:] = column.numbers()
        is_invalid = self.is_invalid(out)
        if is_invalid.any():
            value = out[is_invalid.argmax()]
            shown = "infinity" if np.isinf(value) else value
            raise ValueError(
                f"Column {self.keys[index]!r} contains {shown}, "
                f"but a {self.name} column takes {self.requirement}."
            )

    def realigned(self, old: Self | None, statistics: GroupStatistics | None, k: int) -> Moments:
        tables = np.zeros((3, k, len(self.keys)))
        if old is not None:
            assert isinstance(statistics, Moments)
            index_of = {key: index for index, key in enumerate(self.keys)}
            indices = [index_of[key] for key in old.keys]
            tables[:, :, indices] = statistics.weight, statistics.mean, statistics.squares
        weight, mean, squares = tables
        return Moments(weight, mean, squares)

    def matches(self, statistics: GroupStatistics) -> bool:
        return isinstance(statistics, Moments) and statistics.mean.shape[1] == len(self.keys)

    @derived
    def overall(self) -> Moments:
        """Return the moments of all the components together."""
        return self.statistics.pooled()

    @derived
    def used(self) -> Array:
        """Mark the columns that enter the density. One that is constant overall says nothing."""
        return self.overall.variance > 0

    @derived
    def means(self) -> Array:
        """Return each component's means, with the overall mean where it has had no value."""
        return np.where(self.statistics.weight > 0, self.statistics.mean, self.overall.mean)
