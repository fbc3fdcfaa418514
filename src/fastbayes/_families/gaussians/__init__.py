"""Multivariate Gaussian components."""
