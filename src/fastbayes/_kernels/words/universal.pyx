# The units of the universal analyzer: words, symbols, and the characters of scripts without spaces.
#
# Nearly all of NFKC is done one character at a time, from a table. Only a text in which characters
# may compose or change places needs the whole algorithm.
#
# Needs words/characters, words/folding.

from libc.stdint cimport uint8_t, uint32_t

from functools import cache
from itertools import chain
from unicodedata import category, combining, decomposition, normalize

import numpy as np

cdef enum Role:
    SEPARATOR, SPACED, UNSPACED, ATTACHED, SYMBOL, HALF_FLAG, INVISIBLE, REPLACED

cdef enum:
    # An entry is a role; whether it may compose with the character before; its combining class;
    # and where any replacement starts. Those follow the entries, and each ends in 0.
    ROLE_BITS = 7
    COMPOSES = 8
    CLASS_SHIFT = 4
    PLACE_SHIFT = 12

# Thai and Lao; Myanmar; Khmer; the Tai scripts; Balinese; kana, Bopomofo, Han and Yi; Javanese.
UNSPACED_BLOCKS = (
    (0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19DF), (0x1A20, 0x1AAF),
    (0x1B00, 0x1B7F), (0x3005, 0x3007), (0x3040, 0x312F), (0x31A0, 0x31FF), (0x3400, 0xA48F),
    (0xA980, 0xA9FF), (0xAA60, 0xAADF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x1AFF0, 0x1B16F),
    (0x20000, 0x3FFFF),
)
# Beside the format characters: fillers, joiners and variation selectors.
IGNORABLE_BLOCKS = (
    (0x34F, 0x34F), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x3164, 0x3164),
    (0xFE00, 0xFE0F), (0xFFA0, 0xFFA0), (0xE0000, 0xE0FFF),
)
# Beside other symbols and currency signs. The last also has emoji that are newer than Python.
EMOJI_BLOCKS = (
    (0x2194, 0x2194), (0x25FB, 0x25FE), (0x2934, 0x2935), (0x3030, 0x3030), (0x303D, 0x303D),
    (0x1F000, 0x1FAFF),
)


def points_in(blocks):
    return np.concatenate([np.arange(first, last + 1) for first, last in blocks])


def universal_form(text, bint lowercase):
    text = in_normal_form("NFKC", text.translate(invisibles()))
    return in_normal_form("NFKC", text.casefold()) if lowercase else text


@cache
def invisibles():
    return dict.fromkeys(np.flatnonzero(role_table() & ROLE_BITS == <int>INVISIBLE).tolist())


@cache
def role_table():
    kinds = character_table() & (LETTER | MARK)
    roles = np.select([kinds == LETTER, kinds == MARK], [<int>SPACED, <int>ATTACHED], 0)
    unspaced, flags = points_in(UNSPACED_BLOCKS), np.zeros(N_CODE_POINTS, int)
    roles[unspaced[kinds[unspaced] == LETTER]] = UNSPACED
    emoji = points_in(EMOJI_BLOCKS)
    roles[emoji[kinds[emoji] == 0]] = SYMBOL
    by_category = {"So": SYMBOL, "Sc": SYMBOL, "Cf": INVISIBLE, "Nd": SPACED}
    for point, character in enumerate(map(chr, range(0x20000))):
        if role := by_category.get(category(character)):
            roles[point] = role
        if rank := combining(character):
            flags[point] |= rank << CLASS_SHIFT
        if len(parts := decomposition(character).split()) == 2 and parts[0][0] != "<":
            flags[int(parts[1], 16)] |= COMPOSES * (normalize("NFC", character) == character)
    flags[0x1161:0x11C3] |= COMPOSES  # Hangul's vowels and final consonants
    roles[0x1F1E6:0x1F200] = HALF_FLAG
    roles[points_in(IGNORABLE_BLOCKS)] = INVISIBLE
    return (roles | flags).astype(np.uint32)


@cache
def universal_table(bint lowercase):
    roles = role_table()
    table, replacements = roles.copy(), []
    for point in chain(range(0x20000), range(0x2F800, 0x2FA20)):
        character = chr(point)
        folded = normalize("NFKC", character)
        if folded != character or lowercase and character.casefold() != character:
            folded = universal_form(character, lowercase)
            if folded != character:
                points = list(map(ord, folded))
                is_rough = any([roles[it] > ROLE_BITS for it in [point, *points]])
                place = len(replacements) << PLACE_SHIFT
                table[point] = place | <int>REPLACED | COMPOSES * is_rough
                replacements += [*points, 0]
    return np.concatenate([table, np.array(replacements, np.uint32)])


cdef bint may_compose(Text text, const uint32_t* table) noexcept:
    """Whether any characters may compose, or change places."""
    cdef uint32_t entry, rank, last_rank = 0
    cdef Py_ssize_t i
    for i in range(text.length):
        entry = table[point_at(text, i)]
        rank = entry >> CLASS_SHIFT & 255
        if entry & COMPOSES or 0 < rank < last_rank:
            return True
        last_rank = last_rank if entry & ROLE_BITS == INVISIBLE else rank
    return False


cdef struct Reading:
    Py_ssize_t size, n_edges
    uint32_t last_role


cdef inline void take_point(
    Reading* at, uint32_t point, uint32_t entry, uint8_t* out, Py_ssize_t* edges
) noexcept nogil:
    """Units are a space apart, but for the characters of one run."""
    cdef uint32_t role = entry & ROLE_BITS, last = at.last_role
    if role == INVISIBLE:
        return
    if role == ATTACHED and last != SPACED and last != UNSPACED:
        role = SEPARATOR
    if role == SEPARATOR:
        at.last_role = SEPARATOR
        return
    if role == HALF_FLAG == last:
        at.last_role = SYMBOL
    elif role != ATTACHED and not role == SPACED == last:
        out[at.size] = c" "
        at.size += not role == UNSPACED == last
        edges[at.n_edges] = at.size
        at.n_edges += 2
        at.last_role = role
    at.size = write_utf8(out + at.size, point) - out
    edges[at.n_edges - 1] = at.size


cdef Py_ssize_t universal_units(Text text, const uint32_t* table, Folded folded) except -1 nogil:
    """Returns how many there are."""
    cdef Reading at = Reading(0, 0, SEPARATOR)
    cdef Py_ssize_t start, i
    cdef uint32_t point, entry
    cdef const uint32_t* replacement
    cdef uint8_t* out
    cdef Py_ssize_t* edges
    for start in range(0, text.length, 256):
        folded.make_room(at.size + 256 * 18 * 5, at.n_edges + 256 * 18 * 2)  # 18 may replace one
        out, edges = folded.letters.data(), folded.edges.data()
        for i in range(start, min(start + 256, text.length)):
            point = point_at(text, i)
            entry = table[point]
            replacement = table + N_CODE_POINTS + (entry >> PLACE_SHIFT)
            if entry & ROLE_BITS != REPLACED:
                take_point(&at, point, entry, out, edges)
                continue
            while replacement[0]:
                take_point(&at, replacement[0], table[replacement[0]], out, edges)
                replacement += 1
    return at.n_edges // 2
