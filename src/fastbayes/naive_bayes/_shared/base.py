"""Learn by counting: `fit` and `partial_fit` for every naive Bayes classifier.

Learning has four steps. A reader turns the input into rows. The family tallies those by label into
sufficient statistics, which are added to any earlier ones. The family then estimates its parameters
from the total. Last, `TextNB` alone tunes its smoothing and calibration.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arrays import Columns
from ..._data.batches import read_batch
from ..._data.labels import read_classes, read_labels
from ..._data.reader import Batch, Reader
from ..._estimator.arguments import ClassPrior, finite_array
from ..._families.capabilities import LearnsFromLabels
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._types import Array, Data
from .classifier import BayesClassifier
from .state import ClassifierState, ClassStatistics, NaiveBayesState


class NaiveBayes(BayesClassifier):
    """A classifier that learns by counting. A subclass gives its reader, family and prior."""

    _classes_may_grow: ClassVar[bool] = False  # whether a later batch may bring a new class
    _keeps_float32: ClassVar[bool] = False  # whether float32 input gets float32 answers
    _model_type: ClassVar[type[Model[Distribution]]] = Model

    def _reader(self, state: ClassifierState | None, more_to_come: bool) -> Reader:
        """Return the reader of training rows, which follow those of `state` if there is one."""
        raise NotImplementedError

    def _family(self, columns: Columns | None) -> Distribution:
        """Return the family with the estimator's settings, and as yet no statistics."""
        raise NotImplementedError

    def _prior(self, classes: Array) -> Array | None:
        """Return the prior that the user chose, or None for the classes' frequencies."""
        raise NotImplementedError

    def _count_one_row(
        self, state: ClassifierState, reader: Reader, X: Data, y: Data
    ) -> ClassStatistics | None:
        """Count a single row of a known class by a fast path, or return None if none applies."""
        return None

    def _tuned(
        self,
        state: ClassifierState,
        previous: Sequence[ClassifierState] = (),
        added: Batch | None = None,
        removed: Batch | None = None,
    ) -> ClassifierState:
        """Return the state after the last step of learning, which by default changes nothing.

        `state` has the counts of the `previous` states, with or without those of a batch that was
        just `added` or `removed`. A row that `_count_one_row` counted comes as neither.
        """
        return state

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Learn from labelled rows, and forget what was learned before.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, in any form that the class takes. A missing value is skipped.
        y : array-like of shape (n_samples,)
            The labels, which are strings or whole numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._learning():
            reader = reader_for(self)
            batch = read_batch(
                reader, X, sample_weight, self.n_threads, y, labelling=read_labels, one_pass=True
            )
            state = self._tuned(learn(self, batch), added=batch)
            # This builds the kernels' tables now. `partial_fit` leaves that to the next prediction.
            state.model.plan(batch.source)
            self._state = state
        return self

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: ArrayLike | None = None,
        sample_weight: Data | None = None,
    ) -> Self:
        """Learn from one more batch. Batches of any size end at the counts that `fit` gives.

        Parameters
        ----------
        X : array-like, table or texts
            The batch's rows, as for `fit`.
        y : array-like of shape (n_samples,)
            The batch's labels.
        classes : array-like, default=None
            Every label that will ever appear. The first call needs it, except in `MixedNB` and
            `TextNB`, where a new class may appear in any batch.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two rows.

        Returns
        -------
        self
            The updated estimator.
        """
        with self._learning():
            state = self._state
            reader = self._reader(state, more_to_come=True)
            if state is not None and classes is None and sample_weight is None:
                row = self._count_one_row(state, reader, X, y)
                if row is not None:
                    self._state = self._tuned(estimated(self, state.learned + row), [state])
                    return self

            declared = None if classes is None else read_classes(classes)
            allowed = None if self._classes_may_grow else _allowed_classes(state, declared)
            batch = read_batch(
                reader,
                X,
                sample_weight,
                self.n_threads,
                y,
                labelling=partial(read_labels, classes=allowed),
                may_be_weightless=state is not None,
                one_pass=True,
            )
            updated = learn(self, batch, state, declared)
            self._state = self._tuned(updated, [] if state is None else [state], added=batch)
        return self


