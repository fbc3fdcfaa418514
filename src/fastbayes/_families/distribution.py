"""The one protocol of a family: accumulate, estimate, density, count parameters, and draw."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._kernels import Accumulator, Density, Kernels, Scorer
from .._parallel import Block, Source, row_cost
from .._record import Record, derived
from .._types import Array, Rows, Shaped, is_sparse

PENDING: Any = None  # in the fields that an estimate has yet to fill

Accumulators = list[tuple[Accumulator, Rows]]  # each with the values that it sums
Totals = list[tuple[Array, ...]]  # those of each accumulator. They add up over blocks.


class Collected(NamedTuple):
    statistics: Any
    means: Any = None  # the best origins for these sums
    reach: float = 0  # the largest squared distance from an origin to its mean, in variances


class Distribution(Record):
    """The parameters of some components, and the settings that estimate them."""

    adds_prior: ClassVar[bool] = True
    sparse_differs: ClassVar[bool] = False  # whether sparse rows need densities of their own
    zeros_say_nothing: ClassVar[bool] = False
    when_impossible: ClassVar[str] = ""  # why no component may explain a row, besides overflow

    # Accumulate: by label in one pass, or under posteriors.

    def tally(self, block: Block, k: int, layout: Any) -> Any:
        """The statistics of rows that have labels. Those of several blocks add up."""
        raise NotImplementedError

    def after(self, statistics: Any) -> Self:
        """Ready to tally a batch that will be added to these."""
        return self

    def less(self, statistics: Any, taken: Any, weight: Array, largest_taken: float) -> Any:
        """The statistics without those of some rows. `weight` is what each component has left,
        and `largest_taken` is as for `subtracted`."""
        raise NotImplementedError

    def surveyed(self, source: Source) -> Self:
        """Ready to accumulate rows that its statistics have not seen."""
        return self

    @property
    def origins(self) -> Any:
        """What sums are taken about, so that they do not cancel."""
        return None

    def pieces(self, block: Block) -> list[tuple[Block, "Distribution"]]:
        """The rows, and what stands for this distribution on them."""
        return [(block, self)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Any) -> Accumulators:
        raise NotImplementedError

    def totals(self, accumulators: list[Accumulator], weight: Array, origins: Any) -> Totals:
        return [accumulator.totals() for accumulator in accumulators]

    def collect(self, weight: Array, totals: Totals, origins: Any) -> Collected:
        raise NotImplementedError

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        """That of a row, and the size of a block's totals."""
        # A sparse row's entries each miss the cache, which a merge of the tables does not.
        cost = 48 * row_cost(X, k) if is_sparse(X) else 2 * row_cost(X, k, self.operations)
        return cost, 2 * k * X.shape[1]

    # Estimate.

    def estimate(self, weight: Array, statistics: Any) -> Self:
        """From each component's weight, and the statistics. Most derive all else from those."""
        return replace(self, statistics=statistics)  # type: ignore[call-arg]

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Marks the components that fit too few rows too well to be chosen."""
        return np.zeros(len(prior), bool)

    def unearned(self, prior: Array) -> float:
        """The part of a row's mean log-likelihood that comes only from rounded values."""
        return 0.0

    def widened(self, marks: Array, prior: Array) -> Self:
        """With the others' mean spread added to that of the marked components."""
        return self

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Its parameters in a row, for EM to extrapolate; and the root of the information that a
        row has on each, so that distances are free of units."""
        raise NotImplementedError

    def moved(self, values: Array, prior: Array) -> Self:
        """To other coordinates. It raises `CollapseError` if they make no distribution."""
        raise NotImplementedError

    # The density.

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        """The terms of the log-density, as the given kernels compute them."""
        raise NotImplementedError

    @derived
    def _densities(self) -> dict[tuple[Kernels, bool], list[Density]]:
        return {}

    def shared_densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        key = kernels, sparse and self.sparse_differs
        if key not in self._densities:
            self._densities[key] = self.densities(kernels, sparse)
        return self._densities[key]

    def inputs(self, X: Rows) -> Rows | tuple[Rows, ...]:
        """What the densities read: one matrix for all, or one for each."""
        return X

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        """Have the scorer fill `out`. Returns the number of impossible rows."""
        return scorer.evaluate(X, output, out)

    @property
    def operations(self) -> float:
        """Multiply-adds for each value and component."""
        return 1

    @property
    def suits_float32(self) -> bool:
        """Whether float32 arithmetic loses nothing that matters."""
        return False

    def listed(self, row: Array) -> Array:
        """The columns of a row that an explanation names one by one."""
        return np.ones(len(row), bool)

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        """Each value's share of a log-density, or NaN where it is skipped. The three broadcast."""
        raise NotImplementedError

    def log_rest(self, listed: Array) -> Array | None:
        """By component, the share of all other columns, if they have one."""
        return None

    # Count, and draw.

    @property
    def n_parameters(self) -> int:
        """The free ones of all components."""
        raise NotImplementedError

    def draw(self, components: Array, random: np.random.RandomState) -> Any:
        """A row from each of the listed components."""
        raise NotImplementedError


class Given(Distribution):
    """Each row holds its log-densities already."""

    n_components: int

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.GivenScores(self.n_components)]

    @property
    def operations(self) -> float:
        return 1 / self.n_components


def within_float32(points: Array) -> bool:
    """Whether float32 can number these points, and square values of their size."""
    return len(points) < 2**24 and 1e-12 < max(points.max(), -points.min()) < 1e12
