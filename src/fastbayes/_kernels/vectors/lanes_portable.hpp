// Lanes in standard C++, for MSVC, which has no vector extensions. Included by simd.hpp.
// It mirrors lanes_native.hpp. Define FASTBAYES_PORTABLE_VECTORS to use it on any compiler.
#pragma once

namespace simd {

template <class T>
struct Lanes {
    T lanes[LANES];
    SIMD_INLINE T operator[](int i) const { return lanes[i]; }
};
using Vec = Lanes<real>;
using Mask = Lanes<word>;

#define EACH_LANE(T, expression)                                     \
    Lanes<T> result;                                                 \
    for (int i = 0; i < LANES; i++) result.lanes[i] = T(expression); \
    return result

template <class T>
SIMD_INLINE Lanes<T> operator+(Lanes<T> a, Lanes<T> b) { EACH_LANE(T, a[i] + b[i]); }
template <class T>
SIMD_INLINE Lanes<T> operator-(Lanes<T> a, Lanes<T> b) { EACH_LANE(T, a[i] - b[i]); }
SIMD_INLINE Vec operator*(Vec a, Vec b) { EACH_LANE(real, a[i] * b[i]); }
SIMD_INLINE Vec operator/(Vec a, Vec b) { EACH_LANE(real, a[i] / b[i]); }
SIMD_INLINE Mask operator<(Vec a, Vec b) { EACH_LANE(word, a[i] < b[i]); }
SIMD_INLINE Mask operator!=(Vec a, Vec b) { EACH_LANE(word, a[i] != b[i]); }
SIMD_INLINE Lanes<word> operator|(Lanes<word> a, Lanes<word> b) { EACH_LANE(word, a[i] | b[i]); }
SIMD_INLINE Lanes<word> operator<<(Lanes<word> a, int bits) { EACH_LANE(word, a[i] << bits); }
SIMD_INLINE Lanes<word> operator>>(Lanes<word> a, int bits) { EACH_LANE(word, a[i] >> bits); }

SIMD_INLINE Vec broadcast(real value) { EACH_LANE(real, value); }
SIMD_INLINE Vec select(Mask mask, Vec yes, Vec no) { EACH_LANE(real, mask[i] ? yes[i] : no[i]); }
SIMD_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
SIMD_INLINE Vec mul_sub(Vec a, Vec b, Vec c) { return c - a * b; }
SIMD_INLINE Vec minimum(Vec a, Vec b) { EACH_LANE(real, a[i] < b[i] ? a[i] : b[i]); }
SIMD_INLINE Vec maximum(Vec a, Vec b) { EACH_LANE(real, a[i] > b[i] ? a[i] : b[i]); }
SIMD_INLINE Vec square_root(Vec a) { EACH_LANE(real, std::sqrt(a[i])); }

template <class To, class From>
SIMD_INLINE Lanes<To> convert(Lanes<From> lanes) { EACH_LANE(To, lanes[i]); }

SIMD_INLINE Vec from_halves(Lanes<std::uint16_t> bits) { EACH_LANE(real, as_real(half{bits[i]})); }

template <class T>
SIMD_INLINE Lanes<T> first_lanes(const T* from, int count) {
    EACH_LANE(T, i < count ? item_at(from + i) : 0);
}

#undef EACH_LANE

SIMD_INLINE std::uint64_t lane_bits(Mask mask) {
    std::uint64_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= std::uint64_t(mask[i]) << i;
    return bits;
}

SIMD_INLINE bool any_sign(Vec a) {
    return lane_bits(reinterpret<Mask>(a) >> (FASTBAYES_BITS - 1)) != 0;
}

template <int STEP>
SIMD_INLINE void exchange(Vec& a, Vec& b) {
    for (int i = 0; i < LANES; i++)
        if (i & STEP) std::swap(a.lanes[i], b.lanes[i - STEP]);
}

}  // namespace simd
