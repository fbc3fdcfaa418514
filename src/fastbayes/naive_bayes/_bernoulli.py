"""Bernoulli naive Bayes, in which each feature is present or absent independently."""

from sklearn.utils import Tags

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.bernoulli import Bernoulli
from .._families.model import Model
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import NaiveBayesState


@estimator
class BernoulliNB(DiscreteNB):
    """Naive Bayes for features that are present or absent. Absence is evidence too.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        A value above this is present. With None, the values must be from 0 to 1 already.
    fit_prior : bool, default=True
        Whether the prior is the classes' frequencies, or uniform.
    class_prior : array-like of shape (n_classes,), default=None
        A prior that overrides both.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their log-probabilities.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weight of the rows that have each feature, and log P(present | class).

    References
    ----------
    McCallum and Nigam (1998), "A comparison of event models for naive Bayes text classification".

    Examples
    --------
    A feature that n of a class's 2 rows have is present with the probability (n + 1) / (2 + 2).

    >>> import numpy as np
    >>> from fastbayes import BernoulliNB
    >>> X = [[0, 1], [0, 1], [1, 0], [1, 1]]
    >>> model = BernoulliNB().fit(X, ["ham", "ham", "spam", "spam"])
    >>> np.exp(model.feature_log_prob_).round(2)
    array([[0.25, 0.75],
           [0.75, 0.5 ]])
    >>> model.predict([[1, 0]]).tolist()
    ['spam']
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    binarize: NonNegative | None = 0.0
    fit_prior: bool = True
    class_prior: Numbers | None = None
    n_threads: Count | None = None

    _state_type = NaiveBayesState[Model[Bernoulli]]

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_log_prob_ = FittedAttribute[Array]("model.family.log_present")

    def _family(self, columns: Columns | None) -> Bernoulli:
        threshold = None if self.binarize is None else float(self.binarize)
        return Bernoulli(self._smoothing(columns), threshold)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.binarize is None
        return tags
