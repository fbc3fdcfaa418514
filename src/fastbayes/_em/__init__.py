"""Expectation-maximisation (Dempster, Laird and Rubin, 1977), for every model."""
