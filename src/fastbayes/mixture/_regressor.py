from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array

from .._arguments import Rule
from .._data.arrays import Columns, read_new_rows, read_rows
from .._estimator import Estimator, FittedAttribute
from .._parallel import Source
from .._record import Record
from .._types import Array, Seed
from ._base import BaseMixture
from ._gaussian import GaussianMixture


class MixtureRegressorState(Record):
    columns: Columns
    mixture: GaussianMixture
    target_shape: tuple[int, ...]


class MixtureRegressor(RegressorMixin, Estimator[MixtureRegressorState]):
    """Regression by conditioning a Gaussian mixture of (X, y) on X.

    Each component is a linear model for one region, and one component is least squares. X may
    have gaps. The fit is independent of the columns' units.

    Parameters
    ----------
    n_components : int or "auto", default=1
    covariance_type : {"full", "tied", "diag", "spherical", "auto"}, default="full"
        With "tied" all regions share their slopes, and with the other two they have none.
    reg_covar : float, default=1e-10
        Added to every variance, as a share of the column's.
    tol : float, default=1e-5
    max_iter : int, default=1000
    max_components, n_init, random_state, verbose, n_threads
        As for `GaussianMixture`.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The joint density. The targets are its last columns.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = BaseMixture._rules | {
        name: GaussianMixture._rules[name] for name in ("covariance_type", "reg_covar")
    }

    mixture_ = FittedAttribute[GaussianMixture]("mixture")
    n_iter_ = FittedAttribute[int]("mixture.n_iter_")

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        covariance_type: str = "full",
        max_components: int = 9,
        reg_covar: float = 1e-10,
        tol: float = 1e-5,
        max_iter: int = 1000,
        n_init: int = 1,
        random_state: Seed = None,
        verbose: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_components = max_components
        self.reg_covar = reg_covar
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture. `y` has a number, or a row of numbers, for each row of X."""
        with self._write_lock():
            self._check_arguments()
            rows, columns = read_new_rows(X, type(self).__name__, takes_sparse=False)
            if y is None:
                raise ValueError(
                    "This regressor requires y to be passed, but the target y is None."
                )
            targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
            if len(targets) != rows.shape[0]:
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {rows.shape[0]} rows and y has "
                    f"{len(targets)}."
                )
            mixture = GaussianMixture(standardize=True, **self.get_params())
            mixture.fit(np.column_stack([np.asarray(rows), targets]), sample_weight=sample_weight)
            self._state = MixtureRegressorState(columns, mixture, targets.shape[1:])
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean of y given the values that each row has, and optionally its deviation."""
        state = self._fitted()
        rows = read_rows(X, state.columns, type(self).__name__, False)
        model, (n, d) = state.mixture._fitted().model, rows.shape
        width = model.family.means.shape[1]

        def condition(block: Any, out: Array) -> None:
            joint = np.full((len(block), width), np.nan)
            joint[:, :d] = block
            means, variances = model.family.conditionals(model.log_prior, joint)
            out[:, 0], out[:, 1] = means[:, d:], np.sqrt(variances[:, d:])

        out = np.empty((n, 2, width - d))
        Source(rows, n_threads=self.n_threads).fill(condition, out, 10 * model.cost(rows) + 20 * d)
        means, deviations = (out[:, part].reshape(n, *state.target_shape).copy() for part in (0, 1))
        return (means, deviations) if return_std else means

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags
