# Finds the units of the "universal" analyzer: words, symbols such as emoji, and the single
# characters of scripts that are written without spaces.
#
# Texts are put in Unicode's normal form NFKC, and case-folded if that is asked for. Nearly all of
# that is done one character at a time, from a table. Only a text in which characters may compose or
# change places needs the whole algorithm, which is `universal_form`.
#
# Needs words/characters, words/folding.

from libc.stdint cimport uint8_t, uint32_t

from functools import cache
from itertools import chain
from unicodedata import category, combining, decomposition, normalize

import numpy as np

cdef enum Role:
    SEPARATOR  # ends a unit, and is dropped
    SPACED  # a letter or digit: a run of them is one unit
    UNSPACED  # a letter of a script without spaces: each is a unit
    ATTACHED  # a combining mark, which joins the letter before it
    SYMBOL  # an emoji, a currency sign or another symbol: each is a unit
    HALF_FLAG  # a regional indicator: two of them make one flag
    INVISIBLE  # is dropped, and does not end a unit
    REPLACED  # stands for other characters, which the table lists

cdef enum:
    # The fields of a table's uint32 entry for one code point.
    ROLE_BITS = 7  # bits 0 to 2: its Role
    COMPOSES = 8  # bit 3: whether it may compose with the character before it
    CLASS_SHIFT = 4  # bits 4 to 11: its combining class
    PLACE_SHIFT = 12  # the rest: where its replacement starts, if it is REPLACED

# Thai and Lao; Myanmar; Khmer; the Tai scripts; Balinese; kana, Bopomofo, Han and Yi; Javanese.
UNSPACED_BLOCKS = (
    (0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x1950, 0x19DF), (0x1A20, 0x1AAF),
    (0x1B00, 0x1B7F), (0x3005, 0x3007), (0x3040, 0x312F), (0x31A0, 0x31FF), (0x3400, 0xA48F),
    (0xA980, 0xA9FF), (0xAA60, 0xAADF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x1AFF0, 0x1B16F),
    (0x20000, 0x3FFFF),
)
# These are INVISIBLE, as the format characters are: fillers, joiners and variation selectors.
IGNORABLE_BLOCKS = (
    (0x34F, 0x34F), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x3164, 0x3164),
    (0xFE00, 0xFE0F), (0xFFA0, 0xFFA0), (0xE0000, 0xE0FFF),
)
# These are SYMBOL, as the categories So and Sc are. The last block also covers emoji that are newer
# than Python's Unicode database.
EMOJI_BLOCKS = (
    (0x2194, 0x2194), (0x25FB, 0x25FE), (0x2934, 0x2935), (0x3030, 0x3030), (0x303D, 0x303D),
    (0x1F000, 0x1FAFF),
)


def points_in(blocks):
    """Return all code points in some (first, last) ranges, which include both ends."""
    return np.concatenate([np.arange(first, last + 1) for first, last in blocks])


def universal_form(text, bint lowercase):
    """Return a text without invisible characters, in NFKC, and case-folded if `lowercase`."""
    text = in_normal_form("NFKC", text.translate(invisibles()))
    return in_normal_form("NFKC", text.casefold()) if lowercase else text


@cache
def invisibles():
    """Return a table for `str.translate` that deletes the invisible characters."""
    return dict.fromkeys(np.flatnonzero(role_table() & ROLE_BITS == <int>INVISIBLE).tolist())


@cache
def role_table():
    """Return an entry for every code point, with its role and flags but no replacement."""
    kinds = character_table() & (LETTER | MARK)
    roles = np.select([kinds == LETTER, kinds == MARK], [<int>SPACED, <int>ATTACHED], 0)
    flags = np.zeros(N_CODE_POINTS, int)
    unspaced = points_in(UNSPACED_BLOCKS)
    roles[unspaced[kinds[unspaced] == LETTER]] = UNSPACED
    emoji = points_in(EMOJI_BLOCKS)
    roles[emoji[kinds[emoji] == 0]] = SYMBOL
    by_category = {"So": SYMBOL, "Sc": SYMBOL, "Cf": INVISIBLE, "Nd": SPACED}
    for point, character in enumerate(map(chr, range(0x20000))):
        if role := by_category.get(category(character)):
            roles[point] = role
        if rank := combining(character):
            flags[point] |= rank << CLASS_SHIFT
        # The second part of a canonical pair composes, unless NFC leaves that pair apart.
        parts = decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<":
            flags[int(parts[1], 16)] |= COMPOSES * (normalize("NFC", character) == character)
    flags[0x1161:0x11C3] |= COMPOSES  # Hangul's vowels and final consonants
    roles[0x1F1E6:0x1F200] = HALF_FLAG
    roles[points_in(IGNORABLE_BLOCKS)] = INVISIBLE
    return (roles | flags).astype(np.uint32)


@cache
def universal_table(bint lowercase):
    """Return the entries of `role_table`, with replacements for the characters that NFKC changes.

    With `lowercase`, case folding counts as a change too. The replacements follow the N_CODE_POINTS
    entries, and each is a list of code points that ends in 0.
    """
    roles = role_table()
    table, replacements = roles.copy(), []
    for point in chain(range(0x20000), range(0x2F800, 0x2FA20)):
        character = chr(point)
        folded = normalize("NFKC", character)
        if folded != character or lowercase and character.casefold() != character:
            folded = universal_form(character, lowercase)
            if folded != character:
                points = list(map(ord, folded))
                # A combining character on either side needs the whole algorithm.
                may_combine = any([roles[part] > ROLE_BITS for part in [point, *points]])
                place = len(replacements) << PLACE_SHIFT
                table[point] = place | <int>REPLACED | COMPOSES * may_combine
                replacements += [*points, 0]
    return np.concatenate([table, np.array(replacements, np.uint32)])


