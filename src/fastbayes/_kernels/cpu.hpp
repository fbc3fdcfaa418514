// Which instruction sets both the processor and the operating system support.
#pragma once

#if defined(_M_X64) || defined(__x86_64__)
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

struct Leaf {
    unsigned a = 0, b = 0, c = 0, d = 0;
};

inline Leaf cpu_leaf(unsigned leaf, unsigned part) {
    Leaf found;
#ifdef _MSC_VER
    __cpuidex((int*)&found, leaf, part);
#else
    __cpuid_count(leaf, part, found.a, found.b, found.c, found.d);
#endif
    return found;
}

inline unsigned saved_registers() {
#ifdef _MSC_VER
    return unsigned(_xgetbv(0));
#else
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

inline bool has(unsigned bits, unsigned all) { return (bits & all) == all; }

inline int highest_level() {
    const unsigned FMA = 1u << 12, OSXSAVE = 1u << 27, AVX = 1u << 28, F16C = 1u << 29;
    const unsigned AVX2 = 1u << 5, AVX512_F_DQ_BW_VL = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const unsigned YMM_SAVED = 0x06, ZMM_SAVED = 0xe6;
    if (cpu_leaf(0, 0).a < 7 || !has(cpu_leaf(1, 0).c, FMA | OSXSAVE | AVX | F16C)) return 0;
    if (!has(cpu_leaf(7, 0).b, AVX2) || !has(saved_registers(), YMM_SAVED)) return 0;
    return has(cpu_leaf(7, 0).b, AVX512_F_DQ_BW_VL) && has(saved_registers(), ZMM_SAVED) ? 2 : 1;
}

// Whether a supported level has one instruction for a dot product of four bytes.
inline bool has_dot_products(int level) {
    const unsigned AVX_VNNI = 1u << 4, AVX512_VNNI = 1u << 11;
    if (level == 1) return cpu_leaf(7, 0).a >= 1 && has(cpu_leaf(7, 1).a, AVX_VNNI);
    return level == 2 && has(cpu_leaf(7, 0).c, AVX512_VNNI);
}
#else
inline int highest_level() { return 0; }

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
inline bool has_dot_products(int) { return getauxval(AT_HWCAP) >> 20 & 1; }  // HWCAP_ASIMDDP
#elif defined(__aarch64__) && defined(__APPLE__)
inline bool has_dot_products(int) { return true; }
#else
inline bool has_dot_products(int) { return false; }
#endif
#endif
