# Bases of functions over a column's bins, and the tables of cells that they span.
#
# WeightedNB fits coefficients, not cells. A `Basis` is a matrix Φ of shape (bins, functions), in
# which each function is 0 outside one span of bins. Most are Haar wavelets, perhaps blurred: the
# contrast of the two halves of a span, for ever shorter spans. An `Expansion` maps the coefficients
# of all terms to their cells, and maps sums over cells back to the coefficients.
#
# "Borders" are the cumulative masses of the bins, from 0 to 1, so that bin i lies between
# borders[i] and borders[i + 1].
#
# Needs rows/memory.

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libcpp.vector cimport vector

import numpy as np


cdef struct Span:
    Py_ssize_t start, stop  # the bins [start, stop)


cdef inline double ramp(double offset, double width) noexcept nogil:
    """Return a step from 0 to 1 at an offset of 0, smoothed to a straight slope over `width`."""
    return min(max(0.5 + offset / width, 0.0), 1.0)


cdef Py_ssize_t halfway(const double* borders, Span node) noexcept nogil:
    """Return the inner border that is nearest to the middle of a span, or the first of two such."""
    cdef double middle = (borders[node.start] + borders[node.stop]) / 2 * (1 - 1e-12)
    cdef Py_ssize_t cut = node.start + 1
    while cut + 1 < node.stop and borders[cut] + borders[cut + 1] < 2 * middle:
        cut += 1
    return cut


@cython.final
cdef class Basis:
    """Holds functions over `size` bins, each stored only on its span. It starts with none."""

    cdef vector[Span] spans
    cdef vector[double] values  # those of each function on its span, one function after another
    cdef readonly Py_ssize_t size  # the number of bins

    def __init__(self, Py_ssize_t size):
        if size < 1:
            raise ValueError("A basis needs a bin.")
        self.size = size

    def __len__(self):
        return self.spans.size()

    def add(self, cnp.ndarray values not None):
        """Add one function, which has `values` on the first bins and is 0 on the rest."""
        if not 0 < len(values) <= self.size:
            raise ValueError("A function does not fit the bins.")
        cdef const double* items = weights_of(values, len(values))
        self.spans.push_back(Span(0, len(values)))
        self.values.insert(self.values.end(), items, items + len(values))

    def add_wavelets(self, cnp.ndarray shares not None, masses, double blur, double decay):
        """Add len(shares) - 1 wavelets over the first len(shares) bins, from coarse to fine.

        The bins are halved by `masses`, again and again. Each halving adds the contrast of its two
        halves, which has a mean of 0 under `shares`.

        If `blur` is positive, a wavelet's steps are ramps over that fraction of its width, and its
        height is 2 · width^decay. Otherwise it has the spread that the contrast would have if each
        bin were drawn on its own.
        """
        cdef Py_ssize_t n = len(shares), n_visited = 0, cut
        if not 0 < n <= self.size or len(masses) != n:
            raise ValueError("The shares do not fit the bins.")
        cumulative = np.append(0.0, np.cumsum(masses) / np.sum(masses))
        cdef const double* borders = weights_of(cumulative, n + 1)
        cdef const double* bin_shares = weights_of(shares, n)
        cdef vector[Span] nodes = vector[Span](1, Span(0, n))
        cdef Span node
        with nogil:
            while n_visited < <Py_ssize_t>nodes.size():
                node = nodes[n_visited]  # `nodes` is a queue, so the tree is visited breadth first
                n_visited += 1
                if node.stop - node.start > 1:
                    cut = halfway(borders, node)
                    self.add_contrast(bin_shares, borders, n, node, cut, blur, decay)
                    nodes.push_back(Span(node.start, cut))
                    nodes.push_back(Span(cut, node.stop))

    cdef int add_contrast(
        self, const double* shares, const double* borders, Py_ssize_t n, Span node, Py_ssize_t cut,
        double blur, double decay,
    ) except -1 nogil:
        """Add the wavelet that contrasts the bins of `node` before `cut` with those from it on."""
        cdef double low = borders[node.start], high = borders[node.stop], width = high - low
        cdef double ramp_width = blur * width, middle
        cdef double left = 0, right = 0  # the total shares of the two halves
        cdef double height = (1.0 / (cut - node.start) + 1.0 / (node.stop - cut)) ** 0.5
        cdef Span span = node
        cdef Py_ssize_t i
        cdef vector[double] lower, upper  # how much each bin belongs to either half, from 0 to 1
        if ramp_width > 0:
            height = 2 * width ** decay
            # Widen the span to all the bins whose middles the outer ramps reach.
            while span.start and (
                borders[span.start - 1] + borders[span.start] > 2 * low - ramp_width
            ):
                span.start -= 1
            while span.stop < n and (
                borders[span.stop] + borders[span.stop + 1] < 2 * high + ramp_width
            ):
                span.stop += 1
        for i in range(span.start, span.stop):
            lower.push_back(i < cut)
            upper.push_back(i >= cut)
            if ramp_width > 0:
                middle = (borders[i] + borders[i + 1]) / 2
                lower[i - span.start] = ramp(middle - low, ramp_width) if node.start else 1
                lower[i - span.start] -= ramp(middle - borders[cut], ramp_width)
                upper[i - span.start] = ramp(middle - borders[cut], ramp_width)
                upper[i - span.start] -= ramp(middle - high, ramp_width) if node.stop < n else 0
            left += shares[i] * lower.back()
            right += shares[i] * upper.back()
        # Weighting each half by the other's share gives the wavelet a mean of 0.
        height = height / (left + right) if left + right > 0 else 0
        for i in range(span.stop - span.start):
            self.values.push_back(height * (upper[i] * left - lower[i] * right))
        self.spans.push_back(span)
        return 0

    cdef void expand(self, const real* coefficients, real* bins, Py_ssize_t width) noexcept nogil:
        """Write bins = Φ · coefficients, where both have rows of `width` values."""
        cdef const double* value = self.values.data()
        cdef Py_ssize_t j, i
        clear(bins, self.size * width)
        for j in range(<Py_ssize_t>self.spans.size()):
            for i in range(self.spans[j].start, self.spans[j].stop):
                add_scaled_row(bins + i * width, value[0], coefficients + j * width, width)
                value += 1

    cdef void project(
        self, const real* bins, real* coefficients, Py_ssize_t width, bint squared
    ) noexcept nogil:
        """Write coefficients = Φᵀ · bins. With `squared`, each entry of Φ is squared first."""
        cdef const double* value = self.values.data()
        cdef Py_ssize_t j, i
        cdef real factor
        clear(coefficients, self.spans.size() * width)
        for j in range(<Py_ssize_t>self.spans.size()):
            for i in range(self.spans[j].start, self.spans[j].stop):
                factor = value[0] * value[0] if squared else value[0]
                add_scaled_row(coefficients + j * width, factor, bins + i * width, width)
                value += 1


