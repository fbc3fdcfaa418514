"""Centres that are running means of mini-batches, and the revival of those that help little."""

from math import pi

import numpy as np

from ..._families.moments import ratio
from ..._feedback import TooLargeError
from ..._types import Array, DType
from .._breathing import least_useful
from .._cosine import unit_centres
from .batches import Axes, BatchSums, kernels_of

_LINE_MULTIPLE = 16  # the most lanes in a vector
_IDLE_LOSS = 0.63  # as a share of the median


class RunningCentres:
    """`means` is a padded table in `dtype`. `centres` are those, at length 1 if `unit`."""

    def __init__(self, centres: Array, counts: Array | None, unit: bool, dtype: DType) -> None:
        k, d = centres.shape
        self.means = np.zeros((k, -(-d // _LINE_MULTIPLE) * _LINE_MULTIPLE), dtype)
        self.means[:, :d] = centres
        self.centres, self.unit = centres.astype(dtype), unit
        self.counts = np.zeros(k) if counts is None else np.array(counts)
        self.squared_counts = np.zeros(k)

    def absorb(self, sums: BatchSums, kept: float) -> None:
        """Take in a batch, keeping a share of the past's weight."""
        if not np.isfinite(sums.errors.sum()):
            raise TooLargeError
        self.counts = kept * self.counts + sums.weight
        self.squared_counts = kept**2 * self.squared_counts + sums.squared_weight
        self.move(sums.pulls, self.counts)

    def move(self, pulls: Array, weights: Array) -> None:
        kernels_of(self.means).blend(self.means, 1, pulls, ratio(np.ones(1), weights))
        self._publish()

    def split(self, donors: Array, offsets: Array, idle: Array) -> None:
        self.means[idle] = self.means[donors] + offsets
        self.means[donors] -= offsets
        for counts in self.counts, self.squared_counts:
            counts[idle] = counts[donors] = counts[donors] / 2
        self._publish()

    def _publish(self) -> None:
        means = self.means[:, : self.centres.shape[1]]
        self.centres = unit_centres(means, self.centres) if self.unit else means

    @property
    def noise_factors(self) -> Array:
        """A mean of m rows is itself off, and so seems 1 + 1 / m times as far as it is, in
        squares. Left alone, that starves small clusters. Hartigan's method has the same factor."""
        inverse_sizes = ratio(self.squared_counts, np.square(self.counts))
        return 1 / (1 + np.where(self.counts > 0, np.minimum(inverse_sizes, 1), 1))


class Revival:
    """Learns what each centre is worth, and how much a cut across each cluster would gain."""

    def __init__(self, running: RunningCentres) -> None:
        self.running, k = running, len(running.means)
        self.axes = Axes(np.zeros(running.means.shape, running.means.dtype), np.zeros(k))
        self.weights = np.zeros(k)  # that the axes were summed over
        self.losses, self.exposures = np.zeros(k), np.zeros(k)  # the weight of all rows meanwhile

    def observe(self, sums: BatchSums, axes_kept: float, losses_kept: float) -> None:
        vectors, lengths = self.axes
        kernels_of(vectors).blend(vectors, axes_kept, sums.turns, np.ones(len(lengths)), lengths)
        self.weights = axes_kept * self.weights + sums.weight
        self.losses = losses_kept * self.losses + sums.losses
        self.exposures = losses_kept * self.exposures + sums.weight.sum()

    @property
    def worth(self) -> Array:
        """What the cost would gain without each centre, for each unit of all rows' weight."""
        return ratio(self.losses, self.exposures)

    def revive(self, may_move: Array | bool, n_threads: int | None) -> Array:
        """Move idle centres to split the clusters that gain more. Returns all halves' lines.

        Cutting a Gaussian across an axis of variance v puts the halves' means √(2 v / π) to
        either side, and lowers the cost by 2 v / π for each row.
        """
        (vectors, lengths), losses = self.axes, self.worth
        gains = 2 / pi * ratio(lengths, self.weights.sum())
        may_move = may_move & (losses <= _IDLE_LOSS * np.median(losses)) & (losses < gains.max())
        idle = least_useful(self.running.centres, losses, may_move, 1 + len(losses) // 3, n_threads)
        donors = np.argsort(-gains, kind="stable")
        donors = donors[~np.isin(donors, idle)][: len(idle)]
        pays = losses[idle[: len(donors)]] < 0.9 * gains[donors]
        idle, donors = idle[: len(donors)][pays], donors[pays]
        reaches = np.sqrt(2 / pi * lengths[donors] / self.weights[donors])
        self.running.split(donors, vectors[donors] * (reaches / lengths[donors])[:, None], idle)
        halves = np.concatenate([idle, donors])
        for table in vectors, lengths, self.weights, self.losses, self.exposures:
            table[halves] = 0
        return halves
