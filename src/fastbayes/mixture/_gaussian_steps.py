"""One EM step of a Gaussian mixture."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from .._data.arrays import float_dtype
from .._families.covariances import COVARIANCE_TYPES, SCALED_SPHERICAL, diagonal
from .._families.model import Model
from .._families.moments import TOO_LARGE, Moments, ratio
from .._families.multivariate import Gaussians, rows_with_gaps
from .._families.scatter import Scatter
from .._kernels import Kernels, float32, float64
from .._parallel import Block, Source, row_cost
from .._types import FLOAT32, Array

Mixed = Model[Gaussians]
Gather = Callable[[Kernels, Array], Scatter]  # the sums in some precision, about some centres

_LEAST_WEIGHT = 10 * float(np.finfo(np.float64).eps)  # in rows, so that no component is impossible
_LONGEST_REACH = {it: float(np.finfo(it.dtype).eps) ** (-1 / 3) for it in (float32, float64)}


class Data(NamedTuple):
    """The rows of a fit. Their weights are scaled to at most 1, for the sake of float32."""

    source: Source
    weight_unit: float
    has_gaps: bool
    overall: Moments | None  # of all rows so far, if the fit is to be free of units

    @staticmethod
    def of(source: Source, standardize: bool) -> "Data":
        overall = Moments.of(source, 1, skip_gaps=True) if standardize else None
        has_gaps = source.map_reduce(_block_has_gaps, cost=row_cost(source, 1), merge=max)
        return Data(*source.with_unit_weights(), has_gaps, overall)

    @property
    def weight(self) -> float:
        return self.source.total_weight * self.weight_unit


def units_of(overall: Moments) -> Array:
    """Each column's standard deviation. A constant column has only its size to go by."""
    size = np.where(overall.mean[0] == 0, 1, np.abs(overall.mean[0]))
    return np.where(overall.variance[0] > 0, np.sqrt(overall.variance[0]), size)


