"""Fit a scorecard: first a term for each column, and then those with the best pairs."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.chunked import ConvertedRows
from .._estimator.arguments import generator_for
from .._parallel import Block, Source
from .._tables.encoding import Parts
from .._tables.schema import Schema
from .._types import Array
from .axes import Ruler
from .cells import Counting, width_for
from .columns import rulers_of
from .finish import finished, without_terms
from .pairs import best_pairs
from .scorecard import Placing, Scorecard
from .terms import Terms

MOST_SCORES = 2**24  # a fit holds some twenty numbers for each
_ROUNDS_ALONE, _ROUNDS_WITH_PAIRS, _LAST_ROUNDS = 8, 8, 2
_MOST_PAIRED_COLUMNS, _MOST_BINS_IN_A_PAIR = 64, 24
# All but the last steps are taken on a sample, if that has enough rows outside the largest class.
_SAMPLED_ROWS, _FEWEST_MINORITY_ROWS = 2**17, 2**13


def fit_scorecard(source: Source, schema: Schema, class_count: Array, max_pairs: int) -> Scorecard:
    k, width = len(class_count), width_for(len(class_count))
    fine = rulers_of(source, schema) if np.count_nonzero(class_count) > 1 else []
    if not fine:
        return without_terms(schema, k)
    room = MOST_SCORES // width - sum(len(ruler.axis.shares) for ruler in fine)
    if room < 0:
        raise ValueError(
            f"y has {k} classes, and classes times bins may not exceed {MOST_SCORES}. Drop the "
            "columns with the most levels, or use MixedNB."
        )
    n_bins = int(min(max(class_count.sum() ** 0.4 + 1e-6, 4), _MOST_BINS_IN_A_PAIR / width**0.15))
    max_pairs = min(max_pairs, room // (_MOST_BINS_IN_A_PAIR + 2) ** 2) * (len(fine) > 1)
    rulers = fine + [ruler.coarse(n_bins) for ruler in fine if max_pairs]
    placing = Placing(schema, tuple(ruler.axis for ruler in rulers))
    sample = _sample(source, class_count)
    rows = Counting.of((sample or source).mapped(partial(_placed, placing)), k)

    terms = Terms(fine, placing.sizes, width)
    is_unsettled = terms.improve_and_prune(rows, _ROUNDS_ALONE)
    if max_pairs:
        grid, table = terms.grid, terms.table
        candidates = (len(fine) + at for at in _strongest(fine, grid.by_term(table)))
        bases = {at: basis for at in candidates if len(basis := rulers[at].basis(True)[0])}
        if pairs := best_pairs(rows, grid, table, bases)[:max_pairs]:
            terms.add_pairs(pairs, bases)
            terms.improve(rows, _ROUNDS_WITH_PAIRS)
            is_unsettled = False
    if sample:
        rows = Counting.of(source.mapped(partial(_placed, placing)), k)
    if sample or is_unsettled:
        terms.improve(rows, _LAST_ROUNDS)
    return finished(placing, terms.grid, terms.table, k)


def _sample(source: Source, class_count: Array) -> Block | None:
    minority = 1 - class_count.max() / class_count.sum()
    size = max(_SAMPLED_ROWS, _FEWEST_MINORITY_ROWS / max(minority, 1e-9))
    if source.n_weighted_rows < 2 * size or size > 8 * _SAMPLED_ROWS:
        return None
    return source.sample(int(size), generator_for(0))


def _strongest(rulers: list[Ruler], tables: list[Array]) -> list[int]:
    shares = (ruler.axis.shares[:, None] for ruler in rulers)
    spreads = [
        (own * (table - (own * table).sum(axis=1)) ** 2).sum()
        for own, table in zip(shares, tables, strict=True)
    ]
    return sorted(np.argsort(spreads, kind="stable")[-_MOST_PAIRED_COLUMNS:].tolist())


def _placed(placing: Placing, block: Block) -> Block:
    """Rows that are not in memory stay where they are."""
    X = placing(block.X) if isinstance(block.X, Parts) else ConvertedRows(block.X, placing)
    return replace(block, X=X)
