"""A column as a term sees it: its codes gathered into bins, and functions over those."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._kernels import float64
from .._record import AMOUNT, Record, saved
from .._tables.bins import Bins
from .._types import Array

_MOST_LONE_LEVELS = 32  # in a column with more, those that were seen only once share a bin
_LEVELS_IN_A_PAIR = 16
_BLUR = 0.4


class Part(IntEnum):
    """Of a term. The coefficients of each have a variance in common."""

    OFFSET, TREND, BENDS, LEVELS, PAIR = range(5)


class Axis(Record):
    """After the values' bins comes one for gaps, if there were any, and one for what is skipped."""

    column: int = saved("column_position")
    places: Array = saved("bin_of_code", "c", "i", within=AMOUNT)
    shares: Array = saved("bin_shares", "b", within=AMOUNT)

    def is_sound(self) -> Any:
        return len(self.places) >= 2 and self.places.max() == len(self.shares) - 1

    @staticmethod
    def of(column: int, places: Array, weights: Array, gap_weight: float) -> "Axis":
        """From the bin and the weight of each level. An unseen one and a gap come next."""
        n_bins, has_missing = int(places.max(initial=-1)) + 1, int(gap_weight > 0)
        weights = np.r_[np.bincount(places, weights), [gap_weight] * has_missing, 0]
        return Axis(column, np.r_[places, n_bins + has_missing, n_bins], weights / weights.sum())

    @property
    def has_missing(self) -> bool:
        return bool(self.places[-1] != self.places[-2])

    @property
    def value_shares(self) -> Array:
        return self.shares[: self.places[-1]]


class Ruler(NamedTuple):
    """An axis while it is fitted. Ordered bins have `positions`."""

    axis: Axis
    positions: Array | None

    @staticmethod
    def of(column: int, known: Any, weights: Array, gap_weight: float) -> "Ruler":
        if isinstance(known, Bins):
            positions = known.middles / (np.abs(known.middles).max() or 1)
            return Ruler(Axis.of(column, np.arange(len(weights)), weights, gap_weight), positions)
        # The commonest come first, so that a contrast is between levels of like weight.
        order = np.argsort(-np.round(weights / weights.max(), 12), kind="stable")
        places = np.argsort(order)
        if len(places) > _MOST_LONE_LEVELS:
            places = np.minimum(places, np.count_nonzero(weights > 1.5))
        return Ruler(Axis.of(column, places, weights, gap_weight), None)

    def coarse(self, n_bins: int) -> "Ruler":
        axis, shares = self.axis, self.axis.value_shares
        merged, positions = np.arange(len(shares)), self.positions
        if positions is None:
            merged = np.minimum(merged, max(n_bins, _LEVELS_IN_A_PAIR) - 1)
        elif len(shares) > n_bins:
            ranks = _ranks(np.sqrt(shares)) * n_bins + 1e-9
            merged = np.unique_inverse(ranks.astype(int)).inverse_indices
            positions = np.bincount(merged, shares * positions) / np.bincount(merged, shares)
        own = Axis.of(axis.column, merged, shares, axis.shares[len(shares)])
        places = np.r_[own.places[axis.places[:-2]], own.places[-2:]]
        return Ruler(Axis(axis.column, places, own.shares), positions)

    def basis(self, in_pair: bool, with_offset: bool = False) -> tuple[Any, list[tuple[Part, int]]]:
        """Functions with a mean of 0, and how many each part has."""
        shares, basis, parts = self.axis.value_shares, float64.Basis(len(self.axis.shares)), []

        def add(part: Part, values: Array) -> None:
            basis.add(values)
            parts.append((part, 1))

        if with_offset:
            add(Part.OFFSET, np.ones(basis.size))
        if self.axis.has_missing:
            add(Part.LEVELS, np.append(np.zeros(len(shares)), 1) - self.axis.shares[-2])
        if self.positions is not None and len(shares) > 2:
            add(Part.TREND, _trend(self.positions, shares / shares.sum()) * (1 - 0.3 * in_pair))
            basis.add_wavelets(shares, np.sqrt(shares), _BLUR, 0.25 if in_pair else 0.5)
            parts.append((Part.BENDS, len(shares) - 1))
        elif len(shares) > 1:
            basis.add_wavelets(shares, shares, 0, 0)
            parts.append((Part.LEVELS if len(shares) > 2 else Part.TREND, len(shares) - 1))
        return basis, parts


def _ranks(weights: Array) -> Array:
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def _trend(positions: Array, shares: Array) -> Array:
    """Halfway between the values and their normal scores, which tame a skewed column."""
    scores = ndtri(_ranks(shares).clip(1e-9, 1 - 1e-9))
    return _standardised(_standardised(positions, shares) + _standardised(scores, shares), shares)


def _standardised(values: Array, shares: Array) -> Array:
    centred = values - (values * shares).sum()
    return centred / (np.sqrt((centred**2 * shares).sum()) or 1)
