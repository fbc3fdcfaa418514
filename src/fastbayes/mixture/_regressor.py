"""`MixtureRegressor`, which predicts from a Gaussian mixture of the inputs and targets together.

To predict, the targets are treated as missing values, whose mean and variance given the inputs
follow from the mixture. The fit is in `_gaussians/regressor_fit.py`.
"""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from .._data.arrays import ArrayReader, Columns, read_rows
from .._data.batches import read_batch
from .._data.containers import as_numbers
from .._data.labels import check_length
from .._data.overflow import without_overflow
from .._data.weights import check_some_weight, read_weights
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Seed
from .._estimator.base import (
    Estimator,
    FittedAttribute,
    estimator,
    own_arguments,
    state_of,
    with_state,
)
from .._estimator.lazy import lazy_on_dask
from .._estimator.scoring import summed
from .._families.covariances import PlainType
from .._parallel import Block
from .._record import Record, saved
from .._types import Array, Data, is_dask
from ._base import check_two_rows
from ._gaussian_mixture import GaussianMixture
from ._gaussians.regressor_fit import fit_joint


class MixtureRegressorState(Record):
    """The fitted state of `MixtureRegressor`. `target_shape` is that of one row of y."""

    columns: Columns = saved()
    mixture: GaussianMixture = saved("mixture")
    target_shape: tuple[int, ...] = saved("target_shape")

    def is_sound(self) -> bool:
        """Return whether the loaded mixture has a column for every input and every target."""
        n_targets = self.mixture.n_features_in_ - self.columns.count
        state_of(self.mixture)  # it raises unless the mixture has all its parameters
        is_one_number = n_targets == 1 and self.target_shape == ()
        return (is_one_number or self.target_shape == (n_targets,)) and self.columns.count > 0


