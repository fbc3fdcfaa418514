"""What a fitted `AdaBoostClassifier` holds."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._data.arrays import Columns
from .._families.model import Model
from .._record import FINITE, Record, saved
from .._types import Array
from ._stumps import Stump, Stumps


class AdaBoostState(Record):
    """A fitted ensemble, of either stumps or other learners.

    Without `columns`, the learners get X as the user gives it.
    """

    classes: Array = saved("classes", "k", "")
    weights: Array = saved("learner_weights", "r", within=FINITE)
    errors: Array = saved("learner_errors", "r")
    columns: Columns | None = saved(default=None)
    stumps: Model[Stumps] | None = saved("stumps", default=None)
    learners: tuple[Any, ...] = saved("learners", default=())

    def is_sound(self) -> object:
        if self.stumps is None:
            known = set(self.classes)
            fit = all(known.issuperset(learner.classes_) for learner in self.learners)
            return fit and 0 < len(self.learners) <= len(self.weights)
        return self.columns and self.stumps.family.shape == (len(self.classes), self.columns.count)

    @property
    def estimators(self) -> list[BaseEstimator] | list[Stump]:
        return list(self.learners) if self.stumps is None else self.stumps.family.each(self.classes)

    @property
    def importances(self) -> Array | None:
        """Each column's share of the votes, or None if the learners do not tell."""
        if self.stumps is not None:
            stumps = self.stumps.family
            splits = np.isfinite(stumps.thresholds) | ~stumps.gaps_go_left
            totals = np.bincount(stumps.columns, stumps.weights * splits, stumps.shape[1])
        elif hasattr(self.learners[0], "feature_importances_"):
            each = [learner.feature_importances_ for learner in self.learners]
            totals = np.einsum("r,rj->j", self.weights[: len(each)], each)
        else:
            return None
        return totals / self.weights.sum()

    def of_input(self, own: str, theirs: str) -> object:
        """Return an attribute of our `columns`, or failing those, the first learner's like one."""
        owner, name = (self.columns, own) if self.columns else (self.learners[0], theirs)
        return getattr(owner, name, None)
