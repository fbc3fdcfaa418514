"""The `SoftKMeans` estimator, which runs EM on equally likely Gaussians of one variance."""

from dataclasses import field
from functools import partial
from typing import Literal

import numpy as np

from .._data.arrays import float_dtype
from .._data.sparse import SparseRows
from .._em.loop import Limits, Run, best_of, expectation_maximisation
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Positive, Seed, generator_for
from .._estimator.base import FittedAttribute, estimator
from .._estimator.lazy import lazy_on_dask
from .._families.centroids import Centroids
from .._families.soft import SoftCentroids, soft_model
from .._feedback import progress_bar
from .._parallel import Source
from .._types import Array, Data
from ._base import BaseKMeans, Metric
from ._breathing import breathe
from ._cosine import unit_centres
from ._exact.lloyd import assign_rows, lloyd
from ._exact.sums import squared_shift
from ._seeding.starts import Init
from ._state import KMeansResult
from ._survey import mean_variance

# A learned variance is at least this share of the columns' mean variance, so that beta stays finite
# when every row lies on a centre.
_MIN_VARIANCE_SHARE = 1e-12
# With tol="auto", the hard clustering that is refined stops at the default tolerance of `KMeans`.
_HARD_TOL = 1e-4


@estimator
class SoftKMeans(BaseKMeans):
    """Cluster by soft k-means, which shares each row out by the softmax of -beta · distance².

    That is EM for the means of equally likely Gaussians with variance 1 / (2 · beta).

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    beta : float or "auto", default="auto"
        The stiffness: a large one gives hard k-means. "auto" learns it with the centres.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How the centres start. A callable is called as `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        The number of starts, of which the most likely is kept. "auto" is 10 for "random" and for
        a callable, and otherwise 1.
    max_iter : int or "auto", default="auto"
        The most iterations of EM in one run. "auto" is 5,000.
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM to the optimum of the likelihood. A number is as for `KMeans`.
    verbose : int, default=0
        If positive, a progress bar is shown.
    random_state : int or RandomState, default=None
        The seed of all random draws.
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect. It is accepted so that the arguments of `KMeans` can be reused.
    refine : bool, default=False
        Whether EM starts from a refined hard clustering.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", only the rows' directions count, and the centres have length 1.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    beta_ : float
        The stiffness, whether given or learned.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres. Assign it to load centres, on a fitted or an unfitted model.
    labels_ : ndarray of shape (n_samples,)
        The index of each row's nearest centre.
    inertia_ : float
        The weighted sum of the squared distances to the nearest centre, or of 1 - cosine.
    n_iter_ : int
        The iterations of the run that was kept.

    References
    ----------
    MacKay, D. J. C. (2003). Information Theory, Inference, and Learning Algorithms, chapters 20
    and 22. Cambridge University Press.

    Examples
    --------
    A row halfway between two centres belongs equally to both.

    >>> from fastbayes import SoftKMeans
    >>> model = SoftKMeans(2, beta=1, random_state=0).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.round(3).ravel().tolist())
    [1.0, 11.0]
    >>> model.predict_proba([[6]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    n_clusters: Count = field(default=8, kw_only=False)
    beta: Positive | Auto = "auto"
    init: Init = "k-means++"
    n_init: Count | Auto = "auto"
    max_iter: Count | Auto = "auto"
    tol: NonNegative | Auto = "auto"
    verbose: Natural | bool = 0
    random_state: Seed = None
    copy_x: bool = True
    algorithm: Literal["lloyd", "elkan"] = "lloyd"
    refine: bool = False
    metric: Metric = "euclidean"
    n_threads: Count | None = None

    beta_ = FittedAttribute[float]("beta")

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return each row's share in each cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        shares : ndarray of shape (n_samples, n_clusters)
            The softmax of -beta · distance², which sums to 1 in each row.
        """
        state = self._fitted()
        rows = self._read_rows(state, X)
        if isinstance(rows, SparseRows) and np.isnan(rows.data).any():
            raise ValueError("Input X contains NaN, and this model does not take missing values.")
        return state.soft_model.evaluate(rows, "probability", self.n_threads)

    def _cluster(self, source: Source) -> KMeansResult:
        random = generator_for(self.random_state)
        variance = mean_variance(source)
        source, weight_unit = source.with_unit_weights()
        to_optimum = isinstance(self.tol, str)
        tol = _HARD_TOL if isinstance(self.tol, str) else self.tol
        tolerance = tol * variance
        n_observations = max(source.n_weighted_rows, source.total_weight * weight_unit)
        limits = Limits.of(self.max_iter, "auto" if to_optimum else 0, n_observations)
        run_lloyd = partial(lloyd, source, tolerance=tolerance, spherical=self.metric == "cosine")

        def has_converged(before: SoftCentroids, after: SoftCentroids) -> bool:
            if to_optimum:  # EM then stops by the likelihood alone
                return False
            shift = squared_shift(before.means, after.means)
            return shift <= tolerance and (1 - before.beta / after.beta) ** 2 <= tol

        def run(title: str, centres: Array) -> Run[SoftCentroids]:
            if self.refine:
                hard = run_lloyd(centres, limits.max_iter)
                hard = breathe(source, hard, run_lloyd, limits.max_iter, random)
                centres = hard.centroids.centres
            if to_optimum:  # float32 cannot tell such small gains
                centres = centres.astype(np.float64)
            start = soft_model(self._starting_family(source, centres, variance))
            with progress_bar(self.verbose, title, limits.max_iter, "log-likelihood") as report:
                return expectation_maximisation(
                    source,
                    start,
                    limits,
                    report,
                    has_converged=has_converged,
                    accelerate=to_optimum,
                )

        runs = (run(title, centres) for title, centres in self._starts(source, random))
        best = best_of(runs, Run.beats)
        centroids = Centroids(best.model.family.means).astype(float_dtype(source))
        clustering = assign_rows(source, centroids, n_iter=len(best.lower_bounds))
        clustering = clustering._replace(errors=clustering.errors * weight_unit)
        return KMeansResult(clustering, beta=best.model.family.beta)

    def _starting_family(self, source: Source, centres: Array, variance: float) -> SoftCentroids:
        """Return the components that EM starts from. A learned beta starts from the inertia."""
        family_type = _SphericalSoftCentroids if self.metric == "cosine" else SoftCentroids
        if not isinstance(self.beta, str):
            return family_type(centres, float(self.beta))
        min_variance = _MIN_VARIANCE_SHARE * variance or 1
        mean_error = assign_rows(source, Centroids(centres)).inertia / source.total_weight
        return family_type(centres, 1, min_variance).at(centres, mean_error)


class _SphericalSoftCentroids(SoftCentroids):
    """Soft centres that are kept at length 1, which leaves them one degree of freedom fewer."""

    def _constrained(self, means: Array) -> Array:
        return unit_centres(means, self.means)

    def _freedom(self, d: int) -> int:
        return max(d - 1, 1)
