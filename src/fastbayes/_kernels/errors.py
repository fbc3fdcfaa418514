"""Faults that a caller of the kernels tells apart."""


class GapError(ValueError):
    """A kernel for complete rows met NaN."""
