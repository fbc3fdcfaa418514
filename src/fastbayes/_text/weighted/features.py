"""Turn training texts into sparse rows of tf-idf features.

A text's *terms* are its words, with each mark of punctuation as a word, and its pairs of words.
Each term stands for a vector of *features*: one of its own, and for a word also its runs of
characters. A text's row is the sum of its terms' vectors, each times tf = 1 + log count. It is
divided by the length that it would have if those vectors were orthogonal. So a score is linear in
the terms, and a word's runs can be folded into the word once they have been learned.
"""

import operator
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array, diags_array

from ..._data.sparse import SparseRows
from ..._kernels.text import Vocabulary, bag_fingerprints, count_runs, summed_vectors
from ..._parallel import for_each, thread_count
from ..._types import Array
from ..reader import BagsOfTerms, Texts, TokeniserSettings, count_all_terms, tokenising_for

# The most terms × scores in a model, which take 512 MB. Words, pairs and runs of characters may
# each have a third of it, beyond which their rarest are dropped.
MOST_SCORES = 2**27
# Texts with more words than this on average have evidence enough. They get no runs of characters,
# and lose the words that are in only one text.
_LONG_TEXT = 70
# A run's weight beside a word's. Of 0.3, 0.5, 0.7 and 1, it was the best on five sets of short
# texts.
_RUN_WEIGHT = 0.5


def punctuated(shortest: int, longest: int) -> TokeniserSettings:
    """Return the settings that find the terms of so many words."""
    return tokenising_for("punctuated", True, shortest, longest, frozenset())


class TextFeatures(NamedTuple):
    """The training rows, and what a model must keep of how they were made."""

    words: Vocabulary
    pairs: Vocabulary
    runs: Vocabulary
    # The vector of each word, pair and run, in that order. The features have the same order.
    vectors: csr_array
    squares: Array  # the squared lengths of those vectors
    rows: SparseRows
    fingerprints: Array  # a hash of each text's words

    @staticmethod
    def of(texts: Texts, width: int, n_threads: int | None) -> "TextFeatures":
        """Find the features of distinct texts, for a model with `width` scores for each term."""
        n_texts = len(texts)
        n_threads = thread_count(n_threads)
        most_terms = MOST_SCORES // width // 3  # of each of the three sorts

        def count(n_words: int) -> BagsOfTerms:
            return count_all_terms(punctuated(n_words, n_words), texts, n_threads, n_threads // 2)

        def find_words() -> _Words:
            return _Words.of(count(1), most_terms)

        def find_pairs() -> _KeptTerms:
            return _KeptTerms.of(count(2), 2, most_terms)

        # Counting the pairs takes about as long as counting the words and splitting them.
        both = for_each(operator.call, [find_words, find_pairs], n_threads)
        words, pairs = cast(tuple[_Words, _KeptTerms], both)

        def idf(frequencies: Array) -> Array:
            return (1 + np.log((1 + n_texts) / (1 + frequencies))).astype(np.float32)

        run_weights = _RUN_WEIGHT * idf(np.minimum(words.run_frequencies, n_texts))
        own_weights = np.r_[idf(words.kept.frequencies), idf(pairs.frequencies), run_weights]
        vectors = _term_vectors(own_weights, words.run_counts)
        squares = np.add.reduceat(np.square(vectors.data), vectors.indptr[:-1])  # none is empty
        rows = _feature_rows(words.kept, pairs, vectors, squares)
        vocabularies = words.kept.vocabulary, pairs.vocabulary, words.runs
        return TextFeatures(*vocabularies, vectors, squares, rows, words.fingerprints)


class _KeptTerms(NamedTuple):
    """The terms that are in enough texts, and the counts of all the terms."""

    vocabulary: Vocabulary
    frequencies: Array  # how many texts have each kept term
    counts: SparseRows
    numbers: Array  # each counted term's number in `vocabulary`, or -1

    @staticmethod
    def of(bags: BagsOfTerms, least_texts: int, most_terms: int) -> "_KeptTerms":
        frequencies = np.bincount(bags.counts.indices, minlength=len(bags.vocabulary))
        is_kept = _commonest(frequencies, least_texts, most_terms)
        numbers = np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, -1)
        vocabulary = bags.vocabulary if is_kept.all() else bags.vocabulary.subset(is_kept)
        return _KeptTerms(vocabulary, frequencies[is_kept], bags.counts, numbers)


class _Words(NamedTuple):
    """The texts' words, and the runs of characters that they share."""

    kept: _KeptTerms
    fingerprints: Array  # a hash of each text's words
    runs: Vocabulary
    run_counts: csr_array  # by word and run
    run_frequencies: Array

    @staticmethod
    def of(bags: BagsOfTerms, most_terms: int) -> "_Words":
        counts = bags.counts
        hashes = bag_fingerprints(bags.vocabulary.fingerprints(), counts.indices, counts.indptr)
        are_long = counts.data.sum() > _LONG_TEXT * bags.n_rows
        kept = _KeptTerms.of(bags, 2 if are_long else 1, most_terms)
        split_words = Vocabulary() if are_long else kept.vocabulary
        return _Words(kept, hashes, *_shared_runs(split_words, kept, most_terms))


def _commonest(frequencies: Array, least: int, most_terms: int) -> Array:
    """Mark at most `most_terms` terms, which all have a frequency of at least `least`."""
    if len(frequencies) > most_terms:
        least = max(least, np.partition(frequencies, -most_terms - 1)[-most_terms - 1] + 1)
    return frequencies >= least


def _shared_runs(
    split_words: Vocabulary, words: _KeptTerms, most_terms: int
) -> tuple[Vocabulary, csr_array, Array]:
    """Return the runs that several words have, each word's counts of those, and their frequencies.

    A run that only one word has would just repeat that word.
    """
    runs, numbers, counts, sizes = count_runs(split_words)
    n_words = len(words.vocabulary)
    indptr = np.zeros(n_words + 1, np.int64)
    indptr[1 : len(sizes) + 1] = np.cumsum(sizes)
    is_kept = _commonest(np.bincount(numbers, minlength=len(runs)), 2, most_terms)
    word_frequencies = np.repeat(words.frequencies[: len(sizes)], sizes)
    frequencies = np.bincount(numbers, word_frequencies, len(runs))
    matrix = csr_array((counts.astype(np.float32), numbers, indptr), (n_words, len(runs)))
    return runs.subset(is_kept), matrix[:, is_kept], frequencies[is_kept]


def _term_vectors(own_weights: Array, runs_of_words: csr_array) -> csr_array:
    """Return a square matrix with the terms' own weights, and each word's weighted runs."""
    n_terms = len(own_weights)
    n_words, n_runs = runs_of_words.shape
    features = runs_of_words.indices + (n_terms - n_runs)
    indptr = np.pad(runs_of_words.indptr, (0, n_terms - n_words), mode="edge")
    runs = csr_array((runs_of_words.data * own_weights[features], features, indptr), (n_terms,) * 2)
    return runs + diags_array(own_weights, shape=runs.shape, format="csr")


def _feature_rows(
    words: _KeptTerms, pairs: _KeptTerms, vectors: csr_array, squares: Array
) -> SparseRows:
    """Return the texts' rows, as the module's docstring defines them."""
    pair_numbers = np.where(pairs.numbers < 0, -1, pairs.numbers + len(words.vocabulary))
    indptr, indices, values = summed_vectors(
        (words.counts, words.numbers), (pairs.counts, pair_numbers), vectors, squares
    )
    return SparseRows(values, indices, indptr, (len(indptr) - 1, vectors.shape[1]))
