// Which instruction sets both the processor and the operating system support.
#pragma once

#if defined(_M_X64)
#include <intrin.h>

inline int highest_level() {
    int basic[4], extended[4];
    __cpuid(basic, 0);
    if (basic[0] < 7) return 0;
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    auto has = [](unsigned long long bits, unsigned long long all) { return (bits & all) == all; };
    const unsigned FMA = 1u << 12, OSXSAVE = 1u << 27, AVX = 1u << 28, AVX2 = 1u << 5;
    const unsigned AVX512_F_DQ_BW_VL = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const unsigned YMM_SAVED = 0x06, ZMM_SAVED = 0xe6;
    if (!has(basic[2], FMA | OSXSAVE | AVX) || !has(extended[1], AVX2)) return 0;
    if (!has(_xgetbv(0), YMM_SAVED)) return 0;
    return has(extended[1], AVX512_F_DQ_BW_VL) && has(_xgetbv(0), ZMM_SAVED) ? 2 : 1;
}
#elif defined(__x86_64__)
// These built-ins also check that the operating system saves the registers.
inline int highest_level() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? 2 : 1;
}
#else
inline int highest_level() { return 0; }
#endif
