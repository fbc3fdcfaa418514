// The two things that bind a kernel, each done as fast as the processor can.
#include "vectors/simd.hpp"

using namespace simd;

// Returns the multiply-adds that it did.
extern "C" double multiply_add(long rounds, double* sink) {
    constexpr int CHAINS = 12;
    Vec sums[CHAINS], factor = splat(*sink);
    for (int i = 0; i < CHAINS; i++) sums[i] = splat(i + 1);
    for (long round = 0; round < rounds; round++)
        for (Vec& sum : sums) sum = mul_add(sum, factor, splat(1));
    for (Vec sum : sums) *sink += sum_lanes(sum);
    return 1.0 * CHAINS * LANES * rounds;
}

// Returns the bytes that it read.
extern "C" double read_memory(long size, double* values) {
    Vec sums[UNROLL] = {};
    for (long at = 0; at + ROWS <= size; at += ROWS)
        for (int u = 0; u < UNROLL; u++) {
            prefetch(values + at + u * LANES + 512);
            sums[u] += load(values + at + u * LANES);
        }
    for (Vec sum : sums) *values += sum_lanes(sum);
    return 8.0 * size;
}
