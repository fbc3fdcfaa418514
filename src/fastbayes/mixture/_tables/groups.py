"""Move whole groups of rows among the components of a mixture over a table.

Where two columns tell the same, as a degree and the years at school do, a component takes all of a
level or none. EM cannot move such a level, because no row can leave alone: the level is *locked*.
So each component's rows of one level are taken as a group, and the groups are clustered by their
counts, one at a time (Slonim, Friedman and Tishby, 2002).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._families.categorical import LevelCounts
from ..._parallel import Block
from ..._tables.statistics import TableStatistics
from ..._types import Array
from .moves import TableModel, with_statistics
from .starts import TINY

# A component's count of a level is empty if it is under this share of what independence would give.
# A heuristic: soft counts are never quite 0.
_EMPTY_SHARE = 0.01
# A column is locked if this share of its expected counts is in empty cells. A heuristic that spares
# other tables the cost of the search.
_MIN_LOCKED_SHARE = 0.2
# The next four are heuristics that trade time against the chance of a better arrangement.
_MAX_GROUPS = 48  # only the heaviest (component, level) cells move on their own
_MAX_TRIES = 24  # the arrangements that are improved side by side
_MAX_SUMS = 2**16  # the sums that all those hold together, so that wide tables get fewer tries
_N_SWEEPS = 3  # the times that each group is moved
# An arrangement must gain this many nats a row. A heuristic, so that rounding is no gain.
_MIN_GAIN = 1e-5


class _LevelColumn(NamedTuple):
    """A column of levels, as a fitted mixture sees it."""

    locked_share: float  # the share of its expected counts that is in empty cells
    counts: Array  # (components, levels)
    codes: Array  # (rows,)


def regroup(model: TableModel, rows: Block, random: np.random.RandomState) -> TableModel | None:
    """Return a start with the groups rearranged, or None if no arrangement fits the levels better.

    The groups come from the column that is most locked.
    """
    columns = _level_columns(model, rows)
    locked = [column for column in columns if column.locked_share >= _MIN_LOCKED_SHARE]
    if not locked:
        return None
    _, counts, codes = max(locked, key=lambda column: column.locked_share)
    k, n_levels = counts.shape
    n_cells = min(_MAX_GROUPS, (counts >= 1).sum())
    heaviest_cells = np.argsort(-counts, None, "stable")[:n_cells]
    components, levels = np.unravel_index(heaviest_cells, counts.shape)

    # Each of those cells is a group. A component's other rows, including those whose value is
    # missing, are one last group.
    group_of_cell = len(components) + np.arange(k, dtype=np.int32)[:, None].repeat(n_levels + 2, 1)
    group_of_cell[components, levels] = np.arange(len(components))
    owners = np.r_[components, :k]  # the present component of each group
    labels = model.evaluate(rows.X, "label", rows.n_threads)
    grouped = replace(rows, labels=group_of_cell[labels, codes])
    statistics = TableStatistics.of(grouped, len(owners), model.family.schema)
    weights = grouped.label_weights(len(owners))

    terms, signs = _likelihood_terms(statistics, weights)
    better_owners = _find_better_owners(terms, signs, owners, k, random)
    if better_owners is None:
        return None
    shares = np.eye(k)[better_owners].T
    prior = shares @ weights / weights.sum() + TINY
    return with_statistics(model, statistics.mixed(shares), prior)


def _level_columns(model: TableModel, rows: Block) -> Iterator[_LevelColumn]:
    """Yield each column that has levels, with a measure of how far they are locked."""
    for group, codes in model.family.with_matrices(rows.X):
        if not group.has_levels:
            continue
        statistics = group.statistics
        for column, counts in enumerate(statistics.by_column(statistics.counts)):
            expected = np.outer(model.prior, counts.sum(axis=0))
            is_empty = counts < _EMPTY_SHARE * expected
            locked_share = expected[is_empty].sum() / rows.total_weight
            yield _LevelColumn(locked_share, counts, codes[:, column])


def _likelihood_terms(statistics: TableStatistics, weights: Array) -> tuple[Array, Array]:
    """Return each group's terms, of shape (groups, terms), and the sign of each term.

    Given the labels, a component's log-likelihood is Σ sign · t log t, where each t is the sum of a
    term over its groups. The weight and the counts have the sign +1, and each column's total -1.
    """
    parts = [part for part in statistics.parts if isinstance(part, LevelCounts)]
    totals = [counts.sum(axis=1) for part in parts for counts in part.by_column(part.counts)]
    terms = np.column_stack([weights, *(part.counts for part in parts), *totals])
    n_terms = terms.shape[1]
    signs = np.where(np.arange(n_terms) < n_terms - len(totals), 1.0, -1.0)
    return terms, signs


def _find_better_owners(
    terms: Array, signs: Array, present_owners: Array, k: int, random: np.random.RandomState
) -> Array | None:
    """Return a component for each group that fits better than the present one, or None.

    Several tries run side by side. The first starts from the present owners, and the others from
    ever more shuffled ones. In turn, each group is taken out and put where it fits best.
    """

    def log_likelihood(sums: Array) -> Array:
        return np.einsum("...l,...l,l", sums, np.log(np.maximum(sums, TINY)), signs)

    tries = np.arange(np.clip(_MAX_SUMS // (k * len(signs)), 1, _MAX_TRIES))
    shape = len(tries), len(present_owners)
    is_shuffled = random.random_sample(shape) < 2 * tries[:, None] / len(tries)
    owners = np.where(is_shuffled, random.randint(k, size=shape), present_owners)
    sums = np.einsum("tgc,gl->tcl", np.eye(k)[owners], terms)  # (tries, components, terms)
    fits = log_likelihood(sums)  # (tries, components)
    weights = terms[:, 0]
    total_to_beat = fits[0].sum() + _MIN_GAIN * weights.sum()

    for group in np.tile(np.flatnonzero(weights), _N_SWEEPS):
        old = tries, owners[:, group]
        sums[old] -= terms[group]
        fits[old] = log_likelihood(sums[old])
        fits_with_group = log_likelihood(sums + terms[group])
        owners[:, group] = (fits_with_group - fits).argmax(axis=1)
        new = tries, owners[:, group]
        sums[new] += terms[group]
        fits[new] = fits_with_group[new]
    totals = fits.sum(axis=1)
    return owners[totals.argmax()] if totals.max() > total_to_beat else None
