"""The rows of a Gaussian mixture's fit, and what they decide about its models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.arrays import float_dtype
from .._families.covariances import COVARIANCE_MODELS
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians
from .._parallel import Block, Source, row_cost
from .._types import FLOAT32, Array

_LEAST_WEIGHT = 10 * float(np.finfo(np.float64).eps)  # in rows, so that no component is impossible


class Training(NamedTuple):
    """Its weights are scaled to at most 1, for the sake of float32."""

    source: Source
    weight_unit: float = 1
    has_gaps: bool = False
    overall: Moments | None = None  # of all rows so far, if the fit is to be free of units
    common: Array | None = None  # columns in which all components are to be alike

    @staticmethod
    def of(source: Source, standardize: bool) -> "Training":
        overall = Moments.of(source, 1, skip_gaps=True) if standardize else None
        has_gaps = source.map_reduce(_has_gaps, cost=row_cost(source, 1), merge=max)
        return Training(*source.with_unit_weights(), has_gaps, overall)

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
        return Model(family, np.ones(1), is_float32, least_prior=_LEAST_WEIGHT / least)


def with_parameters(blank: Model[Gaussians], prior: Array, *parameters: Array) -> Model[Gaussians]:
    """The means; and the covariances and their roots, if they are known."""
    named = dict(zip(("means", "covariances", "roots"), parameters, strict=False))
    return replace(blank, prior=prior, family=replace(blank.family, **named))  # type: ignore[arg-type]


def units_of(overall: Moments) -> Array:
    """Each column's standard deviation. A constant column has only its size to go by."""
    size = np.where(overall.mean[0] == 0, 1, np.abs(overall.mean[0]))
    return np.where(overall.variance[0] > 0, np.sqrt(overall.variance[0]), size)


def _has_gaps(block: Block) -> bool:
    return block.dtype.kind == "f" and bool(np.isnan(np.min(np.asarray(block.X))))
