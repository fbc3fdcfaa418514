from typing import ClassVar

from numpy.typing import ArrayLike

from .._arguments import BOOLEAN, Rule
from .._data.arrays import Columns
from .._estimator import FittedAttribute
from .._families.model import Model
from .._families.multinomial import Complement
from .._types import Array
from ._discrete import DiscreteNB
from ._state import NaiveBayesState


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

    _state_type = NaiveBayesState[Model[Complement]]
    _rules: ClassVar[dict[str, Rule]] = DiscreteNB._rules | {"norm": BOOLEAN}

    feature_count_ = FittedAttribute[Array]("model.statistics.sums")
    feature_all_ = FittedAttribute[Array]("model.family.column_totals")
    feature_log_prob_ = FittedAttribute[Array]("model.family.weights")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            n_threads=n_threads,
        )
        self.norm = norm

    def _family(self, columns: Columns | None) -> Complement:
        return Complement(self._smoothing(columns), norm=bool(self.norm))
