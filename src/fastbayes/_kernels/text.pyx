# The text kernels. They gain little from wide vectors, so they are compiled once.

include "vocabulary.pyx"
include "tokeniser.pyx"
include "bags.pyx"
include "text_scorer.pyx"
