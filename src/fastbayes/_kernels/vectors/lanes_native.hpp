// Lanes on the vector extensions of GCC and Clang. Included by simd.hpp.
#pragma once

#ifdef __x86_64__
#pragma GCC diagnostic push  // GCC 12 warns about its own AVX-512 header
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#if FASTBAYES_BITS == 32
#define X86_TYPED(name) name##_ps
#else
#define X86_TYPED(name) name##_pd
#endif
#if defined(__AVX512F__)
#define X86(name) X86_TYPED(_mm512_##name)
#elif defined(__AVX2__)
#define X86(name) X86_TYPED(_mm256_##name)
#else
#define X86(name) X86_TYPED(_mm_##name)
#endif
#endif

namespace simd {

template <class T>
struct LanesOf {
    typedef T type __attribute__((vector_size(LANES * sizeof(T))));
};
template <class T>
using Lanes = typename LanesOf<T>::type;
using Vec = Lanes<real>;
using Mask = decltype(Vec() < Vec());

SIMD_INLINE Vec broadcast(real value) { return value - Vec{}; }
SIMD_INLINE Vec select(Mask mask, Vec yes, Vec no) { return mask ? yes : no; }

#ifdef __AVX2__
// x86 widens LANES small values to 32 bits each, from the start of a register.
template <class T>
SIMD_INLINE auto in_register(Lanes<T> lanes) {
    if constexpr (sizeof lanes == 4) return _mm_cvtsi32_si128(reinterpret<int>(lanes));
    else if constexpr (sizeof lanes == 8) return _mm_cvtsi64_si128(reinterpret<long long>(lanes));
    else if constexpr (sizeof lanes == 16) return (__m128i)lanes;
    else return (__m256i)lanes;
}
#if defined(__AVX512F__) && FASTBAYES_BITS == 32
#define X86_WIDEN(name) _mm512_##name
#elif defined(__AVX512F__) || FASTBAYES_BITS == 32
#define X86_WIDEN(name) _mm256_##name
#else
#define X86_WIDEN(name) _mm_##name
#endif
#endif

template <class T>
SIMD_INLINE Lanes<std::int32_t> widen(Lanes<T> lanes) {
    using Wide = Lanes<std::int32_t>;
#ifdef X86_WIDEN
    if constexpr (sizeof(T) == 2) return (Wide)X86_WIDEN(cvtepu16_epi32)(in_register<T>(lanes));
    else if constexpr (T(-1) < 0) return (Wide)X86_WIDEN(cvtepi8_epi32)(in_register<T>(lanes));
    else return (Wide)X86_WIDEN(cvtepu8_epi32)(in_register<T>(lanes));
#else
    return __builtin_convertvector(lanes, Wide);
#endif
}

#if defined(X86) && FASTBAYES_BITS == 64
// GCC would convert the first two in halves, and the last one lane at a time.
#ifdef __AVX2__
SIMD_INLINE Vec to_double(Lanes<float> lanes) { return X86(cvtps)(lanes); }
SIMD_INLINE Vec to_double(Lanes<std::int32_t> lanes) {
    return X86(cvtepi32)(in_register<std::int32_t>(lanes));
}
#endif
#ifndef __AVX512F__
SIMD_INLINE Vec to_double(Lanes<std::int64_t> lanes) {
    // Each half of an integer becomes the mantissa under a power of two, which is then taken off.
    const auto bits = (Lanes<word>)lanes;
    const Vec high = (Vec)((bits >> 32) ^ 0x4530000080000000);
    const Vec low = (Vec)((bits & 0xffffffff) | 0x4330000000000000);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}
#endif
#endif

template <class Others>
SIMD_INLINE Lanes<double> to_double(Others lanes) {
    return __builtin_convertvector(lanes, Lanes<double>);
}

// Between sizes that are far apart, compilers would convert one lane at a time.
template <class To, class From>
SIMD_INLINE Lanes<To> convert(Lanes<From> lanes) {
    if constexpr (sizeof(From) <= 2) return convert<To, std::int32_t>(widen<From>(lanes));
    else if constexpr (std::is_same_v<To, double>) return to_double(lanes);
#if defined(__AVX512F__) && FASTBAYES_BITS == 32
    else if constexpr (sizeof(To) == 1) return (Lanes<To>)_mm512_cvtepi32_epi8((__m512i)lanes);
#endif
    else if constexpr (sizeof(To) == 1)
        return __builtin_convertvector(convert<std::uint16_t, From>(lanes), Lanes<To>);
    else return __builtin_convertvector(lanes, Lanes<To>);
}

SIMD_INLINE Vec from_halves(Lanes<std::uint16_t> bits) {
#ifdef X86_WIDEN
    return convert<real, float>(X86_WIDEN(cvtph_ps)(in_register<std::uint16_t>(bits)));
#else
    Vec values{};
    for (int i = 0; i < LANES; i++) values[i] = as_real(half{bits[i]});
    return values;
#endif
}

template <class T>
SIMD_INLINE Lanes<T> first_lanes(const T* from, int count) {
    [[maybe_unused]] constexpr int bytes = LANES * sizeof(T);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) < 4) {
        const std::uint64_t mask = (std::uint64_t(1) << count * sizeof(T)) - 1;
        return reinterpret<Lanes<T>>(_mm256_maskz_loadu_epi8(mask, from));
    }
    [[maybe_unused]] const std::uint64_t mask = (std::uint64_t(1) << count * sizeof(T) / 4) - 1;
    if constexpr (bytes == 64) return (Lanes<T>)_mm512_maskz_loadu_epi32(mask, from);
    if constexpr (bytes == 32) return (Lanes<T>)_mm256_maskz_loadu_epi32(mask, from);
