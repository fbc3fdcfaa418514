# Read an array of any dtype and strides in place, as reals, and record its faults on the way.
#
# This is the lowest layer of the reader that rows/matrix.pyx completes. Its methods are inline or
# final, so that Cython calls them directly.
#
# Needs rows/copying, rows/faults, rows/memory.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

import numpy as np


cdef bint is_readable(cnp.ndarray array) noexcept:
    """Return whether the array's alignment and byte order let it be read in place.

    Dense rows of the usual types may start at any byte, as they do after a network transfer.
    """
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    return cnp.PyArray_ISBEHAVED_RO(array) or (
        cnp.PyArray_NDIM(array) == 2
        and cnp.PyArray_ISNOTSWAPPED(array)
        and (size == 8 or cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32)
        and cnp.PyArray_STRIDE(array, 0) % size == cnp.PyArray_STRIDE(array, 1) % size == 0
    )


cdef Storage storage_of(cnp.ndarray array) noexcept:
    """Return the type in which the array will be read, or CONVERTED if it needs a copy."""
    cdef int item_type = cnp.PyArray_TYPE(array)
    if not is_readable(array):
        return CONVERTED
    if item_type == cnp.NPY_FLOAT32:
        return FLOAT32
    if item_type == cnp.NPY_FLOAT64:
        return FLOAT64
    if item_type == cnp.NPY_FLOAT16:
        return FLOAT16
    if item_type == cnp.NPY_INT8:
        return INT8
    if item_type == cnp.NPY_UINT8 or item_type == cnp.NPY_BOOL:
        return UINT8
    if cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(array) == 8 else INT32
    return CONVERTED


cdef class StoredValues(Faults):
    """Copies values from a dense matrix, or from the `data` array of a sparse one."""

    cdef cnp.ndarray array
    cdef Storage storage
    cdef bint may_be_negative  # whether any value that was read so far had a minus sign
    cdef Py_ssize_t n_rows, n_columns
    cdef Py_ssize_t row_stride, column_stride  # in items. In a 1-D array the two are equal.

    @cython.final
    cdef int hold(self, cnp.ndarray array, int ndim) except -1:
        """Keep a reference to the array, or to a float64 copy if it cannot be read in place."""
        if array is None or cnp.PyArray_NDIM(array) != ndim:
            raise ValueError(f"Expected an array with {ndim} dimensions.")
        self.array = array if storage_of(array) != CONVERTED else array.astype(np.float64)
        self.storage = storage_of(self.array)
        cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(self.array)
        self.row_stride = cnp.PyArray_STRIDE(self.array, 0) // item_size
        self.column_stride = cnp.PyArray_STRIDE(self.array, ndim - 1) // item_size
        return 0

    @cython.final
    cdef bint copy(
        self, Py_ssize_t start, Rectangle shape, real* target, Py_ssize_t stride
    ) noexcept nogil:
        """Copy the rectangle that begins at item `start`, and return whether all is finite.

        Its lines are written `stride` apart. NaN and infinity are recorded as faults.
        """
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Vec probe
        if self.storage == FLOAT32:
            probe = copy_rectangle(<const float*>items + start, shape, target, stride)
        elif self.storage == FLOAT64:
            probe = copy_rectangle(<const double*>items + start, shape, target, stride)
        elif self.storage == FLOAT16:
            probe = copy_rectangle(<const half*>items + start, shape, target, stride)
        elif self.storage == INT8:
            probe = copy_rectangle(<const int8_t*>items + start, shape, target, stride)
        elif self.storage == INT64:
            probe = copy_rectangle(<const int64_t*>items + start, shape, target, stride)
        elif self.storage == INT32:
            probe = copy_rectangle(<const int32_t*>items + start, shape, target, stride)
        else:
            probe = copy_rectangle(<const uint8_t*>items + start, shape, target, stride)
            self.clip_booleans(shape, target, stride)
        if self.is_finite(probe):
            return True
        self.note_missing(shape, target, stride)
        return False

    cdef inline bint is_finite(self, Vec probe) noexcept nogil:
        """Return whether a copy's probe shows only finite values, and record any minus sign."""
        self.may_be_negative |= any_sign(probe)
        return not any_lane(is_nan(probe))

    cdef inline void copy_line(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t step, Py_ssize_t ahead, real* target
    ) noexcept nogil:
        """Copy `count` items that are `step` apart, and prefetch those `ahead` items on.

        Adjacent floats bypass `copy`, whose dispatch would cost more than a short line does.
        """
        cdef const void* items = cnp.PyArray_DATA(self.array)
        cdef Rectangle shape = Rectangle(1, count, 0, step, ahead)
        cdef bint is_done = False
        if step == 1 and self.storage == FLOAT64:
            is_done = self.is_finite(copy_lines(<const double*>items + start, shape, target, 0))
        elif step == 1 and self.storage == FLOAT32:
            is_done = self.is_finite(copy_lines(<const float*>items + start, shape, target, 0))
        if not is_done:
            self.copy(start, shape, target, 0)

    @cython.final
    cdef void clip_booleans(self, Rectangle shape, real* lines, Py_ssize_t stride) noexcept nogil:
        """Clip copied booleans to 1. Any byte but 0 is true, and Pillow's is 255."""
        cdef Py_ssize_t line, item
        for line in range(shape.n_lines if cnp.PyArray_TYPE(self.array) == cnp.NPY_BOOL else 0):
            for item in strided(line * stride, line * stride + shape.n_items, LANES):
                store(lines + item, minimum(load(lines + item), splat(1)))

    @cython.final
    cdef void note_missing(
        self, Rectangle shape, const real* lines, Py_ssize_t stride
    ) noexcept nogil:
        """Record UNBOUNDED if the copied lines hold an infinity, and otherwise MISSING."""
        cdef Vec values, largest = splat(0)
        cdef Py_ssize_t line, item
        for line in range(shape.n_lines):
            for item in strided(0, shape.n_items, LANES):
                values = load(lines + line * stride + item)
                largest = maximum(maximum(values, splat(0) - values), largest)
        # `maximum` passes over NaN in its first argument, so only an infinity can show here.
        self.faults |= UNBOUNDED if any_lane(is_nan(largest * splat(0))) else MISSING
