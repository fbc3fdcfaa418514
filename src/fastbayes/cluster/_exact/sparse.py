"""Lloyd's algorithm on sparse rows with many columns, without a dense table of centres.

A centre is c = a S, where S is the weighted sum of its cluster's rows. The scale a is 1 / Σ w, or
1 / ‖S‖ for spherical k-means. A row's nearest centre is the one with the largest

    x·c - ‖c‖² / 2  =  a (x·S) - a² ‖S‖² / 2,    where ‖S‖² = Σ w (x·S) over the cluster's rows.

So the products x·S of every row and cluster are all that an iteration needs. They are kept, and
updated from the few rows that change cluster. Centres are written out only to settle a near tie,
and at the end.
"""

from typing import cast

import numpy as np

from ..._data.arrays import float_dtype
from ..._data.sparse import SparseRows
from ..._families.centroids import Centroids
from ..._kernels import float64
from ..._parallel import Block, row_cost
from ..._types import Array, Rows
from .state import LloydState
from .strategy import Strategy
from .sums import ClusterSums, unassigned

# A cluster's traffic is Σ w ‖x‖ over all rows that have joined or left it. The rounding error of a
# product x·S is well under this share of ‖x‖ times the traffic.
_PRODUCT_ERROR = 1e-12
# The products are summed afresh once the traffic is so many times the Σ w ‖x‖ of the cluster's
# present rows. A heuristic: a larger one sums less often, but leaves more near ties.
_MAX_TRAFFIC_RATIO = 64


