"""The estimators' arguments, as the functions that fit mixtures see them.

An estimator passes itself as `settings`. These protocols say which of its arguments a function may
read, and the estimator's docstring says what each means. An argument is a property here if the
estimators give it different types.
"""

from typing import Literal, Protocol

from numpy.typing import ArrayLike

from .._estimator.arguments import Auto, Seed

Criterion = Literal["bic", "icl"]
InitParams = Literal["kmeans", "k-means++", "random", "random_from_data"]


class EMSettings(Protocol):
    """The arguments that every mixture has."""

    tol: float | Auto
    max_iter: int | Auto
    n_init: int
    random_state: Seed
    verbose: int | bool
    n_threads: int | None


class SearchSettings(EMSettings, Protocol):
    """The arguments of a mixture that can choose its own number of components."""

    n_components: int | Auto
    criterion: Criterion

    @property
    def max_components(self) -> int | Auto: ...


class TableSettings(SearchSettings, Protocol):
    """The arguments of `Mixture`."""

    alpha: float
    var_smoothing: float


class CommonGaussianSettings(EMSettings, Protocol):
    """The arguments that `GaussianMixture` and `BayesianGaussianMixture` share."""

    reg_covar: float | Auto
    init_params: InitParams
    verbose_interval: int

    @property
    def covariance_type(self) -> str: ...


class GaussianSettings(CommonGaussianSettings, SearchSettings, Protocol):
    """The arguments of `GaussianMixture`."""

    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    noise: bool
    accelerate: bool | Auto
    standardize: bool
    half_life: float | None


class VariationalSettings(CommonGaussianSettings, Protocol):
    """The arguments of `BayesianGaussianMixture`."""

    n_components: int
    weight_concentration_prior_type: Literal["dirichlet_process", "dirichlet_distribution"]
    weight_concentration_prior: float | None
    mean_precision_prior: float | None
    mean_prior: ArrayLike | None
    degrees_of_freedom_prior: float | None
    covariance_prior: float | ArrayLike | None
