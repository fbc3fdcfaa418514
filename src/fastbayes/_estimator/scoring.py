"""Compute `score` as sums over rows, so that each Dask partition can add its own share."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin

from .._data.labels import find_positions, read_labels
from .._data.weights import check_some_weight, read_weights
from .._types import Array, Data, is_dask
from .base import Estimator, State, with_state

Total = TypeVar("Total")  # anything that adds up over rows


def summed(
    term: Callable[..., Total],
    estimator: Estimator[State],
    X: Data,
    y: Data | None,
    sample_weight: Data | None,
) -> Total:
    """Return the sum of `term(model, X, y, sample_weight)` over the partitions of X."""
    model = with_state(estimator, estimator._fitted())
    if not is_dask(X):
        return term(model, X, y, sample_weight)

    from .._data.dask.parts import aligned_parts, check_part
    from .._parallel.tasks import constant, task, tree_reduce

    model.n_threads = model.n_threads or 1
    shared = constant((check_part, term, model))
    parts = aligned_parts(X, y, sample_weight, keep=False)
    return tree_reduce(operator.add, [task(_on_part, shared, *part) for part in parts])


def _on_part(
    shared: tuple[Callable[..., None], Callable[..., Total], object],
    X: Data,
    n_rows: int,
    y: Data | None,
    weights: Data | None,
) -> Total:
    """Check one partition against its labels and weights, and return its share of the sum."""
    check, term, model = shared
    check(X, n_rows, y, weights)
    return term(model, X, y, weights)


def weighted_sums(values: Array, sample_weight: Data | None, counted: Array | bool = True) -> Array:
    """Return Σ w · value and Σ w, over the rows that are counted."""
    weights = read_weights(sample_weight, len(values), may_be_all_zero=True)
    if weights is None:
        n_counted = np.count_nonzero(counted) if np.ndim(counted) else len(values)
        return np.array([np.sum(values, dtype=np.float64, where=counted), n_counted])
    kept = (weights > 0) & counted
    return np.array([(values[kept] * weights[kept]).sum(), weights[kept].sum()])


def mean_of(sums: Array) -> float:
    """Return the mean from what `weighted_sums` gives, or raise if there is no weight."""
    check_some_weight(sums[1])
    return float(sums[0] / sums[1])


class Classifier(ClassifierMixin):
    """scikit-learn's classifier mixin, with a `score` that takes all our forms of input."""

    _labelling: ClassVar[Any] = staticmethod(read_labels)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Compute the accuracy on labelled rows.

        Parameters
        ----------
        X : rows, in any form that `predict` takes
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
            The share of the rows' weight whose label is predicted.
        """
        return mean_of(summed(_predicted_hits, self, X, y, sample_weight))


def _predicted_hits(model: Any, X: Data, y: Data | None, sample_weight: Data | None) -> Array:
    return hits(model, model.predict(X), y, sample_weight)


def hits(model: Any, predicted: Array, y: Data | None, sample_weight: Data | None) -> Array:
    """Return the weight of the rows whose label is predicted, and that of all labelled rows."""
    labels, codes = model._labelling(y, len(predicted))
    answers, answer_codes = read_labels(predicted, len(predicted))
    if len(labels) and isinstance(labels[0], str) != isinstance(answers[0], str):
        raise ValueError(
            f"y has labels such as {labels.tolist()[0]!r}, but the classes are such as "
            f"{answers.tolist()[0]!r}. Give y the type that it had in fitting."
        )
    is_right = find_positions(answers, labels)[answer_codes] == codes
    return weighted_sums(is_right, sample_weight, codes >= 0)