def reader_for(bayes: NaiveBayes) -> Reader:
    """Return the reader for a fit that sees all its rows at once."""
    return bayes._reader(None, more_to_come=False)


def learn(
    bayes: NaiveBayes,
    batch: Batch,
    previous: ClassifierState | None = None,
    declared: Array | None = None,
) -> ClassifierState:
    """Count a labelled batch, add the counts of any `previous` state, and estimate a model.

    `declared` are classes that the user named, which the model has even if no row does.
    """
    source, layout, classes = batch
    family = bayes._family(layout if type(layout) is Columns else None)
    assert isinstance(family, LearnsFromLabels)
    counting_family = family if previous is None else family.after(previous.model.statistics)
    learned = source.apply(ClassStatistics.of, counting_family, layout, classes)
    if previous is not None:
        learned = previous.learned + learned
    if declared is not None:
        learned = learned.including(declared)
        learned.declared = True
    return estimated(bayes, learned, family)


def estimated(
    bayes: NaiveBayes, learned: ClassStatistics, family: Distribution | None = None
) -> NaiveBayesState[Any]:
    """Return the fitted state that some statistics give under the estimator's settings.

    `family` is the result of `bayes._family`, if the caller has that already.
    """
    columns = learned.columns
    classes = learned.classes
    class_count = learned.class_count
    if family is None:
        family = bayes._family(columns)
    assert isinstance(family, LearnsFromLabels)
    family = family.estimate(class_count, learned.statistics)

    prior = bayes._prior(classes)
    least_prior = None  # semi-supervised EM keeps a prior that the user chose
    if prior is None:
        prior = class_count / class_count.sum()
        least_prior = 0
    is_float32 = bool(bayes._keeps_float32 and columns and columns.is_float32)
    add_prior = family.adds_prior or len(classes) == 1
    model = bayes._model_type(family, prior, is_float32, add_prior, least_prior)
    return NaiveBayesState(
        columns, classes, class_count, model, learned.declared, learned.largest_taken
    )


def _allowed_classes(state: ClassifierState | None, declared: Array | None) -> Array:
    """Return the classes that a batch may have, under scikit-learn's rules for `partial_fit`."""
    if state is None:
        if declared is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return declared
    if declared is not None and declared.tolist() != state.classes.tolist():
        raise ValueError(
            f"classes={declared!r} is not the same as on last call to partial_fit, which had "
            f"{state.classes!r}."
        )
    return state.classes


def read_prior(prior: ArrayLike, name: str, n_classes: int) -> Array:
    """Check and return the argument `name`, which has a weight for each class. It is not scaled."""
    values = finite_array(prior, name)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {values.shape}, "
            f"and there are {n_classes} classes."
        )
    if values.min() < 0 or not values.any():
        raise ValueError(f"Priors must be non-negative, and not all 0: {name} is {values}.")
    return values


def chosen_prior(class_prior: ClassPrior | None, classes: Array) -> Array | None:
    """Turn "uniform", a list or a mapping from labels into a prior that sums to 1. None stays."""
    if class_prior is None:
        return None
    in_order: ArrayLike
    if isinstance(class_prior, str):
        in_order = np.ones(len(classes))
    elif hasattr(class_prior, "items"):  # a Series has its labels in any order, too
        by_label: Mapping[object, float] = dict(class_prior.items())
        if missing := [label for label in classes.tolist() if label not in by_label]:
            raise ValueError(f"class_prior lacks the class(es) {missing}.")
        in_order = [by_label[label] for label in classes.tolist()]
    else:
        in_order = class_prior
    weights = read_prior(in_order, "class_prior", len(classes))
    return weights / weights.sum()
