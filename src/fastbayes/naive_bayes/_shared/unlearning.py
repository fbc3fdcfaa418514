"""Take rows back out of a model whose statistics are counts."""

from functools import partial
from typing import Self

import numpy as np

from ..._data.batches import read_batch
from ..._data.labels import read_labels
from ..._estimator.arguments import ClassPrior
from ..._families.capabilities import LearnsFromLabels
from ..._families.distribution import Distribution
from ..._families.tally import NOT_LEARNED, subtracted
from ..._types import Data
from .base import NaiveBayes, estimated
from .state import ClassifierState, ClassStatistics


class CountingNB(NaiveBayes):
    """A naive Bayes classifier whose counts can be subtracted again.

    Its statistics must have `of_classes` and `class_totals`, and its family must have `less`.
    """

    class_prior: ClassPrior | None

    def unlearn(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Become the model that never saw these rows, with the labels and weights that they had.

        Terms and last categories that only they had are dropped. So are such classes, unless
        `partial_fit` was given `classes`, or `class_prior` is a list. If a count would become
        negative, or no row would be left, it raises `ValueError` and changes nothing.

        Parameters
        ----------
        X : array-like or texts
            Rows that the model has learned.
        y : array-like of shape (n_samples,)
            The labels that they were learned with.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that they were learned with.

        Returns
        -------
        self
            The updated estimator.
        """
        with self._learning():
            state = self._fitted()
            reader = self._reader(state, more_to_come=True)
            family = self._family(state.columns)
            batch = None
            taken = self._count_one_row(state, reader, X, y) if sample_weight is None else None
            if taken is None:
                batch = read_batch(
                    reader,
                    X,
                    sample_weight,
                    self.n_threads,
                    y,
                    labelling=partial(read_labels, classes=state.classes),
                    may_be_weightless=True,
                    one_pass=True,
                )
                assert isinstance(family, LearnsFromLabels)
                counting_family = family.after(state.model.statistics)
                taken = batch.source.apply(
                    ClassStatistics.of, counting_family, batch.layout, state.classes
                )
            remaining = self._subtract(state, taken, family)
            updated = estimated(self, remaining, family)
            self._state = self._tuned(updated, [state], removed=batch)
        return self

    def _subtract(
        self, state: ClassifierState, taken: ClassStatistics, family: Distribution
    ) -> ClassStatistics:
        """Return the state's statistics less `taken`, without any emptied classes that may go."""
        classes = state.classes
        class_count = subtracted(state.class_count, taken.class_count, state.largest_taken)
        assert isinstance(family, LearnsFromLabels)
        statistics = family.less(
            state.model.statistics, taken.statistics, class_count, state.largest_taken
        )

        is_emptied = (class_count == 0) & (state.class_count > 0)
        if is_emptied.any():
            if not class_count.any():
                raise ValueError("No row would be left. Start again with an unfitted model.")
            if statistics.class_totals[is_emptied].any():
                raise ValueError(NOT_LEARNED)
            prior = self.class_prior
            prior_is_list = not hasattr(prior, "items") and np.asarray(prior).ndim > 0
            if not (state.declared or prior_is_list):
                classes = classes[~is_emptied]
                class_count = class_count[~is_emptied]
                statistics = statistics.of_classes(~is_emptied)

        largest_now = max(taken.class_count.max(), taken.statistics.class_totals.max())
        largest_taken = max(state.largest_taken, float(largest_now))
        return ClassStatistics(
            state.columns, classes, class_count, statistics, state.declared, largest_taken
        )
