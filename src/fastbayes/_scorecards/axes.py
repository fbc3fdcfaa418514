"""Gather a column's codes into bins, and build the basis functions over those bins.

A numeric column's table is a smooth trend plus blurred Haar wavelets. A categorical column's is
made of sharp Haar wavelets, which are contrasts between sets of levels. Missing values get one more
function. All have a mean of 0 over the training rows, so the terms hardly overlap.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._data.columns import Level
from .._kernels import float64
from .._record import AMOUNT, Record, saved
from .._tables.aspects import Aspect
from .._tables.bins import Bins
from .._tables.levels import Levels
from .._types import Array

# These are heuristics, chosen on public tables. They trade detail against noise.
_MOST_UNPOOLED_LEVELS = 32  # in a column with more, the levels that were seen once share a bin
_FEWEST_LONE_LEVELS = 10  # if so many share that bin, it takes the unseen levels too
_EMPTY_SHARE = 1e-9  # an empty bin counts as so large, which keeps its functions finite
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
    SPECIAL = 5  # the contrast between one special value and all the others


class Axis(Record):
    """The map from one column's codes to bins.

    The bins of the values come first. Then comes a bin for missing values, if training had any. The
    last is the *skipped* bin, which scores 0. It takes missing values if those have no bin of their
    own, and unseen levels unless those share the bin of the levels that were seen once.
    """

    column: int = saved("column_position")
    # The bin of each code. The last two codes stand for an unseen level and for a missing value.
    places: Array = saved("bin_of_code", "c", "i", within=AMOUNT)
    shares: Array = saved("bin_shares", "b", within=AMOUNT)  # of the training weight, by bin

    def is_sound(self) -> bool:
        return len(self.places) >= 2 and self.places.max() < len(self.shares) <= self.places[-1] + 2

    @staticmethod
    def of(
        column: int,
        bin_of_code: Array,
        code_weights: Array,
        missing_weight: float,
        unseen_bin: int | None = None,
    ) -> "Axis":
        """Build an axis from the bin and the weight of each value's code."""
        n_value_bins = int(bin_of_code.max(initial=-1)) + 1
        missing_bin_weights = [missing_weight] if missing_weight > 0 else []
        skipped_bin = n_value_bins + len(missing_bin_weights)
        bin_weights = np.r_[np.bincount(bin_of_code, code_weights), missing_bin_weights, 0]
        places = np.r_[bin_of_code, skipped_bin if unseen_bin is None else unseen_bin, n_value_bins]
        return Axis(column, places, bin_weights / bin_weights.sum())

    @property
    def has_missing(self) -> bool:
        """Whether missing values have a bin of their own."""
        return bool(self.places[-1] != len(self.shares) - 1)

    @property
    def unseen_bin(self) -> int | None:
        """The bin of the unseen levels, or None if they are skipped."""
        return int(self.places[-2]) if self.places[-2] != len(self.shares) - 1 else None

    @property
    def value_shares(self) -> Array:
        """The shares of the values' bins, without the missing and the skipped bin."""
        return self.shares[: self.places[-1]]


class TrainingAxis(NamedTuple):
    """An axis, with what only the fit needs: where its bins lie, and what functions they get."""

    axis: Axis
    positions: Array | None  # each value bin's middle, scaled to within ±1. None if unordered.
    is_smooth: bool = False  # whether neighbouring bins should have nearly the same scores
    special: tuple[int, ...] = ()  # the bins of special values
    monotone_curve: Array | None = None  # by value bin. If given, the scores are a multiple of it.

    @staticmethod
    def of(
        column: int,
        coding: Bins | Levels | Aspect,
        weights: Array,
        missing_weight: float,
        order: Sequence[Level] = (),
    ) -> "TrainingAxis":
        """Build a column's fine axis from the training weight of each of its codes.

        `order` has the levels, if they are declared to be in order.
        """
        if isinstance(coding, Bins):
            axis = Axis.of(column, np.arange(len(weights)), weights, missing_weight)
            return TrainingAxis(axis, _positions_of(coding), not coding.is_given, coding.special)
        rank_of = {level: rank for rank, level in enumerate(order)}
        if order and all(level in rank_of for level in coding.values):
            in_order = np.argsort([rank_of[level] for level in coding.values])
            starts_a_bin = weights[in_order] > 0
            if isinstance(coding, Aspect):
                starts_a_bin[:] = True
            # A level that no row has joins the one before it, or else the first that has rows.
            bin_by_rank = np.maximum(np.cumsum(starts_a_bin) - 1, 0)
            axis = Axis.of(column, bin_by_rank[np.argsort(in_order)], weights, missing_weight)
            return TrainingAxis(axis, np.linspace(-1, 1, bin_by_rank[-1] + 1))

        # The commonest levels come first, so that a contrast is between levels of like weight.
        by_weight = np.argsort(-np.round(weights / weights.max(), 12), kind="stable")
        bin_of_code = np.argsort(by_weight)
        n_repeated = int(np.count_nonzero(weights > 1.5))
        n_lone = len(weights) - n_repeated
        if len(weights) > _MOST_UNPOOLED_LEVELS or n_lone >= _FEWEST_LONE_LEVELS:
            bin_of_code = np.minimum(bin_of_code, n_repeated)
        # A new level is one more that is seen for the first time (Good, 1953).
        unseen_bin = n_repeated if n_lone >= _FEWEST_LONE_LEVELS else None
        return TrainingAxis(Axis.of(column, bin_of_code, weights, missing_weight, unseen_bin), None)

    def regrouped(self, new_bin: Array) -> "TrainingAxis":
        """Return an axis of the same column, on which each value bin has joined its `new_bin`."""
        fine = self.axis
        shares = fine.value_shares
        positions = self.positions
        if positions is not None:
            masses = np.maximum(shares, _EMPTY_SHARE)
            positions = np.bincount(new_bin, masses * positions) / np.bincount(new_bin, masses)
        missing_share = fine.shares[len(shares)]  # or that of the skipped bin, which is 0
        unseen_bin = None if fine.unseen_bin is None else int(new_bin[fine.unseen_bin])
        from_fine = Axis.of(fine.column, new_bin, shares, missing_share, unseen_bin)
        bin_of_code = np.r_[from_fine.places[fine.places[:-2]], from_fine.places[-2:]]
        return TrainingAxis(Axis(fine.column, bin_of_code, from_fine.shares), positions)

    def coarsened(self, n_bins: int, n_levels: int) -> "TrainingAxis":
        """Return an axis for use in pairs, of about `n_bins` bins or `n_levels` levels at most.

        Neighbouring bins of a number are joined, and so are the rarest levels of a category.
        """
        shares = self.axis.value_shares
        coarse_bin = np.arange(len(shares))  # for each fine bin
        if self.positions is None:
            coarse_bin = np.minimum(coarse_bin, n_levels - 1)
        elif len(shares) > (n_bins if self.is_smooth else n_levels):
            ranks = _mid_ranks(np.sqrt(np.maximum(shares, _EMPTY_SHARE))) * n_bins + 1e-9
            coarse_bin = np.unique_inverse(ranks.astype(int)).inverse_indices
        return self.regrouped(coarse_bin)._replace(is_smooth=self.is_smooth)

    def basis(
        self, in_pair: bool, with_intercept: bool = False
    ) -> tuple[float64.Basis, list[tuple[BasisKind, int]]]:
        """Return the axis' basis functions, and the kind and size of each group of them.

        All but the intercept have a mean of 0, and are 0 in the skipped bin.
        """
        shares = np.maximum(self.axis.value_shares, _EMPTY_SHARE)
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
        if self.monotone_curve is not None:
            basis.add(_standardised(self.monotone_curve, shares / shares.sum()))
            return basis, [*groups, (BasisKind.TREND, 1)]

        has_trend = self.positions is not None and n_bins > 2
        if self.positions is not None and has_trend:
            trend = _trend(self.positions, shares / shares.sum())
            basis.add(trend * _TREND_IN_A_PAIR if in_pair else trend)
            groups.append((BasisKind.TREND, 1))
        if has_trend and self.is_smooth:
            decay = _DECAY_IN_A_PAIR if in_pair else _DECAY
            basis.add_wavelets(shares, np.sqrt(shares), _BLUR, decay)
            groups.append((BasisKind.WAVELETS, n_bins - 1))
        elif n_bins > 1:
            basis.add_wavelets(shares, shares, 0, 0)  # with no blur and no decay
            groups.append((BasisKind.LEVELS if n_bins > 2 else BasisKind.TREND, n_bins - 1))
        for special_bin in self.special if has_trend else ():
            basis.add((np.arange(n_bins) == special_bin) - shares[special_bin] / shares.sum())
            groups.append((BasisKind.SPECIAL, 1))
        return basis, groups


def constant_basis() -> float64.Basis:
    """Return the basis of the constant 1, which is the first of a term that has one column."""
    basis = float64.Basis(1)
    basis.add(np.ones(1))
    return basis


def _positions_of(bins: Bins) -> Array:
    """Return the bins' middles within ±1. Special values at the ends do not stretch the scale."""
    middles = bins.middles
    ordinary = [at for at in range(len(middles)) if at not in bins.special]
    if bins.special and len(ordinary) > 1:
        middles = middles.clip(bins.highs[ordinary[0]], bins.lows[ordinary[-1]])
    finite = middles[np.isfinite(middles)]
    middles = middles.clip(finite.min(), finite.max()) if len(finite) else np.sign(middles)
    return middles / (np.abs(middles).max() or 1)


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
