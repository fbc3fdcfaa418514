# Builds the training rows of a weighted text model: each is a sum of its terms' sparse vectors.
#
# Needs words/weighted_scorer.

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

import numpy as np


@cython.final
cdef class CountedTerms:
    """Texts' counts as CSR rows, and for each of their columns a row of the vectors, or -1."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns, counts, numbers

    def __init__(self, rows, numbers, Py_ssize_t n_texts, Py_ssize_t n_vectors):
        rows.to_scipy().check_format()
        if rows.shape != (n_texts, len(numbers)) or np.max(numbers, initial=-1) >= n_vectors:
            raise ValueError("The counts do not fit the texts and the vectors.")
        self.starts, self.columns, self.counts = rows.indptr, rows.indices, rows.data
        self.numbers = np.asarray(numbers, np.int32)


@cython.final
cdef class VectorSum:
    """The rows so far, and the sum that is being built at their end."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] features
    cdef const float[::1] weights, squares
    cdef int32_t[::1] indices
    cdef float[::1] values
    cdef int64_t[::1] positions  # by feature: its latest entry, in this row or an earlier one
    cdef int64_t row_start, size
    cdef double row_squares

    cdef Py_ssize_t room_for(self, CountedTerms terms) noexcept nogil:
        """Return the most entries that some terms can add to the rows."""
        cdef Py_ssize_t entry, number, total = 0
        for entry in range(terms.starts[terms.starts.shape[0] - 1]):
            number = terms.numbers[terms.columns[entry]]
            total += self.starts[number + 1] - self.starts[number] if number >= 0 else 0
        return total

    cdef void add(self, CountedTerms terms, Py_ssize_t text) noexcept nogil:
        """Add tf times the vector of each of a text's terms to the row."""
        cdef Py_ssize_t entry, number, i
        cdef int32_t feature
        cdef int64_t position, size = self.size
        cdef float tf
        for entry in range(terms.starts[text], terms.starts[text + 1]):
            number = terms.numbers[terms.columns[entry]]
            if number < 0:
                continue
            tf = damped(terms.counts[entry])
            self.row_squares += tf * tf * self.squares[number]
            for i in range(self.starts[number], self.starts[number + 1]):
                feature = self.features[i]
                position = self.positions[feature]
                position = position if position >= self.row_start else size
                size += position == size
                self.positions[feature], self.indices[position] = position, feature
                self.values[position] += tf * self.weights[i]
        self.size = size

    cdef void end_row(self) noexcept nogil:
        """Divide the row by its length, and start the next."""
        cdef float factor = 1 / sqrt(max(self.row_squares, 1e-30))
        cdef Py_ssize_t i
        for i in range(self.row_start, self.size):
            self.values[i] *= factor
        self.row_start, self.row_squares = self.size, 0


def summed_vectors(tuple words not None, tuple pairs not None, vectors, squares):
    """Return the CSR arrays (indptr, indices, values) of the texts' rows.

    A row is Σ tf · vector / √(Σ tf² · squares), over the text's words and pairs. Those are each
    given as the first two arguments of `CountedTerms`. `vectors` is SciPy's CSR array.
    """
    cdef Py_ssize_t text, room, n_texts = words[0].shape[0]
    cdef CountedTerms counted_words = CountedTerms(*words, n_texts, len(squares))
    cdef CountedTerms counted_pairs = CountedTerms(*pairs, n_texts, len(squares))
    cdef VectorSum total = VectorSum()
    vectors.check_format()
    if vectors.shape[0] != len(squares):
        raise ValueError("Expected a squared length for each vector.")
    total.starts = np.asarray(vectors.indptr, np.int64)
    total.features = np.asarray(vectors.indices, np.int32)
    total.weights, total.squares = vectors.data, squares
    total.positions = np.full(vectors.shape[1], -1, np.int64)
    cdef int64_t[::1] indptr = np.zeros(n_texts + 1, np.int64)
    with nogil:
        room = total.room_for(counted_words) + total.room_for(counted_pairs)
    total.indices, total.values = np.empty(room, np.int32), np.zeros(room, np.float32)
    with nogil:
        for text in range(n_texts):
            total.add(counted_words, text)
            total.add(counted_pairs, text)
            total.end_row()
            indptr[text + 1] = total.size
    return indptr.base, total.indices.base[:total.size], total.values.base[:total.size]
