"""Fit mixtures over tables of mixed columns."""
