"""The models of covariance, by name. `model.py` says what such a model does."""

from typing import Literal, get_args

from .matrices import Full, FullMarginal, Tied
from .patterns import PATTERNS
from .variances import Diagonal, DiagonalMarginal, ScaledSpherical, Spherical

CovarianceModel = Diagonal | Full
Marginal = DiagonalMarginal | FullMarginal  # Gaussians for rows with missing values
_MODELS: list[CovarianceModel] = [
    Full(),
    Tied(),
    Diagonal(),
    Spherical(),
    ScaledSpherical(),
    *PATTERNS,
]
COVARIANCE_MODELS = {model.name: model for model in _MODELS}

# What users may ask for: scikit-learn's types, mclust's, or a choice among either.
PlainType = Literal["full", "tied", "diag", "spherical"]
_AxisAligned = Literal["EII", "VII", "EEI", "VEI", "EVI", "VVI"]
_Rotated = Literal["EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"]
CovarianceType = Literal[PlainType, _AxisAligned, _Rotated, "auto", "mclust"]
SPHERICAL = "spherical", "EII", "VII"  # the types that compare one column's units with another's
# The types that each automatic choice compares.
CHOICES = {"auto": get_args(PlainType), "mclust": get_args(_AxisAligned) + get_args(_Rotated)}
