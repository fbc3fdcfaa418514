# From texts straight to joint log-probabilities:
#
#     evidence[c] = base[c] + Σ_terms x · table[term, c] + (Σ_terms x) · normaliser[c]
#     joint[c] = offset[c] + factor · evidence[c] + shift_share · shift[c]
#
# Without a calibration the factor is 1, and the shifts are 0. `Trust` has the formulas.
#
# With the normaliser apart, a term's line depends on that term's counts alone. So learning
# from a message adds a small layer of lines, which hide older ones, and changes no other.
#
# Needs words/bags, words/layers, words/tokeniser, words/vocabulary.

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport log, pow, sqrt

import numpy as np

ctypedef const double* Line

cdef enum Weighting:
    COUNT, LENGTH, PRESENCE, TFIDF

WEIGHTINGS = {"count": COUNT, "length": LENGTH, "presence": PRESENCE, "tfidf": TFIDF}


cdef inline void add_some_classes(
    double* joint, const Line* lines, const double* values, Py_ssize_t n, Py_ssize_t c, int width
) noexcept nogil:
    cdef double sums[16]
    cdef Py_ssize_t i
    cdef int u
    for u in range(width):
        sums[u] = 0
    for i in range(n):
        for u in range(width):
            sums[u] += lines[i][c + u] * values[i] if values else lines[i][c + u]
    for u in range(width):
        joint[c + u] = sums[u]


cdef inline void sum_lines(
    double* joint, Py_ssize_t k, const Line* lines, const double* values, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, k - 15, 16):
        add_some_classes(joint, lines, values, n, c, 16)
    if k & 8:
        add_some_classes(joint, lines, values, n, k & ~15, 8)
    if k & 4:
        add_some_classes(joint, lines, values, n, k & ~7, 4)
    if k & 2:
        add_some_classes(joint, lines, values, n, k & ~3, 2)
    if k & 1:
        add_some_classes(joint, lines, values, n, k - 1, 1)


