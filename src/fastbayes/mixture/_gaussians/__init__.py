"""Fit mixtures of Gaussians."""
