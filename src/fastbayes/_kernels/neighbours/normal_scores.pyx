# Maps each value to its normal score: the standard normal deviate that is equally rare.
#
# Each column has N_KNOTS values ("knots") whose scores are given, and scores between them are
# interpolated linearly. Beyond the outer knots, the score grows with the logarithm of the excess:
#
#     score = the outer knot's score ± 2 log(1 + 2 · excess / width).
#
# Needs rows/memory.

cimport numpy as cnp
from libc.math cimport INFINITY, log, log1p

import numpy as np

cdef enum:
    N_KNOTS = 32  # whole vectors on any processor, so that counting replaces a binary search
    MOST_BEYOND = 20  # a heuristic cap on the score past an outer knot, which keeps it finite

at_compile_time(N_KNOTS % LANES == 0)  # the knots are whole vectors
n_knots = N_KNOTS


cdef inline real beyond(real excess_in_widths) noexcept nogil:
    """Return how far a score lies past that of the outer knot."""
    return min(2 * log1p(2 * excess_in_widths), <real>MOST_BEYOND)


cdef inline real normal_score(
    real x, const real* knots, const real* scores, const real* widths
) noexcept nogil:
    """Return the normal score of x, given its column's knots, scores and two widths."""
    cdef Vec n_above = splat(0)
    cdef int i
    if x != x:
        return x
    if x >= knots[N_KNOTS - 1]:
        return scores[N_KNOTS - 1] + beyond((x - knots[N_KNOTS - 1]) / widths[1])
    if x < knots[0] and widths[0] > 0:
        return scores[0] - beyond((knots[0] - x) / widths[0])
    if x < knots[0]:
        return scores[0] - beyond(log(x / knots[0]) / widths[0] if x > 0 else INFINITY)
    # Count the knots above x, which gives the interval that holds it.
    for i in strided(0, N_KNOTS, LANES):
        n_above = select(less(splat(x), load(knots + i)), n_above + splat(1), n_above)
    i = min(max(N_KNOTS - 1 - <int>sum_lanes(n_above), 0), N_KNOTS - 2)
    # The values are halved so that no difference overflows.
    cdef real share = (x / 2 - knots[i] / 2) / max(knots[i + 1] / 2 - knots[i] / 2, 1e-308)
    return scores[i] + share * (scores[i + 1] - scores[i])


def normal_scores(
    cnp.ndarray rows not None, cnp.ndarray knots not None, cnp.ndarray scores not None,
    cnp.ndarray widths not None,
):
    """Return the normal scores of `rows`, with the same shape (n_rows, d). NaN stays NaN.

    `knots` and their `scores` have shape (d, N_KNOTS), and must not decrease along a row. `widths`
    has shape (d, 2), for the lower tail and the upper one. A negative lower width means that the
    excess there is measured in logarithms, with minus that width.
    """
    cdef Py_ssize_t i, j, n = len(rows), d = len(knots)
    cdef const real* values = weights_of(rows, n * d)
    cdef const real* all_knots = weights_of(knots, d * N_KNOTS)
    cdef const real* all_scores = weights_of(scores, d * N_KNOTS)
    cdef const real* all_widths = weights_of(widths, d * 2)
    result = np.empty((n, d))
    cdef real* out = table_of(result, n * d)
    with nogil:
        for i in range(n):
            for j in range(d):
                out[i * d + j] = normal_score(
                    values[i * d + j], all_knots + j * N_KNOTS, all_scores + j * N_KNOTS,
                    all_widths + 2 * j,
                )
    return result