#elif defined(__AVX2__)
    [[maybe_unused]] const __m256i mask = _mm256_cmpgt_epi32(
        _mm256_set1_epi32(count * sizeof(T) / 4), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    if constexpr (bytes == 32) return (Lanes<T>)_mm256_maskload_epi32((const int*)from, mask);
    if constexpr (bytes == 16 && sizeof(T) == 4)
        return (Lanes<T>)_mm_maskload_epi32((const int*)from, _mm256_castsi256_si128(mask));
#endif
    Lanes<T> lanes{};
    for (int i = 0; i < LANES; i++) lanes[i] = i < count ? item_at(from + i) : T(0);
    return lanes;
}

// mul_add is a b + c, and mul_sub is c - a b.
#if defined(__FMA__) && defined(__AVX2__)
SIMD_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return X86(fmadd)(a, b, c); }
SIMD_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return X86(fnmadd)(a, b, c); }
#elif defined(__aarch64__)
SIMD_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
    for (int i = 0; i < LANES; i++) c[i] = std::fma(a[i], b[i], c[i]);
    return c;
}
SIMD_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return mul_add(-a, b, c); }
#else
SIMD_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
SIMD_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return c - a * b; }
#endif

// Where either argument is NaN, minimum and maximum give the second.
#ifdef X86
SIMD_INLINE Vec minimum(Vec a, Vec b) { return X86(min)(a, b); }
SIMD_INLINE Vec maximum(Vec a, Vec b) { return X86(max)(a, b); }
SIMD_INLINE Vec square_root(Vec a) { return X86(sqrt)(a); }
#else
SIMD_INLINE Vec minimum(Vec a, Vec b) { return a < b ? a : b; }
SIMD_INLINE Vec maximum(Vec a, Vec b) { return a > b ? a : b; }
SIMD_INLINE Vec square_root(Vec a) {
    for (int i = 0; i < LANES; i++) a[i] = std::sqrt(a[i]);
    return a;
}
#endif

// Bit i is lane i.
SIMD_INLINE std::uint64_t lane_bits(Mask mask) {
#if defined(__AVX512F__)
    return IS_FLOAT32 ? _mm512_movepi32_mask((__m512i)mask) : _mm512_movepi64_mask((__m512i)mask);
#elif defined(X86)
    return X86(movemask)((Vec)mask);
#else
    std::uint64_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= std::uint64_t(mask[i] & 1) << i;
    return bits;
#endif
}

// Of -0 and NaN too. On x86, lane_bits reads just the signs.
SIMD_INLINE bool any_sign(Vec a) {
#ifdef X86
    return lane_bits((Mask)a) != 0;
#else
    return lane_bits((Mask)a < 0) != 0;
#endif
}

template <int STEP, int SHIFT, std::size_t... I>
SIMD_INLINE Vec interleave(Vec a, Vec b, std::index_sequence<I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, ((I & STEP ? LANES + I - STEP : I) + SHIFT)...);
#else
    return __builtin_shuffle(a, b, Mask{((I & STEP ? LANES + I - STEP : I) + SHIFT)...});
#endif
}

// Swaps the odd runs of STEP lanes in a with the even runs in b.
template <int STEP>
SIMD_INLINE void exchange(Vec& a, Vec& b) {
    Vec even = interleave<STEP, 0>(a, b, std::make_index_sequence<LANES>());
    b = interleave<STEP, STEP>(a, b, std::make_index_sequence<LANES>());
    a = even;
}

}  // namespace simd
