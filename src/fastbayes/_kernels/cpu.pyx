# Ask the processor what it can run. This is compiled at baseline, so that any processor can.

cdef extern from "cpu.hpp":
    int highest_level()
    bint has_dot_products(int level)

LEVELS = ("baseline", "avx2", "avx512")


def supported_levels():
    """Return the instruction sets that this machine runs, narrowest first."""
    return LEVELS[:highest_level() + 1]


def fuses_dots(level):
    """Return whether this machine has VNNI, or Arm's dot products, at the width of a level."""
    return level in supported_levels() and has_dot_products(LEVELS.index(level))
