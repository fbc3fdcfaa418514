"""Recognise values that lie on a grid, as counts and rounded measurements do."""

import numpy as np

from .._types import Array

# Values are the same if they differ by at most this share of their range. Differences of rounded
# numbers are equal only to within this.
_SAME_VALUE = 1e-9
# Fewer distinct values than this could be evenly spaced by chance.
_MIN_LATTICE_POINTS = 6
# A spacing is a multiple of the step if it is within this many steps of one. It is a heuristic.
_LATTICE_TOLERANCE = 0.01


def distinct_spacings(ordered: Array) -> tuple[Array, Array]:
    """Return the spacings between distinct sorted values, and how often each value occurs.

    For m distinct values, the shapes are (m - 1,) and (m,).
    """
    spacings = np.diff(ordered)
    tolerance = _SAME_VALUE * (ordered[-1] - ordered[0])
    (run_ends,) = (spacings > tolerance).nonzero()
    counts = np.diff(run_ends, prepend=-1, append=len(spacings))
    return spacings[run_ends], counts


def grid_step(spacings: Array, counts: Array) -> float:
    """Return the step of the grid that some values lie on, or 0 if they lie on none.

    The arguments come from `distinct_spacings`. Values lie on a grid if most of them are repeated,
    or if all spacings are multiples of the least. In the first case the step is the lower quartile
    of the spacings. That also suits a grid that is uneven, as after a logarithm, or that has a few
    imputed values between its points.
    """
    if not len(spacings):
        return 0.0
    n_repeated = np.count_nonzero(counts > 1)
    if 2 * n_repeated > len(counts):
        return float(np.sort(spacings)[len(spacings) // 4])
    multiples = spacings / spacings.min()
    is_lattice = (
        len(counts) >= _MIN_LATTICE_POINTS
        and np.abs(multiples - multiples.round()).max() < _LATTICE_TOLERANCE
    )
    return float(spacings.min()) if is_lattice else 0.0