class GaussianSteps:
    def __init__(self, data: Data, covariance_type: str, reg_covar: float) -> None:
        self.data, self.source = data, data.source
        self.covariance_type, self.reg_covar = covariance_type, reg_covar
        self.units = None if data.overall is None else units_of(data.overall)
        self.floor = reg_covar if self.units is None else reg_covar * self.units**2
        is_scaled = covariance_type == "spherical" and self.units is not None
        self.stored_type = SCALED_SPHERICAL if is_scaled else covariance_type
        self.kind = COVARIANCE_TYPES[self.stored_type]
        self.single = float_dtype(self.source) == FLOAT32
        self.total_weight, self.n_rows = self.source.total_weight, self.source.n_weighted_rows

    def step(self, model: Mixed) -> tuple[Mixed, float]:
        """The next parameters, and the mean log-likelihood of these."""
        may_be_narrow = self.single and not self.data.has_gaps
        kernels = model.plan(self.source).kernels if may_be_narrow else float64
        better, total = self.maximise(partial(self._expect, model), kernels, model.family.means)
        return better, total / self.total_weight

    def merged_step(self, model: Mixed, past_weight: float) -> tuple[Mixed, float]:
        """The same, with the model standing for earlier rows of the given weight.

        Its parameters are those rows' statistics, floor and all, so Chan's formula merges them.
        """
        family = model.family
        batch = self._expect(model, float64, family.means)
        shift, squares, _ = batch.centred(self.floor)
        past = model.prior / model.prior.sum() * past_weight / self.data.weight_unit
        weight = past + batch.weight
        step = shift * ratio(batch.weight, weight)[:, None]
        between = past[:, None] * step
        squares += (
            between[:, :, None] * shift[:, None] if self.kind.has_products else between * shift
        )
        kept = 1 - ratio(batch.weight, weight)
        if self.covariance_type == "tied":
            kept = past.sum() / weight.sum()
        floored = np.zeros_like(family.covariances)
        self.kind.variances(floored)[...] = self.floor
        covariances = self._estimate(weight, squares) + ((family.covariances - floored).T * kept).T
        merged = Gaussians.regularised(
            self.stored_type, family.means + step, covariances, self.floor
        )
        return self._mixed(merged, weight, model.single), batch.log_likelihood / self.total_weight

    def _expect(self, model: Mixed, kernels: Kernels, centres: Array) -> Scatter:
        model.scorer(kernels, False)  # built before threads race to
        function = _block_with_gaps if self.data.has_gaps else _block_posteriors
        scatter = self.sum(self.source, partial(function, model), kernels, centres)
        if not isfinite(scatter.log_likelihood):
            raise ValueError(TOO_LARGE)
        return scatter

    def sum(
        self, source: Source, function: Callable[..., Scatter], kernels: Kernels, centres: Array
    ) -> Scatter:
        k, d = centres.shape
        operations = (2 + self.kind.has_products * d / 2) * (4 if self.data.has_gaps else 1)
        return source.map_reduce(
            function,
            kernels is float32,
            centres,
            self.kind.has_products,
            cost=2 * row_cost(source, k, operations),
            result_size=k * d * (d if self.kind.has_products else 2),
            merge=Scatter.merge,
        )

    def maximise(self, gather: Gather, kernels: Kernels, centres: Array) -> tuple[Mixed, float]:
        """The M-step. Its sums are taken again where the first ones would lose digits."""
        for last_try in (False, False, False, True):
            centres = centres.astype(kernels.dtype, copy=False)
            scatter = gather(kernels, centres)
            shift, squares, reach = scatter.centred(self.floor)
            means = centres + shift
            # Moving the squares from the centre to the mean cancels if the two are far apart.
            doubtful = reach > _LONGEST_REACH[kernels]
            covariances = self._estimate(scatter.weight, squares)
            if kernels is float32 and not self.reg_covar:
                doubtful |= not self.kind.roots(covariances)[1].all()
            if last_try or not doubtful:
                family = Gaussians.regularised(self.stored_type, means, covariances, self.floor)
                if kernels is float64 or family.suits_float32:
                    break
            centres, kernels = means, float64
        return self._mixed(family, scatter.weight, self.single), scatter.log_likelihood

    def _estimate(self, weight: Array, squares: Array) -> Array:
        covariances = self.kind.estimate(weight, squares)
        if self.stored_type == SCALED_SPHERICAL and self.units is not None:
            return (covariances / self.units**2).mean(axis=1, keepdims=True) * self.units**2
        return covariances

    def _mixed(self, family: Gaussians, weight: Array, single: bool) -> Mixed:
        return Model(family, weight / weight.sum() + _LEAST_WEIGHT / self.n_rows, single)

    def collapsed(self, model: Mixed) -> bool:
        """Whether a component has too few rows, or rests on the floor where the data does not."""
        least = self.source.n_columns + 2 if self.covariance_type == "full" else 2
        if model.prior.min() * max(self.n_rows, self.data.weight) < least:
            return True
        whole = self._one_component(model)
        flat = (self._floor_shares(model.family) > 0.5).sum(axis=-1).max()
        raised = model.family.raised_floor and not whole.raised_floor
        return raised or flat > (self._floor_shares(whole) > 0.05).sum()

    def _floor_shares(self, family: Gaussians) -> Array:
        """The floor's share of the variance along each principal axis."""
        precisions = self.kind.precisions(family.roots)
        if not self.kind.has_products:
            return self.kind.variances(precisions) * self.floor
        root = np.sqrt(np.broadcast_to(self.floor, self.source.n_columns))
        return np.linalg.eigvalsh(precisions * np.outer(root, root))

    def _one_component(self, model: Mixed) -> Gaussians:
        """The Gaussian with the mixture's mean and covariance, which are the data's."""
        family, prior = model.family, model.prior
        mean = np.einsum("c,cj->j", prior, family.means)
        gaps = family.means - mean
        between = np.einsum("c,ci,cj->ij", prior, gaps, gaps)[None]
        covariances = self._estimate(
            np.ones(1), between if self.kind.has_products else diagonal(between)
        )
        is_shared = self.covariance_type == "tied"
        covariances += (
            family.covariances if is_shared else np.tensordot(prior, family.covariances, 1)
        )
        return Gaussians.regularised(self.stored_type, mean[None], covariances, self.floor * 1e-9)


def _block_has_gaps(block: Block) -> bool:
    return block.X.dtype.kind == "f" and bool(np.isnan(np.min(np.asarray(block.X))))


def _block_posteriors(
    model: Mixed, block: Block, narrow: bool, centres: Array, has_products: bool
) -> Scatter:
    kernels = float32 if narrow else float64
    scorer = model.scorer(kernels, False)
    return Scatter.of(kernels, scorer, block.X, block.X, block.weights, centres, has_products)


def _block_with_gaps(
    model: Mixed, block: Block, narrow: bool, centres: Array, has_products: bool
) -> Scatter:
    if not has_products:
        return model.family.expect_gaps(model.log_prior, block, centres)
    gappy = rows_with_gaps(block.X)
    complete = _block_posteriors(model, block.subset(~gappy), narrow, centres, True)
    return complete.merge(model.family.expect_gaps(model.log_prior, block.subset(gappy), centres))
