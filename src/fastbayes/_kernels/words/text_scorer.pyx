# Scores texts for naive Bayes, from strings straight to joint log-probabilities.
#
# No document-term matrix is built. With x the weighted count of a term in a text, class c gets
#
#     evidence[c] = base[c] + Σ_terms x · table[term, c] + (Σ_terms x) · normaliser[c]
#     joint[c] = offset[c] + factor · evidence[c] + shift_share · shift[c]
#
# The second formula calibrates the probabilities. With L = Σ_terms x, `factor_for` gives the
# factor, and shift_share = L / (L + shift_length). Without calibration the factor is 1, and the
# shifts are 0.
#
# Because the normaliser is kept apart, a term's row of the table depends on that term's counts
# alone. So learning from one more text adds a small layer of rows, which hide older ones, and
# changes no other (see layers.pyx).
#
# Needs words/bags, words/layers, words/tokeniser, words/vocabulary.

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport log, pow, sqrt

import numpy as np

ctypedef const double* TermRow  # one term's row of a table: a value for each class
ctypedef const float* NarrowTermRow

ctypedef fused AnyTermRow:
    TermRow
    NarrowTermRow

cdef enum Weighting:
    # What x is. Those from PRESENCE on need each distinct term once, and the code relies on the
    # order.
    COUNT  # how often the term occurs
    LENGTH  # that count, scaled so that every text has the mean length
    PRESENCE  # 1 if the term occurs
    TFIDF  # idf · (1 + log count), scaled so that the text has a Euclidean length of 1

WEIGHTINGS = {"count": COUNT, "length": LENGTH, "presence": PRESENCE, "tfidf": TFIDF}


cdef inline void sum_some_classes(
    double* joint, AnyTermRow* rows, const double* values, Py_ssize_t n, Py_ssize_t c, int width
) noexcept nogil:
    """Do the work of `sum_term_rows` for `width` classes from c on, with the sums in registers."""
    cdef double sums[16]
    cdef Py_ssize_t i
    cdef int u
    for u in range(width):
        sums[u] = 0
    for i in range(n):
        for u in range(width):
            sums[u] += rows[i][c + u] * values[i] if values else rows[i][c + u]
    for u in range(width):
        joint[c + u] = sums[u]


cdef inline void sum_term_rows(
    double* joint, Py_ssize_t k, AnyTermRow* rows, const double* values, Py_ssize_t n
) noexcept nogil:
    """Write joint[c] = Σ_i values[i] · rows[i][c] over n terms. If `values` is NULL, all are 1.

    The k classes are taken in blocks of 16, 8, 4, 2 and 1, so that each block has a constant width.
    """
    cdef Py_ssize_t c
    for c in range(0, k - 15, 16):
        sum_some_classes(joint, rows, values, n, c, 16)
    if k & 8:
        sum_some_classes(joint, rows, values, n, k & ~15, 8)
    if k & 4:
        sum_some_classes(joint, rows, values, n, k & ~7, 4)
    if k & 2:
        sum_some_classes(joint, rows, values, n, k & ~3, 2)
    if k & 1:
        sum_some_classes(joint, rows, values, n, k - 1, 1)


