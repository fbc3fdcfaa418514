# Compiled at baseline, so that any processor can run it.

cdef extern from "cpu.hpp":
    int highest_level()

LEVELS = ("baseline", "avx2", "avx512")


def supported_levels():
    """The instruction sets that this machine runs, narrowest first."""
    return LEVELS[:highest_level() + 1]
