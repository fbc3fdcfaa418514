"""Weighted means and centred squares, and the base of the families that follow from them.

Squares are always kept about the mean, so that large offsets do not cancel their digits.
"""

from math import isnan
from typing import ClassVar

import numpy as np

from .._feedback import TooLargeError
from .._kernels import Kernels, float64
from .._parallel import Block, Source, row_cost
from .._record import AMOUNT, FINITE, Record, saved
from .._types import Array, Rows, is_sparse
from .capabilities import Accumulators, Collected, LearnsByEM, LearnsFromLabels, Totals
from .distribution import PENDING, Distribution
from .tally import regrouped, tally


def ratio(numerator: Array, denominator: Array) -> Array:
    """Return numerator / denominator, with 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


class Moments(Record):
    """For each component and column: Σ w, the mean, and Σ w (x - mean)², over values not NaN."""

    weight: Array = saved("observed_weight", "kd", within=AMOUNT)
    mean: Array = saved("mean", "kd", within=FINITE)
    squares: Array = saved("centred_squares", "kd")

    @staticmethod
    def of(source: Source, n_labels: int, skip_missing: bool) -> "Moments":
        """Return the moments by label, or of all rows together if the source has no labels."""
        cost = row_cost(source, 1) * (2 if source.is_sparse else 1)
        result_size = 3 * n_labels * source.n_columns
        return source.map_reduce(
            _block_moments, n_labels, skip_missing, cost=cost, result_size=result_size, streams=True
        )

    @staticmethod
    def empty(n_labels: int, n_columns: int) -> "Moments":
        """Return the moments of no rows."""
        return Moments(*np.zeros((3, n_labels, n_columns)))

    def regrouped(self, positions: Array, n_labels: int) -> "Moments":
        """Return moments for `n_labels` classes, of which the present ones are at `positions`."""
        tables = self.weight, self.mean, self.squares
        return Moments(*(regrouped(table, positions, n_labels) for table in tables))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.isfinite(self.squares).all():
            raise TooLargeError

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        """Merge the moments of two sets of rows (Chan, Golub and LeVeque, 1979)."""
        weight = self.weight + other.weight
        shift = other.mean - self.mean
        step = shift * ratio(other.weight, weight)
        squares = self.squares + other.squares + self.weight * step * shift
        return Moments(weight, self.mean + step, squares)

    @np.errstate(over="ignore", invalid="ignore")
    def mixed(self, shares: Array) -> "Moments":
        """Return new components, of which the nth has `shares[n, c]` of the rows of the old cth."""
        weight = np.einsum("nc,cj->nj", shares, self.weight)
        origin = self.mean[shares.argmax(axis=1)]  # as in `pooled`
        shift = np.zeros(weight.shape)
        squares = np.einsum("nc,cj->nj", shares, self.squares)
        for share, old_weight, mean in zip(shares.T, self.weight, self.mean, strict=True):
            moved = np.outer(share, old_weight) * (mean - origin)
            shift += moved
            squares += moved * (mean - origin)
        step = ratio(shift, weight)
        return Moments(weight, origin + step, np.maximum(squares - step * shift, 0))

    def faded(self, share: float) -> "Moments":
        """Return the moments with every row's weight multiplied by `share`."""
        return Moments(self.weight * share, self.mean, self.squares * share)

    @property
    def variance(self) -> Array:
        return ratio(self.squares, self.weight)

    @np.errstate(over="ignore", invalid="ignore")
    def pooled(self) -> "Moments":
        """Return the moments of all components together, as arrays of shape (d,)."""
        # Measured from one of the means, a column that is constant comes out exactly so.
        origin = np.take_along_axis(self.mean, self.weight.argmax(axis=0)[None], axis=0)[0]
        weight = self.weight.sum(axis=0)
        offsets = self.mean - origin
        shift = ratio((self.weight * offsets).sum(axis=0), weight)
        offsets -= shift
        squares = (self.squares + self.weight * offsets * offsets).sum(axis=0)
        return Moments(weight, origin + shift, squares)


def _block_moments(block: Block, k: int, skip_missing: bool) -> Moments:
    """Return the moments of one block, by label."""
    d = block.n_columns
    weight, mean, squares = (
        float64.new_padded_table(k, d) for _ in range(3)
    )  # padded beyond d columns
    labels = np.zeros(block.n_rows, np.int32) if block.labels is None else block.labels
    tally(
        block,
        labels,
        k,
        lambda kernel, span: kernel.add_moments(
            weight[span], mean[span], squares[span], skip_missing
        ),
    )
    return Moments(weight[:, :d], mean[:, :d], squares[:, :d])


def centred(
    weight: Array, sums: Array, squares: Array, *, origins: Array, floor: Array | float
) -> tuple[Array, Array, float]:
    """Turn sums and squares about some origins into means and squares about those means.

    The third result is the largest squared distance from an origin to its mean, in units of the
    variance plus `floor`. If it is large, the squares have lost digits.
    """
    shift, squares, reach = float64.centre_sums(weight, sums, squares, floor)
    if isnan(reach):
        raise TooLargeError
    return origins + shift, squares, reach


class ByMoments(Distribution, LearnsFromLabels[Moments], LearnsByEM[Moments, Array]):
    """The base of the families whose sufficient statistics are `Moments`.

    A subclass provides `means`, of shape (k, d).
    """

    skips_missing: ClassVar[bool] = True

    means = PENDING

    @property
    def floor(self) -> Array | float:
        """The variance under which squares need not be accurate."""
        return np.inf

    @property
    def origins(self) -> Array:
        return self.means

    def tally(self, block: Block, k: int, layout: object) -> Moments:
        return Moments.of(block, k, self.skips_missing)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        origins = origins if len(origins) == k else origins.repeat(k, axis=0)
        if is_sparse(X):
            return [(kernels.SparseScatter(origins), X)]
        return [(kernels.Scatter(origins, False, self.skips_missing), X)]

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        # A third table, if there is one, has the weight of the values that were not missing.
        sums, squares, *by_cell = totals[0]
        observed = by_cell[0] if by_cell else weight[:, None].repeat(sums.shape[1], axis=1)
        means, squares, reach = centred(observed, sums, squares, origins=origins, floor=self.floor)
        return Collected(Moments(observed, means, squares), means, reach)
