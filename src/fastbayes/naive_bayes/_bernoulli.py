from typing import Any

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.bernoulli import Bernoulli
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import state_with


@estimator
class BernoulliNB(DiscreteNB):
    """Naive Bayes for features that are present or absent. Absence is evidence too.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior, n_threads
        As for `MultinomialNB`.
    binarize : float or None, default=0.0
        A value above this is present. With None, the values must be from 0 to 1 already.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_
        As for `MultinomialNB`.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weight of the rows that have each feature, and log P(present | class).
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    binarize: NonNegative | None = 0.0
    fit_prior: bool = True
    class_prior: Numbers | None = None
    n_threads: Count | None = None

    _state_type = state_with(Bernoulli)

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_log_prob_ = FittedAttribute[Array]("model.family.log_present")

    def _family(self, columns: Columns | None) -> Bernoulli:
        threshold = None if self.binarize is None else float(self.binarize)
        return Bernoulli(self._smoothing(columns), threshold)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.binarize is None
        return tags
