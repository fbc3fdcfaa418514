# Turn numbers into bins, and a table's category codes into the bins of a scorecard's axes.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef extern from "vectors/bits.hpp" nogil:
    void prefetch(const void*)

ctypedef fused code:
    uint8_t
    int32_t

ctypedef fused place:
    uint8_t
    int32_t

cdef enum:
    ABREAST = 8  # searches that are in flight together
    AHEAD = 48  # values, by which the fetch from memory runs ahead of the search
    BRIEF = 2000  # values, which are not worth taking the GIL back for


cdef inline bint search_edges(
    const double* values, Py_ssize_t stride, int n, const double* padded, Py_ssize_t size,
    int missing, code* out,
) noexcept nogil:
    """Bin n values by binary searches that run in step and without branches.

    The edges are padded with infinity to a power of 2. Returns False if a value is infinite.
    """
    cdef Py_ssize_t found[ABREAST]
    cdef double x[ABREAST]
    cdef Py_ssize_t step = size >> 1
    cdef bint finite = True
    cdef int i
    for i in range(n):
        prefetch(values + (i + AHEAD) * stride)
        x[i], found[i] = values[i * stride], 0
        finite &= fabs(x[i]) != INFINITY
    while step:
        for i in range(n):
            found[i] += step & -<Py_ssize_t>(padded[found[i] + step - 1] < x[i])
        step >>= 1
    for i in range(n):
        out[i] = <code>found[i] if x[i] == x[i] else <code>missing
    return finite


def bin_numbers(const double[:] values not None, edges, int missing, code[::1] out not None):
    """Write the number of edges below each value into `out`, or the code `missing` for NaN.

    Returns False if any value is infinite.
    """
    if len(out) != len(values):
        raise ValueError("Expected an item for each value.")
    cdef Py_ssize_t i, n = len(values), size = 1 << len(edges).bit_length()
    cdef double[::1] padded = np.append(edges, np.full(size - len(edges), INFINITY))
    cdef Py_ssize_t stride = values.strides[0] // <Py_ssize_t>sizeof(double)
    cdef Py_ssize_t whole = n // ABREAST * ABREAST
    cdef bint finite = True
    with nogil:
        for i in range(n // ABREAST):
            finite &= search_edges(
                &values[i * ABREAST], stride, ABREAST, &padded[0], size, missing, &out[i * ABREAST]
            )
        for i in range(whole, n):
            finite &= search_edges(&values[i], stride, 1, &padded[0], size, missing, &out[i])
    return finite


cdef struct Codes:
    const char* data
    Py_ssize_t row_stride, column_stride, n_columns
    bint is_wide


cdef struct Lookup:
    Py_ssize_t matrix, column, start, last


cdef void look_up(
    const code* codes, Py_ssize_t stride, Py_ssize_t n, const int32_t* table, size_t last,
    place* out,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = table[min(<size_t>codes[i * stride], last)]


@cython.final
cdef class Placer:
    """Maps category codes to bins, with one lookup table for each column of the result.

    `sources[j]` is the matrix and the column whose codes `tables[j]` maps. A code that is out of
    range counts as the last.
    """

    cdef vector[Lookup] lookups
    cdef vector[int32_t] table
    cdef bint is_wide

    def __init__(self, sources, tables):
        cdef const int32_t[::1] own
        for (matrix, column), values in zip(sources, tables, strict=True):
            own = np.ascontiguousarray(values, np.int32)
            if min(matrix, column, len(own) - 1) < 0:
                raise ValueError("A column is out of range, or its table is empty.")
            self.lookups.push_back(Lookup(matrix, column, self.table.size(), len(own) - 1))
            self.table.insert(self.table.end(), &own[0], &own[0] + len(own))
            self.is_wide |= np.max(own) > 255

    def __call__(self, tuple matrices not None, Py_ssize_t n_rows):
        cdef vector[Codes] inputs
        cdef cnp.ndarray matrix
        cdef Lookup lookup
        for matrix in matrices:
            inputs.push_back(codes_of(matrix, n_rows))
        for lookup in self.lookups:
            if lookup.matrix >= len(matrices) or lookup.column >= inputs[lookup.matrix].n_columns:
                raise ValueError("A column is out of range.")
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = n_rows, self.lookups.size()
        matrix = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT32 if self.is_wide else cnp.NPY_UINT8, True)
        cdef void* out = cnp.PyArray_DATA(matrix)
        if shape[0] * shape[1] < BRIEF:
            self.fill(inputs.data(), n_rows, out)
        else:
            with nogil:
                self.fill(inputs.data(), n_rows, out)
        return matrix

    cdef void fill(self, const Codes* inputs, Py_ssize_t n, void* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(<Py_ssize_t>self.lookups.size()):
            if self.is_wide:
                place_column(self, inputs, self.lookups[j], n, <int32_t*>out + j * n)
            else:
                place_column(self, inputs, self.lookups[j], n, <uint8_t*>out + j * n)


cdef void place_column(
    Placer placer, const Codes* inputs, Lookup lookup, Py_ssize_t n, place* out
) noexcept nogil:
    cdef Codes codes = inputs[lookup.matrix]
    cdef const char* column = codes.data + lookup.column * codes.column_stride
    cdef const int32_t* table = placer.table.data() + lookup.start
    if codes.is_wide:
        look_up(<const int32_t*>column, codes.row_stride // 4, n, table, lookup.last, out)
    else:
        look_up(<const uint8_t*>column, codes.row_stride, n, table, lookup.last, out)


cdef Codes codes_of(cnp.ndarray matrix, Py_ssize_t n_rows) except *:
    if matrix is None or matrix.ndim != 2 or matrix.shape[0] != n_rows:
        raise ValueError(f"Expected a matrix of {n_rows} rows.")
    cdef bint is_wide = cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(matrix), cnp.NPY_INT32)
    is_narrow = cnp.PyArray_TYPE(matrix) == cnp.NPY_UINT8
    if not ((is_wide or is_narrow) and cnp.PyArray_ISBEHAVED_RO(matrix)):
        raise ValueError("Expected codes of type uint8 or int32.")
    cdef const char* data = <const char*>cnp.PyArray_DATA(matrix)
    return Codes(data, matrix.strides[0], matrix.strides[1], matrix.shape[1], is_wide)
