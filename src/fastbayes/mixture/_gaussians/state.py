"""Hold a Gaussian mixture's fitted state, which users may also assign piece by piece."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arrays import Columns, float_dtype
from ..._estimator.arguments import finite_array
from ..._families.covariances import CHOICES, COVARIANCE_MODELS, CovarianceModel
from ..._families.gaussians.grid import RoundingGrid
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.moments import Moments
from ..._families.noise import Noise, NoisyModel
from ..._record import AMOUNT, FINITE, derived, saved
from ..._types import FLOAT32, Array
from .._base import BaseMixtureState


class BaseGaussianState(BaseMixtureState):
    """What the states of the two Gaussian mixtures both have, as fields or derived from them."""

    if TYPE_CHECKING:

        @property
        def model(self) -> Model[Gaussians]: ...
        @property
        def columns(self) -> Columns | None: ...
        @property
        def is_float32(self) -> bool: ...


class GaussianMixtureState(BaseGaussianState):
    """The fitted state of `GaussianMixture`.

    The parameters are float64, and with `is_float32` they are shown as float32. `roots` are the
    Cholesky factors of the precisions. A parameter is None until it is fitted or assigned.
    """

    covariance_type: str = saved("covariance_type")
    columns: Columns | None = saved(default=None)
    is_float32: bool = saved("answers_in_float32", default=False)
    weights: Array | None = saved("weights", "k", within=AMOUNT, default=None)
    means: Array | None = saved("means", "kd", within=FINITE, default=None)
    covariances: Array | None = saved("covariances", within=FINITE, default=None)
    roots: Array | None = saved("precisions_cholesky", within=FINITE, default=None)
    converged: bool | None = saved("converged", default=None)
    n_iter: int | None = saved("n_iter", default=None)
    lower_bound: float | None = saved("lower_bound", default=None)
    lower_bounds: tuple[float, ...] | None = saved("lower_bounds", default=None)
    selection: Array | None = saved("selection", "", "", default=None)
    weight: float = saved("total_weight", within=AMOUNT, default=0.0)  # of all rows so far
    overall: Moments | None = saved("column_moments", own="k", default=None)  # for standard units
    early_rows: Array | None = saved("early_rows", "nd", default=None)  # of a stream, while few
    early_weights: Array | None = saved("early_weights", "n", within=AMOUNT, default=None)
    noise: Noise | None = saved(default=None)
    # What `reg_covar="auto"` came to, which later batches need.
    floor: Array | None = saved("variance_floor", "d", within=AMOUNT, default=None)
    grid: RoundingGrid | None = saved(default=None)

    def is_sound(self) -> bool:
        """Return whether loaded fields agree, and make a valid model if all of them are there."""
        return bool(
            (self.means is None) == (self.columns is None)
            and (self.covariances is None) == (self.roots is None)
            and (self.early_rows is None) == (self.early_weights is None)
            and (self.unassigned or (self.model.family.is_sound() and self.model.is_sound()))
        )

    @property
    def kind(self) -> CovarianceModel:
        """The rules of this covariance type."""
        return COVARIANCE_MODELS[self.covariance_type]

    @derived
    def precisions(self) -> Array | None:
        """The inverses of the covariances."""
        return None if self.roots is None else self.kind.precisions(self.roots)

    @derived
    def unassigned(self) -> list[str]:
        """The names of the attributes that must still be assigned before the model can be used."""
        parts = {"weights_": self.weights, "means_": self.means, "covariances_": self.covariances}
        return [name for name, part in parts.items() if part is None]

    @derived
    def model(self) -> Model[Gaussians]:
        """The mixture that predictions evaluate.

        Shapes are compared only here, because the parameters are assigned one at a time.
        """
        weights, means, covariances, roots = self.weights, self.means, self.covariances, self.roots
        assert not (weights is None or means is None or covariances is None or roots is None)
        if len(weights) != len(means) or covariances.shape != self.kind.shape(*means.shape):
            raise ValueError(
                f"The shapes of weights_ {weights.shape}, means_ {means.shape} and covariances_ "
                f"{covariances.shape} do not make a {self.covariance_type!r} mixture."
            )
        family = Gaussians(self.covariance_type, means, covariances, roots)
        if self.noise:
            return NoisyModel(family, weights, self.is_float32, noise=self.noise)
        return Model(family, weights, self.is_float32)

    def with_parameter(
        self, name: str, value: ArrayLike, covariance_type: str
    ) -> "GaussianMixtureState":
        """Return the state with one public attribute assigned.

        Covariances, precisions and roots follow one another. `covariance_type` is the estimator's
        present argument, which says what shape they have.
        """
        values = finite_array(value, name)
        # A type that was chosen stays, and so does the diagonal shape of a standardised sphere.
        keeps_shape = covariance_type == self.kind.argument and values.ndim == 2
        if covariance_type in CHOICES or keeps_shape:
            covariance_type = self.covariance_type
        kind = COVARIANCE_MODELS[covariance_type]
        ndim = {"weights_": 1, "means_": 2}.get(name, len(kind.shape(1, 1)))
        if values.ndim != ndim:
            raise ValueError(f"{name} must have {ndim} dimensions, but has shape {values.shape}.")
        if name == "weights_":
            if values.min() < 0 or not values.any():
                raise ValueError("weights_ must be non-negative, and not all 0.")
            return replace(self, weights=values)
        if name == "means_":
            is_float32 = float_dtype(np.asarray(value)) == FLOAT32
            state = replace(self, means=values, is_float32=is_float32)
            n_columns = values.shape[1]
            if self.columns is not None and self.columns.count == n_columns:
                return state
            # What was known about the old columns no longer holds.
            return replace(state, columns=Columns(n_columns), noise=None, floor=None, grid=None)
        covariances, roots = covariances_and_roots(kind, name, values)
        return replace(self, covariance_type=covariance_type, covariances=covariances, roots=roots)


@np.errstate(over="ignore")
def in_shown_dtype(values: Array | None, is_float32: bool) -> Array | None:
    """Return a parameter in the dtype of the training rows, as its public attribute shows it."""
    return values.astype(np.float32) if is_float32 and values is not None else values


def covariances_and_roots(kind: CovarianceModel, name: str, values: Array) -> tuple[Array, Array]:
    """Check covariances, precisions or roots, as `name` says, and return covariances and roots."""
    if name == "covariances_":
        kind.inverse(values, name)  # it raises unless they are positive-definite
        return values, kind.roots(values)[0]
    roots = values if name == "precisions_cholesky_" else None
    precisions = values if roots is None else kind.precisions(roots)
    return kind.inverse(precisions, name), kind.roots_of(precisions, roots)
