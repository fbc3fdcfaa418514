# The axes that several covariances share, by Jacobi's rotations (Flury and Gautschi, 1986).
#
# With T_c a covariance along the axes and a_c its fitted variances, the loss is
# Σ_c w_c Σ_i T_c[i, i] / a_c[i]. A sweep holds the a_c, and turns each pair of axes to its best.
#
# Needs gaussians/centring, rows/faults, rows/memory.

cimport numpy as cnp
from libc.math cimport atan2, cos, exp, hypot, log, sin

import numpy as np


cdef inline void rotate(
    double* first, double* second, Py_ssize_t size, double cosine, double sine
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        first[i], second[i] = (
            cosine * first[i] + sine * second[i], cosine * second[i] - sine * first[i]
        )


cdef void weigh_axes(
    const double* turned, const double* weight, Py_ssize_t k, Py_ssize_t d, bint same_volume,
    double* costs,
) noexcept nogil:
    """costs[i, c] = w_c / a_c[i]"""
    cdef Py_ssize_t c, i
    cdef double log_volume, mean_volume = 0
    for c in range(k):
        log_volume = 0
        for i in range(d if same_volume else 0):
            log_volume += log(turned[(i * d + i) * k + c]) / d
        mean_volume += weight[c] * exp(log_volume)
        for i in range(d):
            costs[i * k + c] = weight[c] * exp(log_volume) / turned[(i * d + i) * k + c]
    for i in range(d * k):
        costs[i] /= mean_volume


cdef double turn_pair(
    double* turned, double* axes, const double* costs, Py_ssize_t k, Py_ssize_t d,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """At an angle θ the loss is along · cos 2θ + across · sin 2θ. Returns how far it fell."""
    cdef double along = 0, across = 0, contrast
    cdef Py_ssize_t c, m
    for c in range(k):
        contrast = costs[i * k + c] - costs[j * k + c]
        along += contrast * (turned[(i * d + i) * k + c] - turned[(j * d + j) * k + c]) / 2
        across += contrast * turned[(i * d + j) * k + c]
    if not 0 < abs(across) < INFINITE:
        return 0
    cdef double angle = atan2(-across, -along) / 2
    cdef double cosine = cos(angle), sine = sin(angle)
    rotate(axes + i * d, axes + j * d, d, cosine, sine)
    rotate(turned + i * d * k, turned + j * d * k, d * k, cosine, sine)
    for m in range(d):
        rotate(turned + (m * d + i) * k, turned + (m * d + j) * k, k, cosine, sine)
    return 2 * hypot(along, across) * sine * sine


def common_axes(covariances, weights, start, bint same_volume, int most_sweeps, double least_gain):
    """From the axes in the rows of `start`: better ones, and each covariance's variances on them.

    It stops once a sweep lowers the loss, for a unit of weight, by less than `least_gain`.
    """
    cdef Py_ssize_t i, j, k = len(weights), d = len(start)
    if covariances.shape != (k, d, d) or start.shape != (d, d):
        raise ValueError("The covariances, their weights and the axes differ in shape.")
    cdef cnp.ndarray axes = np.array(start, np.float64, order="C"), shares = as_doubles(weights)
    cdef cnp.ndarray along_axes = as_doubles((axes @ covariances @ axes.T).transpose(1, 2, 0))
    cdef const double* weight = weights_of(shares, k)
    cdef double* turned = <double*>cnp.PyArray_DATA(along_axes)
    cdef Buffer costs = new_buffer(k * d)
    cdef Faults call = Faults()
    cdef double gain = INFINITE
    with nogil:
        while most_sweeps > 0 and gain >= least_gain:
            weigh_axes(turned, weight, k, d, same_volume, costs.data)
            gain, most_sweeps = 0, most_sweeps - 1
            for i in range(d):
                if call.stops_before(8 * i * d * k):
                    break
                for j in range(i):
                    gain += turn_pair(
                        turned, <double*>cnp.PyArray_DATA(axes), costs.data, k, d, i, j
                    )
    call.check(0)
    return axes, along_axes.diagonal()
