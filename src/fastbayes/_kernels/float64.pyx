# The double-precision kernels. setup.py compiles this once per instruction set.

include "common.pyx"
include "lookup.pyx"
include "linear.pyx"
include "categorical.pyx"
include "sparse_gaussian.pyx"
include "tally.pyx"
include "cholesky.pyx"
include "marginal.pyx"
include "gappy_scatter.pyx"
include "stumps.pyx"
