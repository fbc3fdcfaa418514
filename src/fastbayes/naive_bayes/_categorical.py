from typing import Any, ClassVar

import numpy as np

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.categorical import Categorical
from .._feedback import warn
from .._parallel.costs import LARGEST_BLOCK
from .._types import Array, Rows
from ._shared.discrete import DiscreteNB
from ._shared.state import NaiveBayesState, state_with


@estimator
class CategoricalNB(DiscreteNB):
    """Naive Bayes for categories that are coded 0, 1, 2, ... in each column.

    In predicting, a code at or past `n_categories_` is skipped, as NaN is.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count.
    force_alpha, fit_prior, class_prior, n_threads
        As for `MultinomialNB`.
    min_categories : int or array-like of shape (n_features,), default=None
        The least number of categories in each column, whatever codes are seen.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_
        As for `MultinomialNB`.
    n_categories_ : ndarray of shape (n_features,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the weighted counts and log P(category | class).
    """

    alpha: NonNegative = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    min_categories: Count | Numbers | None = None
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "positive_only": True, "categorical": True}
    _state_type = state_with(Categorical)

    n_categories_ = FittedAttribute[Array]("model.statistics.sizes")
    category_count_ = FittedAttribute[list[Array]](
        lambda state: state.model.statistics.by_column(state.model.statistics.counts)
    )
    feature_log_prob_ = FittedAttribute[list[Array]](
        lambda state: state.model.statistics.by_column(state.model.family.log_probabilities)
    )

    def _read(self, state: NaiveBayesState[Any], X: Any) -> Rows:
        rows = super()._read(state, X)
        if rows.shape[0] > 1 and len(silent := _all_unseen(rows, state.model.statistics.sizes)):
            names = None if state.columns is None else state.columns.names
            shown = (silent if names is None else names[silent]).tolist()
            warn(f"The column(s) {shown!r:.300} have no code under n_categories_, and are skipped.")
        return rows

    def _family(self, columns: Columns | None) -> Categorical:
        assert columns is not None
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have integral type, not {least.dtype}.")
        if least.shape not in ((), (1,), (columns.count,)):
            raise ValueError(
                f"'min_categories' should have shape ({columns.count},), not {least.shape}."
            )
        return Categorical(self._smoothing(columns), least_sizes=least.copy())


def _all_unseen(rows: Rows, sizes: Array) -> Array:
    """The columns with several codes, all of them unseen. The first row rules out most."""
    columns, n_unseen = np.arange(len(sizes)), np.zeros(len(sizes))
    start, length = 0, 1
    while len(columns) and start < rows.shape[0]:
        codes, limits = np.asarray(rows[start : start + length])[:, columns], sizes[columns]
        n_unseen[columns] += ((codes >= limits) & (codes < np.inf)).sum(axis=0)
        columns = columns[~(codes < limits).any(axis=0)]
        start, length = start + length, min(16 * length, 1 + LARGEST_BLOCK // len(sizes))
    return columns[n_unseen[columns] > 1]
