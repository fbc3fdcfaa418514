"""How much weight makes one observation, in each class.

A scorecard's priors and Bayes factors need the number of independent rows. Survey weights,
weights that sum to 1, weights that balance the classes and rows that a join has repeated all
misstate it. As in quasi-likelihood, the weights are divided by an estimate of that dispersion.

A *cell* is all the rows that are equal in every column and in their label, so a weight of 2 is the
same as a repeated row. Where rows could hardly be equal by chance, a cell is one observation. In a
table of few columns and levels it is many. There the weights themselves may show a unit, or else
the residuals of a first fit do: copies share their label, where separate cases would differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.observations import FULL_TABLE, SHARE_OF_SMALL_COUNTS, SMALL_COUNT, are_whole
from .._families.model import Model
from .._parallel import Block, Source
from .._tables.schema import Schema
from .._types import Array
from .columns import rulers_of
from .scorecard import Scorecard

_LABEL_BITS, _MOST_CELLS = np.uint64(24), 2**16
_NEGLIGIBLE = 0.05  # A dispersion this close to 1 changes no score visibly.
# Rows are equal by chance if a row expects this many equals, or if so many have two labels.
_CHANCE_EQUALS, _SHARE_OF_MIXED_PATTERNS = 0.1, 0.2
# Real tables have some equal rows that are separate cases. Among 34 public ones, discounting up to
# so many raised the log loss by up to 20%, and where they were true copies it gained only 1%.
_SHARE_OF_STRAY_REPEATS, _STRAY_DISPERSION = 0.3, 2.5
# In larger groups of equal rows, the model's misfit would pass for dispersion.
_LARGEST_GROUP, _FEWEST_GROUPS, _LEAST_RESIDUAL_DISPERSION = 50, 100, 1.5
_FEWEST_CELLS = 8  # to take a common factor of their weights for more than chance


class _Cells(NamedTuple):
    """Sums over the cells with the lowest keys, which are a random sample."""

    keys: Array  # in order: a hash of the row, and then its label
    sums: Array  # by quantity and cell. The first quantity is the weight.
    by_class: Array  # sums over all rows

    @staticmethod
    def of(keys: Array, values: Array, by_class: Array) -> "_Cells":
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
        sums = np.add.reduceat(values.take(order, axis=1), starts, axis=1)
        return _Cells(keys[starts[:_MOST_CELLS]], sums[:, :_MOST_CELLS], by_class)

    def merge(self, other: "_Cells") -> "_Cells":
        keys, sums = np.append(self.keys, other.keys), np.hstack([self.sums, other.sums])
        return _Cells.of(keys, sums, self.by_class + other.by_class)

    @property
    def weights(self) -> Array:
        return self.sums[0]

    @property
    def labels(self) -> Array:
        return (self.keys & (1 << _LABEL_BITS) - 1).astype(np.intp)

    @property
    def is_mixed(self) -> Array:
        """Marks the cells whose row also occurs with another label."""
        is_same = self.keys[1:] >> _LABEL_BITS == self.keys[:-1] >> _LABEL_BITS
        return np.append(is_same, False) | np.append(False, is_same)


def _keys_of(block: Block) -> Array:
    X: Any = block.X[:]
    hashes = np.zeros(block.n_rows, np.uint64)
    for codes in (codes for matrix in X.matrices for codes in matrix.T):
        np.add(hashes, codes, out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, which spreads the codes over all bits
    return hashes >> _LABEL_BITS << _LABEL_BITS | np.asarray(block.labels, np.uint64)


def _counted_cells(block: Block, k: int, total_weight: float) -> _Cells:
    """With each cell's number of rows. By class, it has the number of rows; Σ w; Σ w² over the
    square of all rows' weight; and how many weights are small counts, and how many fractions."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    assert block.labels is not None
    labels, keys, weights = (it[weights > 0] for it in (block.labels, _keys_of(block), weights))
    squares, are_fractions = np.square(weights / total_weight), weights != np.rint(weights)
    terms = None, weights, squares, weights <= SMALL_COUNT, are_fractions
    by_class = np.array([np.bincount(labels, values, k) for values in terms], np.float64)
    return _Cells.of(keys, np.array([weights, np.ones(len(keys))]), by_class)


class Dispersions(NamedTuple):
    """By class, the weight of one observation."""

    by_class: Array
    may_hide_copies: bool = False  # among rows that are also equal by chance

    @staticmethod
    def of(source: Source, schema: Schema, k: int) -> "Dispersions":
        total = source.total_weight
        cells = _sampled_cells(source, _counted_cells, k, total)
        if np.abs(cells.weights - 1).mean() < _NEGLIGIBLE / 10 and len(cells.keys) < _MOST_CELLS:
            return Dispersions(np.ones(k))
        n_rows, weights, squares, n_small, n_fractions = cells.by_class
        # Kish's estimate, as if every row were one observation.
        by_rows = squares * total * (total / np.where(weights > 0, weights, 1))
        are_counts = (n_fractions == 0) & (n_small >= SHARE_OF_SMALL_COUNTS * n_rows)

        # How many other patterns a row would expect to equal, were the columns independent.
        rows_per_cell = cells.sums[1].mean()
        chances = [np.square(ruler.axis.shares).sum() for ruler in rulers_of(source, schema)]
        chance_equals = n_rows.sum() / rows_per_cell * np.prod(chances)
        lists_patterns = chance_equals > FULL_TABLE and rows_per_cell < 1.01

        may_hide_copies = False
        if chance_equals < _CHANCE_EQUALS and cells.is_mixed.mean() < _SHARE_OF_MIXED_PATTERNS:
            found = _one_to_a_cell(cells, np.where(are_counts, 0, by_rows), k)
            found[_have_only_stray_repeats(cells, found, k)] = 1
        elif lists_patterns and not _are_equal_by_class(cells, k):
            # A table of frequencies. If those are shares, the least stands for one observation.
            is_whole = are_whole(cells.weights)
            found = _common_factors(cells, k) if is_whole else np.full(k, cells.weights.min())
            may_hide_copies = True
        else:
            found = np.where(are_counts, _common_factors(cells, k), by_rows)
            may_hide_copies = True
        found = np.where(found > 0, found, 1)
        is_negligible = np.abs(found - 1).max() < _NEGLIGIBLE
        return Dispersions(np.ones(k) if is_negligible else found, may_hide_copies)

    def divided(self, source: Source) -> Source:
        """With weights that count observations."""
        is_plain = (self.by_class == 1).all()
        return source if is_plain else source.mapped(partial(_divided, self.by_class))


