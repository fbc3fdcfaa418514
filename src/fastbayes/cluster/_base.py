"""What the k-means estimators share: reading the input, the starts, and all that uses the centres.

A subclass supplies `_cluster`, which finds the centres. `BaseKMeans.fit` reads the input before
that, and publishes the result after it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from .._data.arrays import ArrayReader, Columns, float_dtype, read_rows
from .._data.batches import read_batch
from .._data.overflow import without_overflow
from .._estimator.arguments import (
    Auto,
    Count,
    Seed,
    check_arguments,
)
from .._estimator.base import Estimator, FittedAttribute, T, with_state
from .._estimator.lazy import lazy_answers, lazy_on_dask, result_dtype
from .._feedback import TooLargeError, warn
from .._parallel import Source
from .._segments.profile import Profile, SegmentNames, profile
from .._types import FLOAT32, FLOAT64, Array, Data, DType, Rows, is_dask
from ._cosine import cosine_distances, on_the_sphere, unit_rows
from ._exact.lloyd import assign_rows
from ._exact.state import Clustering
from ._seeding.plusplus import check_enough_rows
from ._seeding.starts import Init, starting_centres
from ._state import KMeansResult, KMeansState, with_centres
from ._survey import with_repeats_noted

if TYPE_CHECKING:
    from sklearn.utils import Tags

Metric = Literal["euclidean", "cosine"]


def _state_with_centres(model: "BaseKMeans", value: ArrayLike) -> KMeansState:
    """Return the model's state once `cluster_centers_` has been assigned, fitted or not."""
    beta = getattr(model, "beta", "auto")
    return with_centres(
        model._state,
        value,
        model.metric == "cosine",
        None if isinstance(beta, str) else float(beta),
    )


def fit_summary(name: str, convert: Callable[..., T]) -> FittedAttribute[T]:
    """Return an attribute for a field that no prediction depends on, so that it may be assigned."""

    def assign(model: "BaseKMeans", value: object) -> KMeansState:
        changes: dict[str, Any] = {name: convert(value)}
        return replace(model._fitted(), **changes)

    return FittedAttribute(name, assign)


class BaseKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator[KMeansState]
):
    """The base of `KMeans`, `MiniBatchKMeans` and `SoftKMeans`."""

    n_clusters: int
    init: Init
    n_init: int | Auto
    metric: Metric
    random_state: Seed

    _random_starts: ClassVar[int] = 10  # n_init="auto" without k-means++, as in scikit-learn
    _input_tags: ClassVar = {"sparse": True}
    _state_type = KMeansState

    cluster_centers_ = FittedAttribute[Array]("centroids.centres", _state_with_centres)
    labels_: FittedAttribute[Array] = fit_summary("labels", np.array)
    inertia_: FittedAttribute[float] = fit_summary("inertia", float)
    n_iter_: FittedAttribute[int] = fit_summary("n_iter", int)
    _n_features_out = FittedAttribute[int](lambda state: len(state.centroids.centres))

    def _cluster(self, source: Source) -> KMeansResult:
        """Find the clusters of rows that have been read and checked."""
        raise NotImplementedError

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._learning():
            source, columns, zero_weight = self._read_source(X, sample_weight, None)
            check_enough_rows(source, self.n_clusters, "n_clusters", bool(zero_weight))
            source = source.if_whole(with_repeats_noted) or source
            result = without_overflow(self._cluster, source)
            clustering = result.clustering
            n_found = np.count_nonzero(clustering.weights)
            if n_found < self.n_clusters and result.beta is None:  # soft clusters share the rows
                warn(
                    f"Only {n_found} of the {self.n_clusters} clusters have rows. X may have too "
                    "few distinct rows.",
                    ConvergenceWarning,
                )
            cosine = self.metric == "cosine"
            state = KMeansState(
                columns,
                clustering.centroids.astype(float_dtype(source)),
                cosine,
                labels=clustering.labels if result.keeps_labels else None,
                inertia=self._inertia(clustering, cosine, zero_weight),
                n_iter=clustering.n_iter,
                beta=result.beta,
                counts=result.counts,
                n_steps=result.n_steps,
            )
            if state.labels is None and result.keeps_labels:  # the rows are on other machines
                state = replace(state, labels=BaseKMeans.predict(with_state(self, state), X))
            self._state = state
        return self

    def fit_predict(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Cluster the rows of X, and return their labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The index of each row's nearest centre.
        """
        with self._write_lock():
            labels = BaseKMeans.fit(self, X, y, sample_weight)._fitted().labels
            return self.predict(X) if labels is None else labels.copy()

    def fit_transform(
        self, X: Data, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Cluster the rows of X, and return their distances to the centres.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            As from `transform`.
        """
        with self._write_lock():
            return BaseKMeans.fit(self, X, y, sample_weight)._transform(X)

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Return the index of each row's nearest centre.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Of centres that are equally near, the first is given.
        """
        state = self._fitted()
        rows = self._read_rows(state, X)
        try:
            return state.centroids.nearest(rows, self.n_threads)
        except TooLargeError:  # the squares may still fit in float64
            return state.centroids.astype(FLOAT64).nearest(rows, self.n_threads)

    def transform(self, X: Data) -> Array:
        """Return the distance from each row to each centre.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            The Euclidean distances, or with `metric="cosine"`, 1 - cosine.
        """
        return self._transform(X)

    @lazy_on_dask
    def _transform(self, X: Data) -> Array:
        """Do the work of `transform`, without the wrapping of scikit-learn's `set_output`."""
        state = self._fitted()
        rows = self._read_rows(state, X)
        distances = state.centroids.distances(rows, self.n_threads)
        return cosine_distances(distances, rows, self.n_threads) if state.cosine else distances

    def nearest_centers(self, X: Data, n: Count) -> tuple[Array, Array]:
        """Find each row's n nearest centres, without a matrix of all the distances.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        n : int
            The number of centres for each row, at most `n_clusters`.

        Returns
        -------
        distances : ndarray of shape (n_samples, n)
            As from `transform`, with the nearest first.
        indices : ndarray of shape (n_samples, n)
            The centres. Of those that are equally near, the first comes first.
        """
        check_arguments(BaseKMeans.nearest_centers, {"n": n})
        state = self._fitted()
        centres = state.centroids.centres
        if n > len(centres):
            raise ValueError(f"n={n} centres were asked for, but the model has {len(centres)}.")
        if is_dask(X):
            both = lazy_answers(self, partial(_nearest_side_by_side, n=n), X, ((2, n), FLOAT64))
            dtype = result_dtype(X, centres.dtype == FLOAT32)
            return both[:, 0].astype(dtype), both[:, 1].astype(np.intp)
        rows = self._read_rows(state, X)
        try:
            squares, indices = state.centroids.several_nearest(rows, n, self.n_threads)
        except TooLargeError:  # the squares may still fit in float64
            wide = state.centroids.astype(FLOAT64)
            squares, indices = wide.several_nearest(rows, n, self.n_threads)
        distances = np.sqrt(squares).astype(state.centroids.distance_dtype(rows), copy=False)
        if state.cosine:
            distances = cosine_distances(distances, rows, self.n_threads)
        return distances, indices.astype(np.intp)

    def score(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the inertia of X, so that higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            Minus the weighted sum of the squared distances to the nearest centre, or of 1 - cosine.
        """
        state = self._fitted()
        source, _, zero_weight = self._read_source(X, sample_weight, state)
        clustering = without_overflow(lambda rows: assign_rows(rows, state.centroids), source)
        return -self._inertia(clustering, state.cosine, zero_weight)

    def profile(
        self,
        X: Data,
        sample_weight: ArrayLike | None = None,
        *,
        top: Count = 4,
        names: SegmentNames | None = None,
        extra: Data | None = None,
    ) -> Profile:
        """Describe each cluster by its share of X, and the columns that most set it apart.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        top : int, default=4
            The most columns to show for each cluster.
        names : list or dict, default=None
            A name for each segment, to show in place of its number.
        extra : series, data frame or array-like, default=None
            More columns to describe, such as an outcome, with a row for each of X. Any columns of X
            that the model was not fitted on are described too.

        Returns
        -------
        profile : Profile
            A summary that prints as text, and gives a pandas frame by `to_frame`.
        """
        state = self._fitted()
        clusters = list(range(len(state.centroids.centres)))
        return profile(
            with_state(self, state), state.columns, clusters, X, sample_weight, top, names, extra
        )

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], DType]:
        centres = self._fitted().centroids.centres
        if method == "predict":
            return (), np.dtype(np.int32)
        return centres.shape[:1], result_dtype(X, centres.dtype == FLOAT32)

    def _read_rows(self, state: KMeansState, X: Data) -> Rows:
        """Check X against the fitted columns, and return its rows as the centres see them."""
        rows = read_rows(X, state.columns, type(self).__name__, True)
        return unit_rows(rows, self.n_threads) if state.cosine else rows

    def _read_source(
        self,
        X: Data,
        sample_weight: ArrayLike | None,
        state: KMeansState | None,
        may_be_weightless: bool = False,
    ) -> tuple[Source, Columns, float]:
        """Read weighted rows, and check them against the state if there is one.

        Returns the rows, their columns, and the weight of the zero rows that the cosine metric
        has left out.
        """
        reader = ArrayReader(type(self).__name__, True, None if state is None else state.columns)
        source, columns, _ = read_batch(
            reader, X, sample_weight, self.n_threads, may_be_weightless=may_be_weightless
        )
        cosine = self.metric == "cosine" if state is None else state.cosine
        if not cosine:
            return source, columns, 0
        directions = source.mapped(on_the_sphere)
        return directions, columns, source.total_weight - directions.total_weight

    @staticmethod
    def _inertia(clustering: Clustering, cosine: bool, zero_weight: float) -> float:
        """Return the inertia in the user's metric. For a zero row, 1 - cosine counts as 1."""
        return clustering.inertia / 2 + zero_weight if cosine else clustering.inertia

    def _automatic_starts(self, source: Source) -> int:
        """Return the number of starts for `n_init="auto"`."""
        is_random = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
        return self._random_starts if is_random else 1

    def _n_starts(self, source: Source) -> int:
        """Return the number of starts that `n_init` and `init` ask for."""
        if isinstance(self.n_init, str):
            return self._automatic_starts(source)
        if isinstance(self.init, str) or callable(self.init):
            return self.n_init
        if self.n_init != 1:
            message = f"init gives the centres, so there is one start, not n_init={self.n_init}."
            warn(message, RuntimeWarning)
        return 1

    def _starts(
        self, source: Source, random: np.random.RandomState, quick: bool = False
    ) -> Iterator[tuple[str, Array]]:
        """Yield each start's title, for its progress bar, and its centres.

        If `quick`, an `init` that is a name draws random rows from a small sample.
        """
        n_starts = self._n_starts(source)
        for start in range(n_starts):
            title = f"{type(self).__name__}, start {start + 1} of {n_starts}"
            spherical = self.metric == "cosine"
            centres = starting_centres(source, self.init, self.n_clusters, spherical, random, quick)
            yield title, centres

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _nearest_side_by_side(model: BaseKMeans, X: Data, n: int) -> Array:
    """Return both results of `nearest_centers` as one array, which is what a Dask task gives."""
    return np.stack(BaseKMeans.nearest_centers(model, X, n), axis=1, dtype=FLOAT64)
