# Number the distinct items of an array in order of first appearance, without sorting it, and
# work with such codes.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15  # 2⁶⁴ / φ, for Fibonacci hashing

cdef enum:
    SMALL = 4096  # Numbers under this power of two are their own codes, and need no hashing.
    RUN = 2048  # values that are copied between two checks of their range


cdef struct Slot:
    uint64_t hash
    Py_ssize_t code  # -1 while the slot is free


cdef inline uint64_t hash_item(const char* item, Py_ssize_t size) noexcept nogil:
    """Hash some bytes. Distinct items of 1, 2, 4 or 8 bytes get distinct hashes."""
    cdef uint64_t word = 0, mixed = 0
    cdef Py_ssize_t i
    if size == 8:
        return (<const uint64_t*>item)[0] * GOLDEN_RATIO
    if size == 4:
        return (<const uint32_t*>item)[0] * GOLDEN_RATIO
    if size == 2:
        return (<const uint16_t*>item)[0] * GOLDEN_RATIO
    for i in range(0, size - 7, 8):
        memcpy(&word, item + i, 8)
        mixed = (mixed ^ (mixed >> 29) ^ word) * GOLDEN_RATIO
    for i in range(size - size % 8, size):
        mixed = (mixed ^ (mixed >> 29) ^ <uint8_t>item[i]) * GOLDEN_RATIO
    return mixed


cdef int grow(vector[Slot]& slots, int bits) except -1 nogil:
    cdef vector[Slot] old
    cdef size_t i, position, mask = (<size_t>1 << bits) - 1
    old.swap(slots)
    slots.resize(mask + 1, Slot(0, -1))
    for i in range(old.size()):
        if old[i].code >= 0:
            position = old[i].hash >> (64 - bits)
            while slots[position].code >= 0:
                position = (position + 1) & mask
            slots[position] = old[i]
    return 0


def encode_items(values):
    """Return each item's code, and where each code first appears. Items are compared as bytes."""
    cdef cnp.ndarray array = cnp.PyArray_FROM_OF(values, cnp.NPY_ARRAY_IN_ARRAY)
    if cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:  # any byte but 0 is true
        array = array.view(np.uint8) != 0
    cdef Py_ssize_t i, code, n = cnp.PyArray_SIZE(array), size = cnp.PyArray_ITEMSIZE(array)
    cdef cnp.ndarray codes = np.empty(n, np.int32)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef const char* items = <const char*>cnp.PyArray_DATA(array)
    cdef bint hash_is_exact = size in (1, 2, 4, 8)
    cdef vector[Slot] slots
    cdef vector[Py_ssize_t] firsts
    cdef int bits = 9
    cdef uint64_t hashed
    cdef size_t position
    with nogil:
        grow(slots, bits)
        for i in range(n):
            hashed = hash_item(items + i * size, size)
            position = hashed >> (64 - bits)
            while True:
                code = slots[position].code
                if code < 0 or slots[position].hash == hashed and (
                    hash_is_exact or not memcmp(items + i * size, items + firsts[code] * size, size)
                ):
                    break
                position = (position + 1) & (slots.size() - 1)
            if code < 0:
                code = firsts.size()
                slots[position] = Slot(hashed, code)
                firsts.push_back(i)
                if 4 * firsts.size() > slots.size():
                    bits += 1
                    grow(slots, bits)
            out[i] = <int32_t>code
    return codes, np.array(firsts, np.intp)


def fingerprint(const uint8_t[::1] data not None):
    """Hash many bytes at the speed of memory, by eight chains of products side by side."""
    cdef Py_ssize_t i, lane, whole = len(data) // 64 * 64, size = len(data)
    cdef const char* start = <const char*>&data[0] if size else NULL
    cdef uint64_t word
    cdef uint64_t chains[16]  # the second half takes the last few bytes
    with nogil:
        memset(chains, 0, sizeof(chains))
        for i in range(0, whole, 64):
            for lane in range(8):
                memcpy(&word, start + i + 8 * lane, 8)
                chains[lane] = (chains[lane] ^ (chains[lane] >> 29) ^ word) * GOLDEN_RATIO + 1
        if size > whole:
            memcpy(&chains[8], start + whole, size - whole)
    return hash_item(<const char*>chains, sizeof(chains))


def encode_objects(values):
    """Return what `encode_items` does for Python objects, by their hash and equality."""
    cdef list items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    cdef cnp.ndarray codes = np.empty(len(items), np.int32)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef dict seen = {}
    cdef list firsts = []
    # Readers of files reuse one object for equal strings, so most are known by their address.
    cdef Slot recent[256]
    cdef Slot* slot
    cdef Py_ssize_t i
    memset(recent, 0, sizeof(recent))
    for i in range(len(items)):
        value = items[i]
        slot = &recent[<size_t><void*>value * GOLDEN_RATIO >> 56]
        if slot.hash != <size_t><void*>value:
            code = seen.get(value)
            if code is None:
                code = seen[value] = len(firsts)
                firsts.append(i)
            slot[0] = Slot(<size_t><void*>value, code)
        out[i] = slot.code
    return codes, np.array(firsts, np.intp)


ctypedef fused wide:
    int32_t
    int64_t

ctypedef fused narrow:
    uint8_t
    int32_t