@estimator
class MixtureRegressor(RegressorMixin, Estimator[MixtureRegressorState]):
    """Regression by conditioning a Gaussian mixture of (X, y) on X.

    Each component is a linear model for one region, and one component is least squares. X may
    have missing values. The fit is independent of the columns' units.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of regions. "auto" takes the number with the lowest BIC.
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        With "tied" all regions share their slopes, and with "diag" and "spherical" they have none.
        "auto" chooses by BIC.
    reg_covar : float or "auto", default="auto"
        As for `GaussianMixture`, but a number is a share of each column's variance.
    max_components : int or "auto", default="auto"
        The most components that `n_components="auto"` tries, as for `GaussianMixture`.
    tol : float or "auto", default="auto"
        "auto" runs to the optimum. With a number, a run ends once the mean log-likelihood changes
        by less than it.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 5,000.
    n_init : int, default=1
        The number of starts, of which the most likely is kept.
    random_state : int or RandomState, default=None
        The seed of the starts. An integer makes the fit repeatable.
    verbose : int, default=0
        If positive, a progress bar is shown.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The joint density. The targets are its last columns.
    n_iter_ : int
        The number of iterations of the run that was kept.

    References
    ----------
    Ghahramani and Jordan (1994). Supervised learning from incomplete data via an EM approach.

    Examples
    --------
    Two components learn the two arms of y = |x|.

    >>> import numpy as np
    >>> from fastbayes import MixtureRegressor
    >>> random = np.random.RandomState(0)
    >>> X = np.vstack([random.normal(-5, 1, (200, 1)), random.normal(5, 1, (200, 1))])
    >>> y = np.abs(X[:, 0]) + random.normal(0, 0.05, 400)
    >>> regressor = MixtureRegressor(2, random_state=0).fit(X, y)
    >>> regressor.predict([[-4], [6]]).round(1)
    array([4., 6.])
    """

    n_components: Count | Auto = field(default=1, kw_only=False)
    covariance_type: PlainType | Auto = "full"
    max_components: Count | Auto = "auto"
    reg_covar: NonNegative | Auto = "auto"
    tol: NonNegative | Auto = "auto"
    max_iter: Count | Auto = "auto"
    n_init: Count = 1
    random_state: Seed = None
    verbose: Natural | bool = 0
    n_threads: Count | None = None

    _state_type = MixtureRegressorState

    mixture_ = FittedAttribute[GaussianMixture]("mixture")
    n_iter_ = FittedAttribute[int]("mixture.n_iter_")

    def fit(self, X: Data, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to X and y side by side.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._learning():
            reader = ArrayReader(type(self).__name__, takes_sparse=False)
            batch = read_batch(reader, X, sample_weight, self.n_threads, y, labelling=_read_targets)
            check_two_rows(batch)
            source, columns, _ = batch
            joint = source.mapped(_append_targets)
            mixture = GaussianMixture(standardize=True, **own_arguments(self))
            state = without_overflow(lambda rows: fit_joint(mixture, rows, columns.count), joint)
            n_targets = joint.n_columns - columns.count
            y_ndim = y.ndim if is_dask(y) else as_numbers(y).ndim
            target_shape = () if y_ndim == 1 else (n_targets,)
            self._state = MixtureRegressorState(columns, with_state(mixture, state), target_shape)
        return self

    def predict(self, X: Data, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the mean of y, given the values that each row has.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        return_std : bool, default=False
            Whether to return the standard deviation of y too.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        std : ndarray of the same shape
            The standard deviation of y given each row. It is returned only with `return_std`.
        """
        moments = with_state(self, self._fitted())._conditionals(X)
        means = moments[:, 0].copy()
        return (means, moments[:, 1].copy()) if return_std else means

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the coefficient of determination.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, which may have missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            1 less the squared error's share of y's variance, averaged over the targets.
        """
        parts = summed(_targets_and_predictions, self, X, y, sample_weight)
        truth, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
        check_some_weight(weights.sum())
        kept = weights > 0
        return float(r2_score(truth[kept], predicted[kept], sample_weight=weights[kept]))

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], DTypeLike]:
        return (2, *self._fitted().target_shape), np.float64

    @lazy_on_dask
    def _conditionals(self, X: Data) -> Array:
        """Return the mean and standard deviation of y, in the shape (rows, 2, *target_shape)."""
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, False)
        model = state_of(state.mixture).model
        n_rows, n_inputs = rows.shape
        n_joint_columns = model.family.means.shape[1]

        def condition(block: Array, out: Array) -> None:
            joint = np.full((len(block), n_joint_columns), np.nan)
            joint[:, :n_inputs] = block
            means, variances = model.family.conditionals(model.log_prior, joint)
            out[:, 0] = means[:, n_inputs:]
            out[:, 1] = np.sqrt(variances[:, n_inputs:])

        out = np.empty((n_rows, 2, n_joint_columns - n_inputs))
        cost = 10 * model.cost(rows) + 20 * n_inputs
        Block(rows, n_threads=self.n_threads).fill(condition, out, cost=cost)
        return out.reshape(n_rows, 2, *state.target_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags


def _read_targets(y: object, n_rows: int) -> tuple[None, Array]:
    """Validate y, and return (classes, labels): targets travel as labels that have no classes."""
    if y is None:
        raise ValueError("This regressor requires y to be passed, but the target y is None.")
    y = y if issparse(y) else as_numbers(y)
    targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    check_length(len(targets), n_rows)
    return None, targets


def _targets_and_predictions(
    regressor: MixtureRegressor, X: Data, y: Data, sample_weight: ArrayLike | None
) -> list[tuple[ArrayLike, ...]]:
    """Return [(targets, predictions, weights)] for some rows. Such lists are joined by adding."""
    predicted = regressor.predict(X)
    n_rows = len(predicted)
    weights = read_weights(1.0 if sample_weight is None else sample_weight, n_rows, True)
    _, targets = _read_targets(y, n_rows)
    return [(targets, predicted, np.asarray(weights))]


def _append_targets(block: Block) -> Block:
    """Move a block's targets from its labels into its last columns."""
    X = np.column_stack([np.asarray(block.X[:]), np.asarray(block.labels)])
    return replace(block, X=X.astype(np.float64, copy=False), labels=None)
