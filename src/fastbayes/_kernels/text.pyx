# The text kernels. They gain little from wide vectors, so they are compiled once.

include "words/vocabulary.pyx"
include "words/characters.pyx"
include "words/folding.pyx"
include "words/universal.pyx"
include "words/tokeniser.pyx"
include "words/bags.pyx"
include "words/layers.pyx"
include "words/text_scorer.pyx"
include "words/runs.pyx"
include "words/weighted_scorer.pyx"
include "words/vector_sums.pyx"
