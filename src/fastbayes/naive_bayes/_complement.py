from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.multinomial import Complement
from .._types import Array
from ._shared.discrete import DiscreteNB
from ._shared.state import state_with


@estimator
class ComplementNB(DiscreteNB):
    """Naive Bayes for counts that learns each class from the rows of all the others.

    It suits text with unbalanced classes. The prior counts only if there is just one class.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior, n_threads
        As for `MultinomialNB`.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_, feature_count_
        As for `MultinomialNB`.
    feature_all_ : ndarray of shape (n_features,)
        The counts of all classes together.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: -log P(feature | any other class).
    """

    alpha: NonNegative | Numbers = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    norm: bool = False
    n_threads: Count | None = None

    _state_type = state_with(Complement)

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_all_ = FittedAttribute[Array]("model.family.column_totals")
    feature_log_prob_ = FittedAttribute[Array]("model.family.weights")

    def _family(self, columns: Columns | None) -> Complement:
        return Complement(self._smoothing(columns), norm=bool(self.norm))
