"""The models of covariance, by name."""

from typing import Literal, get_args

from .matrices import Full, Tied
from .patterns import PATTERNS
from .variances import Diagonal, ScaledSpherical, Spherical

CovarianceModel = Diagonal | Full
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
_Upright = Literal["EII", "VII", "EEI", "VEI", "EVI", "VVI"]
_Tilted = Literal["EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"]
CovarianceType = Literal[PlainType, _Upright, _Tilted, "auto", "mclust"]
SPHERICAL = "spherical", "EII", "VII"  # the types that compare one column's units with another's
CHOICES = {"auto": get_args(PlainType), "mclust": get_args(_Upright) + get_args(_Tilted)}
