"""What Lloyd's iteration remembers about some rows. It stays where they are, and can be rebuilt."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._families.centroids import Centroids
from .._families.tally import new_table, tally
from .._parallel import Source, row_cost
from .._types import Array
from ._bounds import Labeller

# Sums are updated from the rows that moved. They are summed afresh once this many times a
# cluster's weight has left it, which bounds the rounding error that departures leave behind.
_MOST_TURNOVER = 256


@dataclass
class Sums:
    """For each cluster, over the rows that came less those that went."""

    values: Array  # Σ w x
    flows: Array  # the weight that came, the weight that went, and the number of rows
    moved: bool = True

    @staticmethod
    def of(block: Source, labels: Array, before: Array, k: int) -> "Sums":
        values, flows = new_table(k, block.n_columns), np.zeros((k, 3))
        tally(block, labels, k, lambda rows, at: rows.move_rows(before, values[at], flows[at]))
        return Sums(values, flows)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.values + other.values, self.flows + other.flows, self.moved or other.moved)

    def __iadd__(self, other: "Sums") -> "Sums":
        self.values += other.values
        self.flows += other.flows
        return self

    @property
    def weight(self) -> Array:
        return self.flows[:, 0] - self.flows[:, 1]

    @property
    def counts(self) -> Array:
        return self.flows[:, 2]


class Misfits(NamedTuple):
    """The rows that are furthest from their centres."""

    errors: Array
    rows: Array
    weights: Array
    labels: Array

    def merge(self, other: "Misfits", count: int) -> "Misfits":
        both = [np.concatenate(pair) for pair in zip(self, other, strict=True)]
        worst = np.argsort(-both[0], kind="stable")[:count]
        return Misfits(*(values[worst] for values in both))


class Assignment:
    def __init__(self, source: Source, run: bytes) -> None:
        self.run, self.labeller = run, Labeller(source)
        self.centres = np.zeros(0)  # those that the labels are for
        self.summed = np.full(source.n_rows, -1, np.int32)  # the labels that the sums are for
        self.sums: Sums | None = None
        self.is_summed = False
        self.turnover = 1.0  # the share of the weight that moved last time

    @staticmethod
    def following(source: Source, run: bytes, centroids: Centroids) -> "Assignment":
        """That of one run of the iteration, with its labels renewed for these centres."""
        own: Assignment | None = source.memo.pop("assignment", None)
        if own is None or own.run != run:
            own = Assignment(source, run)
        if not np.array_equal(own.centres, centroids.centres):
            own.labeller.relabel(source, centroids)
            own.centres, own.is_summed = centroids.centres, False
        source.memo["assignment"] = own
        return own

    def updated_sums(self, source: Source) -> Sums:
        if self.sums is not None and self.is_summed:
            return self.sums
        change = self._change(source, self.turnover)
        if self.sums is not None:
            self.turnover = change.flows[:, 0].sum() / (self.sums.weight.sum() or 1)
        moved, sums = bool(change.flows.any()), change if self.sums is None else self.sums
        if sums is not change:
            sums += change
        if ((sums.flows[:, 1] > _MOST_TURNOVER * sums.weight) & (sums.counts > 0)).any():
            self.summed[:] = -1
            sums = self._change(source, 1)
        if not sums.counts.all():
            sums.values[sums.counts == 0] = sums.flows[sums.counts == 0] = 0
        self.sums, self.is_summed, sums.moved = sums, True, moved
        return sums

    def _change(self, source: Source, share: float) -> Sums:
        labels, k = self.labeller.labels, len(self.centres)
        change = source.with_state(labels=labels, before=self.summed).map_reduce(
            lambda block: Sums.of(block, block.state["labels"], block.state["before"], k),
            cost=0.2 + share * 4 * row_cost(source.X, 1),
            result_size=2 * self.centres.size,
            merge=Sums.__iadd__,
        )
        self.summed[:] = labels
        return change


def sums_of(source: Source, run: bytes, centroids: Centroids) -> Sums:
    return Assignment.following(source, run, centroids).updated_sums(source)


def _with_labels(source: Source, run: bytes, centroids: Centroids) -> tuple[Source, float]:
    labels = Assignment.following(source, run, centroids).labeller.labels
    cost = centroids.cost(source.X) if source.sparse else 2 * row_cost(source.X, 1)
    return source.with_state(labels=labels), cost


def errors_of(source: Source, run: bytes, centroids: Centroids) -> Array:
    """For each cluster, Σ w ‖x - centre‖² and Σ w."""

    def summed(block: Source) -> Array:
        labels, k = block.state["labels"], len(centroids.centres)
        errors = centroids.squared_errors(block.X, labels, block.n_threads)
        errors = errors if block.weights is None else errors * block.weights
        return np.array([np.bincount(labels, errors, k), np.bincount(labels, block.weights, k)])

    labelled, cost = _with_labels(source, run, centroids)
    return labelled.map_reduce(summed, cost=cost)


def misfits_of(
    source: Source, run: bytes, centroids: Centroids, count: int, weighted: bool
) -> Misfits:
    labelled, cost = _with_labels(source, run, centroids)
    parts = labelled.map_reduce(
        lambda block: [centroids.squared_errors(block.X, block.state["labels"], block.n_threads)],
        cost=cost,
    )
    errors = np.concatenate(parts)
    if source.weights is not None:
        errors = (errors * source.weights if weighted else errors)[source.weights > 0]
    cut = max(len(errors) - count, 0)
    ranks = np.argpartition(errors, cut)[cut:][::-1] if len(errors) else np.zeros(0, np.intp)
    rows = source.weighted_rows(ranks)
    weights = np.ones(len(rows)) if source.weights is None else source.weights[rows]
    return Misfits(errors[ranks], source.take(rows), weights, labelled.state["labels"][rows])
