from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.multinomial import Multinomial
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import state_with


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
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    n_threads: Count | None = None

    _state_type = state_with(Multinomial)

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_log_prob_ = FittedAttribute[Array]("model.family.weights")

    def _family(self, columns: Columns | None) -> Multinomial:
        return Multinomial(self._smoothing(columns))
