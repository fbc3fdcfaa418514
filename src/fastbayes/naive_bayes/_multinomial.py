"""Multinomial naive Bayes, in which a row is a set of draws from its class's distribution."""

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._families.multinomial import Multinomial
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import NaiveBayesState


@estimator
class MultinomialNB(DiscreteNB):
    """Naive Bayes for counts, such as those of the words in a text.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. With 0, a word that a class has never had rules that class out.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that, with a warning.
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
        The weighted counts, and log P(feature | class).

    References
    ----------
    McCallum and Nigam (1998), "A comparison of event models for naive Bayes text classification".

    Examples
    --------
    The first class has the first word 3 times in 3, which smoothing makes (3 + 1) / (3 + 2).

    >>> from fastbayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["sport", "travel"])
    >>> model.predict_proba([[1, 0]]).round(2)
    array([[0.8, 0.2]])
    >>> model.predict([[1, 4]]).tolist()
    ['travel']
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    n_threads: Count | None = None

    _state_type = NaiveBayesState[Model[Multinomial]]

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_log_prob_ = FittedAttribute[Array]("model.family.weights")

    def _family(self, columns: Columns | None) -> Multinomial:
        return Multinomial(self._smoothing(columns))
