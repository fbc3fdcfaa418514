// Two operations that every processor has, and that C++17 does not name.
#pragma once

#include <cstdint>

#ifdef _MSC_VER
#include <intrin.h>
inline void prefetch(const void* address) { _mm_prefetch((const char*)address, _MM_HINT_T1); }
inline int lowest_bit(std::uint64_t bits) {
    unsigned long position;
    _BitScanForward64(&position, bits);
    return int(position);
}
#else
// Unless it is inlined at once, GCC finds that this function has no effect, and drops its calls.
__attribute__((always_inline)) inline void prefetch(const void* address) {
    __builtin_prefetch(address, 0, 2);
}
inline int lowest_bit(std::uint64_t bits) { return __builtin_ctzll(bits); }
#endif
