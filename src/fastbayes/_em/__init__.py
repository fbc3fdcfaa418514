"""Expectation-maximisation, for every model."""
