// Vec: as many `real` lanes as the instruction set has, and the primitives on it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "bits.hpp"

#ifdef _MSC_VER
#define SIMD_INLINE __forceinline
#else
#define SIMD_INLINE inline __attribute__((always_inline))
#endif

namespace simd {

constexpr bool IS_FLOAT32 = FASTBAYES_BITS == 32;
using real = std::conditional_t<IS_FLOAT32, float, double>;
using word = std::conditional_t<IS_FLOAT32, std::uint32_t, std::uint64_t>;

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64, REGISTERS = 32;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32, REGISTERS = 16;
#elif defined(__aarch64__)
constexpr int VECTOR_BYTES = 16, REGISTERS = 32;
#else
constexpr int VECTOR_BYTES = 16, REGISTERS = 16;
#endif

constexpr int LANES = VECTOR_BYTES / sizeof(real);
constexpr int UNROLL = 4;                      // vectors across a tile
constexpr int ROWS = UNROLL * LANES;           // rows in a tile
constexpr int GROUP = REGISTERS / 2 / UNROLL;  // components whose sums fill half the registers
constexpr real EPSILON = std::numeric_limits<real>::epsilon();
constexpr real INFINITE = std::numeric_limits<real>::infinity();

template <class To, class From>
SIMD_INLINE To reinterpret(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// Users' values may be unaligned, so they are read as bytes, here and in `load`.
template <class T>
SIMD_INLINE T item_at(const T* from) {
    T item;
    std::memcpy(&item, static_cast<const void*>(from), sizeof item);
    return item;
}

// NumPy's float16: a sign, 5 bits of exponent and 10 of mantissa.
struct half {
    std::uint16_t bits;
};

template <class T>
SIMD_INLINE real as_real(T value) { return real(value); }

SIMD_INLINE real as_real(half value) {
#if defined(__aarch64__)
    return reinterpret<__fp16>(value);
#else
    const std::uint32_t size = value.bits & 0x7fff, rebias = size < 0x7c00 ? 112 : 224;
    const float normal = reinterpret<float>((size << 13) + (rebias << 23));
    const float magnitude = size < 0x400 ? float(size) * 0x1p-24f : normal;
    return value.bits & 0x8000 ? -magnitude : magnitude;
#endif
}

}  // namespace simd

#if defined(_MSC_VER) || defined(FASTBAYES_PORTABLE_VECTORS)
#include "lanes_portable.hpp"
#else
#include "lanes_native.hpp"
#endif

namespace simd {

SIMD_INLINE Vec splat(real value) { return broadcast(value); }

template <class T>
SIMD_INLINE real load_one(const T* from) { return as_real(item_at(from)); }

template <class T>
SIMD_INLINE Vec load(const T* from) {
    Lanes<T> lanes;
    std::memcpy(&lanes, static_cast<const void*>(from), sizeof lanes);
    return convert<real, T>(lanes);
}

template <class Vector>
SIMD_INLINE Vector in_register(Vector value) {
#ifdef X86
    asm("" : "+v"(value));
#endif
    return value;
}

// For a value with a few uses. GCC would load it again for each, and loads would bind.
SIMD_INLINE Vec load_once(const real* from) { return in_register(load(from)); }

// The first `count` lanes, then zeros. Memory past them is not touched.
template <class T>
SIMD_INLINE Vec load_first(const T* from, int count) {
    return convert<real, T>(first_lanes(from, count));
}

SIMD_INLINE Vec load(const half* from) {
    Lanes<std::uint16_t> bits;
    std::memcpy(&bits, from, sizeof bits);
    return from_halves(bits);
}

SIMD_INLINE Vec load_first(const half* from, int count) {
    return from_halves(first_lanes(&from->bits, count));
}

template <class T>
SIMD_INLINE void store(T* to, Vec value) {
    Lanes<T> lanes = convert<T, real>(value);
    std::memcpy(to, &lanes, sizeof lanes);
}

// Adds to float64 totals, whatever `real` is.
SIMD_INLINE void add_to(double* totals, Vec value) {
    Lanes<double> sums;
    std::memcpy(&sums, totals, sizeof sums);
    sums = sums + convert<double, real>(value);
    std::memcpy(totals, &sums, sizeof sums);
}

SIMD_INLINE Mask less(Vec a, Vec b) { return a < b; }
SIMD_INLINE Mask differs(Vec a, Vec b) { return a != b; }
SIMD_INLINE Mask is_nan(Vec a) { return a != a; }
SIMD_INLINE bool any(Mask mask) { return lane_bits(mask) != 0; }

SIMD_INLINE Vec either_bits(Vec a, Vec b) {
    return reinterpret<Vec>(reinterpret<Lanes<word>>(a) | reinterpret<Lanes<word>>(b));
}

template <int STEP = LANES / 2>
SIMD_INLINE real sum_lanes(Vec value) {
    Vec other = value;
    exchange<STEP>(value, other);
    if constexpr (STEP == 1) return (value + other)[0];
    else return sum_lanes<STEP / 2>(value + other);
}

// Lane i gets sum_lanes(square[i]), to the bit. The LANES vectors are used up.
template <int STEP = LANES / 2>
SIMD_INLINE Vec sum_each(Vec* square) {
    for (int i = 0; i < STEP; i++) {
        exchange<STEP>(square[i], square[i + STEP]);
        square[i] = square[i] + square[i + STEP];
    }
    if constexpr (STEP == 1) return square[0];
    else return sum_each<STEP / 2>(square);
}

template <int STEP = LANES / 2>
SIMD_INLINE real least_lane(Vec value) {
    Vec other = value;
    exchange<STEP>(value, other);
    if constexpr (STEP == 1) return minimum(value, other)[0];
    else return least_lane<STEP / 2>(minimum(value, other));
}

template <int STEP, std::size_t... PAIR>
SIMD_INLINE void exchange_pairs(Vec* square, std::index_sequence<PAIR...>) {
    (exchange<STEP>(square[PAIR + PAIR / STEP * STEP], square[PAIR + PAIR / STEP * STEP + STEP]),
     ...);
}

// Transposes LANES vectors in place: swap the off-diagonal halves, then quarters, and so on.
template <int STEP = LANES / 2>
SIMD_INLINE void transpose(Vec* square) {
    exchange_pairs<STEP>(square, std::make_index_sequence<LANES / 2>());
    if constexpr (STEP > 1) transpose<STEP / 2>(square);
}

constexpr int MANTISSA_BITS = std::numeric_limits<real>::digits - 1;
constexpr int EXPONENT_BIAS = std::numeric_limits<real>::max_exponent - 1;
// Adding this rounds a small number to an integer, and leaves that in the lowest bits.
constexpr real ROUNDER = real(3) * real(word(1) << (MANTISSA_BITS - 1));

// Stores the integers that adding ROUNDER has left in the lowest bits.
template <class T>
SIMD_INLINE void store_rounded(T* to, Vec rounded) {
    Lanes<T> lanes = convert<T, word>(reinterpret<Lanes<word>>(rounded));
    std::memcpy(to, &lanes, sizeof lanes);
}

// The entries of a table that such integers name, modulo SHORT_TABLE. That many are read.
// It is 1 where no instruction does this.
#if defined(X86) && defined(__AVX512F__)
constexpr int SHORT_TABLE = 2 * LANES;
SIMD_INLINE Vec look_up(const real* table, Vec rounded) {
    return X86(permutex2var)(load(table), (__m512i)rounded, load(table + LANES));
}
#else
constexpr int SHORT_TABLE = 1;
SIMD_INLINE Vec look_up(const real* table, Vec) { return splat(*table); }
#endif

constexpr double LN2 = 0.693147180559945309417;
// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
constexpr real LN2_HIGH = 0.693359375, LN2_LOW = real(-2.12194440054690582768e-4);

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

template <int TERM, int LAST>
SIMD_INLINE Vec exp_series(Vec r) {
    constexpr real coefficient = real(1 / factorial(TERM));
    if constexpr (TERM == LAST) return splat(coefficient);
    else return mul_add(exp_series<TERM + 1, LAST>(r), r, splat(coefficient));
}

// For x <= 0. Exactly 0 below a cut-off that keeps denormals out of later products.
// e^x = 2^n e^r, with n = round(x / ln 2) and |r| <= ln 2 / 2.
SIMD_INLINE Vec exponential(Vec x) {
    const Vec cutoff = splat(IS_FLOAT32 ? -80 : -700);
    Mask vanishes = x < cutoff;
    x = maximum(x, cutoff);
    Vec rounded = mul_add(x, splat(real(1 / LN2)), splat(ROUNDER + EXPONENT_BIAS));
    Vec n = rounded - splat(ROUNDER + EXPONENT_BIAS);
    Vec r = mul_sub(n, splat(LN2_LOW), mul_sub(n, splat(LN2_HIGH), x));
    Vec power = reinterpret<Vec>(reinterpret<Lanes<word>>(rounded) << MANTISSA_BITS);
    return select(vanishes, splat(0), exp_series<0, IS_FLOAT32 ? 7 : 12>(r) * power);
}

template <int TERM, int LAST>
SIMD_INLINE Vec atanh_series(Vec square) {
    constexpr real coefficient = real(2.0 / (2 * TERM + 1));
    if constexpr (TERM == LAST) return splat(coefficient);
    else return mul_add(atanh_series<TERM + 1, LAST>(square), square, splat(coefficient));
}

// For positive, finite, normal x.
// ln x = n ln 2 + 2 atanh((m - 1) / (m + 1)), with x = 2^n m and m in [1/sqrt 2, sqrt 2).
SIMD_INLINE Vec logarithm(Vec x) {
    using Words = Lanes<word>;
    const Words one = reinterpret<Words>(splat(1));
    const Words lowest = reinterpret<Words>(splat(real(0.70710678118654752)));
    Words biased = (reinterpret<Words>(x) + one - lowest) >> MANTISSA_BITS;
    Vec m = reinterpret<Vec>(reinterpret<Words>(x) + one - (biased << MANTISSA_BITS));
    Vec n = reinterpret<Vec>(reinterpret<Words>(splat(ROUNDER)) + biased) -
            splat(ROUNDER + EXPONENT_BIAS);
    Vec s = (m - splat(1)) / (m + splat(1));
    return mul_add(n, splat(real(LN2)), s * atanh_series<0, IS_FLOAT32 ? 4 : 10>(s * s));
}

}  // namespace simd
