"""Learning from a few labelled rows and many unlabelled ones."""

import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags

from ._arguments import NON_NEGATIVE, VERBOSITY, Rule, integer
from ._data.batches import read_batch
from ._data.labels import read_some_labels
from ._data.reader import Batch
from ._data.weights import read_weights
from ._em import expectation_maximisation
from ._estimator import Estimator, FittedAttribute
from ._families.model import Given, Model
from ._parallel import Block, row_cost
from ._progress import progress_bar
from ._record import Record, saved
from ._types import Array
from .naive_bayes import Explanation
from .naive_bayes._base import NaiveBayes
from .naive_bayes._state import Learned

__all__ = ["SemiSupervisedNB"]

_NEGLIGIBLE = 1e-12  # a posterior


class SemiSupervisedState(Record):
    estimator: NaiveBayes = saved("estimator")
    n_iter: int = saved("n_iter")
    converged: bool = saved("converged")


class SemiSupervisedNB(MetaEstimatorMixin, ClassifierMixin, Estimator[SemiSupervisedState]):
    """Naive Bayes that also learns from unlabelled rows, by EM (Nigam et al., 2000).

    Parameters
    ----------
    estimator : any naive Bayes of fastbayes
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

    _state_type = SemiSupervisedState
    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "estimator": Rule("a naive Bayes of fastbayes", lambda it: isinstance(it, NaiveBayes)),
        "unlabelled_weight": NON_NEGATIVE,
        "max_iter": integer(0),
        "tol": NON_NEGATIVE,
        "verbose": VERBOSITY,
    }

    estimator_ = FittedAttribute[NaiveBayes]("estimator")
    classes_ = FittedAttribute[Array]("estimator.classes_")
    n_features_in_ = FittedAttribute[int]("estimator.n_features_in_")
    feature_names_in_ = FittedAttribute[Array]("estimator.feature_names_in_")
    n_iter_ = FittedAttribute[int]("n_iter")
    converged_ = FittedAttribute[bool]("converged")

    def __init__(
        self,
        estimator: NaiveBayes,
        *,
        unlabelled_weight: float = 1.0,
        max_iter: int = 100,
        tol: float = 1e-3,
        verbose: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.unlabelled_weight = unlabelled_weight
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.n_threads = n_threads

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from all rows. A label of -1, None or NaN is unknown."""
        with self._write_lock():
            self._check_arguments()
            bayes = self._with_threads(clone(self.estimator))
            bayes._check_arguments()
            source, layout, classes = read_batch(
                bayes._reader(None, more_to_come=False),
                X,
                sample_weight,
                bayes.n_threads,
                y,
                read_some_labels,
                drops_unlabelled=self.unlabelled_weight == 0,
            )
            assert classes is not None
            if not len(classes):
                raise ValueError("y has no label: every one is -1, None or NaN.")
            k = len(classes)
            if k == 1:
                message = f"y has only the class {classes[0]}, because -1 means unknown."
                warnings.warn(message, UserWarning, stacklevel=2)
            gather = partial(_block_learned, bayes, layout, classes, self.unlabelled_weight)

            def step(model: Any) -> tuple[Any, float]:
                learned, log_likelihood = source.map_reduce(
                    gather,
                    model,
                    cost=k * row_cost(source, 1),
                    result_size=4 * k * source.n_columns + 10**4,
                    merge=_merge,
                )
                if not learned.class_count.any():
                    raise ValueError("sample_weight is zero for every labelled row.")
                return bayes._state_of(learned), log_likelihood / source.total_weight

            with progress_bar(self.verbose, "EM", self.max_iter, "log-likelihood") as report:
                run = expectation_maximisation(step, step(None)[0], self.max_iter, self.tol, report)
            if self.max_iter and not run.converged:
                message = (
                    f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol."
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            bayes._state = run.parameters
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

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the rows whose label is known."""
        predicted = np.asarray(self.predict(X))
        classes, codes = read_some_labels(y, len(predicted))
        known, weights = codes >= 0, read_weights(sample_weight, len(codes))
        weights = None if weights is None else weights[known]
        return accuracy_score(classes[codes[known]], predicted[known], sample_weight=weights)

    def explain(self, row: Any, versus: Any = None) -> Explanation:
        """Why one row gets its class rather than the runner-up, or rather than `versus`."""
        return self._bayes().explain(row, versus)

    def _bayes(self) -> NaiveBayes:
        return self._with_threads(self._fitted().estimator)

    def _with_threads(self, bayes: NaiveBayes) -> NaiveBayes:
        if self.n_threads in (None, bayes.n_threads):
            return bayes
        return copy(bayes).set_params(n_threads=self.n_threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, NaiveBayes):
            inner = get_tags(self.estimator)
            tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _merge(first: tuple[Learned, float], second: tuple[Learned, float]) -> tuple[Learned, float]:
    return first[0] + second[0], first[1] + second[1]


def _block_learned(
    bayes: NaiveBayes,
    layout: Any,
    classes: Array,
    unlabelled_weight: float,
    block: Block,
    state: Any,
) -> tuple[Learned, float]:
    """An unlabelled row is a row of each class, weighted by its posterior. At first it is none."""
    assert block.labels is not None
    k, unknown = len(classes), block.labels < 0
    shares = (block.labels[:, None] == np.arange(k)).astype(np.float64)
    weights = np.where(unknown, unlabelled_weight, 1.0)
    weights *= 1 if block.weights is None else block.weights
    log_likelihood = 0.0
    if state is not None:
        joint = getattr(state.model, "on_counts", state.model).evaluate(
            block.X, "joint", block.n_threads
        )
        normaliser = Model(Given(k), state.model.prior, add_prior=False)
        shares[unknown] = normaliser.evaluate(joint, "probability", 1)[unknown]
        own = joint[np.arange(len(joint)), block.labels]
        scores = np.where(unknown, normaliser.evaluate(joint, "log_density", 1), own)
        log_likelihood = float((weights * np.where(np.isfinite(scores), scores, 0)).sum())
    rows, labels = np.nonzero(shares > _NEGLIGIBLE)
    if not len(rows):
        rows, labels = np.zeros((2, 1), np.intp)
    expanded = replace(
        block.subset(rows),
        weights=shares[rows, labels] * weights[rows],
        labels=labels.astype(np.int32),
    )
    return bayes._learned(Batch(expanded, layout, classes)), log_likelihood
