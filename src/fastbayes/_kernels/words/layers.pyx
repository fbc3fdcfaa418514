# A stack of layers of counts, each with a vocabulary, and perhaps marks on terms that are dead.
#
# Needs words/vocabulary.

cimport numpy as cnp

import numpy as np

ctypedef const uint8_t* Marks


cdef Marks marks_of(cnp.ndarray marks, Py_ssize_t size) except? NULL:
    if marks is None:
        return NULL
    if marks.dtype != bool or marks.size != size or not cnp.PyArray_ISCARRAY_RO(marks):
        raise ValueError("Expected a mark for each term.")
    return <Marks>cnp.PyArray_DATA(marks)


def counts_in(layers, Vocabulary wanted not None, Py_ssize_t k):
    """Some terms' counts, from the first layer that has each; and how many are unknown."""
    cdef Py_ssize_t i, c, n = wanted.size(), n_known = 0
    cdef cnp.ndarray counts, found = np.zeros((k, n))
    cdef double* out = <double*>cnp.PyArray_DATA(found)
    cdef vector[uint8_t] is_settled = vector[uint8_t](n)
    cdef Vocabulary vocabulary
    cdef int32_t number
    cdef Marks dead
    cdef Term term
    for layer in layers:
        vocabulary, marks = <Vocabulary?>layer.vocabulary, layer.dead
        counts = cnp.PyArray_FROM_OTF(layer.counts, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_ALIGNED)
        if (<object>counts).shape != (k, len(vocabulary)):
            raise ValueError("A layer's counts do not fit its terms.")
        dead = marks_of(marks, vocabulary.size())
        for i in range(n):
            wanted.recall(i, &term)
            number = -1 if is_settled[i] else vocabulary.find(&term)
            if number >= 0:
                is_settled[i] = True
                n_known += not (dead and dead[number])
                for c in range(k):
                    out[c * n + i] = (<double*>cnp.PyArray_GETPTR2(counts, c, number))[0]
    return found, n - n_known
