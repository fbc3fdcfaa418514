"""The models of covariance, by name."""

from typing import Literal

from .matrices import Full, Tied
from .variances import Diagonal, ScaledSpherical, Spherical

CovarianceModel = Diagonal | Full
_MODELS: list[CovarianceModel] = [Full(), Tied(), Diagonal(), Spherical(), ScaledSpherical()]
COVARIANCE_MODELS = {model.name: model for model in _MODELS}
CovarianceType = Literal["full", "tied", "diag", "spherical"]  # those that users may ask for
