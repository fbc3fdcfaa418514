# A hash table that numbers terms in order of first appearance.
#
# Terms are UTF-8 bytes, and the table uses open addressing with linear probing. A slot holds a key
# of 12 bytes. A short term is its own key, so finding it reads nothing but the slot. A longer
# term's key is a hash and its length, and a match is confirmed against the stored bytes.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy
from libcpp.vector cimport vector

from secrets import randbits

import numpy as np

cnp.import_array()

cdef extern from "vectors/bits.hpp" nogil:
    void prefetch(const void*)
    int lowest_bit(uint64_t)

cdef enum:
    SHORT = 12  # a term of up to this many bytes is its own key: 8 in `head`, and 4 in `tail`
    SLACK = 80  # spare bytes after a buffer of text, which is read up to 64 bytes at a time

cdef uint32_t LONG_MARK = 0xFF000000  # marks the key of a long term: no UTF-8 has the byte 0xFF
# Read from SHORT - length on, this masks out the bytes past the end of a short term.
cdef const char* KEPT_BYTES = b"\xff" * 12 + b"\0" * 12
# The hash's two multipliers are random and odd, so that no sender of texts can make terms collide.
# No result depends on them.
cdef uint64_t HEAD_FACTOR = randbits(64) | 1
cdef uint64_t TAIL_FACTOR = randbits(64) | 1
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15  # 2⁶⁴ / φ, the usual factor of a fixed hash


def spelled(term):
    """Return the bytes that a vocabulary stores for a term.

    They are UTF-8, except that NUL and the line feed, which serve as separators, take its overlong
    form, and the empty term is the byte 0xC0.
    """
    encoded = str.encode(term, "utf-8", "surrogatepass")
    return encoded.replace(b"\0", b"\xc0\x80").replace(b"\n", b"\xc0\x8a") or b"\xc0"


def unspelled(bytes term):
    """Return the term whose stored bytes these are. It is the inverse of `spelled`."""
    encoded = term.replace(b"\xc0\x80", b"\0").replace(b"\xc0\x8a", b"\n").replace(b"\xc0", b"")
    return encoded.decode("utf-8", "surrogatepass")


cdef struct Term:
    # A span of bytes in some buffer, with its key and its hash. `set_term` fills it in.
    const uint8_t* start
    Py_ssize_t length
    uint64_t head  # a short term's first 8 bytes, or a hash of a long one
    uint32_t tail  # a short term's next 4 bytes, or a long one's length with LONG_MARK
    uint32_t hash  # chooses the first slot to try


cdef struct Slot:
    uint64_t head
    uint32_t tail
    int32_t number  # the term's number, or -1 while the slot is free


cdef inline uint64_t eight_bytes(const void* start) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, start, 8)
    return word


cdef inline uint32_t four_bytes(const void* start) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, start, 4)
    return word


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    """Return a 64-bit hash of a value, under this process's random multipliers."""
    value *= HEAD_FACTOR
    return (value ^ (value >> 32)) * TAIL_FACTOR


cdef inline void set_term(Term* term, const uint8_t* start, Py_ssize_t length) noexcept nogil:
    """Fill in a Term for a span of bytes. It reads SHORT bytes even if the span has fewer."""
    cdef Py_ssize_t i
    cdef uint64_t head
    cdef uint32_t tail
    if length <= SHORT:
        head = eight_bytes(start) & eight_bytes(KEPT_BYTES + SHORT - length)
        tail = four_bytes(start + 8) & four_bytes(KEPT_BYTES + SHORT - length + 8)
    else:
        head = eight_bytes(start + length - 8)
        tail = <uint32_t>length | LONG_MARK
        for i in range(0, length - 8, 8):
            head = mix(head)
            head ^= (head >> 29) ^ eight_bytes(start + i)
    term[0] = Term(start, length, head, tail, mix(head + tail * TAIL_FACTOR) >> 32)


