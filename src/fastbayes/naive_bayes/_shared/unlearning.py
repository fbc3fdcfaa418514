"""Taking rows back out of a model whose statistics are counts."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._data.batches import read_batch
from ..._data.labels import read_labels
from ..._families.tally import NOT_LEARNED, subtracted
from .base import NaiveBayes, estimated
from .state import Learned


class CountingNB(NaiveBayes):
    """Its statistics have `of_classes` and `class_totals`, and its family has `less`."""

    class_prior: Any

    def unlearn(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Become the model that never saw these rows, with the labels and weights that they had.

        Terms and last categories that only they had are dropped. So are such classes, unless
        `partial_fit` was given `classes`, or `class_prior` is a list. If a count would become
        negative, or no row would be left, it raises `ValueError` and changes nothing.
        """
        with self._learning():
            state = self._fitted()
            reader = self._reader(state, more_to_come=True)
            family, before = self._family(state.columns), state.model.statistics
            batch = None
            taken = self._one_row(state, reader, X, y) if sample_weight is None else None
            if taken is None:
                labelling = partial(read_labels, classes=state.classes)
                how = {"labelling": labelling, "may_be_weightless": True, "one_pass": True}
                batch = read_batch(reader, X, sample_weight, self.n_threads, y, **how)
                ready = family.after(before)
                taken = batch.source.apply(Learned.of, ready, batch.layout, state.classes)
            weight = subtracted(state.class_count, taken.class_count, state.largest_taken)
            statistics = family.less(before, taken.statistics, weight, state.largest_taken)
            classes = state.classes
            if (is_emptied := (weight == 0) & (state.class_count > 0)).any():
                if not weight.any():
                    raise ValueError("No row would be left. Start again with an unfitted model.")
                if statistics.class_totals[is_emptied].any():
                    raise ValueError(NOT_LEARNED)
                is_listed = np.ndim(self.class_prior) and not hasattr(self.class_prior, "items")
                if not (state.declared or is_listed):
                    classes, weight = classes[~is_emptied], weight[~is_emptied]
                    statistics = statistics.of_classes(~is_emptied)
            most = max(taken.class_count.max(), taken.statistics.class_totals.max())
            largest_taken = max(state.largest_taken, float(most))
            left = Learned(
                state.columns, classes, weight, statistics, state.declared, largest_taken
            )
            self._state = self._calibrated(estimated(self, left, family), [state], removed=batch)
        return self
