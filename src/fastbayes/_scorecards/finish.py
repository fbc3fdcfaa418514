"""From the fitted tables to a scorecard whose terms each mean something by themselves."""

import numpy as np

from .._tables.schema import Schema
from .._types import Array
from .cells import Grid, width_for
from .scorecard import Placing, Scorecard


def without_terms(schema: Schema, k: int) -> Scorecard:
    table = np.zeros((0, width_for(k)))
    return Scorecard(Placing(schema, ()), k, np.zeros((0, 2), np.intp), table, np.zeros(0))


def finished(placing: Placing, grid: Grid, table: Array, k: int) -> Scorecard:
    """The first term holds the fitted offset. That is shared out among the terms by their
    variances, as it is in naive Bayes. So a skipped term says nothing, and the prior remains."""
    tables, offset = grid.by_term(table), table[grid.ends[0] - 1].copy()
    tables[0] -= offset
    sizes, variances = [], np.zeros(len(tables))
    for at, ((first, second), own) in enumerate(zip(grid.terms.tolist(), tables, strict=True)):
        own -= own.mean(axis=2, keepdims=True) if k > 2 else 0
        shares = placing.axes[second].shares[:, None]
        shares = shares * (1 if first == second else placing.axes[first].shares[:, None, None])
        variances[at] = (shares * own**2).sum()
        sizes.append((shares * np.abs(own)).sum() / own.shape[2])
    for own, share in zip(tables, variances / (variances.sum() or 1), strict=True):
        own[: max(len(own) - 1, 1), :-1] += share * offset
    (live,) = np.nonzero(sizes)
    if not len(live):
        return without_terms(placing.schema, k)
    table = np.vstack([tables[at].reshape(-1, table.shape[1]) for at in live])
    used, terms = np.unique(grid.terms[live], return_inverse=True)
    kept = Placing(placing.schema, tuple(placing.axes[at] for at in used))
    return Scorecard(kept, k, terms.reshape(-1, 2), table, np.array(sizes)[live])
