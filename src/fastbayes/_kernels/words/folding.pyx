# Converts a string to UTF-8, and finds where its units start and end. A unit is a word or a single
# character, and a term is a run of units.
#
# To find words, the text is first "folded": letters take their lower case if that is asked for, and
# everything that is not part of a word becomes the byte 0. The words are then found 64 bytes at a
# time, from the places where zero and non-zero bytes meet. So no branch depends on a single
# character.
#
# Needs words/characters, words/vocabulary.

cimport cython
from libc.string cimport memmove, memset

cdef enum:
    ASCII = 0  # beside Python's kinds of string, which are 1, 2 and 4 bytes wide


cdef struct Text:
    # A view of a Python string's characters, which can be read without the GIL.
    const void* data
    Py_ssize_t length
    int kind  # ASCII, or the bytes per character


cdef inline uint32_t point_at(Text text, Py_ssize_t i) noexcept nogil:
    """Return the code point of character i."""
    return PyUnicode_READ(max(text.kind, 1), text.data, i)


cdef inline void fold_ascii(
    const uint8_t* text, Py_ssize_t length, uint8_t case_bit, uint8_t* out
) noexcept nogil:
    """Copy ASCII letters, digits and underscores, and write 0 for all else, without branches.

    `case_bit` is 32 to lower the case of letters, or else 0.
    """
    cdef Py_ssize_t i
    cdef uint8_t byte, letter, other
    for i in range(length):
        byte = text[i]
        # Each of these masks is 0xFF where its test holds, and otherwise 0.
        letter = -(<uint8_t>((byte | 32) - c"a") < 26)
        other = -((<uint8_t>(byte - c"0") < 10) | (byte == c"_"))
        out[i] = ((byte | case_bit) & letter) | (byte & other)


cdef inline uint8_t* write_utf8(uint8_t* out, uint32_t point) noexcept nogil:
    """Write a code point as UTF-8, and return the position after it."""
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
    """Write a text as UTF-8, with 0 for each character outside words. Return the bytes written.

    `table` is the character table. `kind` is the text's own, passed as a constant.
    """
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
    """Return a bit for each of 64 bytes, which is set if the byte is not 0."""
    cdef uint64_t word, bits = 0, low = 0x7F7F7F7F7F7F7F7F
    cdef int i
    for i in range(8):
        word = eight_bytes(text + 8 * i)
        word = (((word & low) + low) | word) & ~low  # leaves the top bit of each non-zero byte
        bits |= (word * 0x0002040810204081ULL >> 56) << 8 * i  # gathers the top bits
    return bits


cdef inline Py_ssize_t first_character_size(const uint8_t* text) noexcept nogil:
    """Return the number of bytes in the first character of some UTF-8."""
    return 1 + (text[0] >= 0xC0) + (text[0] >= 0xE0) + (text[0] >= 0xF0)


cdef inline uint8_t* write_character(uint8_t* out, uint32_t point) noexcept nogil:
    """Write a code point as a vocabulary stores it, and return the position after it.

    A vocabulary holds no NUL and no line feed, so those take UTF-8's overlong form.
    """
    if point == 0 or point == c"\n":
        out[0], out[1] = 0xC0, 0x80 | point
        return out + 2
    return write_utf8(out, point)


