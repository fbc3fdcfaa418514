// Checks simd.hpp and dots.hpp against <cmath>, where no Python is at hand, as under an emulator.
#include <cstdio>
#include <initializer_list>

#include "cpu.hpp"
#include "vectors/simd.hpp"
#if FASTBAYES_BITS == 32
#include "vectors/dots.hpp"
#endif

using namespace simd;

int main() {
    int faults = 0;
    auto expect = [&](double found, double wanted) {
        faults += !(std::abs(found - wanted) <= 8 * EPSILON * std::abs(wanted));
    };
    for (int step = 0; step < 500; step++) {
        real values[LANES][LANES], total = 0;
        Vec square[LANES];
        for (int i = 0; i < LANES; i++) {
            for (int j = 0; j < LANES; j++) values[i][j] = real(1 + step + 3 * i + 5 * j) / 16;
            square[i] = load(values[i]);
        }
        const Vec x = square[0], edge = splat(values[0][1]);
        transpose(square);
        for (int j = 0; j < LANES; j++) {
            const real value = values[0][j];
            total += value;
            for (int i = 0; i < LANES; i++) expect(square[j][i], values[i][j]);
            expect(exponential(splat(0) - x)[j], std::exp(-double(value)));
            expect(logarithm(x)[j], std::log(double(value)));
            expect(square_root(x)[j], std::sqrt(double(value)));
            expect(mul_add(x, x, x)[j], value * value + value);
            expect(mul_sub(x, x, splat(1))[j], 1 - value * value);
            expect(minimum(x, edge)[j], j ? edge[0] : value);
            expect(maximum(x, edge)[j], j ? value : edge[0]);
            expect(load_first(values[0], 1)[j], j ? 0 : value);
        }
        expect(sum_lanes(x), total);
        const real last_sum = sum_lanes(square[LANES - 1]);
        expect(sum_each(square)[LANES - 1], last_sum);
        expect(lane_bits(less(x, edge)), 1);
        expect(any(is_nan(x)), false);
        expect(least_lane(x), values[0][0]);
        half halves[LANES];  // 1 + j / 1024, times a power of two
        for (int j = 0; j < LANES; j++) halves[j].bits = (1 + step % 30) << 10 | j;
        for (int j = 0; j < LANES; j++)
            expect(load(halves)[j], std::ldexp(1 + j / 1024.0, step % 30 - 14));
#if FASTBAYES_BITS == 32
        std::uint8_t row[ROWS];
        std::int8_t centre[ROWS];
        std::int32_t zero = 0, product = 0;
        for (int j = 0; j < ROWS; j++) {
            const int code = (step * 7 + j * 37) % 255 - 127;
            store_rounded(reinterpret_cast<std::uint8_t*>(values), splat(ROUNDER + ROW_ZERO + code));
            std::memcpy(row + j, values, 1);
            centre[j] = (step * 11 + j * 29) % 129 - 64;
            product += (code + ROW_ZERO) * centre[j];
        }
        for (bool fused : {false, has_dot_products(LANES / 8)}) {
            Words sums = dot_codes(splat_codes(&zero), load_words(row), load_words(centre), fused);
            expect(sum_words(sums), product);
            expect(sum_lanes(as_reals(sums)), product);
        }
        std::int16_t pairs[2 * LANES];
        std::int32_t squares = 0;
        for (int j = 0; j < 2 * LANES; j++) {
            pairs[j] = std::int16_t((step * 97 + j * 1009) % 9001 - 4500);
            squares += pairs[j] * pairs[j];
        }
        const Words words = load_words(pairs);
        expect(sum_words(dot_pairs(splat_codes(&zero), words, words)), squares);
#endif
    }
    std::printf("%d lanes of %d bits: %d faults\n", LANES, FASTBAYES_BITS, faults);
    return faults != 0;
}
