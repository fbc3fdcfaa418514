# The single-precision kernels. setup.py compiles this once per instruction set.

include "common.pyx"
include "vectors/dots.pxi"
include "rounded/rounding.pyx"
include "rounded/rounded_products.pyx"
include "rounded/rounded_search.pyx"
include "rounded/rounded_shortlists.pyx"
include "rounded/rounded_bounds.pyx"
include "rounded/rounded_seeding.pyx"
include "rounded/rough_search.pyx"
include "lloyd/compact.pyx"
include "counting/margins.pyx"
include "neighbours/neighbours.pyx"
