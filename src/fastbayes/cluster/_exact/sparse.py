"""Lloyd's steps on sparse rows with many columns, with no table of centres.

A centre is a multiple of its cluster's sum S. So each row's products x·S are kept instead, and
changed by the rows that move. Centres are written out only for a tie, and at the end.
"""

import numpy as np

from ..._data.arrays import float_dtype
from ..._families.centroids import Centroids
from ..._kernels import float64
from ..._parallel import Block, row_cost
from ..._types import Array
from .state import Course
from .strategy import Assignment
from .sums import Sums

# A cluster's traffic is Σ w ‖x‖ over all rows that came or went. The products' rounding error is
# well under this share of ‖x‖ times that, and they are summed afresh after heavy turnover.
_ROUNDING, _MOST_TURNOVER = 1e-12, 64


class SparseProducts(Assignment):
    """Plain steps take the start, empty clusters, and sums that vanish or overflow."""

    @np.errstate(all="ignore")
    def lead(self, course: Course) -> None:
        source, labels, self.unit = self.source, self.summed, course.unit
        self.weights = np.ones(source.n_rows) if source.weights is None else source.weights
        if not self._total(labels, self.weights).all():  # the centres are not the labels' means
            return
        self.lengths, self.members, self.totals = _row_lengths(source), labels, None
        longest = int(np.diff(source.X.indptr).max())  # type: ignore[attr-defined]
        self.rounding = 2 * (longest + 8) * float(np.finfo(np.float64).eps)  # of a direct search
        self.dots, self.traffic = float64.new_lines(source.n_rows, self.k), np.zeros(self.k)
        self.starts = np.arange(0, self.dots.size, self.dots.shape[1])
        self._move(np.flatnonzero(self.weights), labels, np.full_like(labels, -1))
        is_sound = self._measure(labels)
        while is_sound and not course.is_over:
            is_sound = self._advance(course, self._nearest())
        del self.dots
        self.summed, totals = self.members, self._sums(self.members, self.k)
        course.centroids = totals.means(course.centroids.centres, self.unit)[0]
        self.totals = None if course.is_over else totals

    def _advance(self, course: Course, labels: Array) -> bool:
        """False, with the members as they were, if a plain step must be taken."""
        previous, before, squares = self.members, self.scales, self.squares
        (rows,) = ((labels != previous) & (self.weights > 0)).nonzero()
        products = self._products(rows, labels, previous)
        self._move(rows, labels, previous)
        if not self._measure(labels):
            return False
        self.members = labels
        # With Δ for the change in S, a centre's shift is after · Δ + (after - before) S.
        after, change = self.scales, self.scales - before
        shifts = after**2 * (self._products(rows, labels, previous) - products)
        shifts += change * (2 * after * products + change * squares)
        least = float(np.finfo(float).tiny) * len(rows)
        course.count_step(max(float(shifts.sum()), least), len(rows) > 0)
        return True

    def _products(self, rows: Array, labels: Array, previous: Array) -> Array:
        """S·Δ, where Δ is what these rows' moves add to the sum S."""
        came, went = (
            self._total(own[rows], self.weights[rows] * self.dots[rows, own[rows]])
            for own in (labels, previous)
        )
        return came - went

    def _move(self, rows: Array, labels: Array, previous: Array) -> None:
        source = self.source
        changes = float64.SumChanges(source.X, source.weights, rows, labels, previous, self.k)
        source.fill(changes.add_to, self.dots, cost=row_cost(source.X, min(self.k, 2 * len(rows))))
        for own in labels[rows], np.where(previous[rows] < 0, self.k, previous[rows]):
            self.traffic += self._total(own, self.weights[rows] * self.lengths[rows])

    def _measure(self, labels: Array) -> bool:
        """Find each ‖S‖², and what S is multiplied by. Returns whether those are sound."""
        weights, own_dots = self.weights, np.take(self.dots, self.starts + labels)
        self.squares = self._total(labels, weights * own_dots)
        self.scales = 1 / (np.sqrt(self.squares) if self.unit else self._total(labels, weights))
        is_fresh = self.traffic <= _MOST_TURNOVER * self._total(labels, weights * self.lengths)
        return bool((is_fresh & (abs(np.log10(self.scales)) < 100) & (self.traffic < 1e100)).all())

    def _nearest(self) -> Array:
        source, labels = self.source, np.empty_like(self.labels)
        norms, spans = np.maximum(self.squares, 0) * self.scales**2, self.traffic * self.scales
        # The centres that define the labels are rounded too, in the rows' precision.
        rounding = float(np.finfo(float_dtype(source.X)).eps) * (1 + 2 * self.unit)
        slopes = rounding * np.sqrt(norms) + _ROUNDING * spans
        slacks = (rounding + _ROUNDING * self.unit * spans**2) * norms + _ROUNDING * spans**2
        sieve = float64.SparseFilter(self.scales, norms, slopes, slacks)
        contested = Block(self.dots, n_threads=source.n_threads).fill(
            lambda dots, own, out: float64.label_by_dots(sieve, dots, own, self.rounding, out),
            self.lengths,
            labels,
            cost=10 + self.k / 2,
        )
        if contested.any():
            (doubtful,), (rivals,) = (labels < 0).nonzero(), contested.nonzero()
            places = np.where(contested, np.cumsum(contested) - 1, -1).astype(np.int32)
            zeros = np.zeros((len(rivals), source.n_columns), float_dtype(source.X))
            centroids = self._sums(places[self.members], len(rivals)).means(zeros, self.unit)[0]
            labels[doubtful] = rivals[centroids.nearest(source.X[doubtful], source.n_threads)]
        return labels

    def _sums(self, labels: Array, k: int) -> Sums:
        return Sums.of(self.source, labels, np.full_like(labels, -1), k)

    def _total(self, labels: Array, values: Array) -> Array:
        return np.bincount(labels, values, self.k)[: self.k]


def _row_lengths(source: Block) -> Array:
    origin, squares = Centroids(np.zeros((1, source.n_columns))), np.empty(source.n_rows)
    origin.prepare(source.X)
    source.fill(
        lambda X, out: np.copyto(out, origin.squared_errors(X, np.zeros(len(out), np.int32))),
        squares,
        cost=row_cost(source.X, 1),
    )
    return np.sqrt(squares)
