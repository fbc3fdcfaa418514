# What simd.hpp offers. `real` is float or double, as the build chooses.

from libc.stdint cimport uint64_t

cdef extern from "vectors/simd.hpp" namespace "simd" nogil:
    """
    // Helpers take their loop counts as arguments. Only once inlined are those constants,
    // so that the loops unroll and the sums stay in registers.
    #undef CYTHON_INLINE
    #define CYTHON_INLINE SIMD_INLINE
    #define at_compile_time(holds) static_assert(holds, #holds)
    """
    void at_compile_time "at_compile_time"(bint holds)

    ctypedef double real

    enum:
        LANES
        UNROLL
        ROWS
        GROUP
        SHORT_TABLE
    const bint IS_FLOAT32
    const real EPSILON
    const real INFINITE
    const real ROUNDER

    cppclass Mask:
        pass

    cppclass Vec:
        Vec operator+(Vec)
        Vec operator-(Vec)
        Vec operator*(Vec)
        Vec operator/(Vec)

    cppclass half:
        pass

    # These take any stored type. Named as templates, they would miss the overloads for `half`.
    real load_one(...)
    Vec load(...)
    Vec load_first(...)

    T item_at[T](const T*)
    Vec load_once(const real*)
    Vec splat(real)
    void store[T](T*, Vec)
    void store_rounded[T](T*, Vec)
    void add_to(double*, Vec)

    Vec mul_add(Vec, Vec, Vec)
    Vec mul_sub(Vec, Vec, Vec)
    Vec either_bits(Vec, Vec)
    Vec minimum(Vec, Vec)
    Vec maximum(Vec, Vec)
    Vec square_root(Vec)
    Vec exponential(Vec)
    Vec logarithm(Vec)
    real sum_lanes(Vec)
    Vec sum_each(Vec*)
    real least_lane(Vec)
    void transpose(Vec*)
    Vec look_up(const real*, Vec)

    Mask less(Vec, Vec)
    Mask differs(Vec, Vec)
    Mask is_nan(Vec)
    Vec select "simd::select"(Mask, Vec, Vec)
    bint any_lane "simd::any"(Mask)
    bint any_sign(Vec)
    uint64_t lane_bits(Mask)

cdef extern from "vectors/bits.hpp" nogil:
    void prefetch(const void*)
    int lowest_bit(uint64_t)

cdef extern from "vectors/strided.hpp" nogil:
    cppclass Strided:
        cppclass iterator:
            Py_ssize_t operator*()
            iterator operator++()
            bint operator!=(iterator)
        iterator begin()
        iterator end()

    Strided strided(Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step)
