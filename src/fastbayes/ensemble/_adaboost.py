"""Multi-class AdaBoost (SAMME), over stumps or any other weak learner."""

from collections.abc import Callable, Iterator
from dataclasses import field
from math import log
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from .._data.arrays import read_new_rows, read_rows
from .._data.batches import in_memory
from .._data.labels import as_labels, read_labels
from .._data.weights import read_weights
from .._estimator.arguments import Count, Positive, Rule, Seed, generator_for
from .._estimator.base import Estimator, FittedAttribute, estimator
from .._estimator.scoring import Classifier, hits, mean_of
from .._families.distribution import Given
from .._families.model import Model
from .._parallel import Block
from .._types import Array, Data, is_dask, is_sparse
from ._state import AdaBoostState
from ._stumps import StumpFinder, Stumps, used_columns

Learner = TypeVar("Learner")

_LEARNER = Rule(
    "a classifier whose fit takes sample_weight",
    lambda it: hasattr(it, "predict") and has_fit_parameter(it, "sample_weight"),
)


@estimator
class AdaBoostClassifier(MetaEstimatorMixin, Classifier, Estimator[AdaBoostState]):
    """A weighted vote of weak learners, each fitted to what the others got wrong (SAMME).

    Parameters
    ----------
    estimator : classifier that takes `sample_weight`, default=None
        It gets X as it is given, and weights that sum to the rows' own. The default is a stump:
        the split of one column with the least Gini impurity. It takes missing values and sparse
        rows.
    n_estimators : int, default=50
        The most rounds. Boosting ends early at a learner that is perfect or no better than chance.
    learning_rate : float, default=1.0
        Scales every learner's vote.
    random_state : int or RandomState, default=None
        Seeds the learners that take a seed. Stumps need none: ties go to the first column.
    n_threads : int, default=None
        For stumps. By default, every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
    estimators_ : list
        A stump has `feature`, `threshold`, `gaps_go_left`, `left`, `right` and `predict`.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 for the rounds that did not take place.
    feature_importances_ : ndarray of shape (n_features,)

    References
    ----------
    Zhu, Zou, Rosset and Hastie (2009), "Multi-class AdaBoost", Statistics and Its Interface 2.

    Examples
    --------
    No one threshold separates the middle values, but a vote of several does.

    >>> from fastbayes import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 1, 0, 0]
    >>> AdaBoostClassifier(n_estimators=10).fit(X, y).predict(X).tolist()
    [0, 0, 1, 1, 0, 0]
    """

    estimator: Annotated[Any, _LEARNER] | None = field(default=None, kw_only=False)
    n_estimators: Count = 50
    learning_rate: Positive = 1.0
    random_state: Seed = None
    n_threads: Count | None = None

    _state_type = AdaBoostState

    n_features_in_ = FittedAttribute[int](lambda s: s.of_input("count", "n_features_in_"))
    feature_names_in_ = FittedAttribute[Array](lambda s: s.of_input("names", "feature_names_in_"))
    classes_ = FittedAttribute[Array]("classes")
    n_classes_ = FittedAttribute[int](lambda state: len(state.classes))
    estimators_ = FittedAttribute[list[Any]]("estimators")
    estimator_weights_ = FittedAttribute[Array]("weights")
    estimator_errors_ = FittedAttribute[Array]("errors")
    feature_importances_ = FittedAttribute[Array]("importances")

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Boost on labelled rows. A row of weight 2 counts as two.

        Parameters
        ----------
        X : array-like or sparse matrix, or whatever `estimator` takes
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        AdaBoostClassifier
            Itself.
        """
        with self._learning():
            fit = self._fit_stumps if self.estimator is None else self._fit_learners
            self._state = fit(*in_memory(_reusable(X), y, sample_weight))
        return self

    def predict(self, X: Data) -> Array:
        """Predict the class with the most votes.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        state = self._fitted()
        return state.classes[self._decision(state, X).argmax(axis=1)]

    def decision_function(self, X: Data) -> Array:
        """Compute each class's mean vote, which runs from -1 / (k - 1) to 1 among k classes.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes it has one axis, and is the second's vote less the first's.
        """
        return _contrast(self._decision(self._fitted(), X))

    def predict_proba(self, X: Data) -> Array:
        """Compute the softmax of the mean votes over k - 1. It ranks rows, but is not calibrated.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return _softmax(self._decision(self._fitted(), X), "probability")

    def predict_log_proba(self, X: Data) -> Array:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return _softmax(self._decision(self._fitted(), X), "log_probability")

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """Predict after each round.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
        """
        state = self._fitted()
        return (state.classes[stage.argmax(axis=1)] for stage in self._stages(state, X))

    def staged_decision_function(self, X: Data) -> Iterator[Array]:
        """Compute `decision_function` after each round.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        iterator of ndarray
        """
        return map(_contrast, self._stages(self._fitted(), X))

    def staged_predict_proba(self, X: Data) -> Iterator[Array]:
        """Compute `predict_proba` after each round.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        iterator of ndarray of shape (n_samples, n_classes)
        """
        return (_softmax(stage, "probability") for stage in self._stages(self._fitted(), X))

    def staged_score(
        self, X: Data, y: ArrayLike, sample_weight: Data | None = None
    ) -> Iterator[float]:
        """Compute the accuracy after each round.

        Parameters
        ----------
        X : rows, in the form that `fit` had
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        iterator of float
        """
        X, y, sample_weight = in_memory(X, y, sample_weight)
        return (mean_of(hits(self, it, y, sample_weight)) for it in self.staged_predict(X))

    def _fit_stumps(self, X: Data, y: Data, sample_weight: Data | None) -> AdaBoostState:
        """Boost our own stumps, on columns that are sorted once."""
        rows, columns = read_new_rows(X, type(self).__name__, takes_sparse=True)
        classes, labels = read_labels(y, rows.shape[0])
        source = Block(rows, read_weights(sample_weight, len(labels)), labels)
        if source.n_weighted_rows < source.n_rows:
            source = source.pick(np.arange(source.n_weighted_rows))
        assert source.labels is not None
        k = len(classes)
        finder = StumpFinder(source.X, source.labels, k, self.n_threads)
        stumps, weights, errors = self._boost(finder.best, source.labels, source.weights, k)
        model = Stumps.model(stumps, weights[: len(stumps)].copy(), k, columns.count)
        return AdaBoostState(classes, weights, errors, columns, model)

    def _fit_learners(self, X: Data, y: Data, sample_weight: Data | None) -> AdaBoostState:
        """Boost clones of `estimator`."""
        classes, labels = read_labels(y, len(np.atleast_1d(as_labels(y))))
        given = read_weights(sample_weight, len(labels))
        total = len(labels) if given is None else given.sum()
        random = generator_for(self.random_state)
        y = classes[labels]

        def learn(weights: Array) -> tuple[BaseEstimator, Array]:
            learner = clone(self.estimator)
            seeds = sorted(name for name in learner.get_params() if name.endswith("random_state"))
            learner.set_params(**{name: random.randint(2**31 - 1) for name in seeds})
            learner.fit(X, y, sample_weight=weights * total)
            return learner, _codes(learner, X, classes)

        learners, weights, errors = self._boost(learn, labels, given, len(classes))
        return AdaBoostState(classes, weights, errors, learners=tuple(learners))

    def _boost(
        self,
        learn: Callable[[Array], tuple[Learner, Array]],
        labels: Array,
        given: Array | None,
        k: int,
    ) -> tuple[list[Learner], Array, Array]:
        """Run SAMME, and return the learners, the weights of their votes, and their errors."""
        weights = np.ones(len(labels)) if given is None else given.copy()
        least = np.finfo(np.float64).eps * (weights > 0)  # so that no row is forgotten
        learners: list[Learner] = []
        votes, errors = np.zeros(self.n_estimators), np.ones(self.n_estimators)
        for at in range(self.n_estimators):
            weights /= weights.sum()
            np.maximum(weights, least, out=weights)
            learner, predicted = learn(weights)
            wrong = predicted != labels
            error = float(np.einsum("i,i->", weights, wrong))
            chance_error = 1 - 1 / k
            if error and error >= chance_error - 1e-14:
                break
            learners.append(learner)
            errors[at] = error
            if not error:
                votes[at] = 1
                break
            # SAMME's weight is log((1 - error) / error) + log(k - 1).
            votes[at] = self.learning_rate * (log(1 - error) - log(error / (k - 1)))
            # Lowering the right rows, and not raising the wrong ones, cannot overflow.
            weights *= np.array([np.exp(-votes[at]), 1]).take(wrong.view(np.uint8))
        if not learners:
            raise ValueError(
                "The first weak learner is no better than chance, so none can be boosted."
            )
        return learners, votes, errors

    def _decision(self, state: AdaBoostState, X: Data) -> Array:
        """Return each class's mean vote over all rounds."""
        if state.stumps is None:
            *_, (votes, total) = self._running_votes(state, X)
            return _centred(votes, total)
        model, rows = used_columns(state.stumps, self._read(state, X))
        return _centred(model.evaluate(rows, "joint", self.n_threads), state.weights.sum())

    def _stages(self, state: AdaBoostState, X: Data) -> Iterator[Array]:
        return (_centred(*stage) for stage in self._running_votes(state, X))

    def _running_votes(self, state: AdaBoostState, X: Any) -> Iterator[tuple[Array, float]]:
        """Yield the votes, updated in place, and their total weight after each round."""
        k, X = len(state.classes), X.compute() if is_dask(X) else _reusable(X)
        if state.stumps is None:
            if state.columns is not None:  # scikit-learn gave these learners plain arrays
                X = self._read(state, X)
                X = X.to_scipy() if is_sparse(X) else X
            each = (_codes(learner, X, state.classes) for learner in state.learners)
        else:
            model, rows = used_columns(state.stumps, self._read(state, X))
            if np.isinf(array := np.asarray(rows[:])).any():
                raise ValueError("Input X contains infinity.")
            each = (stump.predict(array) for stump in model.family.each(np.arange(k)))
        votes = None
        for codes, weight, total in zip(
            each, state.weights, np.cumsum(state.weights), strict=False
        ):
            votes = np.zeros((len(codes), k)) if votes is None else votes
            votes[np.arange(len(codes)), codes] += weight
            yield votes, total

    def _read(self, state: AdaBoostState, X: Data) -> Any:
        assert state.columns is not None
        return read_rows(X, state.columns, type(self).__name__, True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        else:
            tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _reusable(X: Data) -> Any:
    """Return X as something that can be read more than once."""
    return list(X) if isinstance(X, Iterator) else X


def _codes(learner: BaseEstimator, X: Data, classes: Array) -> Array:
    """Return a learner's predictions as positions among the classes."""
    predicted = learner.predict(X)
    return read_labels(predicted, len(predicted), classes)[1]


def _centred(votes: Array, total: float) -> Array:
    """Return mean votes, where a vote counts 1 for its class and -1 / (k - 1) for each other."""
    k = votes.shape[1]
    return (votes * (k / total) - 1) / max(k - 1, 1)


def _contrast(decision: Array) -> Array:
    """Reduce two classes' votes to their difference, as scikit-learn does."""
    return decision[:, 1] - decision[:, 0] if decision.shape[1] == 2 else decision


def _softmax(decision: Array, output: str) -> Array:
    k = decision.shape[1]
    return Model(Given(k), np.ones(k)).evaluate(decision / max(k - 1, 1), output, 1)
