# Splits texts into terms.
#
# An analyzer finds a text's units, which are words or characters. The terms are the n-grams of
# those units. Each is a span of one buffer, so the built-in analyzers make no Python object for a
# term, and `Scanner.scan` runs without the GIL.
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
    WORDS  # runs of two or more letters, digits or underscores
    UNIVERSAL  # see universal.pyx
    PUNCTUATED  # the same, with each mark of punctuation as a unit too
    CHARACTERS  # single characters
    PADDED_CHARACTERS  # single characters, with n-grams only inside words padded by spaces
    GIVEN  # whatever the user's function returns

ANALYZERS = {
    "word": WORDS, "universal": UNIVERSAL, "char": CHARACTERS, "char_wb": PADDED_CHARACTERS,
    "punctuated": PUNCTUATED,
}
# The types of missing texts, by name, so that pandas need not be imported.
MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


@cython.final
cdef class Tokeniser:
    """The settings for splitting texts. They are immutable, so threads can share them.

    `shortest` and `longest` are the range of n-grams, in units. `analyzer` is a key of ANALYZERS,
    or a function from a text to its terms.
    """

    cdef Analyzer analyzer
    cdef object function  # the user's analyzer, used only for GIVEN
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
    """Return a view of a string's characters, which is valid while the string is alive."""
    PyUnicode_GetLength(value)  # readies a string of the old representation
    cdef int kind = ASCII if PyUnicode_IS_ASCII(value) else PyUnicode_KIND(value)
    return Text(PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), kind)


cdef bytes spelled_terms(function, text):
    """Return the terms that the user's analyzer finds in a text, as bytes separated by NUL."""
    terms = function(text) if text is not None else ()
    if not isinstance(terms, (str, bytes)) and hasattr(terms, "__iter__"):
        terms = list(terms)
        if all([isinstance(term, str) for term in terms]):
            return b"\0".join(map(spelled, terms))
    raise InvalidInputError(f"The analyzer must give a list of strings, but gave {terms!r:.60}.")


@cython.final
cdef class Scanner:
    """Holds one call's texts, and splits them one at a time. It is not shared between threads."""

    cdef Tokeniser settings
    cdef list strings  # so that no other thread can free a text that is being read
    cdef cnp.ndarray table  # the analyzer's table of characters; None until a text needs it
    cdef vector[Text] texts  # views of `strings`
    cdef Py_ssize_t n_characters  # the work: the texts' total length, times the longest n-gram
    cdef Py_ssize_t n_terms
    cdef Folded folded
    cdef vector[Term] terms  # the first `n_terms` are those of the text that was scanned last

    cdef int add_text(self, value) except -1:
        """Check one text, do the work on it that needs the GIL, and append it to `texts`.

        A missing value becomes an empty text.
        """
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
        """Return a text in the analyzer's normal form, and load the table that it will need."""
        cdef Analyzer analyzer = self.settings.analyzer
        cdef bint is_universal = analyzer in (UNIVERSAL, PUNCTUATED)
        if self.table is None and is_universal:
            self.table = universal_table(self.settings.lowercase)
        elif self.table is None and analyzer == WORDS:
            self.table = character_table()
        if is_universal and may_compose(view_of(value), self.entries()):
            return universal_form(value, self.settings.lowercase)
        if is_universal or PyUnicode_KIND(value) == 1:  # Latin-1 is in NFC already
            return value
        value = in_normal_form("NFC", value) if analyzer == WORDS else value
        # Only these two have a lower case that no table of single characters can give.
        if self.settings.lowercase and ("\u03a3" in value or "\u0130" in value):
            return str.lower(value)
        return value

    cdef inline const uint32_t* entries(self) noexcept nogil:
        """Return the data of the table of characters, or NULL if none is loaded."""
        return <const uint32_t*>(NULL if self.table is None else cnp.PyArray_DATA(self.table))

    cdef Py_ssize_t find_units(self, Py_ssize_t index) except -1 nogil:
        """Put the units of text number `index` into `folded`, and return how many there are."""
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
        if analyzer == PUNCTUATED and text.kind == ASCII:
            n_units = punctuated_ascii_units(text, lowercase, self.folded)
        elif analyzer == PUNCTUATED:
            n_units = universal_units(text, self.entries(), True, self.folded)
        elif analyzer == WORDS or text.kind == ASCII and not has_dollar(text):
            n_units = self.folded.fold_words(text, self.entries(), lowercase)
            n_units = self.folded.find_words(n_units, analyzer == UNIVERSAL)
        else:
            n_units = universal_units(text, self.entries(), False, self.folded)
        if self.settings.stop_words.size():
            n_units = self.folded.drop_stop_words(self.settings.stop_words, n_units)
        if self.settings.longest > 1:
            self.folded.join(n_units)
        return n_units

    cdef inline int add_ngrams(
        self, Py_ssize_t first, Py_ssize_t n_units, Py_ssize_t shortest, Py_ssize_t longest
    ) except -1 nogil:
        """Append to `terms` the n-grams of `n_units` units, from unit `first` on."""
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
        # Each padded word has its own n-grams. One shorter than `shortest` is a term as a whole.
        if self.settings.analyzer == PADDED_CHARACTERS:
            for i in range(n_units):
                if i > first and self.folded.letters[edges[2 * i]] == c" ":
                    self.add_ngrams(first, i + 1 - first, min(shortest, i + 1 - first), longest)
                    first = i + 1
            return self.n_terms
        self.add_ngrams(0, n_units, shortest, longest)
        # In scripts without spaces, each pair of adjacent characters is a term too.
        if self.settings.analyzer == UNIVERSAL and longest == 1 and self.texts[index].kind != ASCII:
            for i in range(n_units - 1):
                if edges[2 * i + 1] == edges[2 * i + 2]:
                    self.add_ngrams(i, 2, 2, 2)
        return self.n_terms


cdef inline bint has_dollar(Text text) noexcept nogil:
    """Return whether an ASCII text has "$", the only ASCII symbol that is a universal term."""
    return memchr(text.data, c"$", text.length) != NULL


cdef Scanner new_scanner(Tokeniser settings, list texts):
    """Return a scanner that holds these texts, which have all been checked."""
    cdef Scanner scanner = Scanner.__new__(Scanner)
    scanner.settings, scanner.strings, scanner.folded = settings, [], Folded.__new__(Folded)
    for value in texts:
        scanner.add_text(value)
    return scanner


def running_lengths(list texts not None):
    """Return the cumulative lengths of texts, as a measure of the work of scanning them.

    Each text counts 16 more characters for its fixed cost, which is a heuristic.
    """
    cdef cnp.ndarray ends = np.zeros(len(texts), np.intp)
    cdef Py_ssize_t i, total = 0
    for i, value in zip(range(len(ends)), texts):
        total += 16 + (PyUnicode_GetLength(value) if isinstance(value, str) else 0)
        (<Py_ssize_t*>cnp.PyArray_DATA(ends))[i] = total
    return ends
