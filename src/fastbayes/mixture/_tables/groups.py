"""Move whole groups of rows among the components of a mixture over a table.

Where two columns tell the same, as a degree and the years at school do, a component takes all of a
level or none, and no row can leave alone. So each component's rows of one level are taken as a
group, and the groups are clustered by their counts (Slonim and others, 2002).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._families.categorical import LevelCounts
from ..._parallel import Block
from ..._tables.statistics import TableStatistics
from ..._types import Array
from .moves import Segments, with_statistics

_EMPTY = 0.01  # of the count that a component's size would give a level
_LEAST_LOCKED = 0.2  # the share of a column's expected counts that must be in empty cells
_MOST_GROUPS, _MOST_TRIES, _N_SWEEPS, _MOST_CELLS = 48, 24, 3, 2**16


def regrouped(model: Segments, rows: Block, random: np.random.RandomState) -> Segments | None:
    """A start, if some arrangement of the groups fits the levels better."""
    locked = [column for column in _columns(model, rows) if column[0] >= _LEAST_LOCKED]
    if not locked:
        return None
    _, counts, codes = max(locked, key=lambda it: it[0])
    k, labels = len(model.prior), model.evaluate(rows.X, "label", rows.n_threads)
    heaviest = np.argsort(-counts, None, "stable")[: min(_MOST_GROUPS, (counts >= 1).sum())]
    owners, levels = np.unravel_index(heaviest, counts.shape)
    # A component's other rows, which include its gaps, are one last group.
    group_of = len(owners) + np.arange(k, dtype=np.int32)[:, None].repeat(counts.shape[1] + 2, 1)
    group_of[owners, levels] = np.arange(len(owners))
    grouped, owners = replace(rows, labels=group_of[labels, codes]), np.r_[owners, :k]
    statistics = TableStatistics.of(grouped, len(owners), model.family.schema)
    weight = grouped.label_weights(len(owners))
    better = _better_owners(*_terms(statistics, weight), owners, k, random)
    if better is None:
        return None
    shares = np.eye(k)[better].T
    return with_statistics(model, statistics.mixed(shares), shares @ weight / weight.sum() + 1e-300)


def _columns(model: Segments, rows: Block) -> Iterator[tuple[float, Array, Array]]:
    """For each column of levels: how far they are locked, its counts, and its codes."""
    for group, x in model.family.with_matrices(rows.X):
        own = group.statistics
        for at, counts in enumerate(own.by_column(own.counts) if group.has_levels else ()):
            expected = np.outer(model.prior, counts.sum(axis=0))
            yield expected[counts < _EMPTY * expected].sum() / rows.total_weight, counts, x[:, at]


def _terms(statistics: TableStatistics, weight: Array) -> tuple[Array, Array]:
    """With its labels, a component's log-likelihood is Σ sign · t log t, for terms that add up
    over its groups: its weight, its counts, and each column's total."""
    parts = [it for it in statistics.parts if isinstance(it, LevelCounts)]
    totals = [counts.sum(axis=1) for it in parts for counts in it.by_column(it.counts)]
    terms = np.column_stack([weight, *(it.counts for it in parts), *totals])
    return terms, np.where(np.arange(terms.shape[1]) < terms.shape[1] - len(totals), 1.0, -1.0)


def _better_owners(
    terms: Array, signs: Array, present: Array, k: int, random: np.random.RandomState
) -> Array | None:
    """Several tries side by side, from ever more shuffled owners. In turn, each group is taken out
    and put where it fits best."""

    def fit(sums: Array) -> Array:
        return np.einsum("...l,...l,l", sums, np.log(np.maximum(sums, 1e-300)), signs)

    tries = np.arange(np.clip(_MOST_CELLS // (k * len(signs)), 1, _MOST_TRIES))
    shape = len(tries), len(present)
    is_shuffled = random.random_sample(shape) < 2 * tries[:, None] / len(tries)
    owners = np.where(is_shuffled, random.randint(k, size=shape), present)
    sums = np.einsum("tgc,gl->tcl", np.eye(k)[owners], terms)
    fits = fit(sums)
    to_beat = fits[0].sum() + 1e-5 * terms[:, 0].sum()
    for group in np.tile(np.flatnonzero(terms[:, 0]), _N_SWEEPS):
        own = tries, owners[:, group]
        sums[own] -= terms[group]
        fits[own] = fit(sums[own])
        joined = fit(sums + terms[group])
        owners[:, group] = (joined - fits).argmax(axis=1)
        sums[own] += terms[group]  # `own` sees the new owners
        fits[own] = joined[own]
    totals = fits.sum(axis=1)
    return owners[totals.argmax()] if totals.max() > to_beat else None
