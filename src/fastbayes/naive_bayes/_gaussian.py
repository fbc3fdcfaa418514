from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import ARRAY, NON_NEGATIVE, NONE, Rule
from .._data.arrays import float_dtype
from .._estimator import FittedAttribute
from .._families.gaussian import IndependentGaussians
from .._families.model import Model
from .._families.moments import Moments
from .._parallel import Source
from .._types import FLOAT32, Array
from ._base import NaiveBayes, read_prior


def _as_fitted(state: Any, values: Array) -> Array:
    return values.astype(np.float32) if state.model.single else values


class GaussianNB(NaiveBayes[IndependentGaussians]):
    """Naive Bayes for measurements: within a class, each column is a Gaussian.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        Class probabilities that sum to 1. By default, the classes' frequencies.
    var_smoothing : float, default=1e-9
        Every variance is raised by this share of the largest variance of any column.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their probabilities.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the smoothed variances.
    epsilon_ : float
        What was added to each variance.
    """

    _rules: ClassVar[dict[str, Rule]] = NaiveBayes._rules | {
        "priors": NONE | ARRAY,
        "var_smoothing": NON_NEGATIVE,
    }

    class_count_ = FittedAttribute[Array](lambda s: _as_fitted(s, s.class_count))
    class_prior_ = FittedAttribute[Array](lambda s: _as_fitted(s, s.model.prior))
    theta_ = FittedAttribute[Array](lambda s: _as_fitted(s, s.model.family.means))
    var_ = FittedAttribute[Array](lambda s: _as_fitted(s, s.model.family.variances))
    epsilon_ = FittedAttribute[float]("model.family.epsilon")

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        n_threads: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_threads = n_threads

    def _learn(
        self, batch: Source, class_count: Array, before: Model[IndependentGaussians] | None
    ) -> Model[IndependentGaussians]:
        prior = class_count / class_count.sum()
        if self.priors is not None:
            prior = read_prior(self.priors, "priors", len(class_count))
            if not np.isclose(prior.sum(), 1):
                raise ValueError(f"The sum of the priors should be 1, but is {prior.sum()}.")
        moments = Moments.of(batch, len(class_count), skip_gaps=True)
        if before is not None:
            moments = before.family.moments + moments
        single = float_dtype(batch.X) == FLOAT32 if before is None else before.single
        return Model(IndependentGaussians(moments, float(self.var_smoothing)), prior, single)