class SparseProducts(Strategy):
    """Run whole iterations on the products of the rows with the clusters' sums.

    The first iteration, empty clusters, and sums that vanish or overflow are left to plain steps.
    """

    # These are set by `run_iterations`, and are only valid while it runs.
    spherical: bool
    weights: Array  # (n_rows,)
    row_norms: Array  # (n_rows,): ‖x‖
    direct_error: float  # the relative rounding error of a direct search
    products: Array  # (n_rows, k and padding): x·S
    row_starts: Array  # (n_rows,): where each row starts in the flattened products
    traffic: Array  # (k,)
    squared_norms: Array  # (k,): ‖S‖²
    scales: Array  # (k,): a

    @np.errstate(all="ignore")
    def run_iterations(self, state: LloydState) -> None:
        source = self.source
        self.spherical = state.spherical
        self.weights = np.ones(source.n_rows) if source.weights is None else source.weights
        if not self._sum_by_cluster(self.summed_labels, self.weights).all():
            return  # a cluster was empty, so the centres are not the means under these labels

        self._compute_products()
        is_accurate = self._update_scales(self.summed_labels)
        while is_accurate and not state.is_finished:
            is_accurate = self._move_centres(state, self._nearest_centres())
        del self.products

        totals = ClusterSums.of_rows(source, self.summed_labels, self.k)
        state.centroids, _ = totals.next_centres(state.centroids.centres, self.spherical)
        self.totals = None if state.is_finished else totals

    def _compute_products(self) -> None:
        """Compute the products afresh, by moving every row from no cluster into its own."""
        source = self.source
        self.totals = None  # frees the dense sums
        self.row_norms = _row_norms(source)
        max_entries = int(np.diff(cast(SparseRows, source.X).indptr).max())
        self.direct_error = 2 * (max_entries + 8) * float(np.finfo(np.float64).eps)
        self.products = float64.new_padded_table(source.n_rows, self.k)
        self.row_starts = np.arange(0, self.products.size, self.products.shape[1])
        self.traffic = np.zeros(self.k)
        self._move_rows(np.flatnonzero(self.weights), self.summed_labels, unassigned(source.n_rows))

    def _move_centres(self, state: LloydState, labels: Array) -> bool:
        """Finish an iteration, by making each centre the mean of its rows under the new labels.

        Returns False, with `summed_labels` and `state` unchanged, if a plain step must be taken.
        """
        old_labels = self.summed_labels
        old_scales = self.scales
        old_squared_norms = self.squared_norms
        (moved,) = ((labels != old_labels) & (self.weights > 0)).nonzero()
        old_overlaps = self._overlaps(moved, labels, old_labels)  # S·Δ
        self._move_rows(moved, labels, old_labels)
        if not self._update_scales(labels):
            return False
        self.summed_labels = labels

        # A centre goes from a S to a' (S + Δ). So it shifts by a' Δ + (a' - a) S, whose square is
        # a'² ‖Δ‖² + (a' - a) (2 a' S·Δ + (a' - a) ‖S‖²).
        squared_changes = self._overlaps(moved, labels, old_labels) - old_overlaps  # ‖Δ‖²
        rescaling = self.scales - old_scales
        shifts = self.scales**2 * squared_changes
        shifts += rescaling * (2 * self.scales * old_overlaps + rescaling * old_squared_norms)
        min_shift = float(np.finfo(float).tiny) * len(moved)  # rounding must not hide a move
        state.record_iteration(max(float(shifts.sum()), min_shift), len(moved) > 0)
        return True

    def _overlaps(self, moved: Array, labels: Array, old_labels: Array) -> Array:
        """Return each cluster's S·Δ, where Δ is what the moves of these rows add to its sum S."""

        def sum_products(clusters: Array) -> Array:
            products = self.weights[moved] * self.products[moved, clusters]
            return self._sum_by_cluster(clusters, products)

        return sum_products(labels[moved]) - sum_products(old_labels[moved])

    def _move_rows(self, moved: Array, labels: Array, old_labels: Array) -> None:
        """Update all products, and the traffic, for the moves of the listed rows."""
        source = self.source
        changes = float64.SumChanges(source.X, source.weights, moved, labels, old_labels, self.k)
        max_changed_clusters = min(self.k, 2 * len(moved))
        source.fill(changes.add_to, self.products, cost=row_cost(source.X, max_changed_clusters))
        masses = self.weights[moved] * self.row_norms[moved]
        origins = np.where(old_labels[moved] < 0, self.k, old_labels[moved])
        self.traffic += self._sum_by_cluster(labels[moved], masses)
        self.traffic += self._sum_by_cluster(origins, masses)

    def _update_scales(self, labels: Array) -> bool:
        """Compute each cluster's ‖S‖² and scale, and return whether they can be relied on."""
        weights = self.weights
        own_products = np.take(self.products, self.row_starts + labels)
        self.squared_norms = self._sum_by_cluster(labels, weights * own_products)
        if self.spherical:
            self.scales = 1 / np.sqrt(self.squared_norms)
        else:
            self.scales = 1 / self._sum_by_cluster(labels, weights)
        masses = self._sum_by_cluster(labels, weights * self.row_norms)
        is_accurate = self.traffic <= _MAX_TRAFFIC_RATIO * masses
        is_in_range = (abs(np.log10(self.scales)) < 100) & (self.traffic < 1e100)
        return bool((is_accurate & is_in_range).all())

    def _nearest_centres(self) -> Array:
        """Return each row's nearest centre, from the products wherever those leave no doubt."""
        source = self.source
        squared_lengths = np.maximum(self.squared_norms, 0) * self.scales**2  # ‖c‖²
        scaled_traffic = self.traffic * self.scales

        # A centre's score may be off by slope · ‖x‖ + slack. That covers the error in the products,
        # and the rounding to the rows' precision of the centres that define the labels.
        centre_error = float(np.finfo(float_dtype(source.X)).eps) * (3 if self.spherical else 1)
        slopes = centre_error * np.sqrt(squared_lengths) + _PRODUCT_ERROR * scaled_traffic
        norm_errors = _PRODUCT_ERROR * scaled_traffic**2
        scale_errors = float(self.spherical) * norm_errors  # a spherical scale comes from the norm
        slacks = (centre_error + scale_errors) * squared_lengths + norm_errors
        scoring = float64.SparseFilter(self.scales, squared_lengths, slopes, slacks)

        def label_block(products: Array, row_norms: Array, labels: Array) -> Array:
            return float64.label_by_dots(scoring, products, row_norms, self.direct_error, labels)

        labels = np.empty_like(self.labels)
        table = Block(self.products, n_threads=source.n_threads)
        is_candidate = table.fill(label_block, self.row_norms, labels, cost=10 + self.k / 2)
        if is_candidate.any():
            self._resolve_doubts(labels, is_candidate)
        return labels

    def _resolve_doubts(self, labels: Array, is_candidate: Array) -> None:
        """Replace each label of -1 by a direct search among the marked centres."""
        source = self.source
        (doubtful,) = (labels < 0).nonzero()
        (candidates,) = is_candidate.nonzero()
        renumbered = np.where(is_candidate, np.cumsum(is_candidate) - 1, -1).astype(np.int32)
        sums = ClusterSums.of_rows(source, renumbered[self.summed_labels], len(candidates))
        zeros = np.zeros((len(candidates), source.n_columns), float_dtype(source.X))
        centroids, _ = sums.next_centres(zeros, self.spherical)
        labels[doubtful] = candidates[centroids.nearest(source.X[doubtful], source.n_threads)]

    def _sum_by_cluster(self, labels: Array, values: Array) -> Array:
        """Return the sum of the values in each cluster. Those with the label k are dropped."""
        return np.bincount(labels, values, self.k)[: self.k]


def _row_norms(source: Block) -> Array:
    """Return each row's Euclidean length."""
    origin = Centroids(np.zeros((1, source.n_columns)))
    origin.prepare(source.X)

    def measure_block(X: Rows, squares: Array) -> None:
        squares[:] = origin.squared_errors(X, np.zeros(len(squares), np.int32))

    squares = np.empty(source.n_rows)
    source.fill(measure_block, squares, cost=row_cost(source.X, 1))
    return np.sqrt(squares)
