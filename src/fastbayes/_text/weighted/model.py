"""A fitted weighted text model: a table of scores for words, pairs of words and runs of characters.

`_kernels/words/weighted_scorer.pyx` has the formula.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array, csr_array

from ..._families.distribution import Distribution, Given
from ..._families.model import Model
from ..._kernels.text import Vocabulary, WeightedScorer
from ..._record import AMOUNT, derived, saved
from ..._types import Array
from ..reader import Texts
from ..scoring import normaliser_for, score_texts
from .features import punctuated

_LARGEST_SCORE = 1e12  # far beyond any fit's, and far from overflow in any sum


class WeightedTerms(Distribution):
    """The classes' evidence in a text, which is linear in its terms. A prior is added to it."""

    words: Vocabulary = saved("words")
    pairs: Vocabulary = saved("pairs")
    runs: Vocabulary = saved("runs")
    # A row for each word, pair and run. Of two classes, only the second has a column.
    table: Array = saved("term_scores", "tv", within=(-_LARGEST_SCORE, _LARGEST_SCORE))
    squares: Array = saved("term_squares", "t", within=AMOUNT)
    # Any text with a known term gets these.
    shifts: Array = saved("shifts", "k", within=(-_LARGEST_SCORE, _LARGEST_SCORE))

    def is_sound(self) -> bool:
        """Check the shapes and dtypes by building the kernel."""
        return bool(self.evidence_scorer)

    def scorer_with(self, offsets: Array) -> WeightedScorer:
        """Build the kernel that adds the evidence to some offsets."""
        tokeniser = punctuated(1, 2).tokeniser
        table = np.ascontiguousarray(self.table)
        return WeightedScorer(
            tokeniser, self.words, self.pairs, self.runs, table, self.squares, self.shifts, offsets
        )

    @derived
    def evidence_scorer(self) -> WeightedScorer:
        """The kernel for the evidence alone."""
        return self.scorer_with(np.zeros(len(self.shifts)))

    def scaled(self, factor: float, shifts: Array) -> Self:
        """Return a model whose evidence is `factor` times this one's, plus the shifts."""
        return replace(
            self, table=self.table * np.float32(factor), shifts=self.shifts * factor + shifts
        )

    def scores_of(self, rows: Array, classes: Array) -> Array:
        """Return entries of the table by row and class, as float64. The two arrays broadcast."""
        if len(self.shifts) == 2:
            return self.table[rows, 0].astype(np.float64) * classes
        return self.table[rows, classes].astype(np.float64)

    def word_evidence(self, text: object) -> tuple[list[str], Array]:
        """Return one text's words, and their evidence by class. It is NaN for an unknown word."""
        words, _, word_numbers, rows, coefficients = self.evidence_scorer.by_word([text])
        scores = self.scores_of(rows[:, None], np.arange(len(self.shifts)))
        evidence = np.zeros((len(words), len(self.shifts)))
        np.add.at(evidence, word_numbers, coefficients[:, None] * scores)
        evidence[np.bincount(word_numbers, minlength=len(words)) == 0] = np.nan
        return words.terms(), evidence.T

    def word_shares(self, texts: Texts, classes: Array) -> csr_array:
        """Return each word's share of the log-odds of each text's `classes[0]` to its `classes[1]`.

        The columns are the model's words in alphabetical order, and then one for all other words.
        """
        words, text_numbers, word_numbers, rows, coefficients = self.evidence_scorer.by_word(texts)
        first, second = self.scores_of(rows, classes[:, text_numbers])
        n_words = len(self.words)
        column_of_word = np.append(np.argsort(self.alphabetical), n_words)
        columns = column_of_word[self.words.numbers_of(words)][word_numbers]
        entries = coefficients * (first - second), (text_numbers, columns)
        return coo_array(entries, (len(texts), n_words + 1)).tocsr()

    def top_words(self, n: int) -> list[list[str]]:
        """Return, for each class, the words that would speak most for it if they stood alone."""
        order = self.alphabetical
        terms = self.words.terms()
        scores = self.scores_of(order[:, None], np.arange(len(self.shifts)))
        scores -= scores.mean(axis=1, keepdims=True)
        scores /= np.sqrt(self.squares[order, None])
        top = []
        for by_word in scores.T:
            best = np.argsort(-by_word, kind="stable")[:n]
            top.append([terms[word] for word in order[best[by_word[best] > 0]]])
        return top

    @derived
    def alphabetical(self) -> Array:
        """The indices that put the words in alphabetical order."""
        return _alphabetical_order(self.words)

    @derived
    def columns(self) -> dict[str, int]:
        """Each word's place in alphabetical order. It is for users: no prediction reads it."""
        return {word: column for column, word in enumerate(sorted(self.words.terms()))}

    def to_save(self) -> Self:
        """Return the model in alphabetical order, so that it spells out no training text."""
        vocabularies = self.words, self.pairs, self.runs
        orders = [_alphabetical_order(vocabulary) for vocabulary in vocabularies]
        words, pairs, runs = map(Vocabulary.picked, vocabularies, orders)
        rows = np.r_[orders[0], orders[1] + len(words), orders[2] + len(words) + len(pairs)]
        return type(self)(words, pairs, runs, self.table[rows], self.squares[rows], self.shifts)


def _alphabetical_order(vocabulary: Vocabulary) -> Array:
    terms = vocabulary.terms()
    return np.array(sorted(range(len(terms)), key=terms.__getitem__), np.intp)


class WeightedTextModel(Model[WeightedTerms]):
    """A prior plus the weighted evidence, which together score raw texts."""

    family: WeightedTerms = saved()

    def is_sound(self) -> bool:
        return bool(self._scorer) and bool(self.prior.any())

    @derived
    def _scorer(self) -> WeightedScorer:
        return self.family.scorer_with(self.log_prior)

    @derived
    def _normaliser(self) -> Model[Given]:
        return normaliser_for(self.prior)

    def evaluate(self, X: Any, output: str, n_threads: int | None) -> Array:
        """Return the labels, the joint scores or the (log-)probabilities of a list of texts."""
        return score_texts(self._scorer, self._normaliser, X, output, n_threads)

    def row_offsets(self, X: Texts) -> Array:
        """Return the log prior, plus the shifts for each text that has a known term."""
        has_evidence = self.family.evidence_scorer.joint(X).any(axis=1)
        return self.log_prior + np.outer(has_evidence, self.family.shifts)
