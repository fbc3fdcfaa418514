from dataclasses import field
from functools import partial
from itertools import starmap
from typing import Any, Literal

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
from .._types import Array
from ._base import BaseKMeans, Init, Metric
from ._breathing import breathe
from ._cosine import unit_centres
from ._exact.lloyd import clustering, lloyd
from ._exact.state import Clustering
from ._exact.sums import squared_shift
from ._survey import mean_variance

_LEAST_VARIANCE = 1e-12  # as a share of the columns'
_HARD_TOL = 1e-4  # for the hard clustering that is refined: `KMeans`' default


@estimator
class SoftKMeans(BaseKMeans):
    """k-means in which a row belongs to every cluster, by the softmax of -beta · distance².

    That is EM for the means of equally likely Gaussians with variance 1 / (2 · beta).

    Parameters
    ----------
    n_clusters : int, default=8
    beta : float or "auto", default="auto"
        The stiffness: a large one gives hard k-means. "auto" learns it with the centres.
    refine : bool, default=False
        Whether EM starts from a refined hard clustering.
    max_iter : int or "auto", default="auto"
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM to the optimum of the likelihood. A number is as for `KMeans`.
    init, n_init, verbose, random_state, copy_x, algorithm, metric, n_threads
        As for `KMeans`, but there is no "approximate". Of several starts, the most likely is kept.

    Attributes
    ----------
    beta_ : float
    cluster_centers_, labels_, inertia_, n_iter_
        As for `KMeans`, with each row given to its nearest centre.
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
    def predict_proba(self, X: Any) -> Array:
        """Each row's share in each cluster."""
        state = self._fitted()
        rows = self._read(state, X)
        if isinstance(rows, SparseRows) and np.isnan(rows.data).any():
            raise ValueError("Input X contains NaN, and this model does not take missing values.")
        return state.soft_model.evaluate(rows, "probability", self.n_threads)

    def _cluster(self, source: Source) -> tuple[Clustering, dict[str, Any]]:
        random, unit = generator_for(self.random_state), self.metric == "cosine"
        variance, (source, weight_unit) = mean_variance(source), source.with_unit_weights()
        to_optimum = isinstance(self.tol, str)
        tol = _HARD_TOL if isinstance(self.tol, str) else self.tol
        tolerance, least = tol * variance, _LEAST_VARIANCE * variance or 1
        n_rows = max(source.n_weighted_rows, source.total_weight * weight_unit)
        limits = Limits.of(self.max_iter, "auto" if to_optimum else 0, n_rows)
        max_iter = limits.max_iter
        converge = partial(lloyd, source, tolerance=tolerance, unit=unit)

        def has_converged(before: SoftCentroids, after: SoftCentroids) -> bool:
            shift = squared_shift(before.means, after.means)
            return (
                not to_optimum and shift <= tolerance and (1 - before.beta / after.beta) ** 2 <= tol
            )

        def run(title: str, centres: Array) -> Run[SoftCentroids]:
            if self.refine:
                hard = converge(centres, max_iter)
                centres = breathe(source, hard, converge, max_iter, random).centroids.centres
            if to_optimum:  # float32 cannot tell such small gains
                centres = centres.astype(np.float64)
            kind = _SoftDirections if unit else SoftCentroids
            if isinstance(self.beta, str):
                inertia = clustering(source, Centroids(centres), 0).inertia
                start = soft_model(
                    kind(centres, 1, least).at(centres, inertia / source.total_weight)
                )
            else:
                start = soft_model(kind(centres, float(self.beta)))
            with progress_bar(self.verbose, title, max_iter, "log-likelihood") as report:
                return expectation_maximisation(
                    source,
                    start,
                    limits,
                    report,
                    has_converged=has_converged,
                    accelerate=to_optimum,
                )

        best = best_of(starmap(run, self._starts(source, random)), Run.beats)
        centroids = Centroids(best.model.family.means).astype(float_dtype(source))
        hard = clustering(source, centroids, len(best.lower_bounds))
        return hard._replace(errors=hard.errors * weight_unit), {"beta": best.model.family.beta}


class _SoftDirections(SoftCentroids):
    """On the unit sphere."""

    def _constrained(self, means: Array) -> Array:
        return unit_centres(means, self.means)

    def _freedom(self, d: int) -> int:
        return max(d - 1, 1)
