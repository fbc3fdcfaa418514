// range(start, stop, step) for a positive step. Cython makes a C loop of its own `range` only
// when the step is a literal, and ours depend on the instruction set.
#pragma once

#include <cstddef>

struct Strided {
    struct iterator {
        std::ptrdiff_t value, step;
        std::ptrdiff_t operator*() const { return value; }
        iterator operator++() { return {value += step, step}; }
        bool operator!=(iterator end) const { return value < end.value; }
    };
    std::ptrdiff_t start, stop, step;
    iterator begin() const { return {start, step}; }
    iterator end() const { return {stop, step}; }
};

inline Strided strided(std::ptrdiff_t start, std::ptrdiff_t stop, std::ptrdiff_t step) {
    return {start, stop, step};
}
