"""Gather a column's codes into bins, and build the basis functions over those bins.

A numeric column's table is a smooth trend plus blurred Haar wavelets. A categorical column's is
made of sharp Haar wavelets, which are contrasts between sets of levels. Missing values get one more
function. All have a mean of 0 over the training rows, so the terms hardly overlap.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._kernels import float64
from .._record import AMOUNT, Record, saved
from .._tables.bins import Bins
from .._tables.levels import Levels
from .._types import Array

# These are heuristics, chosen on public tables. They trade detail against noise.
_MOST_UNPOOLED_LEVELS = 32  # in a column with more, the levels that were seen once share a bin
_LEVELS_IN_A_PAIR = 16  # a coarse categorical axis may always have so many bins
_BLUR = 0.4  # a wavelet's steps become ramps over this share of its width
_DECAY = 0.5  # a wavelet's height goes as this power of its width, so narrow ones shrink more
_DECAY_IN_A_PAIR = 0.25  # the same power on a coarse axis
_TREND_IN_A_PAIR = 0.7  # the trend's standard deviation on a coarse axis. On a fine one it is 1.


class BasisKind(IntEnum):
    """The kinds of basis function. Learned prior variances are pulled toward their kind's."""

    INTERCEPT = 0
    TREND = 1  # a monotone function of a number, or the contrast between just two bins
    WAVELETS = 2  # a number's departures from its trend
    LEVELS = 3  # contrasts between levels, or between missing and present values
    PAIR = 4  # the products of two axes' functions


class Axis(Record):
    """The map from one column's codes to bins.

    The bins of the values come first. Then comes a bin for missing values, if training had any. The
    last is the *skipped* bin, which scores 0. It takes unseen levels, and missing values if those
    have no bin of their own.
    """

    column: int = saved("column_position")
    # The bin of each code. The last two codes stand for an unseen level and for a missing value.
    places: Array = saved("bin_of_code", "c", "i", within=AMOUNT)
    shares: Array = saved("bin_shares", "b", within=AMOUNT)  # of the training weight, by bin

    def is_sound(self) -> bool:
        return len(self.places) >= 2 and self.places.max() == len(self.shares) - 1

    @staticmethod
    def of(column: int, bin_of_code: Array, code_weights: Array, missing_weight: float) -> "Axis":
        """Build an axis from the bin and the weight of each value's code."""
        n_value_bins = int(bin_of_code.max(initial=-1)) + 1
        missing_bin_weights = [missing_weight] if missing_weight > 0 else []
        skipped_bin = n_value_bins + len(missing_bin_weights)
        bin_weights = np.r_[np.bincount(bin_of_code, code_weights), missing_bin_weights, 0]
        places = np.r_[bin_of_code, skipped_bin, n_value_bins]
        return Axis(column, places, bin_weights / bin_weights.sum())

    @property
    def has_missing(self) -> bool:
        """Whether missing values have a bin of their own."""
        return bool(self.places[-1] != self.places[-2])

    @property
    def value_shares(self) -> Array:
        """The shares of the values' bins, without the missing and the skipped bin."""
        return self.shares[: self.places[-1]]


