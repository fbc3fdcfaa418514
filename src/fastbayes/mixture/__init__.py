"""Mixture models, fitted by expectation-maximisation."""

from ._gaussian import GaussianMixture
from ._mixture import Mixture
from ._regressor import MixtureRegressor

__all__ = ["GaussianMixture", "Mixture", "MixtureRegressor"]
