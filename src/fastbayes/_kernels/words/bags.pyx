# Turns texts into bags of words: each distinct term once, with its count.
#
# Needs words/tokeniser, words/vocabulary.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

import numpy as np

cdef enum:
    # A term's slot in the vocabulary is prefetched this many terms before it is read. A heuristic.
    LOOKAHEAD = 12


@cython.final
cdef class Bag:
    """Counts the distinct terms of one text, in a small hash table with linear probing.

    The terms are listed in order of first appearance, from position 1 on.
    """

    cdef vector[int32_t] numbers  # by position: the term's number in the vocabulary
    cdef vector[int32_t] counts  # by position: how often the term occurred
    cdef vector[int32_t] positions  # the hash table: a position, or 0 for a free slot
    cdef Py_ssize_t size  # the number of distinct terms
    cdef int shift  # the table has 2^(32 - shift) slots

    cdef int empty(self, Py_ssize_t capacity) except -1 nogil:
        """Empty the bag, and size the table so that `capacity` terms fill at most a quarter."""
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

    cdef inline size_t slot_of(self, int32_t number) noexcept nogil:
        """Return the slot that holds a term, or the free one where it belongs."""
        cdef size_t slot = <uint32_t>(number * HEAD_FACTOR >> 16) * 0x9E3779B1U >> self.shift
        cdef int32_t position = self.positions[slot]
        while (position != 0) & (self.numbers[position] != number):
            slot = (slot + 1) & (self.positions.size() - 1)
            position = self.positions[slot]
        return slot

    cdef inline int32_t count_of(self, int32_t number) noexcept nogil:
        """Return how often a term has occurred."""
        return self.counts[self.positions[self.slot_of(number)]]

    cdef inline void put(self, int32_t number) noexcept nogil:
        """Count one occurrence of the term that has this number."""
        cdef size_t slot = self.slot_of(number)
        cdef int32_t position = self.positions[slot]
        # New and repeated terms come at random, so neither gets a branch.
        self.size += position == 0
        position |= self.size & -<int32_t>(position == 0)
        self.positions[slot], self.numbers[position] = position, number
        self.counts[position] += 1


cdef inline void look_ahead(
    Vocabulary vocabulary, const Term* terms, Py_ssize_t i, Py_ssize_t n_terms
) noexcept nogil:
    """Prefetch the vocabulary's slot for the term that comes LOOKAHEAD after term i."""
    vocabulary.prefetch_slot(terms + min(i + LOOKAHEAD, n_terms - 1))


cdef as_array(vector[int32_t]& values):
    """Return a copy of a C++ vector as a NumPy array."""
    cdef cnp.ndarray array = np.empty(values.size(), np.int32)
    if values.size():
        memcpy(cnp.PyArray_DATA(array), values.data(), values.size() * sizeof(int32_t))
    return array


def bag_fingerprints(
    const uint32_t[::1] term_prints, const int32_t[::1] numbers, const int64_t[::1] starts
):
    """Return a uint32 hash of each bag, which does not depend on the order of its terms.

    Bag i has the terms numbers[starts[i]:starts[i + 1]], and its hash is the sum of their entries
    in `term_prints`.
    """
    cdef Py_ssize_t bag, entry, n_bags = len(starts) - 1
    cdef uint32_t[::1] sums = np.zeros(n_bags, np.uint32)
    cdef uint32_t total
    cdef bint is_sound = True
    with nogil:
        for bag in range(n_bags):
            is_sound = is_sound and 0 <= starts[bag] and starts[bag + 1] <= numbers.shape[0]
            total = 0
            for entry in range(starts[bag], starts[bag + 1] if is_sound else starts[bag]):
                if 0 <= numbers[entry] < term_prints.shape[0]:
                    total += term_prints[numbers[entry]]
                else:
                    is_sound = False
            sums[bag] = total
    if not is_sound:
        raise ValueError("A bag has an index that is out of range.")
    return np.asarray(sums)


@cython.final
cdef class BagCollector:
    """Gathers bags as the rows of a CSR matrix, over a vocabulary that grows with them."""

    cdef Vocabulary vocabulary
    cdef Bag bag
    cdef vector[int32_t] numbers, counts, sizes

    def __cinit__(self):
        self.vocabulary, self.bag = Vocabulary(), Bag()

    cdef inline int add(self, const Term* terms, Py_ssize_t n_terms) except -1 nogil:
        """Count some terms into a new row."""
        cdef Py_ssize_t i
        self.bag.empty(n_terms)
        for i in range(n_terms):
            look_ahead(self.vocabulary, terms, i, n_terms)
            self.bag.put(self.vocabulary.add(terms + i))
        cdef const int32_t* numbers = &self.bag.numbers[1]
        cdef const int32_t* counts = &self.bag.counts[1]
        self.numbers.insert(self.numbers.end(), numbers, numbers + self.bag.size)
        self.counts.insert(self.counts.end(), counts, counts + self.bag.size)
        self.sizes.push_back(self.bag.size)
        return 0

    cdef tuple results(self):
        """Return what `count_terms` describes."""
        return self.vocabulary, as_array(self.numbers), as_array(self.counts), as_array(self.sizes)


def count_terms(Tokeniser tokeniser not None, list texts not None):
    """Count the terms of each text, and return (vocabulary, numbers, counts, sizes).

    The vocabulary has just these texts' terms. `numbers` and `counts` are the indices and values of
    a CSR matrix with a row for each text, and `sizes` has each text's number of distinct terms.
    """
    cdef Scanner scanner = new_scanner(tokeniser, texts)
    cdef BagCollector collector = BagCollector()
    cdef Py_ssize_t index, n_terms
    with nogil:
        collector.numbers.reserve(scanner.n_characters // 6)
        collector.counts.reserve(scanner.n_characters // 6)
        for index in range(<Py_ssize_t>scanner.texts.size()):
            n_terms = scanner.scan(index)
            collector.add(scanner.terms.data(), n_terms)
    return collector.results()
