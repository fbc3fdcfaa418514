"""The smoothing and the prior that the four counting classifiers share."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import ARRAY, BOOLEAN, NON_NEGATIVE, NONE, Rule, finite_array
from .._estimator import FittedAttribute
from .._families.counts import Counts
from .._parallel import Block
from .._types import Array
from ._base import read_prior
from ._on_arrays import ArrayNB
from ._state import Learned

LEAST_ALPHA = 1e-10


class DiscreteNB(ArrayNB):
    _rules: ClassVar[dict[str, Rule]] = ArrayNB._rules | {
        "alpha": NON_NEGATIVE | ARRAY,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": NONE | ARRAY,
    }

    class_count_ = FittedAttribute[Array]("class_count")
    class_log_prior_ = FittedAttribute[Array]("model.log_prior")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_threads = n_threads

    def _statistics(self, source: Block, n_classes: int, layout: Any) -> Any:
        return Counts.of(source, n_classes)

    def _smoothing(self, learned: Learned) -> Array:
        assert learned.columns is not None
        n_columns = learned.columns.count
        alpha = finite_array(self.alpha, "alpha")
        if alpha.shape not in ((), (n_columns,)):
            raise ValueError(
                f"An array of alphas needs one for each of the {n_columns} features, but has "
                f"shape {alpha.shape}."
            )
        if alpha.min() < 0:
            raise ValueError("All values in alpha must be at least 0.")
        if alpha.min() < LEAST_ALPHA and not self.force_alpha:
            warnings.warn(
                f"alpha was raised to {LEAST_ALPHA}. Pass force_alpha=True to keep it as it is.",
                stacklevel=5,
            )
            np.maximum(alpha, LEAST_ALPHA, out=alpha)
        return alpha

    def _prior(self, class_count: Array) -> Array:
        if self.class_prior is not None:
            return read_prior(self.class_prior, "class_prior", len(class_count))
        weights = class_count if self.fit_prior else np.ones_like(class_count)
        return weights / weights.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = True
        return tags
