"""Cluster centres, and the searches for each row's nearest one.

This is the family of k-means, whose log-density is -‖x - centre‖². There are three searches, which
give the same labels: a direct one for dense rows, one for sparse rows, and one in 8 bits for wide
rows among many centres (see `quantisation`). The tables of each are built when first needed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from .._data.arrays import float_dtype
from .._data.views import ScaledRows
from .._feedback import TooLargeError
from .._kernels import Kernels, float32, float64
from .._parallel import Block, row_cost
from .._parallel.costs import ONE_BLOCK_COST
from .._record import derived, saved
from .._types import FLOAT32, FLOAT64, Array, DType, Rows, Shaped, is_sparse
from .distribution import Distribution, within_float32
from .model import Model
from .quantisation import can_quantise, frame_around, quantised_centres, quantised_search_cost

if TYPE_CHECKING:
    from .._kernels.vector import Centres, CentreTiles, Density, RoundedCentres, SparseCentres

# Fewer rows do not repay the rounding of the centres. A heuristic.
_MIN_QUANTISED_ROWS = 64
# The 8-bit search must promise to be so many times as fast as the direct one, because the estimate
# of the direct cost is too high where centres are many. A heuristic.
_MIN_SPEEDUP = 1.6
# Up to so many rows, their distances are computed with the centres in lanes. A tile has 8 to 64.
_FEW_ROWS = 8
_IN_MEMORY = np.ndarray, ScaledRows
# A shortlist may hold so many centres for each that is wanted, and this share of all besides. On
# embeddings it has about 3 for each. Much longer lists are no quicker than the direct search.
_LISTED_PER_WANTED = 8
_LISTED_SHARE = 1 / 16
# The distances of sparse rows are sorted so many at a time, which take 8 MB.
_SORTED_DISTANCES = 2**20


def quantising_pays(X: Shaped, k: int, min_speedup: float = _MIN_SPEEDUP) -> bool:
    """Return whether the 8-bit search of k centres is expected to beat the direct one."""
    if not can_quantise(X, k):
        return False
    return min_speedup * quantised_search_cost(X.shape[1], k) < _direct_cost(X, k)


def search_cost(X: Shaped, k: int) -> float:
    """Return the rough nanoseconds to find one row's nearest centre, by the search that suits."""
    return quantised_search_cost(X.shape[1], k) if quantising_pays(X, k) else _direct_cost(X, k)


def _direct_cost(X: Shaped, k: int) -> float:
    return row_cost(X, k) * float_dtype(X).itemsize / 8


def _is_few_rows(X: Rows) -> bool:
    """Return whether X is a few dense rows in memory."""
    return X.shape[0] <= _FEW_ROWS and isinstance(X, _IN_MEMORY)


class _TiledSearch(NamedTuple):
    """How rows of one dtype are compared, one by one, with all the centres."""

    kernels: Kernels
    tiles: "CentreTiles"
    is_quantised: bool  # whether the 8-bit filter pays
    cost: float  # for one row


@dataclass(slots=True)
class _SearchTables:
    """The kernels' tables that have been built for some centres."""

    # By the rows' dtype: the table, and the number of rows that are too few to share among threads.
    dense: "dict[DType, tuple[Centres, float]]" = field(default_factory=dict)
    tiled: dict[DType, _TiledSearch] = field(default_factory=dict)  # by the rows' dtype
    sparse: "SparseCentres | None" = None


