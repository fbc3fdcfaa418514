"""Prepare the rows for fitting a Gaussian mixture.

Before EM starts, the rows are examined once for what all its runs need: whether values are missing,
which rows are gross outliers, the columns' scales and the floor under the variances. `Training`
holds the rows with those findings, and makes the blank models that starts fill in.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.arrays import float_dtype
from ..._data.observations import SAMPLED_ROWS, n_observations
from ..._estimator.arguments import Auto, generator_for
from ..._families.covariances import CHOICES, COVARIANCE_MODELS
from ..._families.distribution import PENDING
from ..._families.gaussians.flat import FlatDirections
from ..._families.gaussians.grid import RoundingGrid
from ..._families.gaussians.multivariate import Gaussians
from ..._families.gaussians.student import FIRST_DOF, Students
from ..._families.model import Model
from ..._families.moments import Moments
from ..._families.noise import Noise, NoisyModel
from ..._feedback import TooLargeError
from ..._parallel import Block, Source, row_cost
from ..._types import FLOAT32, Array, kind_of
from .._base import row_weights
from .._settings import CommonGaussianSettings
from .far_rows import Extremes, FarRows
from .outliers import sample_without_outliers
from .scales import ColumnScales, standard_units

# Added to each component's weight, in rows, so that none is impossible. It is scikit-learn's.
_MIN_WEIGHT = 10 * float(np.finfo(np.float64).eps)
# The noise component's share at the start. A heuristic: EM then estimates it.
_FIRST_NOISE_SHARE = 0.02
# Beyond this size, the squares of values come close to overflowing float64.
_MAX_VALUE = 1e150


class Training(NamedTuple):
    """The rows of a fit, and what they decide about its models."""

    source: Source  # its weights are scaled to at most 1, for the sake of float32
    weight_unit: float = 1  # what a weight of 1 in the source stands for
    has_missing: bool = False
    floor: Array | float = 0  # added to the variances
    grid: RoundingGrid | None = None  # the steps of the columns whose values are rounded
    has_automatic_floor: bool = False
    scales: ColumnScales | None = None  # with `reg_covar="auto"`
    overall: Moments | None = None  # with `standardize`: the moments of all rows so far
    needs_float64: bool = False  # float32 cannot tell the small gains of a run to the optimum
    common_columns: Array | None = None  # the columns in which all components are to be alike
    noise_box: Array | None = None  # with noise: the rows' `bounding_box`
    inliers: Block | None = None  # with noise or heavy tails: a sample that has no outliers
    dof: float | Auto | None = None  # of t distributions, or None for Gaussians
    flat: FlatDirections | None = None  # with heavy tails: where the rows do not vary
    ranges: Array | None = None  # each column's least and greatest value, less two at each end
    without_far_groups: Source | None = None  # if the source has a few far rows that are a group

    @staticmethod
    def of(
        settings: CommonGaussianSettings,
        source: Source,
        k: int,
        known_means: Array | None,
        *,
        noise: bool = False,
        standardize: bool = False,
        dof: float | Auto | None = None,
    ) -> "Training":
        """Examine the rows for a fit of up to k components.

        `known_means` are places where components are known to lie, so that no row near them is
        taken for an outlier.
        """
        is_one_gaussian = k == 1 and dof is None
        scaled_source, weight_unit = source.with_unit_weights()
        data = Training(scaled_source, weight_unit, needs_float64=isinstance(settings.tol, str))
        models_outliers = noise or dof is not None
        if isinstance(settings.reg_covar, str) and not (models_outliers or is_one_gaussian):
            data = data.without_gross_outliers(k, known_means)
        else:
            data = data._replace(has_missing=has_missing(source))
        if noise:
            data = data._replace(noise_box=bounding_box(source))
        if models_outliers:
            inliers = sample_without_outliers(data.source, k, is_rough=not noise)
            data = data._replace(inliers=inliers, dof=dof)
        if dof is not None:
            types = CHOICES.get(settings.covariance_type, (settings.covariance_type,))
            has_products = any(COVARIANCE_MODELS[name].has_products for name in types)
            data = data._replace(flat=FlatDirections.of(inliers, has_products))

        ordinary_rows = data.inliers or data.without_far_groups or data.source
        if standardize:
            overall = Moments.of(ordinary_rows, 1, skip_missing=True)
            data = data._replace(overall=overall.faded(data.weight_unit))
        if not isinstance(settings.reg_covar, str):
            return data.with_reg_covar(settings.reg_covar)
        scales = ColumnScales.of(ordinary_rows)
        grid = None if is_one_gaussian else scales.grid  # one Gaussian cannot collapse
        return data._replace(
            floor=scales.floor(is_one_gaussian), grid=grid, has_automatic_floor=True, scales=scales
        )

    def without_gross_outliers(self, k: int, known_means: Array | None) -> "Training":
        """Give gross outliers a weight of 0, and note the ranges and whether values are missing."""
        source = self.source
        extremes = Extremes.of(source)
        far_rows = FarRows.of(source, extremes, k, known_means)
        # Rows of weight 0 are scored too, and the extremes know nothing of them.
        all_have_weight = source.n_weighted_rows == source.n_rows
        data = self._replace(
            has_missing=extremes.has_missing if all_have_weight else has_missing(source),
            ranges=np.array(extremes.range_without(2)),
        )
        if far_rows is None:
            return data
        if len(far_rows.grouped):
            data = data._replace(without_far_groups=far_rows.leave_out(source, keep_groups=False))
        return data._replace(source=far_rows.leave_out(source, keep_groups=True))

    def with_reg_covar(self, reg_covar: float) -> "Training":
        """Take the user's number as the floor, in standard units if the fit is standardised."""
        units = 1 if self.overall is None else standard_units(self.overall)
        return self._replace(floor=reg_covar * units**2, grid=None)

    @property
    def weight(self) -> float:
        """The rows' total weight, in the user's units."""
        return self.source.total_weight * self.weight_unit

    def n_observations(self) -> float:
        """Return how much evidence the rows hold: less than their weight, if it is a survey's."""
        n_rows = self.source.n_weighted_rows
        if self.weight == n_rows and self.weight_unit == 1:
            return self.weight
        sample = self.source.sample(SAMPLED_ROWS, generator_for(0))
        weights = self.weight_unit * row_weights(sample)
        return n_observations(np.asarray(sample.X, float), weights, n_rows, self.weight)

    def blank(self, covariance_type: str) -> Model[Gaussians]:
        """Return a mixture that has this fit's floor, units and noise, but no parameters yet."""
        floor = self.floor
        units = None
        if self.overall is not None:
            units = standard_units(self.overall)
            covariance_type = COVARIANCE_MODELS[covariance_type].in_standard_units
        # A spherical covariance needs a spherical floor.
        if covariance_type == "spherical":
            floor = float(np.mean(floor))
        elif covariance_type == "scaled spherical" and units is not None:
            floor = np.mean(floor / units**2) * units**2
        family = Gaussians(
            covariance_type,
            floor=floor,
            units=units,
            has_missing=self.has_missing,
            common=self.common_columns,
            grid=self.grid,
        )
        if self.dof is not None:
            dofs = np.array(FIRST_DOF if self.dof == "auto" else self.dof, np.float64)
            n_flat = self.flat.n_floored_by(covariance_type) if self.flat else 0
            learns_dofs = self.dof == "auto"
            family = Students(**vars(family), dofs=dofs, learns_dofs=learns_dofs, n_flat=n_flat)
        is_float32 = float_dtype(self.source) == FLOAT32 and not self.needs_float64
        least_prior = _MIN_WEIGHT / self.source.n_weighted_rows
        if self.noise_box is None:
            return Model(family, np.ones(1), is_float32, least_prior=least_prior)
        noise = _first_noise(self.noise_box, floor)
        return NoisyModel(family, np.ones(1), is_float32, least_prior=least_prior, noise=noise)


