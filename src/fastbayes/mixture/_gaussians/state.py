"""A Gaussian mixture's fitted state, which users may also assign piece by piece."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.arrays import Columns, float_dtype
from ..._estimator.arguments import finite_array
from ..._families.covariances import CHOICES, COVARIANCE_MODELS, CovarianceModel
from ..._families.gaussians.grid import Grid
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.moments import Moments
from ..._families.noise import Noise, NoisyModel
from ..._record import AMOUNT, FINITE, Record, derived, saved
from ..._types import FLOAT32, Array


class GaussianMixtureState(Record):
    """The parameters are float64. With `is_float32`, they are shown as float32."""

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
    grid: Grid | None = saved(default=None)

    def is_sound(self) -> Any:
        return (
            (self.means is None) == (self.columns is None)
            and (self.covariances is None) == (self.roots is None)
            and (self.early_rows is None) == (self.early_weights is None)
            and (self.missing or (self.model.family.is_sound() and self.model.is_sound()))
        )

    @property
    def kind(self) -> CovarianceModel:
        return COVARIANCE_MODELS[self.covariance_type]

    @property
    def parameters(self) -> tuple[Array, ...]:
        model = self.model
        return model.prior, model.family.means, model.family.covariances, model.family.roots

    @derived
    def precisions(self) -> Array | None:
        return None if self.roots is None else self.kind.precisions(self.roots)

    @derived
    def missing(self) -> list[str]:
        parts = {"weights_": self.weights, "means_": self.means, "covariances_": self.covariances}
        return [name for name, part in parts.items() if part is None]

    @derived
    def model(self) -> Model[Gaussians]:
        """Shapes are compared only now, because pieces are assigned one at a time."""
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

    def with_parameter(self, name: str, value: Any, covariance_type: str) -> "GaussianMixtureState":
        """With one attribute assigned. Covariances, precisions and roots follow one another."""
        values = finite_array(value, name)
        keeps_scale = covariance_type == self.kind.argument and values.ndim == 2
        if covariance_type in CHOICES or keeps_scale:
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
            if self.columns is not None and self.columns.count == values.shape[1]:
                return state
            return replace(
                state, columns=Columns(values.shape[1]), noise=None, floor=None, grid=None
            )
        covariances, roots = spread_from(kind, name, values)
        return replace(self, covariance_type=covariance_type, covariances=covariances, roots=roots)


@np.errstate(over="ignore")
def shown(values: Array | None, is_float32: bool) -> Array | None:
    return values.astype(np.float32) if is_float32 and values is not None else values


def spread_from(kind: CovarianceModel, name: str, values: Array) -> tuple[Array, Array]:
    """Covariances and roots, from whichever of the three forms the name says."""
    if name == "covariances_":
        kind.inverse(values, name)
        return values, kind.roots(values)[0]
    roots = values if name == "precisions_cholesky_" else None
    precisions = values if roots is None else kind.precisions(roots)
    return kind.inverse(precisions, name), kind.roots_of(precisions, roots)
