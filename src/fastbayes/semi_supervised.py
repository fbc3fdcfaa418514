"""Learning from a few labelled rows and many unlabelled ones."""

from collections.abc import Hashable
from copy import copy
from dataclasses import field, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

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
from ._families.capabilities import LearnsByEM
from ._feedback import progress_bar, warn
from ._parallel import Block
from ._record import Record, saved
from ._types import Array, Data
from .naive_bayes import Explanation
from .naive_bayes._shared.base import NaiveBayes, learn, reader_for

__all__ = ["SemiSupervisedNB"]

_BAYES = instance("a naive Bayes of fastbayes, other than WeightedNB", NaiveBayes)


class SemiSupervisedState(Record):
    """The fitted naive Bayes, and how its EM ended."""

    estimator: NaiveBayes = saved("estimator")
    n_iter: int = saved("n_iter")
    converged: bool = saved("converged")

    def is_sound(self) -> object:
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
        The most iterations of EM.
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

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000), "Text classification from labeled and unlabeled
    documents using EM", Machine Learning 39.

    Examples
    --------
    No labelled text has the word "prize", but an unlabelled one links it to "win".

    >>> from fastbayes import SemiSupervisedNB, TextNB
    >>> texts = ["win money", "lunch today", "win prize", "lunch menu"]
    >>> model = SemiSupervisedNB(TextNB(alpha=0.1, calibrate=False))
    >>> model.fit(texts, ["spam", "ham", None, None]).predict(["prize", "menu"]).tolist()
    ['spam', 'ham']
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

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from all rows, labelled or not.

        Parameters
        ----------
        X : rows, in any form that `estimator` takes
        y : array-like of shape (n_samples,)
            A label of -1, None or NaN is unknown.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        SemiSupervisedNB
            Itself.
        """
        with self._learning():
            bayes = checked_clone(self.estimator, self.n_threads)
            share = self.unlabelled_weight
            batch = read_batch(
                reader_for(bayes),
                X,
                sample_weight,
                bayes.n_threads,
                y,
                labelling=read_some_labels,
                drops_unlabelled=share == 0,
            )
            source, layout, classes = batch
            assert classes is not None
            if not len(classes):
                raise ValueError("y has no label: every one is -1, None or NaN.")
            if len(classes) == 1:
                warn(f"y has only the class {classes[0]}, because -1 means unknown.")
            labelled = source.mapped(_labelled)
            if not labelled.n_weighted_rows:
                raise ValueError("sample_weight is zero for every labelled row.")

            # EM starts from the model of the labelled rows alone.
            labelled_batch = Batch(labelled, layout, classes)
            state = learn(bayes, labelled_batch)
            rows = source if share in (0, 1) else source.mapped(partial(_weighted, share))
            assert isinstance(state.model.family, LearnsByEM)
            start = replace(state.model, family=state.model.family.surveyed(rows))
            tol = self.tol * source.total_weight / rows.total_weight
            with progress_bar(self.verbose, "EM", self.max_iter, "log-likelihood") as report:
                run = expectation_maximisation(rows, start, Limits(self.max_iter, tol), report)
            warn_unless_converged(run)

            weight = state.class_count if run.weight is None else run.weight
            state = replace(state, class_count=weight, model=run.model)
            bayes = with_state(bayes, bayes._tuned(state, added=labelled_batch))
            self._state = SemiSupervisedState(bayes, len(run.lower_bounds), run.converged)
        return self

    def predict(self, X: Data) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._bayes().predict(X)

    def predict_proba(self, X: Data) -> Array:
        """Compute P(class | row).

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._bayes().predict_proba(X)

    def predict_log_proba(self, X: Data) -> Array:
        """Compute log P(class | row).

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._bayes().predict_log_proba(X)

    def predict_joint_log_proba(self, X: Data) -> Array:
        """Compute log P(class) + log P(row | class).

        Parameters
        ----------
        X : rows, in the form that `fit` had

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._bayes().predict_joint_log_proba(X)

    def explain(self, row: object, versus: Hashable = None, toward: Hashable = None) -> Explanation:
        """Explain why one row gets a class rather than another.

        Parameters
        ----------
        row : one row, in the form that `fit` had
        versus : class label, default=None
            The class to compare with. By default, the best other one.
        toward : class label, default=None
            The class to explain. By default, the predicted one.

        Returns
        -------
        Explanation
        """
        return self._bayes().explain(row, versus, toward)

    def contributions(self, X: Data, toward: Hashable = None, versus: Hashable = None) -> Any:
        """Compute each term's share of every row's log-odds, and then the prior's.

        Parameters
        ----------
        X : rows, in the form that `fit` had
        toward, versus : class labels, default=None

        Returns
        -------
        array, sparse matrix or frame
            What the estimator's own `contributions` returns.
        """
        return self._bayes().contributions(X, toward, versus)

    def _bayes(self) -> NaiveBayes:
        """Return the fitted naive Bayes, with this model's thread count."""
        bayes = self._fitted().estimator
        if self.n_threads in (None, bayes.n_threads):
            return bayes
        return copy(bayes).set_params(n_threads=self.n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, NaiveBayes):
            inner = get_tags(self.estimator)
            tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _weighted(unlabelled_weight: float, block: Block) -> Block:
    """Scale the weights of the unlabelled rows."""
    assert block.labels is not None
    weights = np.where(block.labels < 0, unlabelled_weight, 1.0)
    return replace(block, weights=weights if block.weights is None else weights * block.weights)


def _labelled(block: Block) -> Block:
    """Return the rows with a weight of 0 on the unlabelled ones, which get the first class."""
    assert block.labels is not None
    return replace(_weighted(0, block), labels=block.labels.clip(0))
