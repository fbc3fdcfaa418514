"""What the mixtures share: all that follows from a density."""

from math import log
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from .._data.arrays import Columns
from .._data.batches import read_batch
from .._data.reader import Batch, Reader
from .._data.weights import check_some_weight
from .._estimator.arguments import Count, Seed, generator_for
from .._estimator.base import Estimator, FittedAttribute, State, with_state
from .._estimator.lazy import lazy_on_dask, result_dtype
from .._estimator.scoring import summed, weighted_sums
from .._segments.profile import Profile, profile
from .._tables.schema import Schema
from .._types import Array, Rows


class BaseMixture(DensityMixin, Estimator[State]):
    """The state has a `model`."""

    _input_tags: ClassVar = {"allow_nan": True}

    random_state: Seed
    _fit: Any  # our `fit`, which a subclass of the user's may replace

    def _read(self, state: State, X: Any) -> Rows:
        raise NotImplementedError

    def _layout(self, state: Any) -> Columns | Schema:
        return state.columns

    def fit_predict(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and return each row's most probable component."""
        with self._write_lock():
            return self._fit(X, y, sample_weight).predict(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The most probable component of each row."""
        return self._evaluate(self._fitted(), X, "label")

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """P(component | row)"""
        return self._evaluate(self._fitted(), X, "probability")

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, over the values that it has."""
        return self._evaluate(self._fitted(), X, "log_density")

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density of the rows."""
        log_likelihood, n, _ = self._evidence(X, sample_weight)
        return log_likelihood / n

    def profile(self, X: Any, sample_weight: ArrayLike | None = None, *, top: Count = 4) -> Profile:
        """Each segment's share of X, and the `top` columns that most set it apart."""
        state: Any = self._fitted()
        k, n = len(state.model.prior), len(state.model.shares)
        segments, twin = [*range(k), -1][:n], with_state(self, state)
        return profile(twin, self._layout(state), segments, X, sample_weight, top)

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        state: Any = self._fitted()
        shapes = {"predict_proba": state.model.shares.shape, "_imputed": (self.n_features_in_,)}
        dtype = result_dtype(X, state.model.is_float32 or method == "_imputed")
        return shapes.get(method, ()), np.intp if method == "predict" else dtype

    def _generator(self, seed: Seed) -> np.random.RandomState:
        return generator_for(self.random_state if seed is None else seed)

    def _evaluate(self, state: Any, X: Any, output: str) -> Array:
        return state.model.evaluate(self._read(state, X), output, self.n_threads)

    def _evidence(self, X: Any, sample_weight: Any) -> tuple[float, float, int]:
        """The log-likelihood, the rows' weight and the number of free parameters."""
        state: Any = self._fitted()
        sums = summed(_log_densities, with_state(self, state), X, None, sample_weight)
        check_some_weight(sums[1])
        return float(sums[0]), float(sums[1]), state.model.n_parameters


class Criteria:
    """For the mixtures that are fitted by maximum likelihood."""

    _evidence: Any

    selection_ = FittedAttribute[Array]("selection")

    def bic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        log_likelihood, n, n_parameters = self._evidence(X, sample_weight)
        return n_parameters * log(n) - 2 * log_likelihood

    def aic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on X. Lower is better."""
        log_likelihood, _, n_parameters = self._evidence(X, sample_weight)
        return 2 * n_parameters - 2 * log_likelihood

    def icl(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The integrated completed likelihood on X: BIC, plus a price for each row whose component
        is in doubt. Lower is better."""
        model: Any = self
        model = with_state(model, model._fitted())
        certainty = summed(_log_certainties, model, X, None, sample_weight)[0]
        return Criteria.bic(model, X, sample_weight) - 2 * float(certainty)


def training_rows(reader: Reader, X: Any, weights: Any, n_threads: int | None, **how: Any) -> Batch:
    batch = read_batch(reader, X, weights, n_threads, **how)
    if batch.source.n_rows < 2:
        raise ValueError("X has 1 sample, but a mixture needs at least 2.")
    return batch


def _log_densities(model: Any, X: Any, y: None, sample_weight: Any) -> Array:
    return weighted_sums(model.score_samples(X), sample_weight)


def _log_certainties(model: Any, X: Any, y: None, sample_weight: Any) -> Array:
    return weighted_sums(np.log(model.predict_proba(X).max(axis=1)), sample_weight)