@cython.final
cdef class Folded:
    """Reusable buffers for one text at a time: its bytes, and the edges of its units."""

    cdef vector[uint8_t] letters
    cdef vector[Py_ssize_t] edges  # each unit's start and end in `letters`

    cdef inline int make_room(self, size_t n_letters, size_t n_edges) except -1 nogil:
        """Grow the buffers to at least these sizes, with SLACK spare bytes after the letters."""
        if self.letters.size() < n_letters + SLACK:
            self.letters.resize(n_letters + SLACK)
        if self.edges.size() < n_edges:
            self.edges.resize(n_edges)
        return 0

    cdef Py_ssize_t fold_words(
        self, Text text, const uint32_t* table, bint lowercase
    ) except -1 nogil:
        """Fold a text into `letters`, and return the number of bytes."""
        cdef Py_ssize_t size = text.length * (1 if text.kind == ASCII else 4)
        self.make_room(size, 0)
        cdef uint8_t* out = self.letters.data()
        if text.kind == ASCII:
            fold_ascii(<const uint8_t*>text.data, size, 32 * lowercase, out)
        elif text.kind == 1:
            size = fold_unicode(text, 1, table, lowercase, out)
        elif text.kind == 2:
            size = fold_unicode(text, 2, table, lowercase, out)
        else:
            size = fold_unicode(text, 4, table, lowercase, out)
        return size

    cdef Py_ssize_t find_words(self, Py_ssize_t size, bint keeps_single) except -1 nogil:
        """Record each run of non-zero bytes in `edges`, and return the number of those words.

        Words of one character are dropped, unless `keeps_single`.
        """
        cdef uint8_t* text = self.letters.data()
        memset(text + size, 0, 64)
        cdef Py_ssize_t first, i, start, end, n_edges = 0, n_words = 0
        cdef uint64_t inside, changes, carry = 0
        cdef Py_ssize_t* edges = self.edges.data()
        for first in range(0, size + 1, 64):
            if self.edges.size() < <size_t>n_edges + 64:
                self.edges.resize(2 * n_edges + 64)
                edges = self.edges.data()
            inside = nonzero_bits(text + first)
            changes = inside ^ (inside << 1 | carry)  # the bytes that differ in kind from the last
            carry = inside >> 63
            while changes:
                edges[n_edges] = first + lowest_bit(changes)
                n_edges += 1
                changes &= changes - 1
        for i in range(0, n_edges, 2):
            start, end = edges[i], edges[i + 1]
            edges[2 * n_words], edges[2 * n_words + 1] = start, end
            n_words += keeps_single | (end - start > first_character_size(text + start))
        return n_words

    cdef Py_ssize_t find_characters(self, Text text, bint lowercase, bint pads) except -1 nogil:
        """Write a text with each character as a unit, and return the number of units.

        A run of two or more whitespace characters becomes one space. With `pads`, each word gets a
        space of its own on either side, as in scikit-learn's "char_wb".
        """
        self.make_room(4 * text.length + 2, 4 * text.length + 4 if pads else 2 * text.length)
        cdef uint8_t* start = self.letters.data()
        cdef uint8_t* out = start
        cdef Py_ssize_t* edges = self.edges.data()
        cdef Py_ssize_t i, n = 0
        cdef uint32_t point
        cdef bint is_space, was_space = pads
        for i in range(text.length + pads):
            point = point_at(text, i) if i < text.length else 32
            is_space = Py_UNICODE_ISSPACE(point)
            if is_space & was_space:
                if not pads:
                    out = write_character(start + edges[2 * n - 2], 32)
                    edges[2 * n - 1] = out - start
                continue
            if pads & was_space:
                out[0] = c" "
                edges[2 * n], edges[2 * n + 1] = out - start, out - start + 1
                out += 1
                n += 1
            if lowercase and point < 128:
                point += 32 * (<uint32_t>(point - c"A") < 26)
            elif lowercase:
                point = Py_UNICODE_TOLOWER(point)
            edges[2 * n] = out - start
            out = write_character(out, 32 if pads & is_space else point)
            edges[2 * n + 1] = out - start
            n += 1
            was_space = is_space
        return n

    cdef Py_ssize_t drop_stop_words(self, Vocabulary stop_words, Py_ssize_t n_units) noexcept nogil:
        """Remove the units that are stop words from `edges`, and return how many remain."""
        cdef Py_ssize_t* edges = self.edges.data()
        cdef Py_ssize_t i, kept = 0
        cdef Term term
        for i in range(n_units):
            set_term(&term, &self.letters[edges[2 * i]], edges[2 * i + 1] - edges[2 * i])
            edges[2 * kept], edges[2 * kept + 1] = edges[2 * i], edges[2 * i + 1]
            kept += stop_words.find(&term) < 0
        return kept

    cdef void join(self, Py_ssize_t n_units) noexcept nogil:
        """Close up the units so that every run of them is one span of bytes.

        One space is left between units that were apart, and none between those that touched.
        """
        cdef Py_ssize_t* edges = self.edges.data()
        cdef Py_ssize_t i, length, start = 0
        cdef bint touches
        for i in range(n_units):
            length = edges[2 * i + 1] - edges[2 * i]
            touches = i + 1 < n_units and edges[2 * i + 2] == edges[2 * i + 1]
            memmove(&self.letters[start], &self.letters[edges[2 * i]], length)
            if not touches:
                self.letters[start + length] = c" "
            edges[2 * i], edges[2 * i + 1] = start, start + length
            start += length + (not touches)