def with_parameters(
    model: Model[Gaussians],
    prior: Array,
    means: Array,
    covariances: Array = PENDING,
    roots: Array = PENDING,
) -> Model[Gaussians]:
    """Return a mixture that has the model's settings and these parameters.

    `roots` are the Cholesky factors of the precisions. An E-step by known labels needs neither them
    nor the covariances.
    """
    family = replace(model.family, means=means, covariances=covariances, roots=roots)
    return replace(model, prior=prior, family=family)


def with_parameters_of(model: Model[Gaussians], other: Model[Gaussians]) -> Model[Gaussians]:
    """Return a mixture that has the model's settings and the other's parameters."""
    family = other.family
    return with_parameters(model, other.prior, family.means, family.covariances, family.roots)


def bounding_box(source: Source) -> Array:
    """Return each column's least value and minus its greatest, in the shape (2, columns).

    With that sign, two boxes are joined by taking their minimum.
    """
    return source.map_reduce(_block_box, cost=4 * row_cost(source, 1), merge=np.fmin)


def _block_box(block: Block) -> Array:
    rows = block if block.weights is None else block.subset(block.weights > 0)
    X = np.asarray(rows.X, float)
    if np.isinf(X).any():
        raise ValueError("Input X contains infinity.")
    return np.array([np.fmin.reduce(X, initial=np.nan), -np.fmax.reduce(X, initial=np.nan)])


def _first_noise(box: Array, floor: Array | float) -> Noise:
    """Return the noise component that a fit starts from, which is uniform over the box.

    In a constant column the box is widened until the noise is as high as the Gaussians are, so that
    the column favours neither.
    """
    lows, highs = box[0], -box[1]
    if np.isnan(lows).any():
        raise ValueError(f"Column {np.isnan(lows).argmax()} of X has only NaN. Drop it.")
    if np.abs(box).max() > _MAX_VALUE:
        raise TooLargeError
    min_widths = np.maximum(np.sqrt(2 * np.pi * floor), 4 * np.spacing(np.abs(highs)))
    margins = np.maximum(min_widths - (highs - lows), 0) / 2
    return Noise(_FIRST_NOISE_SHARE, lows - margins, highs + margins)


def has_missing(source: Source) -> bool:
    """Return whether any value is NaN."""
    return source.map_reduce(_block_has_missing, cost=row_cost(source, 1), merge=max)


def _block_has_missing(block: Block) -> bool:
    return kind_of(block.dtype) == "f" and bool(np.isnan(np.asarray(block.X)).any())
