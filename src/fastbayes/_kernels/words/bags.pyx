# Texts as bags of terms: each distinct term once, with its count.
#
# Needs words/tokeniser, words/vocabulary.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

import numpy as np

cdef enum:
    LOOKAHEAD = 12  # terms between asking for a slot and reading it


@cython.final
cdef class Bag:
    """The distinct terms of one text, in order of first appearance, from position 1 on."""

    cdef vector[int32_t] numbers, counts, positions
    cdef Py_ssize_t size
    cdef int shift

    cdef int empty(self, Py_ssize_t capacity) except -1 nogil:
        if capacity >= 2**29:
            with gil:
                raise ValueError("A text may have at most 2**29 terms. Split it.")
        self.size, self.shift = 0, 28
        while (<Py_ssize_t>1 << 32 - self.shift) < 4 * capacity:
            self.shift -= 1
        self.positions.assign(<size_t>1 << 32 - self.shift, 0)
        self.counts.assign(capacity + 2, 0)
        self.numbers.resize(capacity + 2)
        return 0

    cdef inline void put(self, int32_t number) noexcept nogil:
        cdef size_t slot = <uint32_t>(number * HEAD_FACTOR >> 16) * 0x9E3779B1U >> self.shift
        cdef int32_t position = self.positions[slot]
        while (position != 0) & (self.numbers[position] != number):
            slot = (slot + 1) & (self.positions.size() - 1)
            position = self.positions[slot]
        # New and repeated terms come at random, so neither gets a branch.
        self.size += position == 0
        position |= self.size & -<int32_t>(position == 0)
        self.positions[slot], self.numbers[position] = position, number
        self.counts[position] += 1


cdef inline void look_ahead(
    Vocabulary vocabulary, const Term* terms, Py_ssize_t i, Py_ssize_t n_terms
) noexcept nogil:
    vocabulary.expect(terms + min(i + LOOKAHEAD, n_terms - 1))


cdef as_array(vector[int32_t]& values):
    cdef cnp.ndarray array = np.empty(values.size(), np.int32)
    if values.size():
        memcpy(cnp.PyArray_DATA(array), values.data(), values.size() * sizeof(int32_t))
    return array


def bag_fingerprints(
    const uint32_t[::1] term_prints, const int32_t[::1] numbers, const int64_t[::1] starts
):
    """For each bag, the sum of its terms' fingerprints, which has no trace of their order."""
    cdef Py_ssize_t bag, at, n_bags = len(starts) - 1
    cdef uint32_t[::1] sums = np.zeros(n_bags, np.uint32)
    cdef uint32_t total
    cdef bint is_sound = True
    with nogil:
        for bag in range(n_bags):
            is_sound = is_sound and 0 <= starts[bag] and starts[bag + 1] <= numbers.shape[0]
            total = 0
            for at in range(starts[bag], starts[bag + 1] if is_sound else starts[bag]):
                if 0 <= numbers[at] < term_prints.shape[0]:
                    total += term_prints[numbers[at]]
                else:
                    is_sound = False
            sums[bag] = total
    if not is_sound:
        raise ValueError("A bag has an index that is out of range.")
    return np.asarray(sums)


def count_terms(Tokeniser tokeniser not None, list texts not None):
    """The texts' own vocabulary, and for all bags in turn: term numbers, counts and sizes."""
    cdef Scanner scanner = new_scanner(tokeniser, texts)
    cdef Vocabulary vocabulary = Vocabulary()
    cdef Bag bag = Bag()
    cdef vector[int32_t] numbers, counts, sizes
    cdef Py_ssize_t index, i, n_terms
    with nogil:
        numbers.reserve(scanner.n_characters // 6)
        counts.reserve(scanner.n_characters // 6)
        for index in range(<Py_ssize_t>scanner.texts.size()):
            n_terms = scanner.scan(index)
            bag.empty(n_terms)
            for i in range(n_terms):
                look_ahead(vocabulary, scanner.terms.data(), i, n_terms)
                bag.put(vocabulary.add(&scanner.terms[i]))
            numbers.insert(numbers.end(), &bag.numbers[1], &bag.numbers[1] + bag.size)
            counts.insert(counts.end(), &bag.counts[1], &bag.counts[1] + bag.size)
            sizes.push_back(bag.size)
    return vocabulary, as_array(numbers), as_array(counts), as_array(sizes)
