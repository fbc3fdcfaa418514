// Words: a vector of 32-bit lanes. Each holds a sum, four 8-bit codes or two of 16 bits.
//
// `dot_codes` adds to each lane the dot product of a row's four codes with a centre's. A centre's
// are signed, and a row's are signed plus ROW_ZERO. With `fused` that is one instruction, which
// the caller must know the processor to have. It is written as assembly, so that one build
// serves processors with and without it, and as volatile, so that it stays behind its test.
#pragma once

#include "simd.hpp"

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace simd {

static_assert(IS_FLOAT32, "A lane of Vec must match a lane of Words.");

// The sums of DOT_ROWS rows and DOT_VECTORS vectors of centres fill most of the registers.
constexpr int DOT_ROWS = REGISTERS == 32 ? 6 : 5, DOT_VECTORS = REGISTERS / 8;

#if defined(__AVX2__)
#if defined(__AVX512F__)
using Words = __m512i;
#define WORDS(name) _mm512_##name
constexpr const char *FUSED_ROUTE = "avx512-vnni", *PLAIN_ROUTE = "avx512";
#else
using Words = __m256i;
#define WORDS(name) _mm256_##name
constexpr const char *FUSED_ROUTE = "avx2-vnni", *PLAIN_ROUTE = "avx2";
#endif
// Without VNNI a pair of products passes through 16 bits, and 2 · 255 · 64 just fits.
constexpr int ROW_ZERO = 128, PLAIN_CENTRE_LEVELS = 64;

SIMD_INLINE Words dot_codes(Words sums, Words row, Words centre, bool fused) {
    if (!fused) {
        const Words pairs = WORDS(maddubs_epi16)(row, centre);
        return WORDS(add_epi32)(sums, WORDS(madd_epi16)(pairs, WORDS(set1_epi16)(1)));
    }
#if defined(_MSC_VER) && defined(__AVX512F__)
    sums = _mm512_dpbusd_epi32(sums, row, centre);
#elif defined(_MSC_VER)
    sums = _mm256_dpbusd_avx_epi32(sums, row, centre);
#elif defined(__AVX512F__)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(row), "v"(centre));
#else
    // vpdpbusd in its VEX form, by its encoding, because binutils before 2.36 cannot assemble it.
    // The loop finds the numbers of the three registers that the compiler has chosen.
    __asm__ volatile inline(
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        ".ifc %0,%%ymm\\n\n .set .Lsums,\\n\n .endif\n"
        ".ifc %1,%%ymm\\n\n .set .Lrow,\\n\n .endif\n"
        ".ifc %2,%%ymm\\n\n .set .Lcentre,\\n\n .endif\n"
        ".endr\n"
        ".byte 0xc4, 0xe2 - (.Lsums >> 3) * 0x80 - (.Lcentre >> 3) * 0x20, 0x7d - .Lrow * 8\n"
        ".byte 0x50, 0xc0 + (.Lsums & 7) * 8 + (.Lcentre & 7)"
        : "+x"(sums)
        : "x"(row), "x"(centre));
#endif
    return sums;
}
#elif defined(__x86_64__) || defined(_M_X64)
using Words = __m128i;
#define WORDS(name) _mm_##name
constexpr const char *FUSED_ROUTE = "sse2", *PLAIN_ROUTE = "sse2";
constexpr int ROW_ZERO = 128, PLAIN_CENTRE_LEVELS = 127;

SIMD_INLINE Words dot_codes(Words sums, Words row, Words centre, bool) {
    const Words odd = _mm_madd_epi16(_mm_srli_epi16(row, 8), _mm_srai_epi16(centre, 8));
    const Words even = _mm_madd_epi16(
        _mm_and_si128(row, _mm_set1_epi16(255)), _mm_srai_epi16(_mm_slli_epi16(centre, 8), 8));
    return _mm_add_epi32(sums, _mm_add_epi32(odd, even));
}
#elif defined(__aarch64__)
using Words = int32x4_t;
constexpr const char *FUSED_ROUTE = "dotprod", *PLAIN_ROUTE = "neon";
constexpr int ROW_ZERO = 0, PLAIN_CENTRE_LEVELS = 127;

#ifndef __ARM_FEATURE_DOTPROD
__asm__(  // .Lv7 is the number of register v7
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".set .Lv\\n, \\n\n.endr");
#endif

SIMD_INLINE Words dot_codes(Words sums, Words row, Words centre, bool fused) {
    const int8x16_t a = vreinterpretq_s8_s32(row), b = vreinterpretq_s8_s32(centre);
    if (!fused) {
        const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
        return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
    }
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, a, b);
#else
    // sdot, by its encoding, because assemblers refuse the name unless the build requires it.
    __asm__ volatile(".inst 0x4e809400 + .L%0 + (.L%1 << 5) + (.L%2 << 16)"
                     : "+w"(sums)
                     : "w"(a), "w"(b));
    return sums;
#endif
}
#else
using Words = Lanes<std::int32_t>;
constexpr const char *FUSED_ROUTE = "portable", *PLAIN_ROUTE = "portable";
constexpr int ROW_ZERO = 0, PLAIN_CENTRE_LEVELS = 127;

