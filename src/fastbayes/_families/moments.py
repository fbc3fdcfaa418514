"""Means and centred squares, and the families that follow from those of single columns."""

from math import isnan
from typing import Any, ClassVar

import numpy as np

from .._feedback import TooLargeError
from .._kernels import Kernels, float64
from .._parallel import Block, Source, row_cost
from .._record import AMOUNT, FINITE, Record, saved
from .._types import Array, Rows, is_sparse
from .distribution import PENDING, Accumulators, Collected, Distribution, Totals
from .tally import regrouped, tally


def ratio(numerator: Array, denominator: Array) -> Array:
    """numerator / denominator, with 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


class Moments(Record):
    """For each component and column: Σ w, the mean, and Σ w (x - mean)², over values not NaN."""

    weight: Array = saved("observed_weight", "kd", within=AMOUNT)
    mean: Array = saved("mean", "kd", within=FINITE)
    squares: Array = saved("centred_squares", "kd")

    @staticmethod
    def of(source: Source, n_labels: int, skip_missing: bool) -> "Moments":
        """By label; or of all rows together, if the source has no labels."""
        cost, size = row_cost(source, 1) * (1 + source.is_sparse), 3 * n_labels * source.n_columns
        task = _block_moments, n_labels, skip_missing
        return source.map_reduce(*task, cost=cost, result_size=size, streams=True)

    @staticmethod
    def empty(n_labels: int, n_columns: int) -> "Moments":
        return Moments(*np.zeros((3, n_labels, n_columns)))

    def regrouped(self, positions: Array, n_labels: int) -> "Moments":
        tables = self.weight, self.mean, self.squares
        return Moments(*(regrouped(table, positions, n_labels) for table in tables))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.isfinite(self.squares).all():
            raise TooLargeError

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        """Chan's formula."""
        weight = self.weight + other.weight
        shift = other.mean - self.mean
        step = shift * ratio(other.weight, weight)
        squares = self.squares + other.squares + self.weight * step * shift
        return Moments(weight, self.mean + step, squares)

    @np.errstate(over="ignore", invalid="ignore")
    def mixed(self, shares: Array) -> "Moments":
        """New components, each of which has a share of every old one's rows."""
        weight = np.einsum("nc,cj->nj", shares, self.weight)
        origin = self.mean[shares.argmax(axis=1)]  # as in `pooled`
        shift, squares = np.zeros(weight.shape), np.einsum("nc,cj->nj", shares, self.squares)
        for share, own, mean in zip(shares.T, self.weight, self.mean, strict=True):
            moved = np.outer(share, own) * (mean - origin)
            shift += moved
            squares += moved * (mean - origin)
        step = ratio(shift, weight)
        return Moments(weight, origin + step, np.maximum(squares - step * shift, 0))

    def faded(self, share: float) -> "Moments":
        return Moments(self.weight * share, self.mean, self.squares * share)

    @property
    def variance(self) -> Array:
        return ratio(self.squares, self.weight)

    @np.errstate(over="ignore", invalid="ignore")
    def pooled(self) -> "Moments":
        """Those of all components together."""
        # Measured from one of the means, a column that is constant comes out exactly so.
        origin = np.take_along_axis(self.mean, self.weight.argmax(axis=0)[None], axis=0)[0]
        weight = self.weight.sum(axis=0)
        offsets = self.mean - origin
        shift = ratio((self.weight * offsets).sum(axis=0), weight)
        offsets -= shift
        squares = (self.squares + self.weight * offsets * offsets).sum(axis=0)
        return Moments(weight, origin + shift, squares)


def _block_moments(block: Block, k: int, skip_missing: bool) -> Moments:
    w, mean, squares = tables = [float64.new_lines(k, block.n_columns) for _ in range(3)]
    labels = np.zeros(block.n_rows, np.int32) if block.labels is None else block.labels
    tally(
        block, labels, k, lambda it, at: it.add_moments(w[at], mean[at], squares[at], skip_missing)
    )
    return Moments(*(table[:, : block.n_columns] for table in tables))


def centred(
    weight: Array, sums: Array, squares: Array, *, origins: Array, floor: Array | float
) -> tuple[Array, Array, float]:
    """From sums about some origins: the means, the squares about those, and the reach."""
    shift, squares, reach = float64.centre_sums(weight, sums, squares, floor)
    if isnan(reach):
        raise TooLargeError
    return origins + shift, squares, reach


class ByMoments(Distribution):
    """Its statistics are `Moments`. A subclass has `means`, by component and column."""

    skips_missing: ClassVar[bool] = True

    means = PENDING

    @property
    def floor(self) -> Array | float:
        """Squares under this variance need no digits."""
        return np.inf

    @property
    def origins(self) -> Array:
        return self.means

    def tally(self, block: Block, k: int, layout: Any) -> Moments:
        return Moments.of(block, k, self.skips_missing)

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        origins = origins if len(origins) == k else origins.repeat(k, axis=0)
        if is_sparse(X):
            return [(kernels.SparseScatter(origins), X)]
        return [(kernels.Scatter(origins, False, self.skips_missing), X)]

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        sums, squares, *by_cell = totals[0]
        observed = by_cell[0] if by_cell else weight[:, None].repeat(sums.shape[1], axis=1)
        means, squares, reach = centred(observed, sums, squares, origins=origins, floor=self.floor)
        return Collected(Moments(observed, means, squares), means, reach)
