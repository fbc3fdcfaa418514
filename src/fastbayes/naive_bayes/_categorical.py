from typing import ClassVar

import numpy as np

from .._arguments import Count, NonNegative, Numbers
from .._data.arrays import Columns
from .._estimator import FittedAttribute, estimator
from .._families.categorical import Categorical
from .._types import Array
from ._discrete import DiscreteNB
from ._state import state_with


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