def _divided(dispersions: Array, block: Block) -> Block:
    weights = 1 if block.weights is None else block.weights
    return replace(block, weights=weights / dispersions[block.labels])


def _sampled_cells(source: Source, cells_of: Callable[..., _Cells], *parameters: Any) -> _Cells:
    cost = source.n_columns + 40
    return source.map_reduce(
        cells_of, *parameters, cost=cost, result_size=2**13, merge=_Cells.merge
    )


def _scored_cells(block: Block, model: Model[Scorecard]) -> _Cells:
    """With each cell's Σ w · P(its label), and Σ w · Σ P(class)²."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    chances = model.evaluate(block.X[:], "probability", 1)
    own_chances = chances[np.arange(block.n_rows), block.labels]
    values = weights * np.array([np.ones(block.n_rows), own_chances, np.square(chances).sum(1)])
    return _Cells.of(_keys_of(block)[weights > 0], values[:, weights > 0], np.zeros(0))


def residual_dispersion(source: Source, model: Model[Scorecard]) -> float:
    """Pearson's estimate over the groups of equal rows, or 1 if it shows no clear excess.

    A group of weight n, with n_c in class c, has the squared residuals Σ (n_c - n p_c)². If its
    rows are separate cases, those have the mean n (1 - Σ p_c²).
    """
    cells = _sampled_cells(source, _scored_cells, model)
    starts = np.unique_all(cells.keys >> _LABEL_BITS).indices
    n, own_chances, purities = np.add.reduceat(cells.sums, starts, axis=1)
    squares = np.add.reduceat(np.square(cells.weights), starts) - 2 * n * own_chances + n * purities
    is_small = n <= _LARGEST_GROUP
    variance = (n - purities)[is_small].sum()
    if np.count_nonzero(is_small) < _FEWEST_GROUPS or variance <= 0:
        return 1.0
    dispersion = float(squares[is_small].sum() / variance)
    return dispersion if dispersion > _LEAST_RESIDUAL_DISPERSION else 1.0


def _have_only_stray_repeats(cells: _Cells, dispersions: Array, k: int) -> Array:
    """Marks the classes in which most rows occur once, and the others add little."""
    n_cells = np.bincount(cells.labels, minlength=k)
    n_repeated = np.bincount(cells.labels, cells.weights != 1, k)
    return (n_repeated < _SHARE_OF_STRAY_REPEATS * n_cells) & (dispersions < _STRAY_DISPERSION)


def _are_equal_by_class(cells: _Cells, k: int) -> bool:
    """Weights that depend on the label alone only balance the classes, if there are many rows."""
    n_distinct = len(np.unique(cells.weights))
    return n_distinct <= k and len(cells.keys) >= 2 * _FEWEST_CELLS * k


def _one_to_a_cell(cells: _Cells, least: Array, k: int) -> Array:
    """Kish's estimate, Σ W² / Σ W, over each class's cells.

    A row that occurs with two labels, or far more often than the others, is a common pattern and no
    repeat. The first kind is left out, and the heaviest hundredth of the rest are held down.
    """
    labels, weights = cells.labels[~cells.is_mixed], cells.weights[~cells.is_mixed]
    order = np.lexsort((weights, labels))
    labels, weights = labels[order], weights[order]
    sizes = np.bincount(labels, minlength=k)
    caps = weights[(np.cumsum(sizes) - 1 - sizes // 100).clip(0)]
    shares = np.minimum(weights / caps[labels], 1)
    totals = np.bincount(labels, shares, k)
    by_cells = caps * np.bincount(labels, shares**2, k) / np.where(sizes > 0, totals, 1)
    return np.maximum(by_cells, least)


def _common_factors(cells: _Cells, k: int) -> Array:
    """Where many cells of unequal weight are all multiples of 5, say, each row came five times."""

    def factor_of(weights: Array, otherwise: int) -> int:
        is_telling = len(weights) >= _FEWEST_CELLS and weights.min() < weights.max() < 2**53
        if not (is_telling and are_whole(weights)):
            return otherwise
        return int(np.gcd.reduce(weights.round().astype(np.int64)))

    overall, labels = factor_of(cells.weights, 1), cells.labels
    ends = np.cumsum(np.bincount(labels, minlength=k))[:-1]
    by_class = np.split(cells.weights[np.argsort(labels, kind="stable")], ends)
    return np.array([factor_of(weights, overall) for weights in by_class], np.float64)
