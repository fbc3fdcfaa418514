# From texts to terms. A word is a \w character followed by one or more \w characters or
# combining marks, after NFC and str.lower(). A term is a run of words, joined by spaces.
#
# A text is first folded into UTF-8 in which all but words is 0. Words are then found 64 bytes
# at a time, from the bits where that changes, so no branch depends on a single character.
#
# Needs words/characters, words/vocabulary.

cimport cython
cimport numpy as cnp
from libc.string cimport memmove, memset

import numpy as np

from fastbayes.exceptions import InvalidInputError

cdef enum:
    ASCII = 0  # beside Python's kinds of string, which are 1, 2 and 4 bytes wide
    BRIEF_TEXT = 2000  # for fewer characters, taking the GIL back could cost more than the work

GAP_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


cdef struct Text:
    const void* data
    Py_ssize_t length
    int kind


cdef inline void fold_ascii(
    const uint8_t* text, Py_ssize_t length, uint8_t case_bit, uint8_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint8_t byte, letter, other
    for i in range(length):
        byte = text[i]
        letter = -(<uint8_t>((byte | 32) - c"a") < 26)
        other = -((<uint8_t>(byte - c"0") < 10) | (byte == c"_"))
        out[i] = ((byte | case_bit) & letter) | (byte & other)


cdef inline uint8_t* write_utf8(uint8_t* out, uint32_t point) noexcept nogil:
    if point < 0x80:
        out[0] = point
        return out + 1
    if point < 0x800:
        out[0], out[1] = 0xC0 | point >> 6, 0x80 | point & 63
        return out + 2
    if point < 0x10000:
        out[0], out[1], out[2] = 0xE0 | point >> 12, 0x80 | point >> 6 & 63, 0x80 | point & 63
        return out + 3
    out[0], out[1] = 0xF0 | point >> 18, 0x80 | point >> 12 & 63
    out[2], out[3] = 0x80 | point >> 6 & 63, 0x80 | point & 63
    return out + 4


cdef inline Py_ssize_t fold_unicode(
    Text text, int kind, const uint32_t* table, bint lowercase, uint8_t* start
) noexcept nogil:
    cdef uint8_t* out = start
    cdef Py_ssize_t i
    cdef uint32_t point, entry, allowed = LETTER, kept
    for i in range(text.length):
        point = PyUnicode_READ(kind, text.data, i)
        entry = table[point]
        kept = -<uint32_t>(entry & allowed != 0)
        allowed = LETTER | MARK & kept  # a mark continues a word, but starts none
        out = write_utf8(out, (entry >> 2 if lowercase else point) & kept)
    return out - start


cdef inline uint64_t nonzero_bits(const uint8_t* text) noexcept nogil:
    """A bit for each of 64 bytes that is not 0."""
    cdef uint64_t word, bits = 0, low = 0x7F7F7F7F7F7F7F7F
    cdef int i
    for i in range(8):
        word = eight_bytes(text + 8 * i)
        word = (((word & low) + low) | word) & ~low
        bits |= (word * 0x0002040810204081ULL >> 56) << 8 * i  # gathers the top bits
    return bits


cdef inline Py_ssize_t first_character_size(const uint8_t* text) noexcept nogil:
    return 1 + (text[0] >= 0xC0) + (text[0] >= 0xE0) + (text[0] >= 0xF0)


@cython.final
cdef class Tokeniser:
    """The settings. They never change, so threads share them."""

    cdef bint lowercase
    cdef Py_ssize_t shortest, longest
    cdef Vocabulary stop_words

    def __cinit__(
        self, bint lowercase, Py_ssize_t shortest, Py_ssize_t longest,
        Vocabulary stop_words not None,
    ):
        if not 1 <= shortest <= longest:
            raise ValueError("The lengths of terms are out of range.")
        self.lowercase, self.shortest, self.longest = lowercase, shortest, longest
        self.stop_words = stop_words


@cython.final
cdef class Scanner:
    """One call's texts, and the terms of the one that was scanned last."""

    cdef Tokeniser settings
    cdef list owners  # so that no other thread can free a text that is being read
    cdef const uint32_t* table
    cdef vector[Text] texts
    cdef Py_ssize_t n_characters
    cdef vector[uint8_t] folded
    cdef vector[Py_ssize_t] edges  # each word's start and end in `folded`
    cdef vector[Term] terms

    cdef int hold(self, value) except -1:
        if not isinstance(value, str):
            if type(value).__name__ not in GAP_TYPES and not (
                isinstance(value, (float, np.floating)) and value != value
            ):
                hint = "Decode it" if isinstance(value, (bytes, bytearray)) else "Pass strings"
                raise InvalidInputError(
                    f"A text must be a str, or missing, but one is {type(value).__name__}: "
                    f"{value!r:.60}. {hint}, one for each text."
                )
            value = ""
        PyUnicode_GetLength(value)  # readies a string of the old representation
        if not PyUnicode_IS_ASCII(value):
            value = self.normalised(value)
        self.owners.append(value)
        cdef int kind = ASCII if PyUnicode_IS_ASCII(value) else PyUnicode_KIND(value)
        self.texts.push_back(Text(PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), kind))
        self.n_characters += PyUnicode_GET_LENGTH(value)
        return 0

    cdef normalised(self, value):
        if self.table == NULL:
            self.owners.append(character_table())
            self.table = <const uint32_t*>cnp.PyArray_DATA(self.owners[len(self.owners) - 1])
        if PyUnicode_KIND(value) == 1:  # Latin-1 is in NFC already
            return value
        value = in_normal_form("NFC", value)
        # Only these two have a lower case that no table of single characters can give.
        if self.settings.lowercase and ("\u03a3" in value or "\u0130" in value):
            return str.lower(value)
        return value

    cdef Py_ssize_t fold(self, Text text) except -1 nogil:
        cdef Py_ssize_t size = text.length * (1 if text.kind == ASCII else 4)
        cdef bint lowercase = self.settings.lowercase
        if self.folded.size() < <size_t>size + SLACK:
            self.folded.resize(size + SLACK)
        cdef uint8_t* out = self.folded.data()
        if text.kind == ASCII:
            fold_ascii(<const uint8_t*>text.data, size, 32 * lowercase, out)
        elif text.kind == 1:
            size = fold_unicode(text, 1, self.table, lowercase, out)
        elif text.kind == 2:
            size = fold_unicode(text, 2, self.table, lowercase, out)
        else:
            size = fold_unicode(text, 4, self.table, lowercase, out)
        memset(out + size, 0, 64)
        return size

    cdef Py_ssize_t find_words(self, Py_ssize_t size) except -1 nogil:
        cdef const uint8_t* text = self.folded.data()
        cdef Py_ssize_t first, i, start, end, n_edges = 0, n_words = 0
        cdef uint64_t inside, changes, carry = 0
        cdef Py_ssize_t* edges = self.edges.data()
        for first in range(0, size + 1, 64):
            if self.edges.size() < <size_t>n_edges + 64:
                self.edges.resize(2 * n_edges + 64)
                edges = self.edges.data()
            inside = nonzero_bits(text + first)
            changes, carry = inside ^ (inside << 1 | carry), inside >> 63
            while changes:
                edges[n_edges] = first + lowest_bit(changes)
                n_edges += 1
                changes &= changes - 1
        for i in range(0, n_edges, 2):
            start, end = edges[i], edges[i + 1]
            edges[2 * n_words], edges[2 * n_words + 1] = start, end
            n_words += end - start > first_character_size(text + start)
        return n_words

    cdef Py_ssize_t drop_stop_words(self, Py_ssize_t n_words) noexcept nogil:
        cdef Py_ssize_t* edges = self.edges.data()
        cdef Py_ssize_t i, kept = 0
        cdef Term term
        for i in range(n_words):
            set_term(&term, &self.folded[edges[2 * i]], edges[2 * i + 1] - edges[2 * i])
            edges[2 * kept], edges[2 * kept + 1] = edges[2 * i], edges[2 * i + 1]
            kept += self.settings.stop_words.find(&term) < 0
        return kept

    cdef void join_words(self, Py_ssize_t n_words) noexcept nogil:
        """Leave one space between words, so that every term is a span of the buffer."""
        cdef Py_ssize_t* edges = self.edges.data()
        cdef Py_ssize_t i, length, start = 0
        for i in range(n_words):
            length = edges[2 * i + 1] - edges[2 * i]
            memmove(&self.folded[start], &self.folded[edges[2 * i]], length)
            self.folded[start + length] = c" "
            edges[2 * i], edges[2 * i + 1] = start, start + length
            start += length + 1

    cdef Py_ssize_t scan(self, Py_ssize_t index) except -1 nogil:
        """Fill `terms` from one text, and return how many there are."""
        cdef Py_ssize_t n_words = self.find_words(self.fold(self.texts[index]))
        cdef Py_ssize_t span, i, start, n_terms = 0
        if self.settings.stop_words.size():
            n_words = self.drop_stop_words(n_words)
        if self.settings.longest > 1:
            self.join_words(n_words)
        cdef const uint8_t* text = self.folded.data()
        cdef const Py_ssize_t* edges = self.edges.data()
        cdef Term* terms
        for span in range(self.settings.shortest - 1, min(self.settings.longest, n_words)):
            if self.terms.size() < <size_t>(n_terms + n_words):
                self.terms.resize(n_terms + n_words)
            terms = &self.terms[n_terms]
            for i in range(n_words - span):
                start = edges[2 * i]
                set_term(terms + i, text + start, edges[2 * (i + span) + 1] - start)
            n_terms += n_words - span
        return n_terms


cdef Scanner new_scanner(Tokeniser settings, list texts):
    cdef Scanner scanner = Scanner.__new__(Scanner)
    scanner.settings, scanner.owners = settings, []
    for value in texts:
        scanner.hold(value)
    return scanner


def running_lengths(list texts not None):
    """The characters up to the end of each text, with a few more for each text's fixed cost."""
    cdef cnp.ndarray ends = np.zeros(len(texts), np.intp)
    cdef Py_ssize_t i, total = 0
    for i, value in zip(range(len(ends)), texts):
        total += 16 + (PyUnicode_GetLength(value) if isinstance(value, str) else 0)
        (<Py_ssize_t*>cnp.PyArray_DATA(ends))[i] = total
    return ends
