# Allocate aligned scratch memory, and get checked pointers into NumPy arrays.
#
# Kernels run without bounds checks. So each array from Python passes through `items_of` or one of
# its wrappers, which check its type, size and layout before they return a pointer.

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int32_t
from libc.string cimport memset

import numpy as np

cnp.import_array()

cdef enum:
    CACHE_LINE = 64  # bytes in a cache line of x86-64 and of most other processors

at_compile_time(LANES * sizeof(real) <= CACHE_LINE)  # a buffer's spare line holds a vector
at_compile_time(64 % ROWS == 0)  # blocks hold whole tiles, and a word has a bit for each row

cdef enum Storage:
    # The stored type of an array. CONVERTED is any that must first be copied to float64.
    CONVERTED, FLOAT64, INT64, INT32
    FLOAT32, FLOAT16, INT8, UINT8  # float32 holds these exactly. They must stay last.

# `real`, as a Storage and as a NumPy type number.
cdef Storage NATIVE = FLOAT32 if IS_FLOAT32 else FLOAT64
cdef int REAL_TYPE = cnp.NPY_FLOAT32 if IS_FLOAT32 else cnp.NPY_FLOAT64

# Python reads these to learn how this module was compiled.
dtype = np.dtype(np.float32 if IS_FLOAT32 else np.float64)
lanes = LANES
tile_rows = ROWS


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return (size + multiple - 1) // multiple * multiple


cdef inline void clear(real* values, Py_ssize_t size) noexcept nogil:
    memset(values, 0, size * sizeof(real))


@cython.final
@cython.no_gc
cdef class Buffer:
    """Owns an array of reals that starts on a cache line and has a spare vector at its end."""

    cdef void* allocation
    cdef object owner  # the array that has the memory, if there is no allocation
    cdef real* data

    def __dealloc__(self):
        PyMem_RawFree(self.allocation)


cdef Buffer new_buffer(Py_ssize_t size):
    """Return a buffer of `size` uninitialised reals."""
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.allocation = PyMem_RawMalloc(size * sizeof(real) + 2 * CACHE_LINE)
    if buffer.allocation == NULL:
        raise MemoryError(f"Cannot allocate {size * sizeof(real)} bytes.")
    buffer.data = <real*>((<size_t>buffer.allocation + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
    return buffer


cdef Buffer new_zeros(Py_ssize_t size):
    """Return a buffer of `size` zeros.

    The memory comes from NumPy, which asks for huge pages and zeroes each at its first use.
    """
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.owner = np.zeros(size + 2 * CACHE_LINE // sizeof(real), dtype)
    buffer.data = <real*>round_up(<Py_ssize_t>cnp.PyArray_DATA(buffer.owner), CACHE_LINE)
    return buffer


cdef Buffer new_table(values, tuple shape):
    """Return a C-ordered copy of `values` as reals, after checking their shape.

    The spare vector after the copy is zero.
    """
    cdef cnp.ndarray given = cnp.PyArray_FROM_O(values)
    if (<object>given).shape != shape:
        raise ValueError(f"Expected parameters of shape {shape}, got {np.shape(given)}.")
    cdef Py_ssize_t size = cnp.PyArray_SIZE(given)
    cdef Buffer table = new_buffer(size)
    cnp.PyArray_CopyInto(
        cnp.PyArray_SimpleNewFromData(given.ndim, given.shape, REAL_TYPE, table.data), given
    )
    clear(table.data + size, LANES)
    return table


cdef inline bint is_int32(cnp.ndarray array) noexcept nogil:
    """Return whether the array holds signed 32-bit integers.

    On Windows two of NumPy's type numbers mean that, one for int and one for long.
    """
    return cnp.PyArray_ITEMSIZE(array) == 4 and cnp.PyTypeNum_ISSIGNED(cnp.PyArray_TYPE(array))


cdef void* items_of(cnp.ndarray array, int item_type, Py_ssize_t size) except? NULL:
    """Return a pointer to a C-contiguous array of the given type and size, or NULL for None.

    Raises ValueError for any other array.
    """
    if array is None:
        return NULL
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), item_type)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) == size
    ):
        expected = cnp.PyArray_DescrFromType(item_type)
        raise ValueError(f"Expected a contiguous array of {size} {expected} values.")
    return cnp.PyArray_DATA(array)


cdef void* writable_items(cnp.ndarray array, int item_type, Py_ssize_t size) except NULL:
    """Return a pointer as `items_of` does, to an array that must exist and be writable."""
    if array is None or not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("An output array is missing, or read-only.")
    return items_of(array, item_type, size)


cdef double* table_of(cnp.ndarray table, Py_ssize_t size) except NULL:
    """Return a pointer to a writable float64 array of `size` values."""
    return <double*>writable_items(table, cnp.NPY_FLOAT64, size)


cdef const double* weights_of(cnp.ndarray weights, Py_ssize_t n_rows) except? NULL:
    """Return a read-only pointer to any `n_rows` float64 values, or NULL for None."""
    return <const double*>items_of(weights, cnp.NPY_FLOAT64, n_rows)


cdef const int32_t* labels_of(
    cnp.ndarray labels, Py_ssize_t n_rows, Py_ssize_t n_labels
) except? NULL:
    """Return a pointer to `n_rows` int32 values in [0, n_labels), or NULL for None."""
    cdef const int32_t* codes = <const int32_t*>items_of(labels, cnp.NPY_INT32, n_rows)
    cdef int32_t lowest = 0, highest = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(n_rows if codes else 0):
            lowest = min(lowest, codes[i])
            highest = max(highest, codes[i])
    if lowest < 0 or highest >= n_labels:
        raise ValueError(f"A label is outside the range 0 to {n_labels - 1}.")
    return codes
