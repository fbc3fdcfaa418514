# The single-precision kernels. setup.py compiles this once per instruction set.

include "common.pyx"
include "dots.pxi"
include "rounding.pyx"
include "rounded_products.pyx"
include "rounded_search.pyx"
include "rounded_bounds.pyx"
include "rounded_seeding.pyx"
include "rough_search.pyx"
include "compact.pyx"
