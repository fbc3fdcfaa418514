"""The smoothing and the prior that the four counting classifiers share."""

from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from ..._data.arrays import Columns
from ..._estimator.arguments import Numbers, finite_array
from ..._estimator.base import FittedAttribute
from ..._feedback import warn
from ..._types import Array
from .base import read_prior
from .on_arrays import ArrayNB
from .unlearning import CountingNB

LEAST_ALPHA = 1e-10  # scikit-learn's floor under alpha, unless force_alpha is set


class DiscreteNB(ArrayNB, CountingNB):
    """The base of the multinomial, complement, Bernoulli and categorical classifiers."""

    alpha: float | Numbers
    force_alpha: bool
    fit_prior: bool
    class_prior: Numbers | None

    _input_tags: ClassVar = ArrayNB._input_tags | {"positive_only": True}

    class_count_ = FittedAttribute[Array]("class_count")
    class_log_prior_ = FittedAttribute[Array]("model.log_prior")

    def _smoothing(self, columns: Columns | None) -> Array:
        """Check `alpha`, and return it as an array of one number, or of one for each column."""
        assert columns is not None
        n_columns = columns.count
        alpha = finite_array(self.alpha, "alpha")
        if alpha.shape not in ((), (n_columns,)):
            raise ValueError(
                f"An array of alphas needs one for each of the {n_columns} features, but has "
                f"shape {alpha.shape}."
            )
        if alpha.min() < 0:
            raise ValueError("All values in alpha must be at least 0.")
        if alpha.min() < LEAST_ALPHA and not self.force_alpha:
            warn(f"alpha was raised to {LEAST_ALPHA}. Pass force_alpha=True to keep it as it is.")
            np.maximum(alpha, LEAST_ALPHA, out=alpha)
        return alpha

    def _prior(self, classes: Array) -> Array | None:
        if self.class_prior is not None:
            return read_prior(self.class_prior, "class_prior", len(classes))
        return None if self.fit_prior else np.full(len(classes), 1 / len(classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
