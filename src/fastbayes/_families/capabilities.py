"""Mixins for the things that only some families can do.

A `Distribution` scores rows. A family lists a mixin after `Distribution` among its bases for each
further thing that it can do, in this order:

- `LearnsFromLabels`: be fitted in one pass over labelled rows, as naive Bayes is.
- `LearnsByEM`: sum its sufficient statistics under posteriors, for EM.
- `Selectable`: be compared with other fits, as by BIC.
- `Extrapolates`: have EM's steps lengthened.
- `Explains`: split a log-density into a term for each column.
- `Samples`: draw random rows.

Throughout, k is the number of components. The mixins have no fields.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from .._kernels import Accumulator, Kernels
from .._parallel import Block, Source, row_cost
from .._types import Array, Rows, Shaped, is_sparse

Statistics = TypeVar("Statistics")  # a family's sufficient statistics
Origins = TypeVar("Origins")  # the points that a family's sums are taken about, or None

Accumulators = list[tuple[Accumulator, Rows]]  # each accumulator, with the values that it sums
Totals = list[tuple[Array, ...]]  # each accumulator's sums, which add up over blocks


class Collected(NamedTuple):
    """An E-step's sufficient statistics, and how well the origins of its sums were placed."""

    statistics: Any
    means: Any = None  # the best origins, should the sums have to be taken again
    reach: float = 0  # the largest squared distance from an origin to its mean, in variances


class _Learns(Generic[Statistics]):
    """The step that both ways of learning end with."""

    def estimate(self, weight: Array, statistics: Statistics) -> Self:
        """Return the distribution fitted to these statistics. `weight` is each component's.

        By default the statistics are only stored, as most families derive their parameters lazily.
        """
        return replace(self, statistics=statistics)  # type: ignore[type-var]


class LearnsFromLabels(_Learns[Statistics]):
    """A family that can be fitted in one pass over labelled rows."""

    def tally(self, block: Block, k: int, layout: Any) -> Statistics:
        """Return the statistics of a block's rows by label. Those of several blocks add up.

        `layout` is the reader's account of the columns, levels or terms.
        """
        raise NotImplementedError

    def after(self, statistics: Statistics) -> Self:
        """Return the family that should tally a batch which will be added to `statistics`."""
        return self

    def less(
        self, statistics: Statistics, taken: Statistics, weight: Array, largest_taken: float
    ) -> Statistics:
        """Return `statistics` without `taken`, the statistics of rows that are being unlearned.

        `weight` is what each component has left, and `largest_taken` is as for `subtracted`.
        Only families whose statistics are counts implement this.
        """
        raise NotImplementedError


class LearnsByEM(_Learns[Statistics], Generic[Statistics, Origins]):
    """A family whose statistics can be summed under posteriors, in an E-step.

    For each block of rows, the E-step calls `pieces`, `accumulators` and `totals`. It adds up the
    blocks' totals, and `collect` turns them into statistics. Only `accumulators` and `collect`
    have no default.
    """

    # The error message for a row that no component can explain, if overflow is not the only cause.
    impossible_row_message: ClassVar[str] = ""

    if TYPE_CHECKING:  # `Distribution` provides it

        @property
        def operations(self) -> float: ...

    def surveyed(self, source: Source) -> Self:
        """Return the family, prepared to accumulate rows that its statistics have not seen."""
        return self

    @property
    def origins(self) -> Origins:
        """The points that sums are taken about so that they do not cancel, or by default None."""
        return cast(Origins, None)

    def pieces(self, block: Block) -> "list[tuple[Block, LearnsByEM[Any, Origins]]]":
        """Split a block into one or two groups of rows, each with the distribution to use on it."""
        return [(block, self)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Origins) -> Accumulators:
        """Return empty accumulators for the rows X, each with the values that it should sum."""
        raise NotImplementedError

    def totals(self, accumulators: list[Accumulator], weight: Array, origins: Origins) -> Totals:
        """Return the sums of filled accumulators. `weight` is each component's in their rows."""
        return [accumulator.totals() for accumulator in accumulators]

    def collect(self, weight: Array, totals: Totals, origins: Origins) -> Collected:
        """Turn the totals of all the rows into sufficient statistics."""
        raise NotImplementedError

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        """Return the cost of a row in an E-step, and the number of values in a block's totals."""
        # A sparse row's entries each miss the cache, which a merge of the tables does not.
        cost = 48 * row_cost(X, k) if is_sparse(X) else 2 * row_cost(X, k, self.operations)
        return cost, 2 * k * X.shape[1]


class Selectable:
    """A family whose fits can be compared, and checked for degenerate components."""

    @property
    def n_parameters(self) -> int:
        """The number of free parameters in all the components together."""
        raise NotImplementedError

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Return a mask of the components that fit too few rows too well to be trusted."""
        return np.zeros(len(prior), bool)

    def rounding_gain(self, prior: Array) -> float:
        """Return the part of the mean log-likelihood that is due only to rounded values."""
        return 0.0

    def widened(self, marks: Array, prior: Array) -> Self:
        """Add the mean spread of the unmarked components to that of each marked one."""
        return self


class Extrapolates:
    """A family whose parameters can be written as a vector, so that EM can take longer steps."""

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the parameters as one array, and a scale for each.

        A scale is the square root of the information that a row has about the parameter, so scaled
        distances are free of units.
        """
        raise NotImplementedError

    def moved(self, values: Array, prior: Array) -> Self:
        """Return the distribution at other coordinates, or raise `CollapseError` if none is."""
        raise NotImplementedError


class Explains:
    """A family whose log-density is a sum of terms, one for each column."""

    zeros_say_nothing: ClassVar[bool] = False  # whether the term of a 0 is always 0

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        """Return each value's term, or NaN where it is skipped. The three arrays broadcast."""
        raise NotImplementedError

    def listed(self, row: Array) -> Array:
        """Return a mask of the row's columns that an explanation names one by one."""
        return np.ones(len(row), bool)

    def log_rest(self, listed: Array) -> Array | None:
        """Return each component's total term for the columns whose indices are not in `listed`.

        Returns None if those columns add nothing.
        """
        return None


class Samples:
    """A family that can draw random rows."""

    def draw(self, components: Array, random: np.random.RandomState) -> Any:
        """Draw one row from each listed component, as a matrix or a table's dict of columns."""
        raise NotImplementedError
