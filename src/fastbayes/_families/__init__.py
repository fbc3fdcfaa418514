"""The families of distributions: their sufficient statistics, parameters and log-densities.

Start with `distribution.py`, which every family extends, and `model.py`, which adds a prior.
"""
