"""Cluster centres: the family of k-means, whose log-density is -‖x - centre‖²."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._data.arrays import float_dtype
from .._kernels import Kernels, float32, float64
from .._parallel import Block, row_cost
from .._parallel.costs import ONE_BLOCK_COST
from .._record import derived, saved
from .._types import FLOAT32, Array, DType, Rows, Shaped, is_sparse
from .distribution import Distribution, within_float32
from .model import Model
from .quantisation import can_round, frame_around, rounded, rounded_cost

if TYPE_CHECKING:
    from .._kernels.vector import Centres, Density, RoundedCentres, SparseCentres

_LEAST_ROUNDED_ROWS = 64  # fewer do not repay the rounding of the centres


def suits_rounding(X: Shaped, k: int, least_gain: float = 1.6) -> bool:
    """The direct search's cost is overrated where centres are many, hence the margin."""
    return can_round(X, k) and least_gain * rounded_cost(X.shape[1], k) < _direct_cost(X, k)


def search_cost(X: Shaped, k: int) -> float:
    """That of finding a row's nearest centre."""
    return rounded_cost(X.shape[1], k) if suits_rounding(X, k) else _direct_cost(X, k)


def _direct_cost(X: Shaped, k: int) -> float:
    return row_cost(X, k) * float_dtype(X).itemsize / 8


class Centroids(Distribution):
    centres: Array = saved("centres", "kd")  # float32 or float64

    sparse_differs: ClassVar[bool] = True

    def is_sound(self) -> Any:
        return self.centres.size and np.isfinite(self.centres).all()

    @derived
    def suits_float32(self) -> bool:
        return within_float32(self.centres)

    def astype(self, dtype: DType) -> "Centroids":
        return self if self.centres.dtype == dtype else Centroids(self.centres.astype(dtype))

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        return [self._sparse_search().density if sparse else kernels.SquaredDistance(self.centres)]

    @derived
    def _model(self) -> Model["Centroids"]:
        # Of a twin, because a cycle would keep the tables alive until a garbage collection.
        twin = Centroids(self.centres)
        vars(twin)["_searches"] = self._searches
        return Model(twin, np.ones(len(self.centres)), is_float32=self.centres.dtype == FLOAT32)

    @derived
    def _searches(self) -> dict[DType | None, Any]:
        """By the dtype of dense rows, and under None for sparse ones."""
        return {}

    def _sparse_search(self) -> "SparseCentres":
        if None not in self._searches:
            self._searches[None] = float64.SparseCentres(self.centres)
        return self._searches[None]

    def kernels(self, X: Shaped) -> Kernels:
        narrow = float_dtype(X) == self.centres.dtype == FLOAT32 and self.suits_float32
        return float32 if narrow else float64

    def _search(self, X: Rows) -> "tuple[Centres, float]":
        """The search for dense rows, and the number of them that make one block."""
        search = self._searches.get(X.dtype)
        if search is None:
            centres = self.kernels(X).Centres(self.centres)
            search = self._searches[X.dtype] = centres, ONE_BLOCK_COST / self.cost(X)
        return search

    def search(self, X: Rows) -> "Centres":
        return self._search(X)[0]

    @derived
    def _rounded(self) -> "RoundedCentres | None":
        return rounded(frame_around(self.centres), self.centres)

    def _is_filtered(self, X: Rows) -> bool:
        is_large = X.shape[0] >= _LEAST_ROUNDED_ROWS and suits_rounding(X, len(self.centres))
        return is_large and self._rounded is not None

    def prepare(self, X: Rows) -> None:
        """Build the kernels' tables for such rows now, before threads race to."""
        if is_sparse(X):
            self._sparse_search()
        elif not self._is_filtered(X):
            self._search(X)

    def cost(self, X: Shaped) -> float:
        return _direct_cost(X, len(self.centres))

    def nearest(self, X: Rows, n_threads: int | None, out: Array | None = None) -> Array:
        """Each row's nearest centre. Ties go to the first."""
        labels = np.empty(X.shape[0], np.int32) if out is None else out
        search: Callable[[Rows, Array], None]
        if is_sparse(X):
            search, cost = self._sparse_search().nearest, self.cost(X)
        elif self._is_filtered(X):
            search, cost = self._filter, search_cost(X, len(self.centres))
        else:
            centres, brief_rows = self._search(X)
            if isinstance(X, np.ndarray) and len(X) < brief_rows:
                centres.nearest(X, labels)
                return labels
            search, cost = centres.nearest, self.cost(X)
        Block(X, n_threads=n_threads).fill(search, labels, cost=cost)
        return labels

    def _filter(self, X: Rows, labels: Array) -> None:
        assert self._rounded is not None
        self.decide(X, *float32.RoundedSearch(self._rounded, X, labels).label_all(), labels)

    def decide(self, X: Rows, doubtful: Array, contested: Array | None, labels: Array) -> None:
        """Label the rows that the 8-bit search left in doubt, among some centres or all."""
        if not len(doubtful):
            return
        if contested is None and 4 * len(doubtful) > 3 * len(labels):
            self.search(X).nearest(X, labels)
            return
        found = np.empty(len(doubtful), np.int32)
        is_open = contested is None
        search = self.search(X) if is_open else self.kernels(X).Centres(self.centres[contested])
        search.nearest(X[doubtful], found)
        labels[doubtful] = found if contested is None else contested[found]

    def two_nearest(self, X: Rows, factors: Array | None = None) -> tuple[Array, Array, Array]:
        """Each row's label, and to within rounding its distances to that centre and the next.

        On sparse rows, the squared distances to each centre are multiplied by any factors.
        """
        if is_sparse(X):
            distances = self.distances(X, 1) * (1 if factors is None else np.sqrt(factors))
            first, second = np.partition(distances, 1, axis=1)[:, :2].T
            return distances.argmin(axis=1).astype(np.int32), first, second
        kernels, labels = self.kernels(X), np.zeros(X.shape[0], np.int32)
        first, second = np.empty((2, len(labels)), kernels.dtype)
        kernels.bound_rows(self.search(X), X, labels, first, second)
        return labels, first, second

    def distances(self, X: Rows, n_threads: int | None) -> Array:
        """From every row to every centre."""
        return self._model.evaluate(X, "distance", n_threads)

    def squared_errors(self, X: Rows, labels: Array) -> Array:
        """From each row of a block to the centre that its label names."""
        search = self._sparse_search() if is_sparse(X) else self.search(X)
        return search.squared_distances(X, labels)
