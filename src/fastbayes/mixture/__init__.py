"""Mixture models, fitted by expectation-maximisation."""

from ._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
