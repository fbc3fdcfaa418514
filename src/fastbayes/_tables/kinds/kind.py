"""A kind of column is one distribution, which also owns its encoding, its checks and merging."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..._data.columns import Column
from ..._families.distribution import PENDING, Distribution
from ..._families.moments import ByMoments, Moments
from ..._record import AMOUNT, Record, derived, saved
from ..._types import Array
from ..levels import Levels

# What rows are read for. Predicting skips an unseen level, and judging holds it against the row.
Use = Literal["learning", "predicting", "judging"]
_PLAIN_NUMBERS = float, int, np.float64, np.int64


def is_plain_number(value: Any) -> bool:
    return type(value) in _PLAIN_NUMBERS and -1e300 < value < 1e300


class Smoothing(Record):
    """A classifier replaces a variance that is too small, but EM needs a floor under it.

    For EM, `resolutions` has an array for each group: the least step between a column's values.
    """

    alpha: float = saved("alpha", within=AMOUNT)
    m: float | None = saved("m", within=AMOUNT)
    var_smoothing: float = saved("var_smoothing", within=AMOUNT)
    resolutions: tuple[Array, ...] | None = saved("resolutions", within=AMOUNT, default=None)
    unseen_is_evidence: bool = saved("unseen_is_evidence", default=False)
    # Of the classes' variances and the overall one. Earlier models gave it the overall one.
    constant_takes_least: bool = saved("constant_takes_least", default=False)


class ColumnKind(Distribution):
    """A group: all of a table's columns of one kind, as one matrix. It has one density, and one
    accumulator. It is a view of the table's statistics, and is never saved."""

    columns: tuple[Levels, ...]
    smoothing: Smoothing = PENDING
    resolution: Array | None = None
    statistics: Any = PENDING

    name: ClassVar[str]
    has_levels: ClassVar[bool] = False

    @derived
    def keys(self) -> tuple[Hashable, ...]:
        return tuple(column.key for column in self.columns)

    def fitted(self, smoothing: Smoothing, resolution: Array | None, part: Any) -> Self:
        """It shares what follows from the columns alone, which is all that a blank one derives."""
        group = object.__new__(type(self))
        vars(group).update(vars(self), smoothing=smoothing, resolution=resolution, statistics=part)
        return group

    @property
    def identity(self) -> Hashable:
        """The same for its counterpart in another schema."""
        return self.name

    @property
    def dtype(self) -> type:
        return np.float64

    @derived
    def gaps(self) -> Array:
        """A row of its matrix that has no value."""
        return np.full(len(self.columns), np.nan)

    def encode(self, at: int, column: Column, out: Array, use: Use) -> str | None:
        """Fill one column of the matrix, or refuse it. Returns any warning."""
        raise NotImplementedError

    def plain_cell(self, at: int, value: Any) -> float | None:
        """What `encode` makes of one value, where that needs no check and no warning."""
        return None

    def describe(self, at: int, cell: float, column: Column) -> str:
        """What follows the column's name, for one row that has a value."""
        return f"= {self.decode(at, cell):.7g}"

    def decode(self, at: int, cell: float) -> Any:
        """As the user would write it."""
        return float(cell)

    def relaid(self, old: Self | None, statistics: Any, k: int) -> Any:
        """Statistics for its own columns and levels, from any of a group that it covers."""
        raise NotImplementedError

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def matches(self, statistics: Any) -> bool:
        raise NotImplementedError

    def log_base(self, x: Array) -> Array | None:
        """By row and column, the part of the log-density that all components share."""
        return None

    def parameters(self, at: int) -> dict[str, Array]:
        """Those of one column, by name, with a line for each component."""
        raise NotImplementedError

    def figures(self, at: int) -> Iterator[tuple[str, Array]]:
        """The same for a summary: a label, and a number for each component."""
        return ((name.replace("_", " "), it) for name, it in self.parameters(at).items())


class NumberKind(ColumnKind, ByMoments):
    demand: ClassVar[str] = "finite numbers"

    def refuses(self, values: Array) -> Array:
        return np.isinf(values)

    def encode(self, at: int, column: Column, out: Array, use: Use) -> None:
        out[:] = column.numbers()
        if (bad := self.refuses(out)).any():
            value = out[bad.argmax()]
            raise ValueError(
                f"Column {self.keys[at]!r} contains {'infinity' if np.isinf(value) else value}, "
                f"but a {self.name} column takes {self.demand}."
            )

    def relaid(self, old: Self | None, statistics: Any, k: int) -> Moments:
        tables = np.zeros((3, k, len(self.keys)))
        if old is not None:
            places = {key: at for at, key in enumerate(self.keys)}
            own = statistics.weight, statistics.mean, statistics.squares
            tables[:, :, [places[key] for key in old.keys]] = own
        return Moments(*tables)

    def matches(self, statistics: Any) -> bool:
        return isinstance(statistics, Moments) and statistics.mean.shape[1] == len(self.keys)

    @derived
    def overall(self) -> Moments:
        return self.statistics.pooled()

    @derived
    def used(self) -> Array:
        """A column that is constant overall says nothing."""
        return self.overall.variance > 0

    @derived
    def means(self) -> Array:
        return np.where(self.statistics.weight > 0, self.statistics.mean, self.overall.mean)
