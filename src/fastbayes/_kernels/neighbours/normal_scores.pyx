# Each value as the standard normal deviate that is as rare, by a line through its column's knots.
# Beyond the outer knots the deviate grows with the logarithm of the distance:
#
#     score = end's score ± 2 log(1 + 2 · excess / width).
#
# Needs rows/memory.

cimport numpy as cnp
from libc.math cimport INFINITY, log, log1p

import numpy as np

cdef enum:
    N_KNOTS = 32
    MOST_BEYOND = 20  # deviations past the outer knot

at_compile_time(N_KNOTS % LANES == 0)  # the knots are whole vectors
n_knots = N_KNOTS


cdef inline real beyond(real excess_in_widths) noexcept nogil:
    return min(2 * log1p(2 * excess_in_widths), <real>MOST_BEYOND)


cdef inline real normal_score(
    real x, const real* knots, const real* scores, const real* widths
) noexcept nogil:
    cdef Vec n_above = splat(0)
    cdef int at
    if x != x:
        return x
    if x >= knots[N_KNOTS - 1]:
        return scores[N_KNOTS - 1] + beyond((x - knots[N_KNOTS - 1]) / widths[1])
    if x < knots[0] and widths[0] > 0:
        return scores[0] - beyond((knots[0] - x) / widths[0])
    if x < knots[0]:
        return scores[0] - beyond(log(x / knots[0]) / widths[0] if x > 0 else INFINITY)
    for at in strided(0, N_KNOTS, LANES):
        n_above = select(less(splat(x), load(knots + at)), n_above + splat(1), n_above)
    at = min(max(N_KNOTS - 1 - <int>sum_lanes(n_above), 0), N_KNOTS - 2)
    # Halves, so that no difference overflows.
    cdef real part = (x / 2 - knots[at] / 2) / max(knots[at + 1] / 2 - knots[at] / 2, 1e-308)
    return scores[at] + part * (scores[at + 1] - scores[at])


def normal_scores(
    cnp.ndarray rows not None, cnp.ndarray knots not None, cnp.ndarray scores not None,
    cnp.ndarray widths not None,
):
    """`knots` and their `scores` are columns × N_KNOTS, and do not fall. `widths` has those below
    and above for each column. A negative one below is minus a width in logarithms. NaN stays."""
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
