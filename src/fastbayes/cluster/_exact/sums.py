"""Each cluster's sums, and the centres that follow from them."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from ..._families.centroids import Centroids
from ..._families.tally import tally
from ..._feedback import TooLargeError
from ..._kernels import float64
from ..._parallel import Block
from ..._types import Array
from .._cosine import unit_centres
from .._stochastic.batches import kernels_of


@np.errstate(over="ignore")
def squared_shift(before: Array, after: Array) -> float:
    moves = after - before
    narrow = float(np.einsum("ij,ij->", moves, moves))
    return narrow if 1e-30 < narrow < 1e30 else float(np.square(moves, dtype=np.float64).sum())


@dataclass(slots=True)
class Sums:
    """Over the rows that came less those that went."""

    values: Array  # Σ w x
    flows: Array  # the weight that came and that went, the number of rows, and the same masses
    moved: bool = True

    @staticmethod
    def zeros(k: int, d: int) -> "Sums":
        return Sums(float64.new_lines(k, d), np.zeros((k, float64.N_FLOWS)))

    @staticmethod
    def of(block: Block, labels: Array, before: Array, k: int) -> "Sums":
        sums = Sums.zeros(k, block.n_columns)
        values, flows = sums.values, sums.flows
        tally(block, labels, k, lambda rows, at: rows.move_rows(before, values[at], flows[at]))
        return sums

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.values + other.values, self.flows + other.flows, self.moved or other.moved)

    def __iadd__(self, other: "Sums") -> "Sums":
        self.values += other.values
        self.flows += other.flows
        return self

    def absorb(self, moves: "Sums") -> bool:
        """In place. False if what went has left so large an error that they must be summed anew."""
        return float64.add_moves(self.values, self.flows, moves.values, moves.flows)

    @property
    def weight(self) -> Array:
        return self.flows[:, 0] - self.flows[:, 1]

    @property
    def counts(self) -> Array:
        return self.flows[:, 2]

    def means(self, centres: Array, unit: bool) -> tuple[Centroids, float]:
        """The next centres, at length 1 if `unit`, and their squared shifts' sum."""
        means, shift = kernels_of(centres).cluster_means(self.values, self.flows, centres)
        if isnan(shift):
            raise TooLargeError
        if unit:
            means = unit_centres(means, centres)
            shift = squared_shift(centres, means)
        return Centroids(means), shift