cdef bint may_compose(Text text, const uint32_t* table) noexcept:
    """Return whether normalising a text may compose any characters, or reorder its marks."""
    cdef uint32_t entry, rank, last_rank = 0
    cdef Py_ssize_t i
    for i in range(text.length):
        entry = table[point_at(text, i)]
        rank = entry >> CLASS_SHIFT & 255
        if entry & COMPOSES or 0 < rank < last_rank:
            return True
        last_rank = last_rank if entry & ROLE_BITS == INVISIBLE else rank
    return False


cdef struct UnitProgress:
    # How far `universal_units` has got in a text.
    Py_ssize_t size  # the bytes written
    Py_ssize_t n_edges  # two for each unit
    uint32_t last_role  # the role of the unit that the next character may continue
    bint keeps_punctuation  # whether every visible character that is no letter is a SYMBOL


cdef inline bint is_visible(uint32_t point) noexcept nogil:
    """Return whether a character is neither a space nor a control character."""
    return 32 < point < 127 or point > 160 and not Py_UNICODE_ISSPACE(point)


cdef inline void take_point(
    UnitProgress* progress, uint32_t point, uint32_t entry, uint8_t* out, Py_ssize_t* edges
) noexcept nogil:
    """Write one character: as the start of a unit, as part of the last one, or not at all.

    Units are one space apart, except for adjacent characters of a script without spaces.
    """
    cdef uint32_t role = entry & ROLE_BITS, last = progress.last_role
    if role == INVISIBLE:
        return
    if role == SEPARATOR and progress.keeps_punctuation and is_visible(point):
        role = SYMBOL
    if role == ATTACHED and last != SPACED and last != UNSPACED:
        role = SEPARATOR
    if role == SEPARATOR:
        progress.last_role = SEPARATOR
        return
    if role == HALF_FLAG == last:
        progress.last_role = SYMBOL  # the flag is complete
    elif role != ATTACHED and not role == SPACED == last:
        out[progress.size] = c" "
        progress.size += not role == UNSPACED == last
        edges[progress.n_edges] = progress.size
        progress.n_edges += 2
        progress.last_role = role
    progress.size = write_utf8(out + progress.size, point) - out
    edges[progress.n_edges - 1] = progress.size


cdef Py_ssize_t universal_units(
    Text text, const uint32_t* table, bint keeps_punctuation, Folded folded
) except -1 nogil:
    """Put a text's units into `folded`, and return how many there are."""
    cdef UnitProgress progress = UnitProgress(0, 0, SEPARATOR, keeps_punctuation)
    cdef Py_ssize_t start, i
    cdef uint32_t point, entry
    cdef const uint32_t* replacement
    cdef uint8_t* out
    cdef Py_ssize_t* edges
    for start in range(0, text.length, 256):
        # NFKC replaces a character by at most 18. Each takes up to 4 bytes, a space, and two edges.
        folded.make_room(progress.size + 256 * 18 * 5, progress.n_edges + 256 * 18 * 2)
        out, edges = folded.letters.data(), folded.edges.data()
        for i in range(start, min(start + 256, text.length)):
            point = point_at(text, i)
            entry = table[point]
            replacement = table + N_CODE_POINTS + (entry >> PLACE_SHIFT)
            if entry & ROLE_BITS != REPLACED:
                take_point(&progress, point, entry, out, edges)
                continue
            while replacement[0]:
                take_point(&progress, replacement[0], table[replacement[0]], out, edges)
                replacement += 1
    return progress.n_edges // 2


cdef Py_ssize_t punctuated_ascii_units(Text text, bint lowercase, Folded folded) except -1 nogil:
    """Do what `universal_units` does with punctuation, for ASCII, which needs no table.

    Words end at random, so no branch depends on a character. Each step writes more than it may
    keep, and a later one overwrites that.
    """
    cdef Py_ssize_t i, size = 0, n_edges = 2  # the first two edges take the writes before any unit
    folded.make_room(3 * text.length + 2, 2 * text.length + 4)
    cdef const uint8_t* given = <const uint8_t*>text.data
    cdef uint8_t* out = folded.letters.data()
    cdef uint8_t* letters = out + 2 * text.length + 2  # with 0 for all but the words' characters
    cdef Py_ssize_t* edges = folded.edges.data()
    cdef bint is_letter, is_kept, starts_unit, was_letter = False
    fold_ascii(given, text.length, 32 * lowercase, letters)
    for i in range(text.length):
        is_letter = letters[i] != 0
        is_kept = <uint8_t>(given[i] - 33) < 94
        starts_unit = is_kept & (not (is_letter & was_letter))
        out[size] = c" "
        size += starts_unit
        edges[n_edges] = size
        n_edges += 2 * starts_unit
        out[size] = letters[i] if is_letter else given[i]
        size += is_kept
        edges[n_edges - 1] = size
        was_letter = is_letter
    memmove(edges, edges + 2, (n_edges - 2) * sizeof(Py_ssize_t))
    return n_edges // 2 - 1
