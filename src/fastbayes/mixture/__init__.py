"""Mixture models, fitted by expectation-maximisation."""

from ._bayesian import BayesianGaussianMixture
from ._gaussian import GaussianMixture
from ._mixture import Mixture
from ._regressor import MixtureRegressor

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "Mixture", "MixtureRegressor"]