@cython.final
cdef class TextScorer:
    """`layers` are (vocabulary, terms × classes table, marks or None), newest first. A marked
    term is unknown. `by_class` has the offsets, the bases, the normalisers and the shifts.

    "presence" and "tfidf" take a single layer. `scale` is the idf of each term for "tfidf",
    and the mean length for "length".
    """

    cdef Tokeniser tokeniser
    cdef Weighting weighting
    cdef Py_ssize_t k
    cdef list owners
    cdef vector[PyObject*] vocabularies
    cdef vector[Line] tables
    cdef vector[Marks] dead
    cdef const double* by_class
    cdef double trust, damping, least_spread, flattening, shift_length
    cdef const double* scale

    def __cinit__(
        self, Tokeniser tokeniser not None, layers, by_class, str weighting, scale, trust
    ):
        self.tokeniser, self.weighting = tokeniser, WEIGHTINGS[weighting]
        self.k, self.owners = len(by_class[0]), []
        self.trust, self.damping, self.least_spread, self.flattening, self.shift_length = trust
        self.by_class = self.own(by_class, (4, self.k))
        for vocabulary, table, dead in layers:
            self.tables.push_back(self.own(table, (len(<Vocabulary?>vocabulary), self.k)))
            self.dead.push_back(marks_of(dead, len(vocabulary)))
            self.owners += [vocabulary, dead]
            self.vocabularies.push_back(<PyObject*>vocabulary)
        if self.k < 1 or self.tables.size() != 1 and self.weighting >= PRESENCE:
            raise ValueError("The scorer has no class, or the wrong number of layers.")
        self.scale = self.own(scale, (len(vocabulary),) if self.weighting == TFIDF else ())

    cdef const double* own(self, values, tuple shape) except NULL:
        cdef cnp.ndarray array = np.asarray(values, np.float64, "C")
        if (<object>array).shape != shape:
            raise ValueError(f"Expected parameters of shape {shape}, got {np.shape(array)}.")
        self.owners.append(array)
        return <const double*>cnp.PyArray_DATA(array)

    cdef inline Line line_at(self, size_t layer, int32_t number) noexcept nogil:
        cdef Line line = self.tables[layer] + number * self.k
        prefetch(line)
        prefetch(line + self.k // 2)
        prefetch(line + self.k - 1)
        return line

    cdef double sum_occurrences(
        self, const Term* terms, Py_ssize_t n_terms, Line* lines, double* joint
    ) noexcept nogil:
        """Returns Σ x."""
        cdef Py_ssize_t i, c, n = 0
        cdef size_t layer, n_layers = self.tables.size()
        cdef int32_t number
        for i in range(n_terms if n_layers else 0):
            look_ahead(<Vocabulary>self.vocabularies[n_layers - 1], terms, i, n_terms)
            for layer in range(n_layers):
                number = (<Vocabulary>self.vocabularies[layer]).find(terms + i)
                if number >= 0:
                    lines[n] = self.line_at(layer, number)
                    n += not (self.dead[layer] and self.dead[layer][number])
                    break
        sum_lines(joint, self.k, lines, NULL, n)
        if self.weighting == COUNT or n == 0:
            return n
        for c in range(self.k):
            joint[c] *= self.scale[0] / n
        return self.scale[0]

    cdef double sum_distinct(
        self, const Term* terms, Py_ssize_t n_terms, Bag bag, Line* lines, double* values,
        double* joint,
    ) except? -1 nogil:
        cdef Py_ssize_t i, c
        cdef int32_t number, count
        cdef double total = 0, squares = 0
        bag.empty(n_terms)
        for i in range(n_terms):
            look_ahead(<Vocabulary>self.vocabularies[0], terms, i, n_terms)
            number = (<Vocabulary>self.vocabularies[0]).find(terms + i)
            if number >= 0:
                bag.put(number)
        for i in range(bag.size):
            lines[i] = self.line_at(0, bag.numbers[i + 1])
        if self.weighting == PRESENCE or bag.size == 0:
            sum_lines(joint, self.k, lines, NULL, bag.size)
            return bag.size
        for i in range(bag.size):
            number, count = bag.numbers[i + 1], bag.counts[i + 1]
            values[i] = self.scale[number] * (1 + log(count) if count > 1 else 1)
            total += values[i]
            squares += values[i] * values[i]
        sum_lines(joint, self.k, lines, values, bag.size)
        for c in range(self.k):
            joint[c] /= sqrt(squares)
        return total / sqrt(squares)

    cdef double factor_for(self, const double* evidence, double length) noexcept nogil:
        """trust · (1 + length)^-damping · (least spread + the evidence's spread)^-flattening"""
        cdef double factor = self.trust * (pow(1 + length, -self.damping) if self.damping else 1)
        cdef double mean = 0, variance = 0
        cdef Py_ssize_t c
        if not self.flattening:
            return factor
        for c in range(self.k):
            mean += evidence[c] / self.k
        for c in range(self.k):
            variance += (evidence[c] - mean) * (evidence[c] - mean) / self.k
        return factor * pow(self.least_spread + sqrt(variance), -self.flattening)

    cdef int score_all(
        self, Scanner scanner, Bag bag, double* joint, double* scalings
    ) except -1 nogil:
        cdef vector[Line] lines
        cdef vector[double] values
        cdef Py_ssize_t index, c, n_terms
        cdef double total, factor, shift_share
        cdef const double* shifts = self.by_class + 3 * self.k
        for index in range(<Py_ssize_t>scanner.texts.size()):
            n_terms = scanner.scan(index)
            if lines.size() < <size_t>n_terms:
                lines.resize(n_terms)
                values.resize(n_terms if self.weighting == TFIDF else 0)
            if self.weighting >= PRESENCE:
                total = self.sum_distinct(
                    scanner.terms.data(), n_terms, bag, lines.data(), values.data(), joint
                )
            else:
                total = self.sum_occurrences(scanner.terms.data(), n_terms, lines.data(), joint)
            for c in range(self.k):
                joint[c] += self.by_class[self.k + c] + total * self.by_class[2 * self.k + c]
            factor, shift_share = self.factor_for(joint, total), 1
            if self.shift_length:
                factor, shift_share = factor if total else 0, total / (total + self.shift_length)
            for c in range(self.k):
                joint[c] = self.by_class[c] + shift_share * shifts[c] + factor * joint[c]
            if scalings:
                scalings[2 * index], scalings[2 * index + 1] = factor, shift_share
            joint += self.k
        return 0

    def joint(self, list texts not None):
        return self.score(new_scanner(self.tokeniser, texts), NULL)

    def scalings(self, list texts not None):
        """For each text, the factor of its evidence and its share of the shifts."""
        cdef Scanner scanner = new_scanner(self.tokeniser, texts)
        cdef cnp.ndarray scalings = np.empty((scanner.texts.size(), 2))
        self.score(scanner, <double*>cnp.PyArray_DATA(scalings))
        return scalings

    cdef score(self, Scanner scanner, double* scalings):
        cdef Bag bag = Bag() if self.weighting >= PRESENCE else None
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = scanner.texts.size(), self.k
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        if scanner.n_characters + shape[0] < BRIEF_TEXT:
            self.score_all(scanner, bag, <double*>cnp.PyArray_DATA(out), scalings)
        else:
            with nogil:
                self.score_all(scanner, bag, <double*>cnp.PyArray_DATA(out), scalings)
        return out
