"""`score`, as sums over rows. On Dask each partition meets its own labels and weights."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from .._data.labels import find_positions, read_labels
from .._data.weights import check_some_weight, read_weights
from .._types import Array, is_dask
from .base import with_state

Term = Callable[[Any, Any, Any, Any], Any]  # (model, X, y, sample_weight) -> what adds up


def summed(term: Term, estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    model = with_state(estimator, estimator._fitted())
    if not is_dask(X):
        return term(model, X, y, sample_weight)

    from .._data.dask.parts import aligned_parts, check_part
    from .._parallel.tasks import constant, task, tree_reduce

    model.n_threads = model.n_threads or 1
    shared, parts = constant((check_part, term, model)), aligned_parts(X, y, sample_weight, False)
    return tree_reduce(operator.add, [task(_on_part, shared, *part) for part in parts])


def _on_part(shared: tuple[Any, Term, Any], X: Any, n_rows: int, y: Any, weights: Any) -> Any:
    check, term, model = shared
    check(X, n_rows, y, weights)
    return term(model, X, y, weights)


def weighted_sums(values: Array, sample_weight: Any, counted: Array | bool = True) -> Array:
    """Σ w · value and Σ w, over the rows that count."""
    weights = read_weights(sample_weight, len(values), may_be_all_zero=True)
    if weights is None:
        n_counted = np.count_nonzero(counted) if np.ndim(counted) else len(values)
        return np.array([np.sum(values, dtype=np.float64, where=counted), n_counted])
    kept = (weights > 0) & counted
    return np.array([(values[kept] * weights[kept]).sum(), weights[kept].sum()])


def mean_of(sums: Array) -> float:
    check_some_weight(sums[1])
    return float(sums[0] / sums[1])


class Classifier(ClassifierMixin):
    _labelling: ClassVar[Any] = staticmethod(read_labels)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy: the share of the rows' weight that gets its own label."""
        return mean_of(summed(_predicted_hits, self, X, y, sample_weight))


def _predicted_hits(model: Any, X: Any, y: Any, sample_weight: Any) -> Array:
    return hits(model, model.predict(X), y, sample_weight)


def hits(model: Any, predicted: Array, y: Any, sample_weight: Any) -> Array:
    labels, codes = model._labelling(y, len(predicted))
    answers, answer_codes = read_labels(predicted, len(predicted))
    if len(labels) and isinstance(labels[0], str) != isinstance(answers[0], str):
        raise ValueError(
            f"y has labels such as {labels.tolist()[0]!r}, but the classes are such as "
            f"{answers.tolist()[0]!r}. Give y the type that it had in fitting."
        )
    is_right = find_positions(answers, labels)[answer_codes] == codes
    return weighted_sums(is_right, sample_weight, codes >= 0)
