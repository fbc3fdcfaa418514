from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._arguments import BOOLEAN, POSITIVE, Rule, one_of
from .._data.arrays import Columns
from .._data.sparse import SparseRows
from .._em import expectation_maximisation
from .._estimator import FittedAttribute
from .._families.centroids import Centroids
from .._families.moments import TOO_LARGE, ratio
from .._families.scatter import Scatter
from .._lazy import lazy_on_dask
from .._parallel import Block, Source
from .._progress import progress_bar
from .._random import generator_for
from .._types import Array, Seed
from ._base import BaseKMeans, Init, KMeansState
from ._breathing import breathe
from ._cosine import unit_centres
from ._course import Clustering
from ._lloyd import clustering, lloyd
from ._sums import squared_shift
from ._survey import mean_variance

_LEAST_VARIANCE = 1e-12  # as a share of the columns'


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
    init, n_init, max_iter, tol, verbose, random_state, copy_x, algorithm, metric, n_threads
        As for `KMeans`, but there is no "approximate". Of several starts, the most likely is kept.

    Attributes
    ----------
    beta_ : float
    cluster_centers_, labels_, inertia_, n_iter_
        As for `KMeans`, with each row given to its nearest centre.
    """

    _rules: ClassVar[dict[str, Rule]] = BaseKMeans._rules | {
        "beta": POSITIVE | one_of("auto"),
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "refine": BOOLEAN,
    }

    beta_ = FittedAttribute[float]("beta")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        beta: float | str = "auto",
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool = False,
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.beta = beta
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.metric = metric
        self.n_threads = n_threads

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
        tolerance, least = self.tol * variance, _LEAST_VARIANCE * variance or 1
        step, runs = partial(self._step, source, least), []
        settle = partial(lloyd, source, tolerance=tolerance, unit=unit)

        def settled(before: KMeansState, after: KMeansState) -> bool:
            assert before.beta and after.beta
            shift = squared_shift(before.centroids.centres, after.centroids.centres)
            return shift <= tolerance and (1 - before.beta / after.beta) ** 2 <= self.tol

        for title, centres in self._starts(source, random):
            if self.refine:
                hard = settle(centres, self.max_iter)
                centres = breathe(source, hard, settle, self.max_iter, random).centroids.centres
            start = Centroids(centres)
            squares = clustering(source, start, 0).inertia if self.beta == "auto" else 0
            beta = self._beta(source, squares, least)
            state = KMeansState(Columns(source.n_columns), start, beta=beta)
            with progress_bar(self.verbose, title, self.max_iter, "log-likelihood") as report:
                runs.append(
                    expectation_maximisation(step, state, self.max_iter, 0, report, settled=settled)
                )
        best = max(runs, key=lambda run: run.lower_bound)
        hard = clustering(source, best.parameters.centroids, len(best.lower_bounds))
        return hard._replace(errors=hard.errors * weight_unit), {"beta": best.parameters.beta}

    def _beta(self, source: Source, squares: float, least_variance: float) -> float:
        if not isinstance(self.beta, str):
            return float(self.beta)
        freedom = max(source.n_columns - (self.metric == "cosine"), 1)
        return 0.5 / max(squares / source.total_weight / freedom, least_variance)

    def _step(
        self, source: Source, least_variance: float, state: KMeansState
    ) -> tuple[KMeansState, float]:
        centres = state.centroids.centres
        state.soft_model.plan(source)  # built before threads race to
        pull = source.map_reduce(
            _block_pull,
            state,
            cost=3 * state.soft_model.cost(source),
            result_size=2 * centres.size,
            merge=Pull.merge,
        )
        if not np.isfinite(pull.log_likelihood + pull.squares):
            raise ValueError(TOO_LARGE)
        means = (centres + ratio(pull.sums, pull.weight[:, None])).astype(centres.dtype)
        means = unit_centres(means, centres) if self.metric == "cosine" else means
        # Σ w ‖x - c - s‖² = Σ w ‖x - c‖² - s · (2 Σ w (x - c) - s Σ w)
        shift = np.subtract(means, centres, dtype=np.float64)
        squares = pull.squares - (shift * (2 * pull.sums - shift * pull.weight[:, None])).sum()
        beta = self._beta(source, float(squares), least_variance)
        after = KMeansState(state.columns, Centroids(means), beta=beta)
        return after, pull.log_likelihood / source.total_weight


class Pull(NamedTuple):
    """For each centre Σ w and Σ w (x - centre); and for them all, Σ w ‖x - centre‖²."""

    weight: Array
    sums: Array
    squares: float
    log_likelihood: float

    def merge(self, other: "Pull") -> "Pull":
        pairs: Any = zip(self, other, strict=True)
        return Pull(*(mine + theirs for mine, theirs in pairs))


def _block_pull(block: Block, state: KMeansState) -> Pull:
    model, centres, X = state.soft_model, state.centroids.centres, block.X
    if not isinstance(X, SparseRows):
        kernels, scorer, _, _ = model.plan(X)
        scatter = Scatter.of(kernels, scorer, X, X, block.weights, centres, False)
        return Pull(scatter.weight, scatter.sums, scatter.squares.sum(), scatter.log_likelihood)
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    shares = model.evaluate(X, "probability", block.n_threads) * weights[:, None]
    squares = np.square(state.centroids.distances(X, block.n_threads), dtype=np.float64)
    weight, scores = shares.sum(axis=0), model.evaluate(X, "log_density", block.n_threads)
    sums = (X.to_scipy().T @ shares).T - weight[:, None] * centres
    return Pull(weight, sums, (shares * squares).sum(), (weights * scores).sum())
