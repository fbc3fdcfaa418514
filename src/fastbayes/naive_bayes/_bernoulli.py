from typing import Any, ClassVar

from numpy.typing import ArrayLike

from .._arguments import NON_NEGATIVE, NONE, Rule
from .._data.arrays import Columns
from .._estimator import FittedAttribute
from .._families.bernoulli import Bernoulli
from .._families.model import Model
from .._types import Array
from ._discrete import DiscreteNB
from ._state import NaiveBayesState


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

    _state_type = NaiveBayesState[Model[Bernoulli]]
    _rules: ClassVar[dict[str, Rule]] = DiscreteNB._rules | {"binarize": NONE | NON_NEGATIVE}

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_log_prob_ = FittedAttribute[Array]("model.family.log_present")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            n_threads=n_threads,
        )
        self.binarize = binarize

    def _family(self, columns: Columns | None) -> Bernoulli:
        threshold = None if self.binarize is None else float(self.binarize)
        return Bernoulli(self._smoothing(columns), threshold)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.binarize is None
        return tags
