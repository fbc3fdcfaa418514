# Functions over a column's bins, each on one run of them, and the tables that they span.
#
# Needs rows/memory.

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libcpp.vector cimport vector

import numpy as np


cdef struct Span:
    Py_ssize_t start, stop


cdef inline double ramp(double offset, double width) noexcept nogil:
    return min(max(0.5 + offset / width, 0.0), 1.0)


cdef Py_ssize_t halfway(const double* borders, Span node) noexcept nogil:
    """The inner border that is nearest to the middle. Of two, the first."""
    cdef double middle = (borders[node.start] + borders[node.stop]) / 2 * (1 - 1e-12)
    cdef Py_ssize_t cut = node.start + 1
    while cut + 1 < node.stop and borders[cut] + borders[cut + 1] < 2 * middle:
        cut += 1
    return cut


@cython.final
cdef class Basis:
    cdef vector[Span] spans
    cdef vector[double] values  # span after span
    cdef readonly Py_ssize_t size  # the number of bins

    def __init__(self, Py_ssize_t size):
        if size < 1:
            raise ValueError("A basis needs a bin.")
        self.size = size

    def __len__(self):
        return self.spans.size()

    def add(self, cnp.ndarray values not None):
        """One function, on the first bins."""
        if not 0 < len(values) <= self.size:
            raise ValueError("A function does not fit the bins.")
        cdef const double* own = weights_of(values, len(values))
        self.spans.push_back(Span(0, len(values)))
        self.values.insert(self.values.end(), own, own + len(values))

    def add_wavelets(self, cnp.ndarray shares not None, masses, double blur, double decay):
        """Halves the first bins by their masses, again and again, and adds the contrast of each
        two halves, which has a mean of 0 under the shares.

        Blurred, its steps are ramps over that much of its width, and it is 2 · width^decay high.
        Sharp, it has the spread that the contrast would have if each bin were drawn on its own.
        """
        cdef Py_ssize_t n = len(shares), at = 0, cut
        if not 0 < n <= self.size or len(masses) != n:
            raise ValueError("The shares do not fit the bins.")
        reached = np.append(0.0, np.cumsum(masses) / np.sum(masses))
        cdef const double* borders = weights_of(reached, n + 1)
        cdef const double* own = weights_of(shares, n)
        cdef vector[Span] nodes = vector[Span](1, Span(0, n))
        cdef Span node
        with nogil:
            while at < <Py_ssize_t>nodes.size():
                node, at = nodes[at], at + 1
                if node.stop - node.start > 1:
                    cut = halfway(borders, node)
                    self.add_contrast(own, borders, n, node, cut, blur, decay)
                    nodes.push_back(Span(node.start, cut))
                    nodes.push_back(Span(cut, node.stop))

    cdef int add_contrast(
        self, const double* shares, const double* borders, Py_ssize_t n, Span node, Py_ssize_t cut,
        double blur, double decay,
    ) except -1 nogil:
        cdef double low = borders[node.start], high = borders[node.stop], width = high - low
        cdef double reach = blur * width, place, left = 0, right = 0
        cdef double height = (1.0 / (cut - node.start) + 1.0 / (node.stop - cut)) ** 0.5
        cdef Span span = node
        cdef Py_ssize_t i
        cdef vector[double] lower, upper  # how far each bin is in either half
        if reach > 0:
            height = 2 * width ** decay
            while span.start and borders[span.start - 1] + borders[span.start] > 2 * low - reach:
                span.start -= 1
            while span.stop < n and borders[span.stop] + borders[span.stop + 1] < 2 * high + reach:
                span.stop += 1
        for i in range(span.start, span.stop):
            lower.push_back(i < cut)
            upper.push_back(i >= cut)
            if reach > 0:
                place = (borders[i] + borders[i + 1]) / 2
                lower[i - span.start] = ramp(place - low, reach) if node.start else 1
                lower[i - span.start] -= ramp(place - borders[cut], reach)
                upper[i - span.start] = ramp(place - borders[cut], reach)
                upper[i - span.start] -= ramp(place - high, reach) if node.stop < n else 0
            left += shares[i] * lower.back()
            right += shares[i] * upper.back()
        height = height / (left + right) if left + right > 0 else 0
        for i in range(span.stop - span.start):
            self.values.push_back(height * (upper[i] * left - lower[i] * right))
        self.spans.push_back(span)
        return 0

    cdef void expand(self, const real* lines, real* bins, Py_ssize_t width) noexcept nogil:
        """bins = Φ lines, each line of `width` values."""
        cdef const double* value = self.values.data()
        cdef Py_ssize_t j, i
        clear(bins, self.size * width)
        for j in range(<Py_ssize_t>self.spans.size()):
            for i in range(self.spans[j].start, self.spans[j].stop):
                add_scaled_line(bins + i * width, value[0], lines + j * width, width)
                value += 1

    cdef void project(
        self, const real* bins, real* lines, Py_ssize_t width, bint squared
    ) noexcept nogil:
        """lines = Φᵀ bins"""
        cdef const double* value = self.values.data()
        cdef Py_ssize_t j, i
        cdef real factor
        clear(lines, self.spans.size() * width)
        for j in range(<Py_ssize_t>self.spans.size()):
            for i in range(self.spans[j].start, self.spans[j].stop):
                factor = value[0] * value[0] if squared else value[0]
                add_scaled_line(lines + j * width, factor, bins + i * width, width)
                value += 1


