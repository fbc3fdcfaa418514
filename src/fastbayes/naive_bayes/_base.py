"""Fitting and predicting, for every naive Bayes."""

from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from .._arguments import finite_array
from .._data.arrays import Columns, read_new_rows, read_rows
from .._data.labels import read_classes, read_labels
from .._data.weights import read_weights
from .._estimator import Estimator, FittedAttribute
from .._families.model import Family, Model
from .._parallel import Source
from .._record import Record
from .._types import Array

F = TypeVar("F", bound=Family)


class NaiveBayesState(Record, Generic[F]):
    columns: Columns
    classes: Array
    class_count: Array
    model: Model[F]


class NaiveBayes(ClassifierMixin, Estimator[NaiveBayesState[F]]):
    """A subclass says how a batch changes the model, in `_learn`."""

    _takes_sparse: ClassVar[bool] = True

    classes_ = FittedAttribute[Array]("classes")

    def _learn(self, batch: Source, class_count: Array, before: Model[F] | None) -> Model[F]:
        """The model after a batch. `class_count` includes the batch already."""
        raise NotImplementedError

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labelled rows, and forget what was learned before.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            NaN is a missing value, and is skipped.
        y : array-like of shape (n_samples,)
            Strings or whole numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two rows.
        """
        with self._write_lock():
            self._state = self._updated(None, X, y, None, sample_weight, prepare=True)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch. Batches of any size end at the model that `fit` gives.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, default=None
            Every label that will ever appear. The first call needs it.
        """
        with self._write_lock():
            state = self._state
            declared = None if classes is None else read_classes(classes)
            if state is None and declared is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            if state is not None:
                if declared is not None and declared.tolist() != state.classes.tolist():
                    raise ValueError(
                        f"classes={classes!r} is not the same as on last call to partial_fit, "
                        f"which had {state.classes!r}."
                    )
                declared = state.classes
            self._state = self._updated(state, X, y, declared, sample_weight, prepare=False)
        return self

    def _updated(
        self,
        state: NaiveBayesState[F] | None,
        X: Any,
        y: Any,
        classes: Array | None,
        sample_weight: Any,
        prepare: bool,
    ) -> NaiveBayesState[F]:
        self._check_arguments()
        name = type(self).__name__
        if state is None:
            rows, columns = read_new_rows(X, name, self._takes_sparse)
        else:
            rows, columns = read_rows(X, state.columns, name, self._takes_sparse), state.columns
        classes, labels = read_labels(y, rows.shape[0], classes)
        weights = read_weights(sample_weight, rows.shape[0], may_be_all_zero=state is not None)
        class_count = np.bincount(labels, weights, len(classes)).astype(np.float64)
        if state is not None:
            class_count += state.class_count
        batch = Source(rows, weights, labels, self.n_threads)
        model = self._learn(batch, class_count, None if state is None else state.model)
        if prepare:  # a stream of batches leaves the kernels' tables to the next prediction
            model.plan(rows)
        return NaiveBayesState(columns, classes, class_count, model)

    def _evaluate(self, state: NaiveBayesState[F], X: Any, output: str) -> Array:
        rows = read_rows(X, state.columns, type(self).__name__, self._takes_sparse)
        return state.model.evaluate(rows, output, self.n_threads)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        state = self._fitted()
        return state.classes[self._evaluate(state, X, "label")]

    def predict_proba(self, X: Any) -> Array:
        """P(class | row), with a column for each of `classes_`."""
        return self._evaluate(self._fitted(), X, "probability")

    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | row), with a column for each of `classes_`."""
        return self._evaluate(self._fitted(), X, "log_probability")

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(class) + log P(row | class), with a column for each of `classes_`."""
        return self._evaluate(self._fitted(), X, "joint")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._takes_sparse
        return tags


def read_prior(prior: ArrayLike, name: str, n_classes: int) -> Array:
    values = finite_array(prior, name)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {values.shape}, "
            f"and there are {n_classes} classes."
        )
    if values.min() < 0 or not values.any():
        raise ValueError(f"Priors must be non-negative, and not all 0: {name} is {values}.")
    return values
