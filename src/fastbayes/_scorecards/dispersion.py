"""Estimate how much weight makes one independent observation, in each class.

A scorecard's priors and Bayes factors need the number of independent rows. Survey weights,
weights that sum to 1, weights that balance the classes and rows that a join has repeated all
misstate it. As in quasi-likelihood (Wedderburn, 1974), the weights are divided by an estimate of
that dispersion.

A *pattern* is a row's codes in all columns. A *case* is all the rows that have one pattern and one
label, so a weight of 2 is the same as a repeated row. Where rows could hardly be equal by chance, a
case is one observation. In a table of few columns and levels it is many. There the weights
themselves may show a unit, or else the residuals of a first fit do: copies share their label, where
separate observations would differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from .._data.observations import FULL_TABLE, SHARE_OF_SMALL_COUNTS, SMALL_COUNT, are_whole
from .._families.model import Model
from .._parallel import Block, Source
from .._tables.encoding import EncodedTable
from .._tables.schema import Schema
from .._types import Array
from .columns import HASH_MULTIPLIER, usable_axes
from .scorecard import Scorecard

_LABEL_BITS = np.uint64(24)  # a key's low bits hold the label, and the other 40 the pattern's hash
_MOST_CASES = 2**16  # the size of the sample of cases, which bounds memory and time
_NEGLIGIBLE = 0.05  # a dispersion this close to 1 changes no score visibly

# Rows count as equal by chance if either of these heuristic limits is reached.
_CHANCE_EQUALS = 0.1  # the number of other rows that a row expects to equal
_SHARE_OF_MIXED_CASES = 0.2  # the share of cases whose pattern also has another label

# Real tables have some equal rows that are separate observations. Among 34 public ones, discounting
# repeats within both these limits raised the log loss by up to 20%, and where they were true copies
# it gained only 1%.
_SHARE_OF_STRAY_REPEATS = 0.3  # the share of a class's cases whose weight is not 1
_STRAY_DISPERSION = 2.5  # the dispersion that they would give

# Heuristic limits on the estimate from residuals.
_HEAVIEST_PATTERN = 50  # in heavier patterns, the model's misfit would pass for dispersion
_FEWEST_PATTERNS = 100  # with fewer, the estimate is too noisy to use
_LEAST_RESIDUAL_DISPERSION = 1.5  # a lower estimate is no clear excess, and counts as 1

_FEWEST_CASES = 8  # a heuristic: a common factor of fewer weights may be chance


class _CaseSample(NamedTuple):
    """Sums over the cases with the lowest keys. Keys are hashes, so that is a random sample."""

    keys: Array  # sorted, and so by pattern and then by label
    sums: Array  # of shape (n_quantities, n_cases). The first quantity is the weight.
    class_totals: Array  # other sums, by quantity and class, over all rows and not just the sample

    @staticmethod
    def of(keys: Array, values: Array, class_totals: Array) -> "_CaseSample":
        """Sum the columns of `values` that have equal keys, and keep the lowest keys."""
        order = np.argsort(keys)
        keys = keys[order]
        starts_a_case = np.append(len(keys) > 0, keys[1:] != keys[:-1])
        starts = np.flatnonzero(starts_a_case)
        sums = np.add.reduceat(values.take(order, axis=1), starts, axis=1)
        return _CaseSample(keys[starts[:_MOST_CASES]], sums[:, :_MOST_CASES], class_totals)

    def merge(self, other: "_CaseSample") -> "_CaseSample":
        """Return the sample of both samples' rows together."""
        keys = np.append(self.keys, other.keys)
        sums = np.hstack([self.sums, other.sums])
        return _CaseSample.of(keys, sums, self.class_totals + other.class_totals)

    @property
    def weights(self) -> Array:
        return self.sums[0]

    @property
    def labels(self) -> Array:
        label_mask = (1 << _LABEL_BITS) - 1
        return (self.keys & label_mask).astype(np.intp)

    @property
    def patterns(self) -> Array:
        return self.keys >> _LABEL_BITS

    @property
    def is_mixed(self) -> Array:
        """Marks the cases whose pattern also occurs with another label."""
        patterns = self.patterns
        equals_next = patterns[1:] == patterns[:-1]
        return np.append(equals_next, False) | np.append(False, equals_next)


def _case_keys(block: Block) -> Array:
    """Return a key for each row: a hash of its pattern, followed by its label."""
    hashes = np.zeros(block.n_rows, np.uint64)
    for matrix in cast(EncodedTable, block.X[:]).matrices:
        for codes in matrix.T:
            np.add(hashes, codes, out=hashes, dtype=np.uint64, casting="unsafe")
            hashes *= HASH_MULTIPLIER
    high_bits = (hashes >> _LABEL_BITS) << _LABEL_BITS
    return high_bits | np.asarray(block.labels, np.uint64)


