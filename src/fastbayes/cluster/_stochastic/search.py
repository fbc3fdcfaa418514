"""The search that mini-batches use where a label may be slightly wrong."""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._data.views import ListedRows
from ..._families.centroids import Centroids
from ..._families.quantisation import rounded, rounded_cost
from ..._kernels import float32
from ..._parallel import Block
from ..._types import Array
from .._exact.sums import Sums

if TYPE_CHECKING:
    from ..._kernels.vector import Frame

DISTRICT = float32.district_size
_LEAST_CENTRES, _VISITED = 1536, 16  # a row meets about _VISITED √k centres
_RUN_VALUES = 2**22  # that are read at a time, where all rows are searched
_MOST_SLACK = 0.1  # its squares, as a share of the distances'. Beyond it rounding blurs too much.


class Districts(NamedTuple):
    """Runs of DISTRICT centres that lie near each other. A row visits only the nearest runs."""

    order: Array
    means: Array
    n_visits: int

    @staticmethod
    def among(centres: Array) -> "Districts | None":
        """None if the centres are too few for that to save much."""
        k = len(centres)
        n_visits = ceil(_VISITED * sqrt(k) / DISTRICT)
        districts = Districts(np.arange(k), centres[::DISTRICT].copy(), n_visits)
        return districts if k >= _LEAST_CENTRES else None

    def regrouped(self, centres: Array, n_threads: int | None) -> "Districts":
        """One of Lloyd's iterations on the centres, with clusters of a fixed size."""
        districts = _admitted(Centroids(self.means).distances(centres, n_threads))
        sums = Sums.of(Block(centres), districts, np.full_like(districts, -1), len(self.means))
        means = sums.values[:, : centres.shape[1]] / sums.weight[:, None]
        order = np.argsort(districts, kind="stable").astype(np.int32)
        return Districts(order, means.astype(centres.dtype), self.n_visits)


@dataclass(frozen=True)
class RoughSearch:
    centres: Array
    factors: Array | None = None  # of the squared distances, where the search can apply them
    frame: "Frame | None" = None  # without one, the rows are not rounded
    districts: Districts | None = None

    def __call__(self, batch: Block) -> tuple[Array, Array]:
        """Each row's label, and what going to its second nearest centre would cost."""
        if len(self.centres) == 1:
            return np.zeros(batch.n_rows, np.int32), np.zeros(batch.n_rows)
        found = self._rounded(batch, self.frame) if self.frame else None
        if found is None:
            centroids, X = Centroids(self.centres), batch.X
            batch = replace(batch, X=X.rows[X.listed]) if isinstance(X, ListedRows) else batch
            centroids.prepare(batch.X)
            found = _joined(batch, self._direct, centroids, cost=centroids.cost(batch.X))
        return found[0], np.maximum(found[2] - found[1], 0)

    def _rounded(self, batch: Block, frame: "Frame") -> list[Array] | None:
        k, d = self.centres.shape
        order, means, n_visits = self.districts or (None, None, 0)
        table = rounded(frame, self.centres, self.factors, order)
        if table is None:
            return None
        guide = None if means is None else rounded(frame, means)
        labels, best, second, slack = _joined(
            batch,
            lambda X: float32.RoughSearch(table, X, guide, n_visits).two_nearest(),
            cost=rounded_cost(d, n_visits * DISTRICT or k),
        )
        labels = labels if order is None else order[labels]
        if not np.square(slack, dtype=float).sum() < _MOST_SLACK * best.sum(dtype=float) < np.inf:
            return None
        second = np.where(second < np.inf, second, best)  # a district may have a single centre
        return [labels, best / frame.stretch**2, second / frame.stretch**2]

    def _direct(self, X: Any, centroids: Centroids) -> tuple[Array, ...]:
        labels, first, second = centroids.two_nearest(X, self.factors)
        return labels, *np.square([first, second], dtype=np.float64)


def losses_of(part: Block, search: RoughSearch) -> Array:
    """What each centre's rows would add to the cost by going to their second nearest."""
    k, run_length = len(search.centres), 1 + _RUN_VALUES * part.n_rows // (part.size + part.n_rows)
    totals = np.zeros(k)
    for start in range(0, part.n_rows, run_length):
        rows = part.block(slice(start, start + run_length), part.n_threads)
        labels, losses = search(rows)
        totals += np.bincount(labels, losses if rows.weights is None else losses * rows.weights, k)
    return totals


def _joined(batch: Block, function: Any, *parameters: Any, cost: float) -> list[Array]:
    parts = batch.map_reduce(lambda block: [function(block.X, *parameters)], cost=cost, exact=True)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _admitted(distances: Array) -> Array:
    """Each centre asks for the nearest district that has room, and the keenest get in."""
    k, m = distances.shape
    distances -= distances.mean(axis=1, keepdims=True)
    room, districts = np.full(m, DISTRICT), np.empty(k, np.int32)
    room[-1] -= ceil(k / DISTRICT) * DISTRICT - k
    waiting = np.arange(k)
    while len(waiting):
        (vacant,) = room.nonzero()
        asked = vacant[distances[np.ix_(waiting, vacant)].argmin(axis=1)]
        order = np.lexsort((distances[waiting, asked], asked))
        waiting, asked = waiting[order], asked[order]
        admitted = np.arange(len(asked)) - np.searchsorted(asked, asked) < room[asked]
        districts[waiting[admitted]] = asked[admitted]
        room -= np.bincount(asked[admitted], minlength=m)
        waiting = waiting[~admitted]
    return districts
