"""The methods that all mixtures share, which are those that follow from a density."""

from math import log
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import DensityMixin

from .._data.arrays import Columns
from .._data.reader import Batch
from .._data.weights import check_some_weight
from .._estimator.arguments import Count, Seed, generator_for
from .._estimator.base import Estimator, FittedAttribute, with_state
from .._estimator.lazy import lazy_on_dask, result_dtype
from .._estimator.scoring import summed, weighted_sums
from .._families.distribution import Distribution
from .._families.model import Model
from .._parallel import Block
from .._record import Record
from .._segments.profile import Profile, SegmentNames, profile
from .._tables.schema import Schema
from .._types import Array, Data, Rows


class BaseMixtureState(Record):
    """The fitted state of any mixture. A subclass has `model` as a field or derives it."""

    if TYPE_CHECKING:

        @property
        def model(self) -> Model[Distribution]: ...


StateT = TypeVar("StateT", bound=BaseMixtureState)


class BaseMixture(DensityMixin, Estimator[StateT]):
    """A mixture that predicts, scores and profiles. A subclass reads the rows and fits them."""

    _input_tags: ClassVar = {"allow_nan": True}

    random_state: Seed

    def _fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Call the library's own `fit`, even if a user's subclass has replaced that method."""
        raise NotImplementedError

    def _read(self, state: StateT, X: Data) -> Rows:
        """Validate X against the training columns, and return its rows."""
        raise NotImplementedError

    def _layout(self, state: StateT) -> Columns | Schema:
        """Return the description of the training columns."""
        raise NotImplementedError

    def fit_predict(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit the mixture, and return each row's most probable component.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The index of each row's component.
        """
        with self._write_lock():
            return self._fit(X, y, sample_weight).predict(X)

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Return the most probable component of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The index of each row's component, or -1 for a noise component.
        """
        return self._evaluate(self._fitted(), X, "label")

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return the posterior probability of each component, given each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_components)
            Each row adds up to 1. A noise component has one more column, at the end.
        """
        return self._evaluate(self._fitted(), X, "probability")

    @lazy_on_dask
    def score_samples(self, X: Data) -> Array:
        """Return the log-density of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.

        Returns
        -------
        log_densities : ndarray of shape (n_samples,)
            The natural logarithm of the density of the values that each row has.
        """
        return self._evaluate(self._fitted(), X, "log_density")

    def score(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-density of the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            The weighted mean of `score_samples`. Higher is better.
        """
        log_likelihood, total_weight, _ = self._evidence(X, sample_weight)
        return log_likelihood / total_weight

    def profile(
        self,
        X: Data,
        sample_weight: ArrayLike | None = None,
        *,
        top: Count = 4,
        names: SegmentNames | None = None,
        extra: Data | None = None,
    ) -> Profile:
        """Describe each component by its share of X and the columns that most set it apart.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        top : int, default=4
            The most columns or levels to show for each component.
        names : list or dict, default=None
            A name for each segment, to show in place of its number.
        extra : series, data frame or array-like, default=None
            More columns to describe, such as an outcome, with a row for each of X. Any columns of X
            that the model was not fitted on are described too.

        Returns
        -------
        profile : Profile
            A string that a notebook shows as a table. `to_frame()` gives its figures.
        """
        state = self._fitted()
        labels = list(range(len(state.model.prior)))
        if len(state.model.shares) > len(labels):  # there is a noise component
            labels.append(-1)
        return profile(
            with_state(self, state),
            self._layout(state),
            labels,
            X,
            sample_weight,
            top,
            names,
            extra,
        )

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], DTypeLike]:
        """Return the shape and dtype of a method's answer for one row of a Dask collection."""
        model = self._fitted().model
        shapes = {"predict_proba": model.shares.shape, "_imputed": (self.n_features_in_,)}
        dtype = result_dtype(X, model.is_float32 or method == "_imputed")
        return shapes.get(method, ()), np.intp if method == "predict" else dtype

    def _generator(self, seed: Seed) -> np.random.RandomState:
        """Return a generator for the seed, or for the model's own if none is given."""
        return generator_for(self.random_state if seed is None else seed)

    def _evaluate(self, state: StateT, X: Data, output: str) -> Array:
        return state.model.evaluate(self._read(state, X), output, self.n_threads)

    def _evidence(self, X: Data, sample_weight: ArrayLike | None) -> tuple[float, float, int]:
        """Return the log-likelihood, the rows' total weight and the number of free parameters."""
        state = self._fitted()
        snapshot = with_state(self, state)
        log_likelihood, total_weight = summed(_sum_log_densities, snapshot, X, None, sample_weight)
        check_some_weight(total_weight)
        return float(log_likelihood), float(total_weight), state.model.n_parameters


class MaximumLikelihoodMixture(BaseMixture[StateT]):
    """A mixture that is fitted by maximum likelihood, and so has information criteria."""

    selection_ = FittedAttribute[Array]("selection")

    def bic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion on X (Schwarz, 1978).

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        bic : float
            n_parameters · log(n) - 2 · log-likelihood, where n is the rows' total weight. Lower is
            better.
        """
        log_likelihood, n, n_parameters = self._evidence(X, sample_weight)
        return n_parameters * log(n) - 2 * log_likelihood

    def aic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion on X (Akaike, 1974).

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        aic : float
            2 · n_parameters - 2 · log-likelihood. Lower is better.
        """
        log_likelihood, _, n_parameters = self._evidence(X, sample_weight)
        return 2 * n_parameters - 2 * log_likelihood

    def icl(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """Return the integrated completed likelihood on X (Biernacki, Celeux and Govaert, 2000).

        It is BIC, plus a penalty for each row whose component is in doubt.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        icl : float
            BIC - 2 · Σ log(each row's largest posterior probability). Lower is better.
        """
        snapshot = with_state(self, self._fitted())
        log_certainty, _ = summed(_sum_log_certainties, snapshot, X, None, sample_weight)
        return MaximumLikelihoodMixture.bic(snapshot, X, sample_weight) - 2 * float(log_certainty)


def check_two_rows(batch: Batch) -> None:
    """Raise a ValueError if a batch has too few rows to fit any mixture."""
    if batch.source.n_rows < 2:
        raise ValueError("X has 1 sample, but a mixture needs at least 2.")


def row_weights(rows: Block) -> Array:
    """Return the rows' weights, which are all 1 if none were given."""
    return np.ones(rows.n_rows) if rows.weights is None else rows.weights


def _sum_log_densities(
    mixture: BaseMixture[StateT], X: Data, y: None, sample_weight: ArrayLike | None
) -> Array:
    """Return the weighted sum of the rows' log-densities, and the sum of the weights."""
    return weighted_sums(mixture.score_samples(X), sample_weight)


def _sum_log_certainties(
    mixture: BaseMixture[StateT], X: Data, y: None, sample_weight: ArrayLike | None
) -> Array:
    """Return the weighted sum of log(each row's largest posterior), and the sum of the weights."""
    return weighted_sums(np.log(mixture.predict_proba(X).max(axis=1)), sample_weight)