def _sample_cases(
    source: Source, sample_block: Callable[..., _CaseSample], *arguments: object
) -> _CaseSample:
    """Merge `sample_block(block, *arguments)` over the source's blocks."""
    cost = source.n_columns + 40  # roughly that of hashing and sorting a row
    return source.map_reduce(
        sample_block, *arguments, cost=cost, result_size=2**13, merge=_CaseSample.merge
    )


def _count_cases(block: Block, n_classes: int, total_weight: float) -> _CaseSample:
    """Sum each case's weight and number of rows, and five totals for each class."""
    assert block.labels is not None
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    has_weight = weights > 0
    labels = block.labels[has_weight]
    keys = _case_keys(block)[has_weight]
    weights = weights[has_weight]
    summands = [
        None,  # counts the rows
        weights,
        np.square(weights / total_weight),  # scaled, so that the squares stay in range
        weights <= SMALL_COUNT,
        weights != np.rint(weights),
    ]
    totals = np.array([np.bincount(labels, values, n_classes) for values in summands], np.float64)
    return _CaseSample.of(keys, np.array([weights, np.ones(len(keys))]), totals)


class Dispersions(NamedTuple):
    """The weight of one observation in each class."""

    by_class: Array
    # Whether rows are also equal by chance, so that only `residual_dispersion` can find copies.
    may_hide_copies: bool = False

    @staticmethod
    def of(source: Source, schema: Schema, n_classes: int) -> "Dispersions":
        """Estimate the dispersions from the rows' weights and repeats, without any model."""
        total = source.total_weight
        cases = _sample_cases(source, _count_cases, n_classes, total)
        have_unit_weights = np.abs(cases.weights - 1).mean() < _NEGLIGIBLE / 10
        if have_unit_weights and len(cases.keys) < _MOST_CASES:
            return Dispersions(np.ones(n_classes))

        n_rows, class_weights, scaled_squares, n_small, n_fractional = cases.class_totals
        # Kish's (1965) estimate, Σ w² / Σ w, as if every row were one observation.
        by_rows = scaled_squares * total * (total / np.where(class_weights > 0, class_weights, 1))
        are_counts = (n_fractional == 0) & (n_small >= SHARE_OF_SMALL_COUNTS * n_rows)

        # How many other cases a row would expect to equal, were the columns independent.
        rows_per_case = cases.sums[1].mean()
        match_chances = [np.square(each.axis.shares).sum() for each in usable_axes(source, schema)]
        chance_equals = n_rows.sum() / rows_per_case * np.prod(match_chances)
        repeats_are_copies = (
            chance_equals < _CHANCE_EQUALS and cases.is_mixed.mean() < _SHARE_OF_MIXED_CASES
        )
        lists_each_case_once = chance_equals > FULL_TABLE and rows_per_case < 1.01

        if repeats_are_copies:
            least = np.where(are_counts, 0, by_rows)
            dispersions = _dispersions_by_cases(cases, least, n_classes)
            dispersions[_have_only_stray_repeats(cases, dispersions, n_classes)] = 1
        elif lists_each_case_once and not _weights_only_balance_classes(cases, n_classes):
            # This is a table of frequencies. If those are shares, the least is one observation.
            if are_whole(cases.weights):
                dispersions = _common_factors(cases, n_classes)
            else:
                dispersions = np.full(n_classes, cases.weights.min())
        else:
            dispersions = np.where(are_counts, _common_factors(cases, n_classes), by_rows)

        dispersions = np.where(dispersions > 0, dispersions, 1)
        if np.abs(dispersions - 1).max() < _NEGLIGIBLE:
            dispersions = np.ones(n_classes)
        return Dispersions(dispersions, may_hide_copies=not repeats_are_copies)

    def divide_weights(self, source: Source) -> Source:
        """Return the source with weights that count observations."""
        if (self.by_class == 1).all():
            return source
        return source.mapped(partial(_divide_block_weights, self.by_class))


def _divide_block_weights(dispersions: Array, block: Block) -> Block:
    weights = 1 if block.weights is None else block.weights
    return replace(block, weights=weights / dispersions[block.labels])


def _have_only_stray_repeats(cases: _CaseSample, dispersions: Array, n_classes: int) -> Array:
    """Mark the classes in which most rows occur once, and the others add little."""
    n_cases = np.bincount(cases.labels, minlength=n_classes)
    n_repeated = np.bincount(cases.labels, cases.weights != 1, n_classes)
    return (n_repeated < _SHARE_OF_STRAY_REPEATS * n_cases) & (dispersions < _STRAY_DISPERSION)


def _weights_only_balance_classes(cases: _CaseSample, n_classes: int) -> bool:
    """Return whether many cases have no more distinct weights than there are classes."""
    n_distinct = len(np.unique(cases.weights))
    return n_distinct <= n_classes and len(cases.keys) >= 2 * _FEWEST_CASES * n_classes