@cython.final
cdef class TextScorer:
    """An immutable model that scores texts, by the formulas at the top of this file.

    `layers` has tuples (vocabulary, table of shape (n_terms, k), mask of dead terms or None),
    newest first. The weightings "presence" and "tfidf" take a single layer.

    `by_class` has shape (4, k): the offsets, the bases, the normalisers and the shifts.

    `scale` is each term's idf for "tfidf", and the mean length for "length".

    `calibration` is (base_factor, damping, least_spread, flattening, shift_length).
    """

    cdef Tokeniser tokeniser
    cdef Weighting weighting
    cdef Py_ssize_t k  # the number of classes
    cdef list owners  # keeps alive the objects that the pointers below refer to
    # These three have an entry for each layer.
    cdef vector[PyObject*] vocabularies
    cdef vector[TermRow] tables
    cdef vector[Marks] dead
    cdef const double* by_class
    cdef double base_factor, damping, least_spread, flattening, shift_length
    cdef const double* scale

    def __cinit__(
        self, Tokeniser tokeniser not None, layers, by_class, str weighting, scale, calibration
    ):
        self.tokeniser = tokeniser
        self.weighting = WEIGHTINGS[weighting]
        self.k = len(by_class[0])
        self.owners = []
        (
            self.base_factor, self.damping, self.least_spread, self.flattening, self.shift_length
        ) = calibration
        self.by_class = self.keep(by_class, (4, self.k))
        for vocabulary, table, dead in layers:
            self.tables.push_back(self.keep(table, (len(<Vocabulary?>vocabulary), self.k)))
            self.dead.push_back(marks_of(dead, len(vocabulary)))
            self.owners += [vocabulary, dead]
            self.vocabularies.push_back(<PyObject*>vocabulary)
        if self.k < 1 or self.tables.size() != 1 and self.weighting >= PRESENCE:
            raise ValueError("The scorer has no class, or the wrong number of layers.")
        self.scale = self.keep(scale, (len(vocabulary),) if self.weighting == TFIDF else ())

    cdef const double* keep(self, values, tuple shape) except NULL:
        """Return a pointer to `values` as float64 of the given shape, and keep the array alive."""
        cdef cnp.ndarray array = np.asarray(values, np.float64, "C")
        if (<object>array).shape != shape:
            raise ValueError(f"Expected parameters of shape {shape}, got {np.shape(array)}.")
        self.owners.append(array)
        return <const double*>cnp.PyArray_DATA(array)

    cdef inline TermRow row_of(self, size_t layer, int32_t number) noexcept nogil:
        """Return a term's row of one layer's table, and prefetch it."""
        cdef TermRow row = self.tables[layer] + number * self.k
        prefetch(row)
        prefetch(row + self.k // 2)
        prefetch(row + self.k - 1)
        return row

    cdef double sum_occurrences(
        self, const Term* terms, Py_ssize_t n_terms, TermRow* rows, double* joint
    ) noexcept nogil:
        """Write Σ x · table[term] into `joint` for COUNT or LENGTH, and return Σ x.

        Every occurrence of a known term is added, so repeats need not be found. `rows` is scratch.
        """
        cdef Py_ssize_t i, c, n = 0
        cdef size_t layer, n_layers = self.tables.size()
        cdef int32_t number
        for i in range(n_terms if n_layers else 0):
            look_ahead(<Vocabulary>self.vocabularies[n_layers - 1], terms, i, n_terms)
            for layer in range(n_layers):
                number = (<Vocabulary>self.vocabularies[layer]).find(terms + i)
                if number >= 0:
                    rows[n] = self.row_of(layer, number)
                    # A dead term's row is overwritten by the next, and older layers are not asked.
                    n += not (self.dead[layer] and self.dead[layer][number])
                    break
        sum_term_rows(joint, self.k, rows, NULL, n)
        if self.weighting == COUNT or n == 0:
            return n
        for c in range(self.k):
            joint[c] *= self.scale[0] / n
        return self.scale[0]

    cdef double sum_distinct(
        self, const Term* terms, Py_ssize_t n_terms, Bag bag, TermRow* rows, double* values,
        double* joint,
    ) except? -1 nogil:
        """Write Σ x · table[term] into `joint` for PRESENCE or TFIDF, and return Σ x.

        `bag`, `rows` and `values` are scratch.
        """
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
            rows[i] = self.row_of(0, bag.numbers[i + 1])
        if self.weighting == PRESENCE or bag.size == 0:
            sum_term_rows(joint, self.k, rows, NULL, bag.size)
            return bag.size
        for i in range(bag.size):
            number, count = bag.numbers[i + 1], bag.counts[i + 1]
            values[i] = self.scale[number] * (1 + log(count) if count > 1 else 1)
            total += values[i]
            squares += values[i] * values[i]
        sum_term_rows(joint, self.k, rows, values, bag.size)
        for c in range(self.k):
            joint[c] /= sqrt(squares)
        return total / sqrt(squares)

    cdef double factor_for(self, const double* evidence, double length) noexcept nogil:
        """Return the factor by which calibration multiplies one text's evidence.

        With `spread` the standard deviation of the evidence over the classes, it is

            base_factor · (1 + length)^-damping · (least_spread + spread)^-flattening.
        """
        cdef double length_factor = pow(1 + length, -self.damping) if self.damping else 1
        cdef double factor = self.base_factor * length_factor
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
        """Write k joint log-probabilities for each of the scanner's texts.

        Unless `scalings` is NULL, it receives each text's factor and shift_share.
        """
        cdef vector[TermRow] rows
        cdef vector[double] values
        cdef Py_ssize_t index, c, n_terms
        cdef double total, factor, shift_share
        cdef const double* offsets = self.by_class
        cdef const double* bases = self.by_class + self.k
        cdef const double* normalisers = self.by_class + 2 * self.k
        cdef const double* shifts = self.by_class + 3 * self.k
        for index in range(<Py_ssize_t>scanner.texts.size()):
            n_terms = scanner.scan(index)
            if rows.size() < <size_t>n_terms:
                rows.resize(n_terms)
                values.resize(n_terms if self.weighting == TFIDF else 0)
            if self.weighting >= PRESENCE:
                total = self.sum_distinct(
                    scanner.terms.data(), n_terms, bag, rows.data(), values.data(), joint
                )
            else:
                total = self.sum_occurrences(scanner.terms.data(), n_terms, rows.data(), joint)
            for c in range(self.k):
                joint[c] += bases[c] + total * normalisers[c]
            factor = self.factor_for(joint, total)
            shift_share = 1
            if self.shift_length:
                factor = factor if total else 0  # a text with no known term gets the offsets
                shift_share = total / (total + self.shift_length)
            for c in range(self.k):
                joint[c] = offsets[c] + shift_share * shifts[c] + factor * joint[c]
            if scalings:
                scalings[2 * index], scalings[2 * index + 1] = factor, shift_share
            joint += self.k
        return 0

    def joint(self, list texts not None):
        """Return the joint log-probabilities, with shape (n_texts, k)."""
        return self.score(new_scanner(self.tokeniser, texts), NULL)

    def scalings(self, list texts not None):
        """Return each text's factor and shift_share, with shape (n_texts, 2)."""
        cdef Scanner scanner = new_scanner(self.tokeniser, texts)
        cdef cnp.ndarray scalings = np.empty((scanner.texts.size(), 2))
        self.score(scanner, <double*>cnp.PyArray_DATA(scalings))
        return scalings

    cdef score(self, Scanner scanner, double* scalings):
        """Return the joint log-probabilities, releasing the GIL unless the texts are brief."""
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
