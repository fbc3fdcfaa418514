"""Centres that are running means of mini-batches, and the revival of those of little use."""

from math import ceil, pi

import numpy as np

from ..._families.moments import ratio
from ..._feedback import TooLargeError
from ..._types import Array, DType
from .._cosine import unit_centres
from .._survey import kernels_of
from .._utility import least_useful, profitable_moves
from .batches import BatchSums, PrincipalAxes

# The kernels' tables are padded to a multiple of so many columns, the most lanes in a vector.
_COLUMN_MULTIPLE = 16
# Only a centre with at most this share of the median utility is revived. A heuristic.
_MAX_REVIVED_UTILITY = 0.63
# Only this share of a split's estimated gain is counted, so that a move needs a clear profit.
_GAIN_DISCOUNT = 0.9


class RunningCentres:
    """Centres that are weighted means of the rows they were given, with older rows counting less.

    Attributes
    ----------
    means : array of shape (k, n_columns and padding)
        The running means.
    centres : array of shape (k, n_columns)
        A view of the means, or if `spherical`, a copy at length 1.
    counts, squared_counts : arrays of shape (k,)
        The sums of the decayed weights behind each mean, and of their squares.
    """

    def __init__(self, centres: Array, counts: Array | None, spherical: bool, dtype: DType) -> None:
        k, d = centres.shape
        self.spherical = spherical
        self.means = np.zeros((k, ceil(d / _COLUMN_MULTIPLE) * _COLUMN_MULTIPLE), dtype)
        self.means[:, :d] = centres
        self.centres = centres.astype(dtype)
        self.counts = np.zeros(k) if counts is None else np.array(counts)
        self.squared_counts = np.zeros(k)

    def update(self, sums: BatchSums, decay: float) -> None:
        """Add a batch to the means, after multiplying the weight of all earlier rows by `decay`."""
        if not np.isfinite(sums.errors.sum()):
            raise TooLargeError
        self.counts = decay * self.counts + sums.weight
        self.squared_counts = decay**2 * self.squared_counts + sums.squared_weight
        self.move(sums.residuals, self.counts)

    def move(self, residuals: Array, weights: Array) -> None:
        """Move each mean by its residuals / weight. A mean with no weight stays."""
        kernels_of(self.means).blend(self.means, 1, residuals, ratio(np.ones(1), weights))
        self._refresh_centres()

    def split(self, targets: Array, offsets: Array, movers: Array) -> None:
        """Put each target and its mover on either side of the old mean, with half its rows."""
        self.means[movers] = self.means[targets] + offsets
        self.means[targets] -= offsets
        for counts in self.counts, self.squared_counts:
            counts[movers] = counts[targets] = counts[targets] / 2
        self._refresh_centres()

    def _refresh_centres(self) -> None:
        means = self.means[:, : self.centres.shape[1]]
        self.centres = unit_centres(means, self.centres) if self.spherical else means

    @property
    def noise_factors(self) -> Array:
        """The factors m / (m + 1) that correct the squared distances to means of only m rows.

        Such a mean is itself noisy, so a new row's squared distance to it is on average 1 + 1 / m
        times that to the true mean. Left alone, that starves small clusters. Hartigan's method has
        the same factor. Here m is the effective sample size (Σ w)² / Σ w², and at least 1.
        """
        inverse_sizes = ratio(self.squared_counts, np.square(self.counts))
        return 1 / (1 + np.where(self.counts > 0, np.minimum(inverse_sizes, 1), 1))


class Revival:
    """Move centres of little use, during the descent, to split the most elongated clusters.

    Unlike the other moves of centres (see `_utility`), this needs no pass over the rows and no
    trial. It estimates each centre's utility, and each cluster's principal axis, from the batches
    that are read in any case.
    """

    def __init__(self, running: RunningCentres) -> None:
        k = len(running.means)
        self.running = running
        self.axes = PrincipalAxes(np.zeros(running.means.shape, running.means.dtype), np.zeros(k))
        # These are decayed sums over the batches since each centre was last moved or split.
        self.axis_weights = np.zeros(k)  # the weight of the cluster's rows behind its axis
        self.margins = np.zeros(k)  # what the cluster's rows would lose without its centre
        self.exposures = np.zeros(k)  # the weight of all rows, in whichever cluster

    def observe(self, sums: BatchSums, axes_decay: float, utility_decay: float) -> None:
        """Add a batch to the estimates, after multiplying the earlier ones by their decay."""
        vectors, lengths = self.axes
        assert sums.axis_updates is not None
        rates = np.ones(len(lengths))
        kernels_of(vectors).blend(vectors, axes_decay, sums.axis_updates, rates, lengths)
        self.axis_weights = axes_decay * self.axis_weights + sums.weight
        self.margins = utility_decay * self.margins + sums.margins
        self.exposures = utility_decay * self.exposures + sums.weight.sum()

    @property
    def utilities(self) -> Array:
        """How much the inertia would grow without each centre, for each unit of total weight."""
        return ratio(self.margins, self.exposures)

    def revive(self, may_move: Array | bool, n_threads: int | None) -> Array:
        """Move the least useful centres to split the clusters that gain more than those lose.

        Cutting a Gaussian across an axis of variance v puts the halves' means √(2 v / π) to either
        side, and lowers the inertia by 2 v / π for each row.

        `may_move` marks the centres that may be taken. Returns the indices of all that changed.
        """
        vectors, lengths = self.axes
        utilities = self.utilities
        gains = 2 / pi * ratio(lengths, self.axis_weights.sum())

        is_weak = utilities <= _MAX_REVIVED_UTILITY * np.median(utilities)
        may_move = may_move & is_weak & (utilities < gains.max())
        max_moves = 1 + len(utilities) // 3
        movers = least_useful(self.running.centres, utilities, may_move, max_moves, n_threads)
        targets = np.argsort(-gains, kind="stable")
        targets = targets[~np.isin(targets, movers)]
        movers, targets = profitable_moves(movers, utilities, targets, _GAIN_DISCOUNT * gains)

        distances = np.sqrt(2 / pi * lengths[targets] / self.axis_weights[targets])
        offsets = vectors[targets] * (distances / lengths[targets])[:, None]
        self.running.split(targets, offsets, movers)
        changed = np.concatenate([movers, targets])
        for estimate in vectors, lengths, self.axis_weights, self.margins, self.exposures:
            estimate[changed] = 0
        return changed