class Centroids(Distribution):
    """An immutable set of k centres."""

    centres: Array = saved("centres", "kd")  # float32 or float64

    sparse_differs: ClassVar[bool] = True

    def is_sound(self) -> bool:
        """Return whether there are centres, and all are finite."""
        return bool(self.centres.size and np.isfinite(self.centres).all())

    @derived
    def suits_float32(self) -> bool:
        """Whether the centres are within the range that the float32 kernels can handle."""
        return within_float32(self.centres)

    def astype(self, dtype: DType) -> "Centroids":
        """Return the centres in another precision, or these same ones if they have it."""
        return self if self.centres.dtype == dtype else Centroids(self.centres.astype(dtype))

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        """Return the scorer's table for the squared distances to the centres."""
        return [self._sparse_search().density if sparse else kernels.SquaredDistance(self.centres)]

    def kernels(self, X: Shaped) -> Kernels:
        """Return the float32 kernels if both rows and centres suit them, and else the float64."""
        is_float32 = float_dtype(X) == self.centres.dtype == FLOAT32
        return float32 if is_float32 and self.suits_float32 else float64

    def cost(self, X: Shaped) -> float:
        """Return the rough nanoseconds to compute one row's distances to all centres."""
        return _direct_cost(X, len(self.centres))

    def prepare(self, X: Rows) -> None:
        """Build the kernels' tables for such rows now, before threads race to."""
        if is_sparse(X):
            self._sparse_search()
        elif not self._searches_quantised(X):  # which builds the 8-bit table if that is used
            self._dense_entry(X)

    def nearest(self, X: Rows, n_threads: int | None, out: Array | None = None) -> Array:
        """Return the index of each row's nearest centre, in any `out`. Ties go to the first."""
        labels = np.empty(X.shape[0], np.int32) if out is None else out
        label_block: Callable[[Rows, Array], None]
        if is_sparse(X):
            label_block = self._sparse_search().nearest
            cost = self.cost(X)
        elif self._searches_quantised(X):
            label_block = self._nearest_by_quantising
            cost = search_cost(X, len(self.centres))
        else:
            search, few_rows = self._dense_entry(X)
            if isinstance(X, np.ndarray) and len(X) < few_rows:
                search.nearest(X, labels)
                return labels
            label_block = search.nearest
            cost = self.cost(X)
        Block(X, n_threads=n_threads).fill(label_block, labels, cost=cost)
        return labels

    def resolve_doubts(
        self, X: Rows, doubtful: Array, candidates: Array | None, labels: Array
    ) -> None:
        """Label the rows that a quantised search left in doubt, by a direct search.

        `doubtful` lists those rows. `candidates` lists the centres that may be nearest to any of
        them, or is None if all may.
        """
        if not len(doubtful):
            return
        if candidates is None and 4 * len(doubtful) > 3 * len(labels):
            self.dense_search(X).nearest(X, labels)  # rather than copy most of the rows
            return
        found = np.empty(len(doubtful), np.int32)
        if candidates is None:
            self.dense_search(X).nearest(X[doubtful], found)
            labels[doubtful] = found
        else:
            self.kernels(X).Centres(self.centres[candidates]).nearest(X[doubtful], found)
            labels[doubtful] = candidates[found]

    def two_nearest(self, X: Rows, factors: Array | None = None) -> tuple[Array, Array, Array]:
        """Return each row's label, and its distances to the nearest and second nearest centres.

        The distances are right to within rounding. On sparse rows only, the squared distances to
        each centre are first multiplied by any `factors`.
        """
        if is_sparse(X):
            distances = self.distances(X, 1) * (1 if factors is None else np.sqrt(factors))
            first, second = np.partition(distances, 1, axis=1)[:, :2].T
            return distances.argmin(axis=1).astype(np.int32), first, second
        kernels = self.kernels(X)
        labels = np.zeros(X.shape[0], np.int32)
        first, second = np.empty((2, len(labels)), kernels.dtype)
        kernels.bound_rows(self.dense_search(X), X, labels, first, second)
        return labels, first, second

    def distances(self, X: Rows, n_threads: int | None) -> Array:
        """Return the distance from every row to every centre, in the shape (n_rows, k)."""
        if _is_few_rows(X):
            distances = self._tiled_search(X).tiles.distances(X)
            if distances is not None:
                return distances.astype(self.distance_dtype(X), copy=False)
        return self._model.evaluate(X, "distance", n_threads)

    def distance_dtype(self, X: Shaped) -> DType:
        """Return the dtype of distances: float32 if rows and centres both are, and else float64."""
        return self.centres.dtype if X.dtype.char == "f" else FLOAT64

    def several_nearest(
        self, X: Rows, n: int, n_threads: int | None, prices: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's n nearest centres, as squared distances and indices, nearest first.

        Any `prices`, which are at least 0, are added to the squared distances for the ranking.
        """
        k = len(self.centres)
        squares = np.empty((X.shape[0], n))
        indices = np.empty((X.shape[0], n), np.int32)
        if is_sparse(X):
            self._sparse_search()
            sort_block = partial(self._sort_distances, prices)
            Block(X, n_threads=n_threads).fill(
                sort_block, squares, indices, cost=self.cost(X) + 30 * k
            )
            return squares, indices

        kernels, tiles, is_quantised, cost = self._tiled_search(X)
        quantised = self._quantised if is_quantised and 4 * n <= k else None
        capacity = min(_LISTED_PER_WANTED * n + int(_LISTED_SHARE * k), k)

        def search_block(X: Rows, squares: Array, indices: Array) -> None:
            shortlists = quantised and float32.rounded_shortlists(quantised, X, n, prices, capacity)
            kernels.SeveralNearest(tiles, X, n, prices).write(squares, indices, shortlists)

        if _is_few_rows(X):
            search_block(X, squares, indices)
        else:
            cost += n * (20 + X.shape[1] / 4)  # for measuring and ranking the shortlist
            Block(X, n_threads=n_threads).fill(search_block, squares, indices, cost=cost)
        return squares, indices

    def _sort_distances(
        self, prices: Array | None, X: Rows, squares: Array, indices: Array
    ) -> None:
        """Fill in the results of `several_nearest` from all distances, a few rows at a time."""
        length = 1 + _SORTED_DISTANCES // len(self.centres)
        for start in range(0, X.shape[0], length):
            rows = slice(start, start + length)
            all_squares = -self._in_float64.evaluate(X[rows], "joint", 1).clip(max=0)
            if not np.isfinite(all_squares).all():
                raise TooLargeError
            ranked = all_squares if prices is None else all_squares + prices
            indices[rows] = np.argsort(ranked, axis=1, kind="stable")[:, : indices.shape[1]]
            squares[rows] = np.take_along_axis(all_squares, indices[rows], axis=1)

    def squared_errors(self, X: Rows, labels: Array) -> Array:
        """Return each row's squared distance to the centre that its label names, on one thread."""
        search = self._sparse_search() if is_sparse(X) else self.dense_search(X)
        return search.squared_distances(X, labels)

    def dense_search(self, X: Rows) -> "Centres":
        """Return the kernel's table for the direct search of such dense rows."""
        return self._dense_entry(X)[0]

    @derived
    def _tables(self) -> _SearchTables:
        return _SearchTables()

    def _dense_entry(self, X: Rows) -> "tuple[Centres, float]":
        """Return the entry of `_SearchTables.dense` for such rows, and build it if need be."""
        entry = self._tables.dense.get(X.dtype)
        if entry is None:
            search = self.kernels(X).Centres(self.centres)
            entry = self._tables.dense[X.dtype] = search, ONE_BLOCK_COST / self.cost(X)
        return entry

    def _tiled_search(self, X: Rows) -> _TiledSearch:
        """Return what compares such dense rows, one by one, with all the centres."""
        search = self._tables.tiled.get(X.dtype)
        if search is None:
            k, kernels = len(self.centres), self.kernels(X)
            tiles = kernels.CentreTiles(self.dense_search(X))
            # The tiles take twice the arithmetic of the search for only the nearest centre.
            is_quantised = quantising_pays(X, k, _MIN_SPEEDUP / 2)
            search = _TiledSearch(kernels, tiles, is_quantised, search_cost(X, k))
            self._tables.tiled[X.dtype] = search
        return search

    def _sparse_search(self) -> "SparseCentres":
        tables = self._tables
        if tables.sparse is None:
            tables.sparse = float64.SparseCentres(self.centres)
        return tables.sparse

    @derived
    def _model(self) -> Model["Centroids"]:
        """The centres as a model, whose scorer computes all distances."""
        # It holds a twin, because a cycle would keep the tables alive until a garbage collection.
        twin = Centroids(self.centres)
        vars(twin)["_tables"] = self._tables
        return Model(twin, np.ones(len(self.centres)), is_float32=self.centres.dtype == FLOAT32)

    @derived
    def _in_float64(self) -> Model["Centroids"]:
        """The same model, with answers in float64."""
        return replace(self._model, is_float32=False)

    @derived
    def _quantised(self) -> "RoundedCentres | None":
        return quantised_centres(frame_around(self.centres), self.centres)

    def _searches_quantised(self, X: Rows) -> bool:
        """Return whether such rows are searched in 8 bits."""
        pays = X.shape[0] >= _MIN_QUANTISED_ROWS and quantising_pays(X, len(self.centres))
        return pays and self._quantised is not None

    def _nearest_by_quantising(self, X: Rows, labels: Array) -> None:
        """Label a block in 8 bits, and then settle the close calls directly."""
        assert self._quantised is not None
        doubtful, candidates = float32.RoundedSearch(self._quantised, X, labels).label_all()
        self.resolve_doubts(X, doubtful, candidates, labels)
