# From texts to terms. An analyzer finds a text's units, and a term is a run of those.
#
# Needs words/characters, words/folding, words/universal, words/vocabulary.

cimport cython
cimport numpy as cnp
from libc.string cimport memchr, memcpy

import numpy as np

from fastbayes.exceptions import InvalidInputError

cdef enum:
    BRIEF_TEXT = 2000  # for fewer characters, taking the GIL back could cost more than the work

cdef enum Analyzer:
    WORDS, UNIVERSAL, CHARACTERS, PADDED_CHARACTERS, GIVEN

ANALYZERS = {
    "word": WORDS, "universal": UNIVERSAL, "char": CHARACTERS, "char_wb": PADDED_CHARACTERS
}
MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


@cython.final
cdef class Tokeniser:
    """The settings. They never change, so threads share them."""

    cdef Analyzer analyzer
    cdef object function
    cdef bint lowercase
    cdef Py_ssize_t shortest, longest
    cdef Vocabulary stop_words

    def __cinit__(
        self, bint lowercase, Py_ssize_t shortest, Py_ssize_t longest,
        Vocabulary stop_words not None, analyzer="word",
    ):
        if not 1 <= shortest <= longest:
            raise ValueError("The lengths of terms are out of range.")
        self.lowercase, self.shortest, self.longest = lowercase, shortest, longest
        self.analyzer = ANALYZERS[analyzer] if isinstance(analyzer, str) else GIVEN
        self.stop_words, self.function = stop_words, analyzer


cdef Text view_of(value) except *:
    PyUnicode_GetLength(value)  # readies a string of the old representation
    cdef int kind = ASCII if PyUnicode_IS_ASCII(value) else PyUnicode_KIND(value)
    return Text(PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), kind)


cdef bytes spelled_terms(function, text):
    """The user's own, a NUL apart."""
    terms = function(text) if text is not None else ()
    if not isinstance(terms, (str, bytes)) and hasattr(terms, "__iter__"):
        terms = list(terms)
        if all([isinstance(term, str) for term in terms]):
            return b"\0".join(map(spelled, terms))
    raise InvalidInputError(f"The analyzer must give a list of strings, but gave {terms!r:.60}.")


