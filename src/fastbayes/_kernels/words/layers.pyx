# Looks up terms' counts in a stack of layers.
#
# A text model that learns in batches keeps its counts as immutable layers, newest first. Each has a
# `vocabulary`, `counts` of shape (n_classes, n_terms), and `dead`. The first layer that has a term
# holds its present counts, and hides the older ones. `dead` is None, or a boolean mask of the terms
# that were unlearned, and so count as unknown.
#
# Needs words/vocabulary.

cimport numpy as cnp

import numpy as np

ctypedef const uint8_t* Marks  # a layer's mask of dead terms, or NULL if it has none


cdef Marks marks_of(cnp.ndarray marks, Py_ssize_t size) except? NULL:
    """Return the data of a boolean mask of `size` terms after checking it, or NULL for None."""
    if marks is None:
        return NULL
    if marks.dtype != bool or marks.size != size or not cnp.PyArray_ISCARRAY_RO(marks):
        raise ValueError("Expected a mark for each term.")
    return <Marks>cnp.PyArray_DATA(marks)


def counts_in(layers, Vocabulary wanted not None, Py_ssize_t k):
    """Return the counts of the `wanted` terms, and how many of those terms are unknown.

    The counts have shape (k, len(wanted)), and come from the first layer that has each term. A term
    is unknown if it is dead there, or if no layer has it, in which case its counts are 0.
    """
    cdef Py_ssize_t i, c, n = wanted.size(), n_known = 0
    cdef cnp.ndarray counts, found = np.zeros((k, n))
    cdef double* out = <double*>cnp.PyArray_DATA(found)
    cdef vector[uint8_t] is_found = vector[uint8_t](n)
    cdef Vocabulary vocabulary
    cdef int32_t number
    cdef Marks dead
    cdef Term term
    for layer in layers:
        vocabulary = <Vocabulary?>layer.vocabulary
        marks = layer.dead
        counts = cnp.PyArray_FROM_OTF(layer.counts, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_ALIGNED)
        if (<object>counts).shape != (k, len(vocabulary)):
            raise ValueError("A layer's counts do not fit its terms.")
        dead = marks_of(marks, vocabulary.size())
        for i in range(n):
            wanted.read_term(i, &term)
            number = -1 if is_found[i] else vocabulary.find(&term)
            if number >= 0:
                is_found[i] = True
                n_known += not (dead and dead[number])
                for c in range(k):
                    out[c * n + i] = (<double*>cnp.PyArray_GETPTR2(counts, c, number))[0]
    return found, n - n_known
