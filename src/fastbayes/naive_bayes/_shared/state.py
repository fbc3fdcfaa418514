"""What a naive Bayes model has learned: its sufficient statistics, and its fitted state."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ..._data.arrays import Columns
from ..._data.labels import find_positions, united_classes
from ..._families.capabilities import LearnsFromLabels
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._families.tally import regrouped
from ..._parallel import Block
from ..._record import AMOUNT, Record, derived, saved
from ..._text.model import TextDistribution
from ..._text.weighted.model import WeightedTerms
from ..._types import Array

M_co = TypeVar("M_co", bound=Model[Distribution], covariant=True)


@dataclass(slots=True)
class ClassStatistics:
    """The sufficient statistics of some labelled rows. Those of batches and shards add up."""

    columns: Columns | None  # None for tables and texts, whose statistics hold their layout
    classes: Array
    class_count: Array
    statistics: Any  # by class. Each family has its own type.
    declared: bool = False  # whether the user named the classes
    # The largest count that `unlearn` has subtracted, which bounds the rounding error that it left.
    largest_taken: float = 0.0

    @staticmethod
    def of(block: Block, family: Distribution, layout: object, classes: Array) -> "ClassStatistics":
        """Count a block of rows, whose labels are positions in `classes`."""
        n_classes = len(classes)
        columns = layout if type(layout) is Columns else None
        class_count = block.label_weights(n_classes)
        assert isinstance(family, LearnsFromLabels)
        return ClassStatistics(
            columns, classes, class_count, family.tally(block, n_classes, layout)
        )

    def including(self, classes: Array) -> "ClassStatistics":
        """Add empty statistics for any of these classes that are not yet known."""
        return self._widened_to(united_classes(self.classes, classes))

    def _widened_to(self, classes: Array) -> "ClassStatistics":
        """Lay the statistics out over `classes`, which must include the present ones."""
        n_classes = len(classes)
        if n_classes == len(self.classes):
            return self
        positions = find_positions(self.classes, classes)
        statistics = self.statistics.regrouped(positions, n_classes)
        class_count = regrouped(self.class_count, positions, n_classes)
        return ClassStatistics(
            self.columns, classes, class_count, statistics, self.declared, self.largest_taken
        )

    def __add__(self, other: "ClassStatistics") -> "ClassStatistics":
        first = self.including(other.classes)
        second = other._widened_to(first.classes)
        return ClassStatistics(
            self.columns,
            first.classes,
            np.add(first.class_count, second.class_count),
            first.statistics + second.statistics,
            self.declared or other.declared,
            max(self.largest_taken, other.largest_taken),
        )


class NaiveBayesState(Record, Generic[M_co]):
    """A classifier's fitted state: the model, and the fields that `ClassStatistics` has."""

    columns: Columns | None = saved()
    classes: Array = saved("classes", "k", "")
    class_count: Array = saved("class_count", "k", within=AMOUNT)
    model: M_co = saved()
    declared: bool = saved("classes_declared", default=False)
    largest_taken: float = saved("largest_unlearned", within=AMOUNT, default=0.0)

    def is_sound(self) -> bool:
        family = self.model.family
        family_has_layout = hasattr(family, "schema") or isinstance(
            family, TextDistribution | WeightedTerms
        )
        are_distinct = len(set(self.classes)) == len(self.classes)
        return family_has_layout == (self.columns is None) and are_distinct

    @derived
    def classes_are_positions(self) -> bool:
        """Whether the classes are 0, 1, 2, ..., so that predictions need no look-up."""
        classes = self.classes
        return classes.dtype == np.intp and np.array_equal(classes, np.arange(len(classes)))

    @property
    def learned(self) -> ClassStatistics:
        """The sufficient statistics that the model was estimated from."""
        return ClassStatistics(
            self.columns,
            self.classes,
            self.class_count,
            self.model.statistics,
            self.declared,
            self.largest_taken,
        )


ClassifierState = NaiveBayesState[Model[Distribution]]  # with any family
