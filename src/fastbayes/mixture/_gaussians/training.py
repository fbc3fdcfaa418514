"""The rows of a Gaussian mixture's fit, and what they decide about its models."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.arrays import float_dtype
from ..._data.observations import SAMPLED_ROWS, n_observations
from ..._estimator.arguments import generator_for
from ..._families.covariances import COVARIANCE_MODELS
from ..._families.gaussians.grid import Grid
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.moments import Moments
from ..._families.noise import Noise, NoisyModel
from ..._feedback import TooLargeError
from ..._parallel import Block, Source, row_cost
from ..._types import FLOAT32, Array, kind_of
from .far_rows import Extremes, FarRows
from .outliers import without_outliers
from .scales import Scales, units_of

_LEAST_WEIGHT = 10 * float(np.finfo(np.float64).eps)  # in rows, so that no component is impossible
_FIRST_NOISE_SHARE = 0.02


class Training(NamedTuple):
    """Its weights are scaled to at most 1, for the sake of float32."""

    source: Source
    weight_unit: float = 1
    has_missing: bool = False
    floor: Array | float = 0  # added to the variances
    grid: Grid | None = None
    has_automatic_floor: bool = False
    scales: Scales | None = None  # with `reg_covar="auto"`
    overall: Moments | None = None  # with `standardize`: of all rows so far
    needs_float64: bool = False  # float32 cannot tell the small gains of a run to the optimum
    common: Array | None = None  # columns in which all components are to be alike
    box: Array | None = None  # with noise: each column's least value, and minus its greatest
    core: Block | None = None  # with noise: a sample that has no outliers
    ranges: Array | None = None  # each column's least and greatest value, less a few at each end
    without_far_groups: Source | None = None  # if the source has a few far rows that are a group

    @staticmethod
    def of(settings: Any, source: Source, k: int, means: Array | None = None) -> "Training":
        """For up to k components, of which some may be known to lie at the `means`."""
        has_noise = getattr(settings, "noise", False)
        is_automatic, is_one_gaussian = isinstance(settings.reg_covar, str), k == 1
        data = Training(*source.with_unit_weights(), needs_float64=isinstance(settings.tol, str))
        if is_automatic and not (has_noise or is_one_gaussian):
            data = data.without_gross_outliers(k, means)
        else:
            data = data._replace(has_missing=has_missing(source))
        if has_noise:
            data = data._replace(box=box_of(source), core=without_outliers(data.source, k))

        ordinary = data.core or data.without_far_groups or data.source
        if getattr(settings, "standardize", False):
            overall = Moments.of(ordinary, 1, skip_missing=True)
            data = data._replace(overall=overall.faded(data.weight_unit))
        if not is_automatic:
            return data.with_reg_covar(settings.reg_covar)
        scales = Scales.of(ordinary)
        grid = None if is_one_gaussian else scales.grid  # one Gaussian cannot collapse
        return data._replace(
            floor=scales.floor(is_one_gaussian), grid=grid, has_automatic_floor=True, scales=scales
        )

    def without_gross_outliers(self, k: int, means: Array | None) -> "Training":
        source, extremes = self.source, Extremes.of(self.source)
        far = FarRows.of(source, extremes, k, means)
        # Rows of weight 0 are scored too, and the extremes know nothing of them.
        is_whole = source.n_weighted_rows == source.n_rows
        data = self._replace(has_missing=extremes.has_missing if is_whole else has_missing(source))
        data = data._replace(ranges=np.array(extremes.range_without(2)))
        if far is None:
            return data
        rest = far.left_out(source, keeps_groups=False) if len(far.grouped) else None
        return data._replace(
            source=far.left_out(source, keeps_groups=True), without_far_groups=rest
        )

    def with_reg_covar(self, reg_covar: float) -> "Training":
        units = 1 if self.overall is None else units_of(self.overall)
        return self._replace(floor=reg_covar * units**2, grid=None)

    @property
    def weight(self) -> float:
        return self.source.total_weight * self.weight_unit

    def n_observations(self) -> float:
        """How much evidence the rows hold: less than their weight, if that is a population's."""
        if self.weight == self.source.n_weighted_rows and self.weight_unit == 1:
            return self.weight
        sample = self.source.sample(SAMPLED_ROWS, generator_for(0))
        weights = self.weight_unit * (
            np.ones(sample.n_rows) if sample.weights is None else sample.weights
        )
        return n_observations(
            np.asarray(sample.X, float), weights, self.source.n_weighted_rows, self.weight
        )

    def blank(self, covariance_type: str) -> Model[Gaussians]:
        """A mixture that has only its settings."""
        units, floor = None if self.overall is None else units_of(self.overall), self.floor
        if units is not None:
            covariance_type = COVARIANCE_MODELS[covariance_type].in_standard_units
        if covariance_type == "spherical":
            floor = float(np.mean(floor))
        elif covariance_type == "scaled spherical" and units is not None:
            floor = np.mean(floor / units**2) * units**2
        family = Gaussians(
            covariance_type,
            floor=floor,
            units=units,
            has_missing=self.has_missing,
            common=self.common,
            grid=self.grid,
        )
        is_float32 = float_dtype(self.source) == FLOAT32 and not self.needs_float64
        parts = family, np.ones(1), is_float32, True, _LEAST_WEIGHT / self.source.n_weighted_rows
        return Model(*parts) if self.box is None else NoisyModel(*parts, _noise(self.box, floor))


def with_parameters(blank: Model[Gaussians], prior: Array, *parameters: Array) -> Model[Gaussians]:
    """The means; and the covariances and their roots, if they are known."""
    named = dict(zip(("means", "covariances", "roots"), parameters, strict=False))
    return replace(blank, prior=prior, family=replace(blank.family, **named))  # type: ignore[arg-type]


def parameters_of(model: Model[Gaussians]) -> tuple[Array, Array, Array, Array]:
    return model.prior, model.family.means, model.family.covariances, model.family.roots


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


def has_missing(source: Source) -> bool:
    return source.map_reduce(_has_missing, cost=row_cost(source, 1), merge=max)


def _has_missing(block: Block) -> bool:
    return kind_of(block.dtype) == "f" and bool(np.isnan(np.asarray(block.X)).any())
