"""The rows of a Gaussian mixture's fit, and what they decide about its models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.arrays import float_dtype
from .._families.covariances import COVARIANCE_MODELS
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians
from .._families.noise import Noise, NoisyModel
from .._feedback import TooLargeError
from .._parallel import Block, Source, row_cost
from .._types import FLOAT32, Array
from ._outliers import without_outliers

_LEAST_WEIGHT = 10 * float(np.finfo(np.float64).eps)  # in rows, so that no component is impossible
_FIRST_NOISE_SHARE = 0.02


class Training(NamedTuple):
    """Its weights are scaled to at most 1, for the sake of float32."""

    source: Source
    weight_unit: float = 1
    has_gaps: bool = False
    overall: Moments | None = None  # of all rows so far, if the fit is to be free of units
    common: Array | None = None  # columns in which all components are to be alike
    box: Array | None = None  # with noise: each column's least value, and minus its greatest
    core: Block | None = None  # with noise: a sample that has no outliers

    @staticmethod
    def of(source: Source, standardize: bool) -> "Training":
        overall = Moments.of(source, 1, skip_gaps=True) if standardize else None
        has_gaps = source.map_reduce(_has_gaps, cost=row_cost(source, 1), merge=max)
        return Training(*source.with_unit_weights(), has_gaps, overall)

    @staticmethod
    def with_noise(source: Source, standardize: bool, k: int) -> "Training":
        data = Training.of(source, False)
        core = without_outliers(data.source, k)
        overall = Moments.of(core, 1, skip_gaps=True) if standardize else None
        return data._replace(overall=overall, box=box_of(source), core=core)

    @property
    def weight(self) -> float:
        return self.source.total_weight * self.weight_unit

    def blank(self, covariance_type: str, reg_covar: float) -> Model[Gaussians]:
        """A mixture that has only its settings."""
        units = None if self.overall is None else units_of(self.overall)
        if units is not None:
            covariance_type = COVARIANCE_MODELS[covariance_type].in_standard_units
        floor = reg_covar if units is None else reg_covar * units**2
        family = Gaussians(
            covariance_type, floor=floor, units=units, has_gaps=self.has_gaps, common=self.common
        )
        is_float32, least = float_dtype(self.source) == FLOAT32, self.source.n_weighted_rows
        parts = family, np.ones(1), is_float32, True, _LEAST_WEIGHT / least
        return Model(*parts) if self.box is None else NoisyModel(*parts, _noise(self.box, floor))


def with_parameters(blank: Model[Gaussians], prior: Array, *parameters: Array) -> Model[Gaussians]:
    """The means; and the covariances and their roots, if they are known."""
    named = dict(zip(("means", "covariances", "roots"), parameters, strict=False))
    return replace(blank, prior=prior, family=replace(blank.family, **named))  # type: ignore[arg-type]


def units_of(overall: Moments) -> Array:
    """Each column's standard deviation. A constant column has only its size to go by."""
    size = np.where(overall.mean[0] == 0, 1, np.abs(overall.mean[0]))
    return np.where(overall.variance[0] > 0, np.sqrt(overall.variance[0]), size)


def box_of(source: Source) -> Array:
    return source.map_reduce(_box, cost=4 * row_cost(source, 1), merge=np.fmin)


def _box(block: Block) -> Array:
    X = np.asarray(block.X if block.weights is None else block.subset(block.weights > 0).X, float)
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity.")
    return np.array([np.fmin.reduce(X, initial=np.nan), -np.fmax.reduce(X, initial=np.nan)])


def _noise(box: Array, floor: Array | float) -> Noise:
    """In a constant column it is as high as the Gaussians are, and so favours neither."""
    lows, highs = box[0], -box[1]
    if np.isnan(lows).any():
        raise ValueError(f"Column {np.isnan(lows).argmax()} of X has only NaN. Drop it.")
    if np.abs(box).max() > 1e150:
        raise TooLargeError
    least = np.maximum(np.sqrt(2 * np.pi * floor), 4 * np.spacing(np.abs(highs)))
    margin = np.maximum(least - (highs - lows), 0) / 2
    return Noise(_FIRST_NOISE_SHARE, lows - margin, highs + margin)


def _has_gaps(block: Block) -> bool:
    return block.dtype.kind == "f" and bool(np.isnan(np.min(np.asarray(block.X))))
