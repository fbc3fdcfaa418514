"""Learning from a few labelled rows and many unlabelled ones."""

from copy import copy
from dataclasses import field, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import get_tags

from ._data.batches import read_batch
from ._data.labels import read_some_labels
from ._data.reader import Batch
from ._em.loop import Limits, expectation_maximisation, warn_unless_converged
from ._estimator.arguments import Count, Natural, NonNegative, instance
from ._estimator.base import (
    Estimator,
    FittedAttribute,
    checked_clone,
    estimator,
    state_of,
    with_state,
)
from ._estimator.scoring import Classifier
from ._feedback import progress_bar, warn
from ._parallel import Block
from ._record import Record, saved
from ._types import Array
from .naive_bayes import Explanation
from .naive_bayes._shared.base import NaiveBayes, learn, reader_for

__all__ = ["SemiSupervisedNB"]

_BAYES = instance("a naive Bayes of fastbayes, other than WeightedNB", NaiveBayes)


class SemiSupervisedState(Record):
    estimator: NaiveBayes = saved("estimator")
    n_iter: int = saved("n_iter")
    converged: bool = saved("converged")

    def is_sound(self) -> Any:
        return state_of(self.estimator)


@estimator
class SemiSupervisedNB(MetaEstimatorMixin, Classifier, Estimator[SemiSupervisedState]):
    """Naive Bayes that also learns from unlabelled rows, by EM (Nigam et al., 2000).

    `score` counts only the rows whose label is known.

    Parameters
    ----------
    estimator : any naive Bayes of fastbayes but `WeightedNB`
        It is cloned, and decides which forms of X are taken.
    unlabelled_weight : float, default=1.0
        The weight of an unlabelled row beside a labelled one.
    max_iter : int, default=100
    tol : float, default=1e-3
        EM ends once the rows' mean log-likelihood changes by less than this.
    verbose : int, default=0
        If positive, a progress bar is shown.
    n_threads : int, default=None
        By default, the estimator's.

    Attributes
    ----------
    estimator_
        The fitted naive Bayes, which makes the predictions.
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
    converged_ : bool
    """

    estimator: Annotated[NaiveBayes, _BAYES] = field(kw_only=False)
    unlabelled_weight: NonNegative = 1.0
    max_iter: Natural = 100
    tol: NonNegative = 1e-3
    verbose: Natural | bool = 0
    n_threads: Count | None = None

    _state_type = SemiSupervisedState
    _labelling = staticmethod(read_some_labels)

    estimator_ = FittedAttribute[NaiveBayes]("estimator")
    classes_ = FittedAttribute[Array]("estimator.classes_")
    n_features_in_ = FittedAttribute[int]("estimator.n_features_in_")
    feature_names_in_ = FittedAttribute[Array]("estimator.feature_names_in_")
    n_iter_ = FittedAttribute[int]("n_iter")
    converged_ = FittedAttribute[bool]("converged")

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from all rows. A label of -1, None or NaN is unknown."""
        with self._learning():
            bayes, share = checked_clone(self.estimator, self.n_threads), self.unlabelled_weight
            how = {"labelling": read_some_labels, "drops_unlabelled": share == 0}
            batch = read_batch(reader_for(bayes), X, sample_weight, bayes.n_threads, y, **how)
            source, layout, classes = batch
            assert classes is not None
            if not len(classes):
                raise ValueError("y has no label: every one is -1, None or NaN.")
            if len(classes) == 1:
                warn(f"y has only the class {classes[0]}, because -1 means unknown.")
            labelled = source.mapped(_labelled)
            if not labelled.n_weighted_rows:
                raise ValueError("sample_weight is zero for every labelled row.")
            labelled_batch = Batch(labelled, layout, classes)
            state = learn(bayes, labelled_batch)
            rows = source if share in (0, 1) else source.mapped(partial(_weighted, share))
            start = replace(state.model, family=state.model.family.surveyed(rows))
            tol = self.tol * source.total_weight / rows.total_weight
            with progress_bar(self.verbose, "EM", self.max_iter, "log-likelihood") as report:
                run = expectation_maximisation(rows, start, Limits(self.max_iter, tol), report)
            warn_unless_converged(run)
            weight = state.class_count if run.weight is None else run.weight
            state = replace(state, class_count=weight, model=run.model)
            bayes = with_state(bayes, bayes._calibrated(state, added=labelled_batch))
            self._state = SemiSupervisedState(bayes, len(run.lower_bounds), run.converged)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._bayes().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """P(class | row), with a column for each of `classes_`."""
        return self._bayes().predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | row), with a column for each of `classes_`."""
        return self._bayes().predict_log_proba(X)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(class) + log P(row | class), with a column for each of `classes_`."""
        return self._bayes().predict_joint_log_proba(X)

    def explain(self, row: Any, versus: Any = None, toward: Any = None) -> Explanation:
        """Why one row gets its class, or `toward`, rather than the best other one, or `versus`."""
        return self._bayes().explain(row, versus, toward)

    def contributions(self, X: Any, toward: Any = None, versus: Any = None) -> Any:
        """Each term's share of every row's log-odds, and then the prior's, as for the estimator."""
        return self._bayes().contributions(X, toward, versus)

    def _bayes(self) -> NaiveBayes:
        bayes = self._fitted().estimator
        if self.n_threads in (None, bayes.n_threads):
            return bayes
        return copy(bayes).set_params(n_threads=self.n_threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, NaiveBayes):
            inner = get_tags(self.estimator)
            tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _weighted(unlabelled_weight: float, block: Block) -> Block:
    assert block.labels is not None
    weights = np.where(block.labels < 0, unlabelled_weight, 1.0)
    return replace(block, weights=weights if block.weights is None else weights * block.weights)


def _labelled(block: Block) -> Block:
    assert block.labels is not None
    return replace(_weighted(0, block), labels=block.labels.clip(0))
