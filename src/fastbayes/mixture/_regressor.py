from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array

from .._data.arrays import ArrayReader, Columns, read_rows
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
from .._types import Array, is_dask
from ._base import training_rows
from ._gaussian_mixture import GaussianMixture
from ._gaussians.regressor_fit import fit_joint


class MixtureRegressorState(Record):
    columns: Columns = saved()
    mixture: GaussianMixture = saved("mixture")
    target_shape: tuple[int, ...] = saved("target_shape")

    def is_sound(self) -> Any:
        n_targets = self.mixture.n_features_in_ - self.columns.count
        shapes = [(n_targets,)] + [()] * (n_targets == 1)
        return state_of(self.mixture) and self.target_shape in shapes and self.columns.count > 0


@estimator
class MixtureRegressor(RegressorMixin, Estimator[MixtureRegressorState]):
    """Regression by conditioning a Gaussian mixture of (X, y) on X.

    Each component is a linear model for one region, and one component is least squares. X may
    have gaps. The fit is independent of the columns' units.

    Parameters
    ----------
    n_components : int or "auto", default=1
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        With "tied" all regions share their slopes, and with the other two they have none.
    reg_covar : float or "auto", default="auto"
        As for `GaussianMixture`, but a number is a share of each column's variance.
    tol, max_iter, max_components, n_init, random_state, verbose, n_threads
        As for `GaussianMixture`.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The joint density. The targets are its last columns.
    n_iter_ : int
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

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture. `y` has a number, or a row of numbers, for each row of X."""
        with self._learning():
            reader = ArrayReader(type(self).__name__, takes_sparse=False)
            how = {"y": y, "labelling": _targets}
            source, columns, _ = training_rows(reader, X, sample_weight, self.n_threads, **how)
            joint = source.mapped(_side_by_side)
            mixture = GaussianMixture(standardize=True, **own_arguments(self))
            state = without_overflow(lambda rows: fit_joint(mixture, rows, columns.count), joint)
            mixture = with_state(mixture, state)
            ndim = y.ndim if is_dask(y) else as_numbers(y).ndim
            target_shape = (joint.n_columns - columns.count,)[: ndim - 1]
            self._state = MixtureRegressorState(columns, mixture, target_shape)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y given the values that each row has, and optionally its deviation."""
        both = with_state(self, self._fitted())._conditionals(X)
        return (both[:, 0].copy(), both[:, 1].copy()) if return_std else both[:, 0].copy()

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R²: 1 less the squared error's share of y's variance, averaged over the targets."""
        parts = summed(_predictions, self, X, y, sample_weight)
        truth, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
        check_some_weight(weights.sum())
        kept = weights > 0
        return float(r2_score(truth[kept], predicted[kept], sample_weight=weights[kept]))

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        return (2, *self._fitted().target_shape), np.float64

    @lazy_on_dask
    def _conditionals(self, X: Any) -> Array:
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, False)
        model, (n, d) = state_of(state.mixture).model, rows.shape
        width = model.family.means.shape[1]

        def condition(block: Any, out: Array) -> None:
            joint = np.full((len(block), width), np.nan)
            joint[:, :d] = block
            means, variances = model.family.conditionals(model.log_prior, joint)
            out[:, 0], out[:, 1] = means[:, d:], np.sqrt(variances[:, d:])

        out = np.empty((n, 2, width - d))
        cost = 10 * model.cost(rows) + 20 * d
        Block(rows, n_threads=self.n_threads).fill(condition, out, cost=cost)
        return out.reshape(n, 2, *state.target_shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _targets(y: Any, n_rows: int) -> tuple[None, Array]:
    """They travel with the rows as labels do, but have no classes."""
    if y is None:
        raise ValueError("This regressor requires y to be passed, but the target y is None.")
    y = y if issparse(y) else as_numbers(y)
    targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    check_length(len(targets), n_rows)
    return None, targets


def _predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> list[tuple[Array, ...]]:
    predicted = model.predict(X)
    weights = read_weights(1.0 if sample_weight is None else sample_weight, len(predicted), True)
    return [(_targets(y, len(predicted))[1], predicted, np.asarray(weights))]


def _side_by_side(source: Block) -> Block:
    X = np.column_stack([np.asarray(source.X[:]), np.asarray(source.labels)])
    return replace(source, X=X.astype(np.float64, copy=False), labels=None)
