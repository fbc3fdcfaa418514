"""What the k-means family shares: its state, its starts, and all that follows from centres."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from .._data.arrays import ArrayReader, Columns, float_dtype, read_rows
from .._data.batches import read_batch
from .._data.chunked import is_resident
from .._data.overflow import without_overflow
from .._data.sparse import SparseRows
from .._data.views import stored
from .._estimator.arguments import Auto, Count, Function, Numbers, Seed, finite_array
from .._estimator.base import Estimator, FittedAttribute, T, with_state
from .._estimator.lazy import lazy_on_dask, result_dtype
from .._families.centroids import Centroids
from .._families.model import Model
from .._families.soft import SoftCentroids, soft_model
from .._feedback import TooLargeError, warn
from .._parallel import Block, Source
from .._record import AMOUNT, POSITIVE, Record, derived, saved
from .._segments.profile import Profile, profile
from .._types import FLOAT32, FLOAT64, Array, Rows
from ._cosine import on_the_sphere, unit_length, unit_rows, zero_rows
from ._exact.lloyd import clustering
from ._exact.state import Clustering
from ._seeding.plusplus import check_enough_rows, random_centres, spread_centres
from ._survey import with_repeats_noted

Init = Literal["k-means++", "random"] | Function | Numbers
Metric = Literal["euclidean", "cosine"]


class KMeansState(Record):
    columns: Columns = saved()
    centroids: Centroids = saved()
    cosine: bool = saved("cosine", default=False)
    labels: Array | None = saved("labels", "", "", default=None)
    inertia: float | None = saved("inertia", default=None)
    n_iter: int | None = saved("n_iter", default=None)
    beta: float | None = saved("beta", within=POSITIVE, default=None)  # of SoftKMeans
    counts: Array | None = saved("counts", "k", within=AMOUNT, default=None)  # from batches
    n_steps: int | None = saved("n_steps", default=None)

    @derived
    def soft_model(self) -> Model[SoftCentroids]:
        if self.beta is None:
            raise ValueError("Centres that were assigned need a number for beta, not 'auto'.")
        return soft_model(SoftCentroids(self.centroids.centres, self.beta))


def _with_centres(model: "BaseKMeans", value: Any) -> KMeansState:
    centres = finite_array(value, "cluster_centers_").astype(float_dtype(np.asarray(value)))
    if centres.ndim != 2:
        raise ValueError(f"cluster_centers_ must have 2 dimensions, but has shape {centres.shape}.")
    state, beta = model._state, getattr(model, "beta", "auto")
    if state is None or state.columns.count != centres.shape[1]:
        state = KMeansState(Columns(centres.shape[1]), Centroids(centres), model.metric == "cosine")
        state = replace(state, beta=None if isinstance(beta, str) else float(beta))
    centres = unit_length(centres) if state.cosine else centres
    if centres.shape != state.centroids.centres.shape:
        state = replace(state, labels=None, counts=None)
    return replace(state, centroids=Centroids(centres))


def report(name: str, convert: Callable[[Any], T]) -> FittedAttribute[T]:
    """An attribute that describes the fit. No prediction depends on it."""
    return FittedAttribute(name, lambda it, new: replace(it._fitted(), **{name: convert(new)}))


class BaseKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator[KMeansState]
):
    n_clusters: int
    init: Init
    n_init: int | Auto
    metric: Metric
    random_state: Seed

    _random_starts: ClassVar[int] = 10  # what n_init="auto" means without k-means++
    _input_tags: ClassVar = {"sparse": True}
    _state_type = KMeansState

    cluster_centers_ = FittedAttribute[Array]("centroids.centres", _with_centres)
    labels_: FittedAttribute[Array] = report("labels", np.array)
    inertia_: FittedAttribute[float] = report("inertia", float)
    n_iter_: FittedAttribute[int] = report("n_iter", int)
    _n_features_out = FittedAttribute[int](lambda state: len(state.centroids.centres))

    def _cluster(self, source: Source) -> tuple[Clustering, dict[str, Any]]:
        """The clusters, and any more fields of the state."""
        raise NotImplementedError

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of an array or a sparse matrix. `y` is ignored."""
        with self._learning():
            source, columns, idle = self._source(X, sample_weight, None)
            check_enough_rows(source, self.n_clusters, "n_clusters", bool(idle))
            source = source.if_whole(with_repeats_noted) or source
            (run, more), cosine = without_overflow(self._cluster, source), self.metric == "cosine"
            if (found := np.count_nonzero(run.weights)) < self.n_clusters and "beta" not in more:
                warn(
                    f"Only {found} of the {self.n_clusters} clusters have rows. X may have too "
                    "few distinct rows.",
                    ConvergenceWarning,
                )
            inertia = self._inertia(run, cosine, idle)
            centroids = run.centroids.astype(float_dtype(source))
            state = KMeansState(columns, centroids, cosine, run.labels, inertia, run.n_iter)
            if run.labels is None:
                state = replace(state, labels=BaseKMeans.predict(with_state(self, state), X))
            self._state = replace(state, **more) if more else state
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and return each row's cluster."""
        with self._write_lock():
            labels = BaseKMeans.fit(self, X, y, sample_weight)._fitted().labels
            return self.predict(X) if labels is None else labels.copy()

    def fit_transform(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return the distance from each row to each centre."""
        with self._write_lock():
            return BaseKMeans.fit(self, X, y, sample_weight)._transform(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The nearest centre of each row."""
        state = self._fitted()
        rows = self._read(state, X)
        try:
            return state.centroids.nearest(rows, self.n_threads)
        except TooLargeError:
            return state.centroids.astype(FLOAT64).nearest(rows, self.n_threads)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre; or with "cosine", 1 - cosine."""
        return self._transform(X)

    @lazy_on_dask
    def _transform(self, X: Any) -> Array:
        state = self._fitted()
        rows = self._read(state, X)
        distances = state.centroids.distances(rows, self.n_threads)
        if state.cosine:
            distances *= distances
            distances /= 2
            distances[zero_rows(rows, self.n_threads)] = 1
        return distances

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        state = self._fitted()
        source, _, idle = self._source(X, sample_weight, state)
        run = without_overflow(lambda rows: clustering(rows, state.centroids, 0), source)
        return -self._inertia(run, state.cosine, idle)

    def profile(self, X: Any, sample_weight: ArrayLike | None = None, *, top: Count = 4) -> Profile:
        """Each cluster's share of X, and the `top` columns that most set it apart."""
        state = self._fitted()
        clusters = list(range(len(state.centroids.centres)))
        return profile(with_state(self, state), state.columns, clusters, X, sample_weight, top)

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        centres = self._fitted().centroids.centres
        if method == "predict":
            return (), np.int32
        return centres.shape[:1], result_dtype(X, centres.dtype == FLOAT32)

    def _read(self, state: KMeansState, X: Any) -> Rows:
        rows = read_rows(X, state.columns, type(self).__name__, True)
        return unit_rows(rows, self.n_threads) if state.cosine else rows

    def _source(
        self, X: Any, sample_weight: Any, state: KMeansState | None, may_be_weightless: bool = False
    ) -> tuple[Source, Columns, float]:
        """The rows, their columns, and the weight of any that have no direction."""
        reader = ArrayReader(type(self).__name__, True, None if state is None else state.columns)
        source, columns, _ = read_batch(
            reader, X, sample_weight, self.n_threads, may_be_weightless=may_be_weightless
        )
        if not (self.metric == "cosine" if state is None else state.cosine):
            return source, columns, 0
        directions = source.mapped(on_the_sphere)
        return directions, columns, source.total_weight - directions.total_weight

    @staticmethod
    def _inertia(run: Clustering, cosine: bool, idle_weight: float) -> float:
        return run.inertia / 2 + idle_weight if cosine else run.inertia

    def _n_starts(self) -> int:
        is_named = isinstance(self.init, str)
        if isinstance(self.n_init, str):
            is_random = callable(self.init) or (is_named and self.init == "random")
            return self._random_starts if is_random else 1
        if is_named or callable(self.init):
            return self.n_init
        if self.n_init != 1:
            message = f"init gives the centres, so there is one start, not n_init={self.n_init}."
            warn(message, RuntimeWarning)
        return 1

    def _starts(
        self, source: Source, random: np.random.RandomState, spread: bool = True
    ) -> Iterator[tuple[str, Array]]:
        """Each start's title and centres. Without `spread`, any rows stand in for k-means++."""
        n_starts = self._n_starts()
        for start in range(n_starts):
            title = f"{type(self).__name__}, start {start + 1} of {n_starts}"
            yield title, self._starting_centres(source, random, spread)

    def _starting_centres(
        self, source: Source, random: np.random.RandomState, spread: bool
    ) -> Array:
        centres: Any = self.init
        if isinstance(centres, str) and not spread:
            rows = source.sample(2 * self.n_clusters, random)
            centres = random_centres(rows, self.n_clusters, random)
        elif isinstance(centres, str):
            draw = spread_centres if centres == "k-means++" else random_centres
            centres = draw(source, self.n_clusters, random)
        else:
            if callable(centres):
                X: Any = source.if_whole(_resident_rows)
                X = source.sample(100 * self.n_clusters, random).X if X is None else X
                X = X.to_scipy() if isinstance(X, SparseRows) else X
                centres = centres(X, self.n_clusters, random_state=random)
            centres = centres.toarray() if issparse(centres) else centres
            centres = finite_array(centres, "init", (self.n_clusters, source.n_columns))
            if self.metric == "cosine" and not centres.any(axis=1).all():
                raise ValueError("With metric='cosine', no centre in init may be zero.")
            centres = unit_length(centres) if self.metric == "cosine" else centres
        return centres.astype(float_dtype(source), copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _resident_rows(block: Block) -> Rows | None:
    X = np.asarray(block.X) if is_resident(stored(block.X)) else block.X
    return X if isinstance(X, np.ndarray | SparseRows) else None
