# Find the axes that several covariances share, by Jacobi rotations (Flury and Gautschi, 1986).
#
# With T_c a covariance along the axes, a_c its fitted variances and w_c its weight, the loss is
#
#     Σ_c w_c Σ_i T_c[i, i] / a_c[i].
#
# A sweep fixes the a_c, and rotates each pair of axes to the angle of least loss. The T_c are kept
# in `rotated`, of shape (d, d, k), so that a rotation runs over contiguous values.
#
# Needs gaussians/centring, rows/faults, rows/memory.

cimport numpy as cnp
from libc.math cimport atan2, cos, exp, hypot, log, sin

import numpy as np


cdef inline void rotate(
    double* first, double* second, Py_ssize_t size, double cosine, double sine
) noexcept nogil:
    """Rotate two vectors of `size` values in their plane, in place."""
    cdef Py_ssize_t i
    for i in range(size):
        first[i], second[i] = (
            cosine * first[i] + sine * second[i], cosine * second[i] - sine * first[i]
        )


cdef void weigh_axes(
    const double* rotated, const double* weight, Py_ssize_t k, Py_ssize_t d, bint same_volume,
    double* costs,
) noexcept nogil:
    """Write costs[i, c] = w_c / a_c[i], with the weights scaled to add up to 1.

    a_c is the diagonal of T_c. With `same_volume`, it is rescaled so that its geometric mean is the
    weighted mean of those of all components.
    """
    cdef Py_ssize_t c, i
    cdef double log_volume, mean_volume = 0
    for c in range(k):
        log_volume = 0
        for i in range(d if same_volume else 0):
            log_volume += log(rotated[(i * d + i) * k + c]) / d
        mean_volume += weight[c] * exp(log_volume)
        for i in range(d):
            costs[i * k + c] = weight[c] * exp(log_volume) / rotated[(i * d + i) * k + c]
    for i in range(d * k):
        costs[i] /= mean_volume


cdef double rotate_pair(
    double* rotated, double* axes, const double* costs, Py_ssize_t k, Py_ssize_t d,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Rotate axes i and j to their best angle, and return how much the loss fell.

    At an angle θ, the loss is a constant plus along · cos 2θ + across · sin 2θ.
    """
    cdef double along = 0, across = 0, contrast
    cdef Py_ssize_t c, m
    for c in range(k):
        contrast = costs[i * k + c] - costs[j * k + c]
        along += contrast * (rotated[(i * d + i) * k + c] - rotated[(j * d + j) * k + c]) / 2
        across += contrast * rotated[(i * d + j) * k + c]
    if not 0 < abs(across) < INFINITE:
        return 0
    cdef double angle = atan2(-across, -along) / 2
    cdef double cosine = cos(angle), sine = sin(angle)
    rotate(axes + i * d, axes + j * d, d, cosine, sine)
    rotate(rotated + i * d * k, rotated + j * d * k, d * k, cosine, sine)
    for m in range(d):
        rotate(rotated + (m * d + i) * k, rotated + (m * d + j) * k, k, cosine, sine)
    return 2 * hypot(along, across) * sine * sine


def common_axes(covariances, weights, start, bint same_volume, int most_sweeps, double least_gain):
    """Return improved axes, as rows, and each covariance's variances along them, of shape (k, d).

    `covariances` has shape (k, d, d), and the rows of `start` are the first axes. It stops after
    `most_sweeps`, or once a sweep lowers the loss for a unit of weight by less than `least_gain`.
    """
    cdef Py_ssize_t i, j, k = len(weights), d = len(start)
    if covariances.shape != (k, d, d) or start.shape != (d, d):
        raise ValueError("The covariances, their weights and the axes differ in shape.")
    cdef cnp.ndarray axes = np.array(start, np.float64, order="C")
    cdef cnp.ndarray shares = as_doubles(weights)
    cdef cnp.ndarray along_axes = as_doubles((axes @ covariances @ axes.T).transpose(1, 2, 0))
    cdef const double* weight = weights_of(shares, k)
    cdef double* rotated = <double*>cnp.PyArray_DATA(along_axes)
    cdef Buffer costs = new_buffer(k * d)
    cdef Faults faults = Faults()
    cdef double gain = INFINITE
    with nogil:
        while most_sweeps > 0 and gain >= least_gain:
            weigh_axes(rotated, weight, k, d, same_volume, costs.data)
            gain = 0
            most_sweeps -= 1
            for i in range(d):
                if faults.stops_before(8 * i * d * k):
                    break
                for j in range(i):
                    gain += rotate_pair(
                        rotated, <double*>cnp.PyArray_DATA(axes), costs.data, k, d, i, j
                    )
    faults.check(0)
    return axes, along_axes.diagonal()