@cython.final
cdef class Vocabulary:
    """A set of terms, numbered from 0 in the order in which they were added.

    It is built from a "spelling": the terms as `spelled` gives them, each followed by a line feed.
    Only `extend` changes it, so one that is no longer extended can be shared between threads.
    """

    cdef vector[Slot] slots  # the hash table, whose size is a power of 2
    cdef vector[uint8_t] letters  # the spelling, and then at least SLACK spare bytes
    cdef vector[Py_ssize_t] starts  # where each term starts in `letters`, and then the end
    cdef size_t mask  # the number of slots, less 1

    def __cinit__(self, spelling=b""):
        cdef bytes text = bytes(spelling) + bytes(SLACK) if len(spelling) else b""
        cdef const uint8_t* start = text
        cdef const uint8_t* end = start + max(len(text) - SLACK, 0)
        cdef const uint8_t* stop
        cdef Term term
        self.starts.push_back(0)
        self.rehash(64)
        while start < end:
            stop = <const uint8_t*>memchr(start, c"\n", end - start)
            if stop == NULL or stop == start or memchr(start, 0, stop - start):
                raise ValueError("The vocabulary has a malformed term.")
            set_term(&term, start, stop - start)
            if self.find(&term) >= 0:
                raise ValueError("The vocabulary has a term twice.")
            self.add(&term)
            start = stop + 1

    def __len__(self):
        return self.size()

    def __reduce__(self):
        return Vocabulary, (self.spelling(),)

    def spelling(self):
        """Return the bytes from which an equal vocabulary can be built."""
        return (<const char*>self.letters.data())[:self.starts.back()] if self.size() else b""

    def terms(self):
        """Return the terms as a list of strings, in order of their numbers."""
        spelling = self.spelling()
        if b"\xc0" in spelling:
            return list(map(unspelled, spelling.split(b"\n")[:self.size()]))
        return spelling.decode("utf-8", "surrogatepass").split("\n")[:self.size()]

    cdef inline Py_ssize_t size(self) noexcept nogil:
        return self.starts.size() - 1

    cdef inline void read_term(self, Py_ssize_t number, Term* term) noexcept nogil:
        """Fill in `term` with the stored term that has this number."""
        cdef Py_ssize_t start = self.starts[number]
        set_term(term, &self.letters[start], self.starts[number + 1] - start - 1)

    cdef inline void prefetch_slot(self, const Term* term) noexcept nogil:
        """Prefetch the first slot that a search for the term will read."""
        prefetch(&self.slots[term.hash & self.mask])

    cdef inline Slot* slot_of(self, const Term* term) noexcept nogil:
        """Return the slot that holds the term, or the free one where it belongs."""
        cdef size_t position = term.hash & self.mask
        cdef Slot* slot
        while True:
            slot = &self.slots[position]
            if (slot.head == term.head) & (slot.tail == term.tail):
                if term.length <= SHORT or self.has_same_bytes(slot.number, term):
                    return slot
            elif slot.number < 0:
                return slot
            position = (position + 1) & self.mask

    cdef bint has_same_bytes(self, int32_t number, const Term* term) noexcept nogil:
        """Return whether the stored term with this number has the same bytes as `term`."""
        cdef Py_ssize_t start = self.starts[number]
        return self.starts[number + 1] - start - 1 == term.length and not memcmp(
            &self.letters[start], term.start, term.length
        )

    cdef inline int32_t find(self, const Term* term) noexcept nogil:
        """Return the term's number, or -1 if it is absent."""
        return self.slot_of(term).number

    cdef inline int32_t add(self, const Term* term) except -1 nogil:
        """Return the term's number, adding the term first if it is absent."""
        cdef Slot* slot = self.slot_of(term)
        return slot.number if slot.number >= 0 else self.append(slot, term)

    cdef int32_t append(self, Slot* slot, const Term* term) except -1 nogil:
        """Store a new term in a free slot, and return its number. A half-full table grows."""
        cdef Py_ssize_t number = self.size(), start = self.starts.back()
        cdef size_t end = start + term.length + 1
        if number >= 2**30:
            with gil:
                raise ValueError("A vocabulary holds at most 2**30 terms.")
        if end + SLACK > self.letters.size():
            self.letters.resize(2 * end + SLACK)
        memcpy(&self.letters[start], term.start, term.length)
        self.letters[end - 1] = c"\n"
        self.starts.push_back(end)
        slot[0] = Slot(term.head, term.tail, number)
        if 2 * <size_t>number > self.mask:
            self.rehash(self.slots.size() * (4 if number < 2**18 else 2))
        return number

    cdef int rehash(self, size_t n_slots) except -1 nogil:
        """Move all terms to a new table of `n_slots` slots, which must be a power of 2."""
        cdef vector[Slot] old
        cdef size_t i, position
        old.resize(n_slots, Slot(0, 0, -1))
        old.swap(self.slots)
        self.mask = n_slots - 1
        for i in range(old.size()):
            if old[i].number >= 0:
                position = (mix(old[i].head + old[i].tail * TAIL_FACTOR) >> 32) & self.mask
                while self.slots[position].number >= 0:
                    position = (position + 1) & self.mask
                self.slots[position] = old[i]
        return 0

    cdef look_up(self, Vocabulary other, bint add):
        """Return the number here of each of the other's terms. Absent ones are added, or get -1.

        Terms go in batches of 32, whose slots are prefetched together.
        """
        cdef cnp.ndarray numbers = np.empty(other.size(), np.int32)
        cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(numbers)
        cdef Term terms[32]
        cdef Py_ssize_t first, i, count
        with nogil:
            for first in range(0, other.size(), 32):
                count = min(32, other.size() - first)
                for i in range(count):
                    other.read_term(first + i, &terms[i])
                    self.prefetch_slot(&terms[i])
                for i in range(count):
                    out[first + i] = self.add(&terms[i]) if add else self.find(&terms[i])
        return numbers

    def numbers_of(self, Vocabulary other not None):
        """Return the number here of each of the other's terms, or -1 for one that is absent."""
        return self.look_up(other, False)

    def extend(self, Vocabulary other not None):
        """Add the other's terms, and return their numbers here."""
        return self.look_up(other, True)

    def copy(self):
        """Return a copy that can be extended without changing this vocabulary."""
        cdef Vocabulary twin = Vocabulary()
        twin.slots.assign(self.slots.begin(), self.slots.end())
        twin.letters.assign(self.letters.begin(), self.letters.end())
        twin.starts.assign(self.starts.begin(), self.starts.end())
        twin.mask = self.mask
        return twin

    def subset(self, kept):
        """Return a vocabulary of the terms that the boolean mask `kept` marks."""
        if np.shape(kept) != (self.size(),):
            raise ValueError("Expected a mark for each term.")
        return self.picked(np.flatnonzero(kept))

    def picked(self, numbers):
        """Return a vocabulary of the terms that have these numbers, in that order."""
        cdef const Py_ssize_t[::1] listed = np.require(numbers, np.intp, ["C", "ALIGNED"])
        cdef Vocabulary part = Vocabulary()
        cdef Py_ssize_t i
        cdef Term term
        if len(listed) and not 0 <= np.min(numbers) <= np.max(numbers) < self.size():
            raise ValueError("A term's number is out of range.")
        with nogil:
            for i in range(listed.shape[0]):
                self.read_term(listed[i], &term)
                part.add(&term)
        return part

    def fingerprints(self):
        """Return a uint32 hash of each term.

        Unlike the table's own hash, it is the same in every process.
        """
        cdef cnp.ndarray hashes = np.empty(self.size(), np.uint32)
        cdef uint32_t* out = <uint32_t*>cnp.PyArray_DATA(hashes)
        cdef Py_ssize_t number, i
        cdef uint64_t value
        with nogil:
            for number in range(self.size()):
                value = 0
                for i in range(self.starts[number], self.starts[number + 1]):
                    value = (value ^ (value >> 32) ^ self.letters[i]) * GOLDEN_RATIO
                out[number] = value >> 32
        return hashes
