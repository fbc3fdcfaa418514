"""Recognise values that lie on a grid."""

import numpy as np

from .._types import Array

_SAME_VALUE = 1e-9  # of the range. Differences of rounded numbers are equal only to within this.
_FEWEST_LATTICE_POINTS = 6  # fewer could be evenly spaced by chance


def distinct_spacings(ordered: Array) -> tuple[Array, Array]:
    """Of sorted values: the gaps between distinct ones, and how often each distinct one occurs."""
    gaps = np.diff(ordered)
    (ends,) = (gaps > _SAME_VALUE * (ordered[-1] - ordered[0])).nonzero()
    return gaps[ends], np.diff(ends, prepend=-1, append=len(gaps))


def grid_step(gaps: Array, counts: Array) -> float:
    """The step of the grid that some values lie on, or 0. It takes what `distinct_spacings` gives.

    Values lie on a grid if most of them are repeated, or if all gaps are multiples of the least.
    The lower quartile of the gaps also suits a grid that is uneven, as after a logarithm, or that
    has a few imputed values between its points.
    """
    if not len(gaps):
        return 0.0
    if 2 * np.count_nonzero(counts > 1) > len(counts):
        return float(np.sort(gaps)[len(gaps) // 4])
    multiples = gaps / gaps.min()
    is_lattice = (
        len(counts) >= _FEWEST_LATTICE_POINTS and np.abs(multiples - multiples.round()).max() < 0.01
    )
    return float(gaps.min()) if is_lattice else 0.0