cdef inline void add_scaled_row(
    real* target, real factor, const real* source, Py_ssize_t size
) noexcept nogil:
    """Add factor · source to `target`, over `size` values."""
    cdef Py_ssize_t i, whole = size // LANES * LANES
    for i in strided(0, whole, LANES):
        store(target + i, mul_add(splat(factor), load(source + i), load(target + i)))
    for i in range(whole, size):
        target[i] += factor * source[i]


cdef inline void swap_axes(
    real* target, const real* source, Py_ssize_t n_rows, Py_ssize_t n_items, Py_ssize_t width
) noexcept nogil:
    """Copy an array of shape (n_rows, n_items, width), with its first two axes swapped."""
    cdef Py_ssize_t row, item, c
    for row in range(n_rows):
        for item in range(n_items):
            for c in range(width):
                target[(item * n_rows + row) * width + c] = source[c]
            source += width


@cython.final
cdef class Expansion:
    """Maps the coefficients of all terms to their cells, and back.

    Term t has the bases Φ₁ = firsts[t] and Φ₂ = seconds[t], and its cells are Φ₁ βᵀ Φ₂ᵀ, where β
    has a row for each function of Φ₂. Each cell and each coefficient has `width` values. The bases
    must not grow once this is built.
    """

    cdef tuple firsts, seconds
    cdef readonly Py_ssize_t n_cells, n_coefficients
    cdef Py_ssize_t n_terms
    cdef Py_ssize_t largest  # the most entries in a term that has only Φ₂ applied

    def __init__(self, firsts, seconds):
        cdef Basis first, second
        self.firsts, self.seconds, self.n_terms = tuple(firsts), tuple(seconds), len(firsts)
        for first, second in zip(self.firsts, self.seconds, strict=True):
            self.n_coefficients += len(first) * len(second)
            self.n_cells += first.size * second.size
            self.largest = max(self.largest, len(first) * second.size)

    def tables(self, cnp.ndarray coefficients not None):
        """Return the cells, (n_cells, width), of coefficients of shape (n_coefficients, width)."""
        cdef Py_ssize_t t, width = np.size(coefficients, 1)
        cdef cnp.ndarray tables = np.empty((self.n_cells, width))
        cdef const real* beta = weights_of(coefficients, self.n_coefficients * width)
        cdef real* cells = table_of(tables, self.n_cells * width)
        cdef Buffer midway = new_buffer(self.largest * width)
        cdef Buffer transposed = new_buffer(self.largest * width)
        cdef PyObject* first
        cdef PyObject* second
        cdef Py_ssize_t n_first, size
        with nogil:
            for t in range(self.n_terms):
                first = item_of(<PyObject*>self.firsts, t)
                second = item_of(<PyObject*>self.seconds, t)
                n_first, size = (<Basis>first).spans.size(), (<Basis>second).size
                (<Basis>second).expand(beta, midway.data, n_first * width)
                swap_axes(transposed.data, midway.data, size, n_first, width)
                (<Basis>first).expand(transposed.data, cells, size * width)
                beta += n_first * (<Basis>second).spans.size() * width
                cells += (<Basis>first).size * size * width
        return tables

    def project(self, cnp.ndarray tables not None, bint squared=False):
        """Apply the transpose of `tables`, from (n_cells, width) to (n_coefficients, width).

        With `squared`, it takes the variances of independent cells to those of the results.
        """
        cdef Py_ssize_t t, width = np.size(tables, 1)
        cdef cnp.ndarray sums = np.empty((self.n_coefficients, width))
        cdef const real* cells = weights_of(tables, self.n_cells * width)
        cdef real* out = table_of(sums, self.n_coefficients * width)
        cdef Buffer midway = new_buffer(self.largest * width)
        cdef Buffer transposed = new_buffer(self.largest * width)
        cdef PyObject* first
        cdef PyObject* second
        cdef Py_ssize_t n_first, size
        with nogil:
            for t in range(self.n_terms):
                first = item_of(<PyObject*>self.firsts, t)
                second = item_of(<PyObject*>self.seconds, t)
                n_first, size = (<Basis>first).spans.size(), (<Basis>second).size
                (<Basis>first).project(cells, midway.data, size * width, squared)
                swap_axes(transposed.data, midway.data, n_first, size, width)
                (<Basis>second).project(transposed.data, out, n_first * width, squared)
                out += n_first * (<Basis>second).spans.size() * width
                cells += (<Basis>first).size * size * width
        return sums
