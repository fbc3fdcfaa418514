// Two operations that every processor has, and that C++17 does not name.
#pragma once

#include <cstdint>

#ifdef _MSC_VER
#include <intrin.h>
inline void prefetch(const void* address) {
#if defined(_M_ARM64) || defined(_M_ARM64EC)
    __prefetch(address);
#else
    _mm_prefetch((const char*)address, _MM_HINT_T1);
#endif
}
inline int lowest_bit(std::uint64_t bits) {
    unsigned long position;
#ifdef _WIN64
    _BitScanForward64(&position, bits);
#else
    if (_BitScanForward(&position, (unsigned long)bits)) return int(position);
    _BitScanForward(&position, (unsigned long)(bits >> 32));
    position += 32;
#endif
    return int(position);
}
#else
// Unless it is inlined at once, GCC finds that this function has no effect, and drops its calls.
__attribute__((always_inline)) inline void prefetch(const void* address) {
    __builtin_prefetch(address, 0, 2);
}
inline int lowest_bit(std::uint64_t bits) { return __builtin_ctzll(bits); }
#endif
