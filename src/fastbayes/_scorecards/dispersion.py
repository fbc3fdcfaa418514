"""How much weight makes one observation, in each class.

A scorecard's priors and Bayes factors need the number of independent rows. Survey weights,
weights that sum to 1, weights that balance the classes and rows that a join has repeated all
misstate it. As in quasi-likelihood, the weights are divided by an estimate of that dispersion.

A *cell* is all the rows that are equal in every column and in their label, so a weight of 2 is the
same as a repeated row. Where rows could hardly be equal by chance, a cell is one observation. In a
table of few columns and levels it is many, and only the weights themselves can show a unit.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.observations import FULL_TABLE, SHARE_OF_SMALL_COUNTS, SMALL_COUNT, are_whole
from .._parallel import Block, Source
from .._tables.schema import Schema
from .._types import Array
from .columns import rulers_of

_LABEL_BITS, _MOST_CELLS = np.uint64(24), 2**16
_NEGLIGIBLE = 0.05  # A dispersion this close to 1 changes no score visibly.
# Rows are equal by chance if a row expects this many equals, or if so many patterns have two labels.
_CHANCE_EQUALS, _SHARE_OF_MIXED_PATTERNS = 0.1, 0.2
_FEWEST_CELLS = 8  # to take a common factor of their weights for more than chance


class _Cells(NamedTuple):
    """The cells with the lowest keys, which are a random sample; and sums over all rows."""

    keys: Array  # in order: a hash of the row, and then its label
    weights: Array
    n_rows: Array
    # By class: the number of rows; Σ w; Σ w² over the square of all rows' weight; and how many
    # weights are small counts, and how many are fractions.
    by_class: Array

    @staticmethod
    def of(keys: Array, weights: Array, n_rows: Array, by_class: Array) -> "_Cells":
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
        sums = (
            np.add.reduceat(values[order], starts)[:_MOST_CELLS] for values in (weights, n_rows)
        )
        return _Cells(keys[starts[:_MOST_CELLS]], *sums, by_class)

    def merge(self, other: "_Cells") -> "_Cells":
        parts = map(np.concatenate, zip(self[:3], other[:3], strict=True))
        return _Cells.of(*parts, self.by_class + other.by_class)

    @property
    def labels(self) -> Array:
        return (self.keys & (1 << _LABEL_BITS) - 1).astype(np.intp)

    @property
    def is_mixed(self) -> Array:
        """Marks the cells whose row also occurs with another label."""
        is_same = self.keys[1:] >> _LABEL_BITS == self.keys[:-1] >> _LABEL_BITS
        return np.append(is_same, False) | np.append(False, is_same)


def _cells_of(block: Block, k: int, total_weight: float) -> _Cells:
    X: Any = block.X[:]
    hashes = np.zeros(block.n_rows, np.uint64)
    for codes in (codes for matrix in X.matrices for codes in matrix.T):
        np.add(hashes, codes, out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, which spreads the codes over all bits
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    assert block.labels is not None
    labels, hashes, weights = (values[weights > 0] for values in (block.labels, hashes, weights))
    terms = (
        None,
        weights,
        np.square(weights / total_weight),
        weights <= SMALL_COUNT,
        weights != np.rint(weights),
    )
    by_class = np.array([np.bincount(labels, values, k) for values in terms], np.float64)
    keys = hashes >> _LABEL_BITS << _LABEL_BITS | labels.astype(np.uint64)
    return _Cells.of(keys, weights, np.ones(len(keys)), by_class)


def dispersions(source: Source, schema: Schema, k: int) -> Array | None:
    """By class, the weight of one observation. None if that is about 1 in all."""
    total, cost = source.total_weight, source.n_columns + 40
    cells = source.map_reduce(_cells_of, k, total, cost=cost, result_size=2**13, merge=_Cells.merge)
    if np.abs(cells.weights - 1).mean() < _NEGLIGIBLE / 10 and len(cells.keys) < _MOST_CELLS:
        return None
    n_rows, weights, squares, n_small, n_fractions = cells.by_class
    # Kish's estimate, as if every row were one observation.
    by_rows = np.where(
        weights > 0, squares * total * (total / np.where(weights > 0, weights, 1)), 1
    )
    are_counts = (n_fractions == 0) & (n_small >= SHARE_OF_SMALL_COUNTS * n_rows)

    # The number of other patterns that a row would expect to equal, were the columns independent.
    n_cells = len(cells.keys) * n_rows.sum() / cells.n_rows.sum()
    chances = [np.square(ruler.axis.shares).sum() for ruler in rulers_of(source, schema)]
    chance_equals = n_cells * np.prod(chances)
    if chance_equals < _CHANCE_EQUALS and cells.is_mixed.mean() < _SHARE_OF_MIXED_PATTERNS:
        found = _one_to_a_cell(cells, np.where(are_counts, 0, by_rows), k)
    elif (
        chance_equals > FULL_TABLE
        and cells.n_rows.mean() < 1.01
        and not _are_equal_by_class(cells, k)
    ):
        # A table of frequencies. If those are shares, the least stands for one observation.
        is_whole = are_whole(cells.weights)
        found = _common_factors(cells, k) if is_whole else np.full(k, cells.weights.min())
    else:
        found = np.where(are_counts, _common_factors(cells, k), by_rows)
    found = np.where(found > 0, found, 1)
    return None if np.abs(found - 1).max() < _NEGLIGIBLE else found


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


def in_observations(source: Source, dispersions: Array) -> Source:
    """With each row's weight divided by its class's dispersion."""
    return source.mapped(partial(_divided, dispersions))


def _divided(dispersions: Array, block: Block) -> Block:
    weights = 1 if block.weights is None else block.weights
    return replace(block, weights=weights / dispersions[block.labels])