SIMD_INLINE Words dot_codes(Words sums, Words row, Words centre, bool) {
    struct Codes {
        std::int8_t at[LANES][4];
    } a = reinterpret<Codes>(row), b = reinterpret<Codes>(centre);
    std::int32_t totals[LANES];
    for (int i = 0; i < LANES; i++) {
        totals[i] = sums[i];
        for (int j = 0; j < 4; j++) totals[i] += a.at[i][j] * b.at[i][j];
    }
    std::memcpy(&sums, totals, sizeof sums);
    return sums;
}
#endif

SIMD_INLINE Words load_words(const void* from) {
    Words words;
    std::memcpy(&words, from, sizeof words);
    return words;
}

SIMD_INLINE Words load_words_once(const void* from) { return in_register(load_words(from)); }

// The same four codes in every lane.
SIMD_INLINE Words splat_codes(const void* from) {
    std::int32_t codes;
    std::memcpy(&codes, from, sizeof codes);
#ifdef WORDS
    return WORDS(set1_epi32)(codes);
#else
    std::int32_t lanes[LANES];
    for (int i = 0; i < LANES; i++) lanes[i] = codes;
    return load_words(lanes);
#endif
}

// Adds to each lane the dot product of two pairs of signed 16-bit codes.
SIMD_INLINE Words dot_pairs(Words sums, Words a, Words b) {
#ifdef WORDS
    // Left alone, GCC keeps two copies of a loop's sums, under two types.
    return in_register(WORDS(add_epi32)(sums, WORDS(madd_epi16)(a, b)));
#elif defined(__aarch64__)
    const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    const int32x4_t low = vmull_s16(vget_low_s16(x), vget_low_s16(y));
    return vaddq_s32(sums, vpaddq_s32(low, vmull_high_s16(x, y)));
#else
    std::int32_t totals[LANES];
    for (int i = 0; i < LANES; i++)
        totals[i] = sums[i] + std::int16_t(a[i]) * std::int16_t(b[i]) + (a[i] >> 16) * (b[i] >> 16);
    return load_words(totals);
#endif
}

SIMD_INLINE Vec as_reals(Words sums) {
    return convert<real, std::int32_t>(reinterpret<Lanes<std::int32_t>>(sums));
}

SIMD_INLINE std::int32_t sum_words(Words sums) {
#ifdef __AVX512F__
    return _mm512_reduce_add_epi32(sums);
#else
    std::int32_t lanes[LANES], total = 0;
    std::memcpy(lanes, &sums, sizeof lanes);
    for (int i = 0; i < LANES; i++) total += lanes[i];
    return total;
#endif
}

}  // namespace simd
