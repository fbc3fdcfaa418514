# Scores texts by a linear model over their words, their pairs of words, and runs of characters.
#
# Each known term has a row of the table, and a squared length. With tf = 1 + log count,
#
#     evidence = shifts + Σ_terms tf · table[term] / √(Σ_terms tf² · squares[term]).
#
# A known word's row already includes its runs. So only an unknown word is split into runs, which
# then count as terms. A text with no known term has no evidence at all.
#
# Needs words/bags, words/runs, words/text_scorer, words/tokeniser, words/vocabulary.

cimport cython
cimport numpy as cnp
from libc.math cimport log, sqrt

import numpy as np


cdef struct Occurrence:
    int32_t number  # the term's row of the table
    int32_t first_word, last_word  # the positions in the text of the words that it comes from


cdef inline double damped(int32_t count) noexcept nogil:
    return 1 + log(count) if count > 1 else 1


@cython.final
cdef class OccurrenceList:
    """One call's texts, and the known terms of the text that was looked up last."""

    cdef Scanner scanner
    cdef RunSplitter splitter
    cdef Bag bag
    cdef vector[Occurrence] found


@cython.final
cdef class WeightedScorer:
    """An immutable model that scores texts, by the formula at the top of this file.

    `tokeniser` must give a text's words and then its pairs. `table` is float32, with a row for each
    of the words, the pairs and the runs, in that order. It has a column for each class, or for
    two classes just the second's.
    """

    cdef Tokeniser tokeniser
    cdef Vocabulary words, pairs, runs
    cdef const float[:, ::1] table
    cdef const float[::1] squares
    cdef const double[::1] shifts  # by class
    cdef const double[::1] offsets  # by class: what every text gets

    def __cinit__(
        self, Tokeniser tokeniser not None, Vocabulary words not None, Vocabulary pairs not None,
        Vocabulary runs not None, table not None, squares not None, shifts not None,
        offsets not None,
    ):
        self.tokeniser, self.words, self.pairs, self.runs = tokeniser, words, pairs, runs
        self.table, self.squares, self.shifts, self.offsets = table, squares, shifts, offsets
        n_terms, k = len(words) + len(pairs) + len(runs), len(shifts)
        if table.shape != (n_terms, k - (k == 2)) or len(squares) != n_terms or len(offsets) != k:
            raise ValueError("The table does not fit the terms and the classes.")
        if (tokeniser.shortest, tokeniser.longest) != (1, 2) or tokeniser.analyzer != PUNCTUATED:
            raise ValueError("The tokeniser must give words and pairs.")

    cdef OccurrenceList open(self, list texts):
        cdef OccurrenceList terms = OccurrenceList.__new__(OccurrenceList)
        terms.scanner = new_scanner(self.tokeniser, texts)
        terms.splitter, terms.bag = RunSplitter.__new__(RunSplitter), Bag.__new__(Bag)
        return terms

    cdef int add_runs(self, OccurrenceList terms, int32_t position) except -1 nogil:
        """List the known runs of the word at one position of the text."""
        cdef Py_ssize_t i, n_runs = terms.splitter.split(&terms.scanner.terms[position])
        cdef int32_t number, first_row = self.words.size() + self.pairs.size()
        for i in range(n_runs):
            self.runs.prefetch_slot(&terms.splitter.runs[i])
        for i in range(n_runs):
            number = self.runs.find(&terms.splitter.runs[i])
            if number >= 0:
                terms.found.push_back(Occurrence(first_row + number, position, position))
        return 0

    cdef double look_up(self, OccurrenceList terms, Py_ssize_t index) except -1 nogil:
        """List and count the known terms of one text, and return the length that divides them."""
        cdef Py_ssize_t n_terms = terms.scanner.scan(index), n_words = (n_terms + 1) // 2
        cdef const Term* scanned = terms.scanner.terms.data()
        cdef int32_t i, number
        cdef double squares = 0
        terms.found.clear()
        for i in range(min(n_words - 1, <Py_ssize_t>LOOKAHEAD)):  # all the terms of a short text
            self.words.prefetch_slot(scanned + i)
            self.pairs.prefetch_slot(scanned + n_words + i)
        for i in range(n_words):
            look_ahead(self.words, scanned, i, n_words)
            number = self.words.find(scanned + i)
            if number >= 0:
                terms.found.push_back(Occurrence(number, i, i))
            elif self.runs.size():
                self.add_runs(terms, i)
        for i in range(n_words - 1):
            look_ahead(self.pairs, scanned, n_words + i, n_terms)
            number = self.pairs.find(scanned + n_words + i)
            if number >= 0:
                terms.found.push_back(Occurrence(self.words.size() + number, i, i + 1))
        terms.bag.empty(terms.found.size())
        for i in range(<Py_ssize_t>terms.found.size()):
            prefetch(&self.table[terms.found[i].number, 0])
            prefetch(&self.squares[terms.found[i].number])
            terms.bag.put(terms.found[i].number)
        for i in range(1, terms.bag.size + 1):
            squares += damped(terms.bag.counts[i]) ** 2 * self.squares[terms.bag.numbers[i]]
        return sqrt(squares)

    cdef int score_all(self, OccurrenceList terms, double* joint) except -1 nogil:
        """Write the offsets plus the evidence, for each text and class."""
        cdef vector[NarrowTermRow] rows
        cdef vector[double] values
        cdef Py_ssize_t index, i, c, k = self.shifts.shape[0], width = self.table.shape[1]
        cdef double length
        for index in range(<Py_ssize_t>terms.scanner.texts.size()):
            length = self.look_up(terms, index)
            rows.resize(terms.bag.size)
            values.resize(terms.bag.size)
            for i in range(terms.bag.size):
                rows[i] = &self.table[terms.bag.numbers[i + 1], 0]
                values[i] = damped(terms.bag.counts[i + 1])
            joint[0] = 0
            sum_term_rows(joint + k - width, width, rows.data(), values.data(), terms.bag.size)
            for c in range(k):
                joint[c] = self.offsets[c] + (self.shifts[c] + joint[c] / length if length else 0)
            joint += k
        return 0

    def joint(self, list texts not None):
        """Return the offsets plus the evidence, with shape (n_texts, k)."""
        cdef OccurrenceList terms = self.open(texts)
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = terms.scanner.texts.size(), self.shifts.shape[0]
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        if terms.scanner.n_characters + shape[0] < BRIEF_TEXT:
            self.score_all(terms, <double*>cnp.PyArray_DATA(out))
        else:
            with nogil:
                self.score_all(terms, <double*>cnp.PyArray_DATA(out))
        return out

    def by_word(self, list texts not None):
        """Split the evidence among the words. Returns (words, text, word, row, coefficient).

        `words` has all the texts' words. Entry i of the four arrays says that word[i] adds
        coefficient[i] · table[row[i]] to the evidence of text[i]. A pair gives half to either word.
        """
        cdef OccurrenceList terms = self.open(texts)
        cdef Vocabulary words = Vocabulary()
        cdef vector[int32_t] text_numbers, word_numbers, rows, word_at
        cdef vector[double] coefficients
        cdef Py_ssize_t index, i
        cdef int32_t count, position
        cdef double length, share
        cdef Occurrence term
        with nogil:
            for index in range(<Py_ssize_t>terms.scanner.texts.size()):
                length = self.look_up(terms, index)
                word_at.clear()
                for i in range((terms.scanner.n_terms + 1) // 2):
                    word_at.push_back(words.add(&terms.scanner.terms[i]))
                for i in range(<Py_ssize_t>terms.found.size() if length else 0):
                    term = terms.found[i]
                    count = terms.bag.count_of(term.number)
                    share = damped(count) / count / length / (1 + term.last_word - term.first_word)
                    for position in range(term.first_word, term.last_word + 1):
                        text_numbers.push_back(index)
                        word_numbers.push_back(word_at[position])
                        rows.push_back(term.number)
                        coefficients.push_back(share)
        cdef cnp.ndarray shares = np.empty(coefficients.size())
        if coefficients.size():
            memcpy(cnp.PyArray_DATA(shares), coefficients.data(), shares.nbytes)
        return words, as_array(text_numbers), as_array(word_numbers), as_array(rows), shares
