# Unicode's properties of characters: which are letters or combining marks, their lower case, and
# the normal forms of strings.

cimport numpy as cnp
from libc.stdint cimport uint32_t

from functools import cache
from itertools import groupby
from unicodedata import category, combining, normalize

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)
    int PyUnicode_KIND(object)
    void* PyUnicode_DATA(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)
    Py_ssize_t PyUnicode_GetLength(object) except -1
    uint32_t PyUnicode_READ(int kind, const void* data, Py_ssize_t index) nogil
    bint Py_UNICODE_ISALNUM(uint32_t) nogil
    bint Py_UNICODE_ISSPACE(uint32_t) nogil
    uint32_t Py_UNICODE_TOLOWER(uint32_t) nogil

cdef enum:
    N_CODE_POINTS = 0x110000  # all of Unicode
    # An entry of the character table is its lower case times 4, plus one of these two flags or 0.
    LETTER = 1  # a letter, a digit or the underscore
    MARK = 2  # a combining mark
    # A run of this many marks is unnatural: Unicode's stream-safe format (UAX #15) allows 30.
    MANY_MARKS = 32

# Only planes 0, 1 and 14 have combining marks.
PLANES_WITH_MARKS = (range(0x20000), range(0xE0000, 0xF0000))


@cache
def character_table():
    """Return a uint32 entry for every code point, which is 0 unless it can be part of a word."""
    cdef cnp.ndarray table = np.zeros(N_CODE_POINTS, np.uint32)
    cdef uint32_t* entries = <uint32_t*>cnp.PyArray_DATA(table)
    cdef int point
    with nogil:
        for point in range(N_CODE_POINTS):
            if Py_UNICODE_ISALNUM(point) or point == c"_":
                entries[point] = Py_UNICODE_TOLOWER(point) << 2 | LETTER
    for plane in PLANES_WITH_MARKS:
        for point in plane:
            if category(chr(point))[0] == "M":
                entries[point] = point << 2 | MARK
    return table


cdef bint has_many_marks(text) except -1:
    """Return whether a text has a long run of combining marks.

    It looks at aligned blocks of MANY_MARKS characters, so it finds every run of twice that length.
    """
    cdef Py_ssize_t start, count, length = PyUnicode_GetLength(text)
    if length < 2 * MANY_MARKS or PyUnicode_KIND(text) == 1:
        return False
    cdef cnp.ndarray table = character_table()
    cdef const uint32_t* entries = <const uint32_t*>cnp.PyArray_DATA(table)
    cdef uint32_t point
    for start in range(0, length - MANY_MARKS + 1, MANY_MARKS):
        for count in range(MANY_MARKS):
            point = PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), start + count)
            # Two halfwidth letters become marks in NFKC.
            if not entries[point] & MARK and point not in (0xFF9E, 0xFF9F):
                break
        else:
            return True
    return False


cpdef in_normal_form(str form, text):
    """Return `unicodedata.normalize(form, text)`, without its quadratic worst case.

    `normalize` orders a run of marks by insertion sort. So a text with long runs is first
    decomposed in short pieces, and its runs are sorted into that same order.
    """
    if has_many_marks(text):
        pieces = [text[i:i + MANY_MARKS] for i in range(0, len(text), MANY_MARKS)]
        decomposed = "".join([normalize(form.replace("C", "D"), piece) for piece in pieces])
        runs = groupby(decomposed, is_starter)
        text = "".join(["".join(sorted(run, key=combining)) for _, run in runs])
    return normalize(form, text)


def is_starter(character):
    """Return whether a character has the combining class 0, so that marks never move past it."""
    return not combining(character)
