"""Gaussian naive Bayes, which learns a mean and a variance for each class and column."""

import numpy as np

from .._data.arrays import Columns
from .._estimator.arguments import Auto, Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._families.normal import SmoothedNormals
from .._types import Array
from ._shared.base import read_prior
from ._shared.on_arrays import ArrayNB
from ._shared.state import ClassifierState, NaiveBayesState

_SMOOTHING = 1e-9  # scikit-learn's default, so that columns of one scale get nearly its model


def _in_training_dtype(state: ClassifierState, values: Array) -> Array:
    """Return the values as float32 if the model was fitted on that, as scikit-learn does."""
    return values.astype(np.float32) if state.model.is_float32 else values


@estimator
class GaussianNB(ArrayNB):
    """Naive Bayes for measurements: within a class, each column is a Gaussian.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        Class probabilities that sum to 1. By default, the classes' frequencies.
    var_smoothing : float or "auto", default="auto"
        "auto" raises every variance by 1e-9 of its own column's, so units change nothing. A class
        that is constant in a column then takes the least variance of the others. A number is
        scikit-learn's: every variance is raised by that share of the largest column's.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their probabilities.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the smoothed variances.
    epsilon_ : ndarray of shape (n_features,), or float
        What was added to each variance. It is one number if `var_smoothing` is.

    References
    ----------
    Hand and Yu (2001), "Idiot's Bayes: not so stupid after all?"

    Examples
    --------
    Both classes have a variance of 1, so they are equally likely halfway between their means.

    >>> from fastbayes import GaussianNB
    >>> model = GaussianNB().fit([[1.0], [3.0], [11.0], [13.0]], ["low", "low", "tall", "tall"])
    >>> model.theta_.round(2).tolist()
    [[2.0], [12.0]]
    >>> model.predict_proba([[7.0]]).round(2)
    array([[0.5, 0.5]])
    >>> model.predict([[4.0]]).tolist()
    ['low']
    """

    priors: Numbers | None = None
    var_smoothing: NonNegative | Auto = "auto"
    n_threads: Count | None = None

    _keeps_float32 = True
    _state_type = NaiveBayesState[Model[SmoothedNormals]]

    class_count_ = FittedAttribute[Array](
        lambda state: _in_training_dtype(state, state.class_count)
    )
    class_prior_ = FittedAttribute[Array](
        lambda state: _in_training_dtype(state, state.model.prior)
    )
    theta_ = FittedAttribute[Array](
        lambda state: _in_training_dtype(state, state.model.family.means)
    )
    var_ = FittedAttribute[Array](
        lambda state: _in_training_dtype(state, state.model.family.variances)
    )
    epsilon_ = FittedAttribute[Array | float]("model.family.floor")

    def _family(self, columns: Columns | None) -> SmoothedNormals:
        if isinstance(self.var_smoothing, str):
            return SmoothedNormals(_SMOOTHING, is_by_column=True)
        return SmoothedNormals(float(self.var_smoothing))

    def _prior(self, classes: Array) -> Array | None:
        if self.priors is None:
            return None
        prior = read_prior(self.priors, "priors", len(classes))
        if not np.isclose(prior.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1, but is {prior.sum()}.")
        return prior