cdef inline void add_scaled_line(
    real* target, real factor, const real* source, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i, whole = size // LANES * LANES
    for i in strided(0, whole, LANES):
        store(target + i, mul_add(splat(factor), load(source + i), load(target + i)))
    for i in range(whole, size):
        target[i] += factor * source[i]


cdef inline void swap_axes(
    real* target, const real* source, Py_ssize_t n_lines, Py_ssize_t n_items, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t line, item, c
    for line in range(n_lines):
        for item in range(n_items):
            for c in range(width):
                target[(item * n_lines + line) * width + c] = source[c]
            source += width


@cython.final
cdef class Expansion:
    """Term after term, a table is Φ₁ βᵀ Φ₂ᵀ. Cells and coefficients have a line of values each.

    The bases must not grow afterwards.
    """

    cdef tuple firsts, seconds
    cdef readonly Py_ssize_t n_cells, n_coefficients
    cdef Py_ssize_t n_terms, largest

    def __init__(self, firsts, seconds):
        cdef Basis first, second
        self.firsts, self.seconds, self.n_terms = tuple(firsts), tuple(seconds), len(firsts)
        for first, second in zip(self.firsts, self.seconds, strict=True):
            self.n_coefficients += len(first) * len(second)
            self.n_cells += first.size * second.size
            self.largest = max(self.largest, len(first) * second.size)

    def tables(self, cnp.ndarray coefficients not None):
        cdef Py_ssize_t t, width = np.size(coefficients, 1)
        cdef cnp.ndarray tables = np.empty((self.n_cells, width))
        cdef const real* lines = weights_of(coefficients, self.n_coefficients * width)
        cdef real* cells = table_of(tables, self.n_cells * width)
        cdef Buffer midway = new_buffer(self.largest * width)
        cdef Buffer turned = new_buffer(self.largest * width)
        cdef PyObject* first
        cdef PyObject* second
        cdef Py_ssize_t n_first, size
        with nogil:
            for t in range(self.n_terms):
                first = item_of(<PyObject*>self.firsts, t)
                second = item_of(<PyObject*>self.seconds, t)
                n_first, size = (<Basis>first).spans.size(), (<Basis>second).size
                (<Basis>second).expand(lines, midway.data, n_first * width)
                swap_axes(turned.data, midway.data, size, n_first, width)
                (<Basis>first).expand(turned.data, cells, size * width)
                lines += n_first * (<Basis>second).spans.size() * width
                cells += (<Basis>first).size * size * width
        return tables

    def project(self, cnp.ndarray tables not None, bint squared=False):
        """The transpose of `tables`. With the functions squared, it takes cells' variances to
        those of the coefficients' sums."""
        cdef Py_ssize_t t, width = np.size(tables, 1)
        cdef cnp.ndarray sums = np.empty((self.n_coefficients, width))
        cdef const real* cells = weights_of(tables, self.n_cells * width)
        cdef real* lines = table_of(sums, self.n_coefficients * width)
        cdef Buffer midway = new_buffer(self.largest * width)
        cdef Buffer turned = new_buffer(self.largest * width)
        cdef PyObject* first
        cdef PyObject* second
        cdef Py_ssize_t n_first, size
        with nogil:
            for t in range(self.n_terms):
                first = item_of(<PyObject*>self.firsts, t)
                second = item_of(<PyObject*>self.seconds, t)
                n_first, size = (<Basis>first).spans.size(), (<Basis>second).size
                (<Basis>first).project(cells, midway.data, size * width, squared)
                swap_axes(turned.data, midway.data, n_first, size, width)
                (<Basis>second).project(turned.data, lines, n_first * width, squared)
                lines += n_first * (<Basis>second).spans.size() * width
                cells += (<Basis>first).size * size * width
        return sums
