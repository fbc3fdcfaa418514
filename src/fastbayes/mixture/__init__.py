"""Mixture models, fitted by expectation-maximisation."""

from ._bayesian_mixture import BayesianGaussianMixture
from ._gaussian_mixture import GaussianMixture
from ._regressor import MixtureRegressor
from ._student_mixture import StudentMixture
from ._table_mixture import Mixture

__all__ = [
    "BayesianGaussianMixture",
    "GaussianMixture",
    "Mixture",
    "MixtureRegressor",
    "StudentMixture",
]
