"""Learning by counting, for every naive Bayes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arrays import Columns
from ..._data.batches import read_batch
from ..._data.labels import read_classes, read_labels
from ..._data.reader import Batch, Reader
from ..._estimator.arguments import finite_array
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._types import Array
from .classifier import BayesClassifier
from .state import Learned, NaiveBayesState


class NaiveBayes(BayesClassifier):
    """A subclass says how it reads input, and what its family and its prior are."""

    _classes_may_grow: ClassVar[bool] = False
    _keeps_float32: ClassVar[bool] = False
    _model_type: ClassVar[type[Model[Any]]] = Model

    def _reader(self, state: NaiveBayesState[Any] | None, more_to_come: bool) -> Reader:
        """The reader of rows to learn from."""
        raise NotImplementedError

    def _family(self, columns: Columns | None) -> Distribution:
        """With only its settings."""
        raise NotImplementedError

    def _prior(self, classes: Array) -> Array | None:
        """None for the classes' frequencies."""
        raise NotImplementedError

    def _one_row(self, state: NaiveBayesState[Any], reader: Any, X: Any, y: Any) -> Learned | None:
        """Its statistics, if this is one plain row of a known class, and there is a quick way."""
        return None

    def _calibrated(
        self,
        state: NaiveBayesState[Any],
        pasts: Sequence[NaiveBayesState[Any]] = (),
        added: Batch | None = None,
        removed: Batch | None = None,
    ) -> NaiveBayesState[Any]:
        """The last step of learning. `state` has the counts of the `pasts`, with those of any rows
        that were just `added` or `removed`. The row of `_one_row` is in neither."""
        return state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labelled rows, and forget what was learned before.

        Parameters
        ----------
        X : the rows, in any form that the class takes
            A missing value is skipped.
        y : array-like of shape (n_samples,)
            Strings or whole numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two rows.
        """
        with self._learning():
            how = {"labelling": read_labels, "one_pass": True}
            batch = read_batch(reader_for(self), X, sample_weight, self.n_threads, y, **how)
            state = self._calibrated(learn(self, batch), added=batch)
            state.model.plan(batch.source)  # batches leave that to `predict`
            self._state = state
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch. Batches of any size end at the counts that `fit` gives.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, default=None
            Every label that will ever appear. The first call needs it, except in `MixedNB` and
            `TextNB`, where a new class may appear in any batch.
        """
        with self._learning():
            state = self._state
            reader = self._reader(state, more_to_come=True)
            is_plain = classes is None and sample_weight is None
            if state and is_plain and (row := self._one_row(state, reader, X, y)):
                self._state = self._calibrated(estimated(self, state.learned + row), [state])
                return self
            declared = None if classes is None else read_classes(classes)
            allowed = None if self._classes_may_grow else _allowed_classes(state, declared)
            labelling = partial(read_labels, classes=allowed)
            how = {"labelling": labelling, "may_be_weightless": state is not None, "one_pass": True}
            batch = read_batch(reader, X, sample_weight, self.n_threads, y, **how)
            after = learn(self, batch, state, declared)
            self._state = self._calibrated(after, [state] if state else [], added=batch)
        return self


def reader_for(bayes: NaiveBayes) -> Reader:
    return bayes._reader(None, more_to_come=False)


def learn(
    bayes: NaiveBayes,
    batch: Batch,
    past: NaiveBayesState[Any] | None = None,
    declared: Array | None = None,
) -> NaiveBayesState[Any]:
    """From labelled rows, and any that came before."""
    source, layout, classes = batch
    family = bayes._family(layout if type(layout) is Columns else None)
    ready = family if past is None else family.after(past.model.statistics)
    learned = source.apply(Learned.of, ready, layout, classes)
    learned = learned if past is None else past.learned + learned
    if declared is not None:
        learned = learned.including(declared)
        learned.declared = True
    return estimated(bayes, learned, family)


def estimated(
    bayes: NaiveBayes, learned: Learned, family: Distribution | None = None
) -> NaiveBayesState[Any]:
    columns, classes, weight = learned.columns, learned.classes, learned.class_count
    family = (family or bayes._family(columns)).estimate(weight, learned.statistics)
    prior, is_float32 = (
        bayes._prior(classes),
        bool(bayes._keeps_float32 and columns and columns.is_float32),
    )
    prior, least = (weight / weight.sum(), 0) if prior is None else (prior, None)
    model = bayes._model_type(
        family, prior, is_float32, family.adds_prior or len(classes) == 1, least
    )
    return NaiveBayesState(columns, classes, weight, model, learned.declared, learned.largest_taken)


def _allowed_classes(state: NaiveBayesState[Any] | None, declared: Array | None) -> Array:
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
    values = finite_array(prior, name)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {values.shape}, "
            f"and there are {n_classes} classes."
        )
    if values.min() < 0 or not values.any():
        raise ValueError(f"Priors must be non-negative, and not all 0: {name} is {values}.")
    return values


def chosen_prior(class_prior: Any, classes: Array) -> Array | None:
    """The prior of `MixedNB` and `TextNB`."""
    if class_prior is None:
        return None
    if isinstance(class_prior, str):
        class_prior = np.ones(len(classes))
    elif hasattr(class_prior, "items"):  # a Series has its labels in any order, too
        by_label: Mapping[Any, float] = dict(class_prior.items())
        if missing := [label for label in classes.tolist() if label not in by_label]:
            raise ValueError(f"class_prior lacks the class(es) {missing}.")
        class_prior = [by_label[label] for label in classes.tolist()]
    weights = read_prior(class_prior, "class_prior", len(classes))
    return weights / weights.sum()