def _dispersions_by_cases(cases: _CaseSample, least: Array, n_classes: int) -> Array:
    """Return Kish's estimate, Σ W² / Σ W, over each class's cases, or `least` if that is more.

    A pattern that occurs with two labels, or far more often than the others, is common rather than
    copied. The first kind is left out, and the heaviest hundredth of the rest are capped.
    """
    has_one_label = ~cases.is_mixed
    labels = cases.labels[has_one_label]
    weights = cases.weights[has_one_label]
    order = np.lexsort((weights, labels))
    labels = labels[order]
    weights = weights[order]

    n_cases = np.bincount(labels, minlength=n_classes)
    percentile_99 = np.cumsum(n_cases) - 1 - n_cases // 100
    caps = weights[percentile_99.clip(0)]
    capped = np.minimum(weights / caps[labels], 1)  # in units of the class's cap
    sums = np.bincount(labels, capped, n_classes)
    squares = np.bincount(labels, capped**2, n_classes)
    return np.maximum(caps * squares / np.where(n_cases > 0, sums, 1), least)


def _common_factors(cases: _CaseSample, n_classes: int) -> Array:
    """Return the greatest common divisor of each class's weights, or else that of all weights.

    Where many cases of unequal weight are all multiples of 5, say, each row came five times.
    """
    overall = _common_factor(cases.weights, default=1)
    labels = cases.labels
    class_ends = np.cumsum(np.bincount(labels, minlength=n_classes))
    by_class = np.split(cases.weights[np.argsort(labels, kind="stable")], class_ends[:-1])
    return np.array([_common_factor(weights, default=overall) for weights in by_class], np.float64)


def _common_factor(weights: Array, default: int) -> int:
    """Return the greatest common divisor of enough unequal whole numbers, and else `default`."""
    are_informative = len(weights) >= _FEWEST_CASES and weights.min() < weights.max() < 2**53
    if not (are_informative and are_whole(weights)):
        return default
    return int(np.gcd.reduce(weights.round().astype(np.int64)))


def residual_dispersion(source: Source, model: Model[Scorecard]) -> float:
    """Return Pearson's estimate of the dispersion over patterns, or 1 if it is not clearly more.

    A pattern of weight n, with n_c in class c, has the squared residuals Σ (n_c - n p_c)². If its
    rows are separate observations, those have the mean n (1 - Σ p_c²).
    """
    cases = _sample_cases(source, _score_cases, model)
    starts = np.unique_all(cases.patterns).indices
    # By pattern, these are n, Σ n_c p_c and n Σ p_c².
    n, agreements, purities = np.add.reduceat(cases.sums, starts, axis=1)
    squared_counts = np.add.reduceat(np.square(cases.weights), starts)
    squared_residuals = squared_counts - 2 * n * agreements + n * purities

    is_light = n <= _HEAVIEST_PATTERN
    expected = (n - purities)[is_light].sum()
    if np.count_nonzero(is_light) < _FEWEST_PATTERNS or expected <= 0:
        return 1.0
    dispersion = float(squared_residuals[is_light].sum() / expected)
    return dispersion if dispersion > _LEAST_RESIDUAL_DISPERSION else 1.0


def _score_cases(block: Block, model: Model[Scorecard]) -> _CaseSample:
    """Sum each case's w, w · P(its label) and w · Σ P(class)², where w is a row's weight."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    probabilities = model.evaluate(block.X[:], "probability", 1)
    of_own_label = probabilities[np.arange(block.n_rows), block.labels]
    purities = np.square(probabilities).sum(axis=1)
    values = weights * np.array([np.ones(block.n_rows), of_own_label, purities])
    has_weight = weights > 0
    return _CaseSample.of(_case_keys(block)[has_weight], values[:, has_weight], np.zeros(0))


def group_dispersion(labels: Array, weights: Array, groups: Array, n_classes: int) -> float:
    """Return how many times the variance of independent rows the groups' summed residuals have.

    The residuals are those from the classes' shares p. A group of weight n, with n_c in class c,
    has the squares Σ (n_c - n p_c)². For independent rows their mean is n (1 - Σ p_c²).
    """
    prior = np.bincount(labels, weights, n_classes) / weights.sum()
    purity = np.square(prior).sum()
    cases, case_of_row = np.unique_inverse(groups.astype(np.int64) * n_classes + labels)
    n = np.bincount(groups, weights)
    agreements = np.bincount(groups, weights * prior[labels])
    squares = np.square(np.bincount(case_of_row, weights, len(cases))).sum()
    squares += (n * (n * purity - 2 * agreements)).sum()
    expected = n.sum() * (1 - purity)
    return max(float(squares / expected), 1.0) if expected > 0 else 1.0
