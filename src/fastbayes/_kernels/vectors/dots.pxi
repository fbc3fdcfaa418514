# What dots.hpp offers.

from libc.stdint cimport int32_t

cdef extern from "vectors/dots.hpp" namespace "simd" nogil:
    enum:
        DOT_ROWS
        DOT_VECTORS
        ROW_ZERO
        PLAIN_CENTRE_LEVELS
    const char* FUSED_ROUTE
    const char* PLAIN_ROUTE

    cppclass Words:
        pass

    Words dot_pairs(Words, Words, Words)
    Words load_words(const void*)
    Words load_words_once(const void*)
    Words splat_codes(const void*)
    Words dot_codes(Words sums, Words row, Words centre, bint fused)
    Vec as_reals(Words)
    int32_t sum_words(Words)

dot_routes = PLAIN_ROUTE.decode("ascii"), FUSED_ROUTE.decode("ascii")