cdef void look_up(
    const wide* codes, Py_ssize_t n, const int32_t* table, size_t size, narrow* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = table[min(<size_t>codes[i], size)]


cdef cnp.ndarray code_array(codes):
    cdef int item_type = cnp.NPY_INT32 if codes.itemsize <= 4 else cnp.NPY_INT64
    return cnp.PyArray_FROM_OTF(codes, item_type, cnp.NPY_ARRAY_IN_ARRAY)


def recode(codes, numbers, int32_t otherwise, cnp.ndarray out not None):
    """Write numbers[codes] into `out`, which may be `codes`. Unknown codes get `otherwise`."""
    cdef cnp.ndarray source = code_array(codes), lookup = np.empty(len(numbers) + 1, np.int32)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(source), size = len(numbers)
    cdef int out_type = cnp.PyArray_TYPE(out)
    out_type = cnp.NPY_INT32 if cnp.PyArray_EquivTypenums(out_type, cnp.NPY_INT32) else out_type
    if not cnp.PyArray_ISCARRAY(out) or cnp.PyArray_SIZE(out) != n or (
        out_type not in (cnp.NPY_INT32, cnp.NPY_UINT8)
    ):
        raise ValueError("Expected a writable int32 or uint8 array with an item for each code.")
    lookup[:size], lookup[size] = numbers, otherwise
    cdef const int32_t* table = <const int32_t*>cnp.PyArray_DATA(lookup)
    cdef const void* items = cnp.PyArray_DATA(source)
    cdef void* target = cnp.PyArray_DATA(out)
    with nogil:
        if cnp.PyArray_ITEMSIZE(source) == 4 and out_type == cnp.NPY_UINT8:
            look_up(<const int32_t*>items, n, table, size, <uint8_t*>target)
        elif cnp.PyArray_ITEMSIZE(source) == 4:
            look_up(<const int32_t*>items, n, table, size, <int32_t*>target)
        elif out_type == cnp.NPY_UINT8:
            look_up(<const int64_t*>items, n, table, size, <uint8_t*>target)
        else:
            look_up(<const int64_t*>items, n, table, size, <int32_t*>target)


cdef bint copy_and_mark(
    const wide* values, Py_ssize_t start, Py_ssize_t stop, int32_t* out, uint8_t* seen
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t value
    for i in range(start, stop):
        value = <uint64_t>values[i]
        if value >= SMALL:
            return False
        out[i], seen[value] = <int32_t>value, True
    return True


cdef bint copy_within(
    const wide* values, uint64_t lowest, uint64_t highest, int32_t* out
) noexcept nogil:
    """Copy a run of values. Returns False if one is out of range, where a difference wraps."""
    cdef uint64_t differences = 0
    cdef Py_ssize_t i
    for i in range(RUN):
        differences |= (<uint64_t>values[i] - lowest) | (highest - <uint64_t>values[i])
        out[i] = <int32_t>values[i]
    return differences < SMALL


cdef bint copy_small(
    const wide* values, Py_ssize_t n, int32_t* out, uint8_t* seen
) noexcept nogil:
    """Copy values and mark those that occur. Returns False if one is not small.

    The first run mostly has every value, and the others then need no marks.
    """
    cdef Py_ssize_t done = min(n, <Py_ssize_t>RUN), lowest = 0, highest
    if not copy_and_mark(values, 0, done, out, seen):
        return False
    while done and not seen[lowest]:
        lowest += 1
    highest = lowest
    while highest + 1 < SMALL and seen[highest + 1]:
        highest += 1
    while done + RUN <= n and copy_within(values + done, lowest, highest, out + done):
        done += RUN
    return copy_and_mark(values, done, n, out, seen)


def encode_small(values):
    """Use whole numbers under `SMALL` as their own codes.

    Returns the codes and the distinct numbers, or None if there are other numbers.
    """
    cdef cnp.ndarray source = code_array(values), seen = np.zeros(SMALL, bool)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(source)
    cdef cnp.ndarray codes = np.empty(n, np.int32)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef uint8_t* marks = <uint8_t*>cnp.PyArray_DATA(seen)
    cdef bint is_small
    with nogil:
        if cnp.PyArray_ITEMSIZE(source) == 4:
            is_small = copy_small(<const int32_t*>cnp.PyArray_DATA(source), n, out, marks)
        else:
            is_small = copy_small(<const int64_t*>cnp.PyArray_DATA(source), n, out, marks)
    return (codes, np.flatnonzero(seen)) if is_small else None


cdef void tally(const wide* codes, Py_ssize_t n, size_t size, int64_t* counts) noexcept nogil:
    # Four tables in turn, so that a run of one code does not wait on a single counter.
    cdef Py_ssize_t i, turn
    for i in range(0, n - 3, 4):
        for turn in range(4):
            counts[4 * min(<size_t>codes[i + turn], size) + turn] += 1
    for i in range(n - n % 4, n):
        counts[4 * min(<size_t>codes[i], size)] += 1


def code_frequencies(codes, Py_ssize_t size):
    """Count how often each code from 0 to size - 1 occurs. Others are passed over."""
    if size < 0:
        raise ValueError("The number of codes is negative.")
    cdef cnp.ndarray source = code_array(codes), counts = np.zeros((size + 1, 4), np.int64)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(source)
    cdef int64_t* out = <int64_t*>cnp.PyArray_DATA(counts)
    with nogil:
        if cnp.PyArray_ITEMSIZE(source) == 4:
            tally(<const int32_t*>cnp.PyArray_DATA(source), n, size, out)
        else:
            tally(<const int64_t*>cnp.PyArray_DATA(source), n, size, out)
    return counts[:size].sum(axis=1)
