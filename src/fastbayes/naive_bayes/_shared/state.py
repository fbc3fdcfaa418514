"""What a naive Bayes model has learned, which adds up across batches and shards."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ..._data.arrays import Columns
from ..._data.labels import find_positions, united_classes
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._families.tally import regrouped
from ..._parallel import Block
from ..._record import AMOUNT, Record, derived, saved
from ..._text.model import Words
from ..._types import Array

M = TypeVar("M", bound=Any)


@dataclass(slots=True)
class Learned:
    columns: Columns | None  # tables and texts keep their layout in their statistics
    classes: Array
    class_count: Array
    statistics: Any
    declared: bool = False  # whether the user named the classes
    largest_taken: float = (
        0.0  # the largest count that `unlearn` has taken, which sets the rounding
    )

    @staticmethod
    def of(block: Block, family: Distribution, layout: Any, classes: Array) -> "Learned":
        k, columns = len(classes), layout if type(layout) is Columns else None
        return Learned(columns, classes, block.label_weights(k), family.tally(block, k, layout))

    def including(self, classes: Array) -> "Learned":
        """With empty statistics for any of these classes that it lacks."""
        return self._over(united_classes(self.classes, classes))

    def _over(self, classes: Array) -> "Learned":
        if len(classes) == len(self.classes):
            return self
        positions, k = find_positions(self.classes, classes), len(classes)
        statistics = self.statistics.regrouped(positions, k)
        class_count = regrouped(self.class_count, positions, k)
        return Learned(
            self.columns, classes, class_count, statistics, self.declared, self.largest_taken
        )

    def __add__(self, other: "Learned") -> "Learned":
        mine = self.including(other.classes)
        other = other._over(mine.classes)
        class_count = np.add(mine.class_count, other.class_count)
        statistics, declared = mine.statistics + other.statistics, self.declared or other.declared
        largest_taken = max(self.largest_taken, other.largest_taken)
        return Learned(self.columns, mine.classes, class_count, statistics, declared, largest_taken)


class NaiveBayesState(Record, Generic[M]):
    columns: Columns | None = saved()
    classes: Array = saved("classes", "k", "")
    class_count: Array = saved("class_count", "k", within=AMOUNT)
    model: M = saved()
    declared: bool = saved("classes_declared", default=False)
    largest_taken: float = saved("largest_unlearned", within=AMOUNT, default=0.0)

    def is_sound(self) -> Any:
        has_layout = hasattr(self.model.family, "schema") or isinstance(self.model.family, Words)
        return has_layout == (self.columns is None) and len(set(self.classes)) == len(self.classes)

    @derived
    def classes_are_positions(self) -> bool:
        classes = self.classes
        return classes.dtype == np.intp and np.array_equal(classes, np.arange(len(classes)))

    @property
    def learned(self) -> Learned:
        statistics = self.model.statistics
        return Learned(
            self.columns,
            self.classes,
            self.class_count,
            statistics,
            self.declared,
            self.largest_taken,
        )


def state_with(family: Any) -> Any:
    return NaiveBayesState[Model[family]]
