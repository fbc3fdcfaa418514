"""The models of covariance, by name."""

from .matrices import Full, Tied
from .model import CovarianceModel
from .variances import Diagonal, ScaledSpherical, Spherical

COVARIANCE_MODELS: dict[str, CovarianceModel] = {
    model.name: model for model in (Full(), Tied(), Diagonal(), Spherical(), ScaledSpherical())
}
COVARIANCE_NAMES = tuple(name for name, it in COVARIANCE_MODELS.items() if it.argument == name)

__all__ = ["COVARIANCE_MODELS", "COVARIANCE_NAMES", "CovarianceModel"]