class TrainingAxis(NamedTuple):
    """An axis, with what only the fit needs: where its bins lie on the number line."""

    axis: Axis
    positions: Array | None  # each value bin's middle, scaled to within ±1. None if categorical.

    @staticmethod
    def of(
        column: int, coding: Bins | Levels, weights: Array, missing_weight: float
    ) -> "TrainingAxis":
        """Build a column's fine axis from the training weight of each of its codes."""
        if isinstance(coding, Bins):
            positions = coding.middles / (np.abs(coding.middles).max() or 1)
            axis = Axis.of(column, np.arange(len(weights)), weights, missing_weight)
            return TrainingAxis(axis, positions)

        # The commonest levels come first, so that a contrast is between levels of like weight.
        order = np.argsort(-np.round(weights / weights.max(), 12), kind="stable")
        bin_of_code = np.argsort(order)
        if len(bin_of_code) > _MOST_UNPOOLED_LEVELS:
            n_repeated_levels = np.count_nonzero(weights > 1.5)
            bin_of_code = np.minimum(bin_of_code, n_repeated_levels)
        return TrainingAxis(Axis.of(column, bin_of_code, weights, missing_weight), None)

    def coarsened(self, n_bins: int) -> "TrainingAxis":
        """Return an axis of the same column with about `n_bins` bins at most, for use in pairs.

        Neighbouring bins of a number are joined, and so are the rarest levels of a category.
        """
        fine = self.axis
        shares = fine.value_shares
        positions = self.positions
        coarse_bin = np.arange(len(shares))  # for each fine bin
        if positions is None:
            coarse_bin = np.minimum(coarse_bin, max(n_bins, _LEVELS_IN_A_PAIR) - 1)
        elif len(shares) > n_bins:
            ranks = _mid_ranks(np.sqrt(shares)) * n_bins + 1e-9
            coarse_bin = np.unique_inverse(ranks.astype(int)).inverse_indices
            weighted_sums = np.bincount(coarse_bin, shares * positions)
            positions = weighted_sums / np.bincount(coarse_bin, shares)

        missing_share = fine.shares[len(shares)]  # or that of the skipped bin, which is 0
        from_fine = Axis.of(fine.column, coarse_bin, shares, missing_share)
        bin_of_code = np.r_[from_fine.places[fine.places[:-2]], from_fine.places[-2:]]
        return TrainingAxis(Axis(fine.column, bin_of_code, from_fine.shares), positions)

    def basis(
        self, in_pair: bool, with_intercept: bool = False
    ) -> tuple[float64.Basis, list[tuple[BasisKind, int]]]:
        """Return the axis' basis functions, and the kind and size of each group of them.

        All but the intercept have a mean of 0, and are 0 in the skipped bin.
        """
        shares = self.axis.value_shares
        n_bins = len(shares)
        basis = float64.Basis(len(self.axis.shares))
        groups = []
        if with_intercept:
            basis.add(np.ones(basis.size))
            groups.append((BasisKind.INTERCEPT, 1))
        if self.axis.has_missing:
            is_missing = np.append(np.zeros(n_bins), 1)
            basis.add(is_missing - self.axis.shares[-2])
            groups.append((BasisKind.LEVELS, 1))
        if self.positions is not None and n_bins > 2:
            trend = _trend(self.positions, shares / shares.sum())
            basis.add(trend * _TREND_IN_A_PAIR if in_pair else trend)
            groups.append((BasisKind.TREND, 1))
            decay = _DECAY_IN_A_PAIR if in_pair else _DECAY
            basis.add_wavelets(shares, np.sqrt(shares), _BLUR, decay)
            groups.append((BasisKind.WAVELETS, n_bins - 1))
        elif n_bins > 1:
            basis.add_wavelets(shares, shares, 0, 0)  # with no blur and no decay
            groups.append((BasisKind.LEVELS if n_bins > 2 else BasisKind.TREND, n_bins - 1))
        return basis, groups


def _mid_ranks(weights: Array) -> Array:
    """Return the share of the total weight that lies before the middle of each bin."""
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def _trend(positions: Array, shares: Array) -> Array:
    """Return a blend of the bins' positions and their normal scores, which tame a skewed column."""
    normal_scores = ndtri(_mid_ranks(shares).clip(1e-9, 1 - 1e-9))
    blend = _standardised(positions, shares) + _standardised(normal_scores, shares)
    return _standardised(blend, shares)


def _standardised(values: Array, shares: Array) -> Array:
    """Scale values to a mean of 0 and a variance of 1, under shares that sum to 1."""
    centred = values - (values * shares).sum()
    return centred / (np.sqrt((centred**2 * shares).sum()) or 1)
