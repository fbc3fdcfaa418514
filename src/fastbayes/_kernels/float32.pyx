# The kernels that exist in both precisions. setup.py compiles this once per instruction set.

include "simd.pxi"
include "memory.pyx"
include "copying.pyx"
include "matrix.pyx"
include "tiles.pyx"
include "density.pyx"
include "normaliser.pyx"
include "scorer.pyx"
include "gaussian.pyx"
include "scatter.pyx"
include "nearest.pyx"
include "seeding.pyx"
