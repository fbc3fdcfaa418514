"""Lloyd's iteration: give each row to its nearest centre, and move each centre to its mean."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._families.centroids import Centroids
from .._families.moments import TOO_LARGE, Moments
from .._families.tally import new_table, tally
from .._parallel import Source, row_cost
from .._progress import Report
from .._types import Array

# Sums are updated from the rows that moved. They are summed afresh once this many times a
# cluster's weight has left it, which bounds the rounding error that departures leave behind.
_MOST_TURNOVER = 256


class Clustering(NamedTuple):
    centroids: Centroids
    labels: Array
    inertia: float
    n_iter: int


@dataclass
class Sums:
    """For each cluster, over the rows that came less those that went. Added in place."""

    values: Array  # Σ w x
    flows: Array  # the weight that came, the weight that went, and the number of rows

    def add(self, other: "Sums") -> "Sums":
        self.values += other.values
        self.flows += other.flows
        return self

    @property
    def weight(self) -> Array:
        return self.flows[:, 0] - self.flows[:, 1]

    @property
    def counts(self) -> Array:
        return self.flows[:, 2]

    @property
    def worn(self) -> bool:
        return bool(((self.flows[:, 1] > _MOST_TURNOVER * self.weight) & (self.counts > 0)).any())


def shift_tolerance(source: Source, tol: float) -> float:
    """`tol` times the columns' mean variance. As in scikit-learn, weights do not scale it."""
    if tol == 0:
        return 0
    present = None if source.weights is None else (source.weights > 0).astype(np.float64)
    moments = Moments.of(replace(source, weights=present), 1, skip_gaps=False)
    return tol * float(moments.variance.mean())


def lloyd(
    source: Source, centres: Array, max_iter: int, tolerance: float, report: Report | None = None
) -> Clustering:
    """Iterate until no row moves, or the centres' squared shifts add up to at most `tolerance`."""
    source = source.with_state(labels=np.full(source.n_rows, -1, np.int32))
    sums, n_iter = None, 0
    while True:
        centroids = Centroids(centres)
        change = _pass(source, centroids, reassign=True)
        settled = not change.flows.any()
        sums = change if sums is None else sums.add(change)
        if sums.worn:
            sums = _pass(source, centroids, reassign=False)
        centres = _means(source, centroids, sums)
        shift = _squared_norm(centres - centroids.centres)
        n_iter += 1
        if report:
            report(shift)
        if settled or shift <= tolerance or n_iter == max_iter:
            break
    stale = not np.array_equal(centres, centroids.centres)
    centroids = Centroids(centres) if stale else centroids
    return Clustering(centroids, source.state["labels"], inertia(source, centroids, stale), n_iter)


def inertia(source: Source, centroids: Centroids, reassign: bool) -> float:
    """Σ w ‖x - nearest centre‖². With `reassign`, the source's labels are first renewed."""
    centroids.prepare(source.X)
    cost = centroids.cost(source.X) if reassign or source.sparse else row_cost(source.X, 1)
    return source.map_reduce(_block_inertia, centroids, reassign, cost=cost)


@np.errstate(over="ignore")
def _squared_norm(values: Array) -> float:
    return float(np.einsum("ij,ij->", values, values, dtype=np.float64))


def _block_inertia(block: Source, centroids: Centroids, reassign: bool) -> float:
    labels = block.state["labels"]
    if reassign:
        labels[:] = centroids.nearest(block.X, block.n_threads)
    errors = centroids.squared_errors(block.X, labels, block.n_threads)
    return float((errors if block.weights is None else errors * block.weights).sum())


def _pass(source: Source, centroids: Centroids, reassign: bool) -> Sums:
    centroids.prepare(source.X)
    return source.map_reduce(
        _block_sums,
        centroids,
        reassign,
        cost=centroids.cost(source.X),
        result_size=centroids.centres.size,
        merge=Sums.add,
    )


def _block_sums(block: Source, centroids: Centroids, reassign: bool) -> Sums:
    """What changes when the rows are reassigned; or else the whole sums, as they are labelled."""
    k, d = centroids.centres.shape
    before = labels = block.state["labels"]
    if reassign:
        labels = centroids.nearest(block.X, block.n_threads)
    else:
        before = np.full_like(labels, -1)
    values, flows = new_table(k, d), np.zeros((k, 3))
    tally(block, labels, k, lambda rows, at: rows.move_rows(before, values[at], flows[at]))
    before[:] = labels
    return Sums(values, flows)


def _means(source: Source, centroids: Centroids, sums: Sums) -> Array:
    """The new centres. Each empty cluster takes one of the rows that fit worst."""
    empty = np.flatnonzero(sums.counts == 0)
    if len(empty):
        sums.values[empty] = sums.flows[empty] = 0
        sums = _refilled(source, centroids, sums, empty)
    if not np.isfinite(sums.values).all():
        raise ValueError(TOO_LARGE)
    centres, weight = centroids.centres.copy(), sums.weight[:, None]
    filled = (sums.counts[:, None] > 0) & (weight > 0)
    return np.divide(sums.values[:, : source.n_columns], weight, out=centres, where=filled)


def _block_errors(block: Source, centroids: Centroids) -> list[Array]:
    errors = centroids.squared_errors(block.X, block.state["labels"], block.n_threads)
    return [errors if block.weights is None else errors[block.weights > 0]]


def _refilled(source: Source, centroids: Centroids, sums: Sums, empty: Array) -> Sums:
    errors = np.concatenate(source.map_reduce(_block_errors, centroids, cost=row_cost(source.X, 1)))
    if not errors.any():  # there are fewer distinct rows than clusters
        return sums
    cut = len(errors) - len(empty)
    rows = np.argpartition(errors, cut)[cut:][::-1]
    weights = None
    if source.weights is not None:
        rows = np.flatnonzero(source.weights)[rows]
        weights = source.weights[rows]
    sums = Sums(sums.values.copy(), sums.flows.copy())
    before = source.state["labels"][rows]
    tally(
        Source(source.take(rows), weights),
        empty.astype(np.int32),
        len(sums.values),
        lambda moved, at: moved.move_rows(before, sums.values[at], sums.flows[at]),
    )
    return sums
