"""Complement naive Bayes, which picks the class whose complement fits a row worst."""

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._families.multinomial import Complement
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import NaiveBayesState


@estimator
class ComplementNB(DiscreteNB):
    """Naive Bayes for counts that learns each class from the rows of all the others.

    It suits text with unbalanced classes. The prior counts only if there is just one class.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is the classes' frequencies, or uniform.
    class_prior : array-like of shape (n_classes,), default=None
        A prior that overrides both.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their log-probabilities.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted counts.
    feature_all_ : ndarray of shape (n_features,)
        The counts of all classes together.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: -log P(feature | any other class).

    References
    ----------
    Rennie, Shih, Teevan and Karger (2003), "Tackling the poor assumptions of naive Bayes text
    classifiers".

    Examples
    --------
    Outside the first class the counts are 0 and 3, which smoothing makes 1/5 and 4/5.

    >>> import numpy as np
    >>> from fastbayes import ComplementNB
    >>> model = ComplementNB().fit([[3, 0], [0, 3]], ["sport", "travel"])
    >>> np.exp(-model.feature_log_prob_[0]).round(2)
    array([0.2, 0.8])
    >>> model.predict([[2, 1]]).tolist()
    ['sport']
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    norm: bool = False
    n_threads: Count | None = None

    _state_type = NaiveBayesState[Model[Complement]]

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_all_ = FittedAttribute[Array]("model.family.column_totals")
    feature_log_prob_ = FittedAttribute[Array]("model.family.weights")

    def _family(self, columns: Columns | None) -> Complement:
        return Complement(self._smoothing(columns), norm=bool(self.norm))