@cython.final
cdef class Scanner:
    """One call's texts, and the terms of the one that was scanned last."""

    cdef Tokeniser settings
    cdef list strings  # so that no other thread can free a text that is being read
    cdef cnp.ndarray table
    cdef vector[Text] texts
    cdef Py_ssize_t n_characters, n_terms
    cdef Folded folded
    cdef vector[Term] terms

    cdef int hold(self, value) except -1:
        cdef Text text
        cdef bytes given
        if not isinstance(value, str):
            if type(value).__name__ not in MISSING_TYPES and not (
                isinstance(value, (float, np.floating)) and value != value
            ):
                hint = "Decode it" if isinstance(value, (bytes, bytearray)) else "Pass strings"
                raise InvalidInputError(
                    f"A text must be a str, or missing, but one is {type(value).__name__}: "
                    f"{value!r:.60}. {hint}, one for each text."
                )
            value = None
        if self.settings.analyzer == GIVEN:
            value = given = spelled_terms(self.settings.function, value)
            text = Text(<const char*>given, len(given), ASCII)
        else:
            value = "" if value is None else value
            text = view_of(value)
            if text.kind != ASCII or self.settings.analyzer == UNIVERSAL and has_dollar(text):
                value = self.prepared(value)
                text = view_of(value)
        self.strings.append(value)
        self.texts.push_back(text)
        self.n_characters += text.length * self.settings.longest
        return 0

    cdef prepared(self, value):
        """With the table that it needs."""
        cdef Analyzer analyzer = self.settings.analyzer
        if self.table is None and analyzer == UNIVERSAL:
            self.table = universal_table(self.settings.lowercase)
        elif self.table is None and analyzer == WORDS:
            self.table = character_table()
        if analyzer == UNIVERSAL and may_compose(view_of(value), self.entries()):
            return universal_form(value, self.settings.lowercase)
        if analyzer == UNIVERSAL or PyUnicode_KIND(value) == 1:  # Latin-1 is in NFC already
            return value
        value = in_normal_form("NFC", value) if analyzer == WORDS else value
        # Only these two have a lower case that no table of single characters can give.
        if self.settings.lowercase and ("\u03a3" in value or "\u0130" in value):
            return str.lower(value)
        return value

    cdef inline const uint32_t* entries(self) noexcept nogil:
        return <const uint32_t*>(NULL if self.table is None else cnp.PyArray_DATA(self.table))

    cdef Py_ssize_t find_units(self, Py_ssize_t index) except -1 nogil:
        cdef Text text = self.texts[index]
        cdef Analyzer analyzer = self.settings.analyzer
        cdef bint lowercase = self.settings.lowercase
        cdef Py_ssize_t n_units
        if analyzer == GIVEN:
            self.folded.make_room(text.length, 0)
            memcpy(self.folded.letters.data(), text.data, text.length)
            return self.folded.find_words(text.length, True)
        if analyzer in (CHARACTERS, PADDED_CHARACTERS):
            return self.folded.find_characters(text, lowercase, analyzer == PADDED_CHARACTERS)
        if analyzer == WORDS or text.kind == ASCII and not has_dollar(text):
            n_units = self.folded.fold_words(text, self.entries(), lowercase)
            n_units = self.folded.find_words(n_units, analyzer == UNIVERSAL)
        else:
            n_units = universal_units(text, self.entries(), self.folded)
        if self.settings.stop_words.size():
            n_units = self.folded.drop(self.settings.stop_words, n_units)
        if self.settings.longest > 1:
            self.folded.join(n_units)
        return n_units

    cdef inline int add_runs(
        self, Py_ssize_t first, Py_ssize_t n_units, Py_ssize_t shortest, Py_ssize_t longest
    ) except -1 nogil:
        cdef const uint8_t* text = self.folded.letters.data()
        cdef const Py_ssize_t* edges = self.folded.edges.data() + 2 * first
        cdef Py_ssize_t span, i
        cdef Term* terms
        for span in range(shortest - 1, min(longest, n_units)):
            if self.terms.size() < <size_t>(self.n_terms + n_units):
                self.terms.resize(self.n_terms + n_units)
            terms = &self.terms[self.n_terms]
            for i in range(n_units - span):
                set_term(terms + i, text + edges[2 * i], edges[2 * (i + span) + 1] - edges[2 * i])
            self.n_terms += n_units - span
        return 0

    cdef Py_ssize_t scan(self, Py_ssize_t index) except -1 nogil:
        """Fill `terms` from one text, and return how many there are."""
        cdef Py_ssize_t i, first = 0, n_units = self.find_units(index)
        cdef Py_ssize_t shortest = self.settings.shortest, longest = self.settings.longest
        cdef const Py_ssize_t* edges = self.folded.edges.data()
        self.n_terms = 0
        if self.settings.analyzer == PADDED_CHARACTERS:
            for i in range(n_units):
                if i > first and self.folded.letters[edges[2 * i]] == c" ":
                    self.add_runs(first, i + 1 - first, min(shortest, i + 1 - first), longest)
                    first = i + 1
            return self.n_terms
        self.add_runs(0, n_units, shortest, longest)
        if self.settings.analyzer == UNIVERSAL and longest == 1 and self.texts[index].kind != ASCII:
            for i in range(n_units - 1):
                if edges[2 * i + 1] == edges[2 * i + 2]:
                    self.add_runs(i, 2, 2, 2)
        return self.n_terms


cdef inline bint has_dollar(Text text) noexcept nogil:
    """It is ASCII's only symbol that is a term."""
    return memchr(text.data, c"$", text.length) != NULL


cdef Scanner new_scanner(Tokeniser settings, list texts):
    cdef Scanner scanner = Scanner.__new__(Scanner)
    scanner.settings, scanner.strings, scanner.folded = settings, [], Folded.__new__(Folded)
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
