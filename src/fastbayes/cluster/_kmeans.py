import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._arguments import (
    ARRAY,
    BOOLEAN,
    CALLABLE,
    NON_NEGATIVE,
    SEED,
    VERBOSITY,
    Rule,
    finite_array,
    integer,
    one_of,
)
from .._data.arrays import Columns, float_dtype, read_new_rows, read_rows
from .._data.sparse import SparseRows
from .._data.weights import read_weights
from .._estimator import Estimator, FittedAttribute
from .._families.centroids import Centroids
from .._parallel import Source
from .._progress import progress_bar
from .._record import Record
from .._types import Array, Rows, Seed
from ._lloyd import Clustering, inertia, lloyd, shift_tolerance
from ._seeding import check_enough_rows, random_rows, spread_rows


class KMeansState(Record):
    columns: Columns
    centroids: Centroids
    labels: Array | None = None
    inertia: float | None = None
    n_iter: int | None = None


def _with_centres(model: "KMeans", value: Any) -> KMeansState:
    centres = finite_array(value, "cluster_centers_").astype(float_dtype(np.asarray(value)))
    if centres.ndim != 2:
        raise ValueError(f"cluster_centers_ must have 2 dimensions, but has shape {centres.shape}.")
    state = model._state
    if state is None or state.columns.count != centres.shape[1]:
        return KMeansState(Columns(centres.shape[1]), Centroids(centres))
    return replace(state, centroids=Centroids(centres))


def _report(name: str, convert: Callable[[Any], Any]) -> FittedAttribute[Any]:
    """An attribute that describes the fit. No prediction depends on it."""
    return FittedAttribute(
        name, lambda model, new: replace(model._fitted(), **{name: convert(new)})
    )


class KMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator[KMeansState]
):
    """Find the centres that make the rows' squared distances to their nearest one least.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How the centres start. A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" and for a
        callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        A run ends once the centres' squared shifts add up to no more than this times the
        columns' mean variance.
    verbose : int, default=0
        If positive, a progress bar is shown.
    random_state : int or RandomState, default=None
    copy_x : bool, default=True
        Has no effect: X is never changed, and never copied.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both give the same clustering, by the same code.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Assign it to load centres, on a fitted or an unfitted model.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the squared distances to the nearest centre.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "n_clusters": integer(1),
        "init": one_of("k-means++", "random") | CALLABLE | ARRAY,
        "n_init": one_of("auto") | integer(1),
        "max_iter": integer(1),
        "tol": NON_NEGATIVE,
        "verbose": VERBOSITY,
        "random_state": SEED,
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
    }

    cluster_centers_ = FittedAttribute[Array]("centroids.centres", _with_centres)
    labels_: FittedAttribute[Array] = _report("labels", np.array)
    inertia_: FittedAttribute[float] = _report("inertia", float)
    n_iter_: FittedAttribute[int] = _report("n_iter", int)
    _n_features_out = FittedAttribute[int](lambda state: len(state.centroids.centres))

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_threads = n_threads

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of an array or a sparse matrix. `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and return each row's cluster."""
        return self._fit(X, sample_weight)[1].labels.copy()

    def fit_transform(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return the distance from each row to each centre."""
        rows, best = self._fit(X, sample_weight)
        return best.centroids.distances(rows, self.n_threads)

    def predict(self, X: Any) -> Array:
        """The nearest centre of each row."""
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, True)
        return state.centroids.nearest(rows, self.n_threads)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, True)
        return state.centroids.distances(rows, self.n_threads)

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        state = self._fitted()
        source = self._source(read_rows(X, state.columns, type(self).__name__, True), sample_weight)
        source = source.with_state(labels=np.empty(source.n_rows, np.int32))
        return -inertia(source, state.centroids, reassign=True)

    def _source(self, rows: Rows, sample_weight: Any) -> Source:
        return Source(rows, read_weights(sample_weight, rows.shape[0]), n_threads=self.n_threads)

    def _fit(self, X: Any, sample_weight: Any) -> tuple[Rows, Clustering]:
        with self._write_lock():
            self._check_arguments()
            rows, columns = read_new_rows(X, type(self).__name__, takes_sparse=True)
            source = self._source(rows, sample_weight)
            check_enough_rows(source, self.n_clusters, "n_clusters")
            if self.algorithm == "elkan" and self.n_clusters == 1:
                message = "algorithm='elkan' has nothing to skip with a single cluster."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            best = self._best_run(source)
            found = np.count_nonzero(np.bincount(best.labels, source.weights))
            if found < self.n_clusters:
                warnings.warn(
                    f"Only {found} of the {self.n_clusters} clusters have rows. X may have too "
                    "few distinct rows.",
                    ConvergenceWarning,
                    stacklevel=3,
                )
            self._state = KMeansState(columns, *best)
        return rows, best

    def _best_run(self, source: Source) -> Clustering:
        random = check_random_state(self.random_state)
        tolerance = shift_tolerance(source, self.tol)
        n_starts, best = self._n_starts(), None
        for start in range(n_starts):
            centres = self._starting_centres(source, random).astype(float_dtype(source.X))
            title = f"k-means, start {start + 1} of {n_starts}"
            with progress_bar(self.verbose, title, self.max_iter, "shift") as report:
                run = lloyd(source, centres, self.max_iter, tolerance, report)
            if best is None or (run.inertia < best.inertia and not _same_groups(run, best)):
                best = run
        assert best is not None
        return best

    def _n_starts(self) -> int:
        is_named = isinstance(self.init, str)
        if isinstance(self.n_init, str):
            return 10 if callable(self.init) or (is_named and self.init == "random") else 1
        if is_named or callable(self.init):
            return self.n_init
        if self.n_init != 1:
            message = f"init gives the centres, so there is one start, not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return 1

    def _starting_centres(self, source: Source, random: np.random.RandomState) -> Array:
        if isinstance(self.init, str):
            draw = spread_rows if self.init == "k-means++" else random_rows
            return source.take(draw(source, self.n_clusters, random))
        centres: Any = self.init
        if callable(self.init):
            X: Any = source.X
            if isinstance(X, SparseRows):
                X = csr_array((X.data, X.indices, X.indptr), X.shape)
            centres = self.init(X, self.n_clusters, random_state=random)
        dense = centres.toarray() if issparse(centres) else centres
        return finite_array(dense, "init", (self.n_clusters, source.n_columns))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _same_groups(run: Clustering, other: Clustering) -> bool:
    """Whether the clusters differ only in their numbering, and so in cost only by rounding."""
    numbering = np.empty(len(run.centroids.centres), np.int32)
    numbering[run.labels] = other.labels
    return np.array_equal(numbering[run.labels], other.labels)
