# Number the distinct items of an array in order of first appearance, without sorting it.

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15


cdef struct Slot:
    uint64_t hash
    Py_ssize_t code  # -1 while the slot is free


cdef inline uint64_t hash_item(const char* item, Py_ssize_t size) noexcept nogil:
    """One to one for items of 1, 2, 4 or 8 bytes."""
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
    """For items that are equal when their bytes are: their codes, and where each first appears."""
    cdef cnp.ndarray array = np.require(values, requirements="CA")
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


def encode_objects(values):
    """The same for Python objects, by their hash and equality."""
    cdef cnp.ndarray codes = np.empty(len(values), np.int32)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef dict seen = {}
    cdef list firsts = []
    cdef Py_ssize_t i
    for i, value in zip(range(len(codes)), values):
        code = seen.get(value)
        if code is None:
            code = seen[value] = len(firsts)
            firsts.append(i)
        out[i] = code
    return codes, np.array(firsts, np.intp)


def renumber(cnp.ndarray codes not None, cnp.ndarray numbers not None):
    """Replace each of the int32 codes by numbers[code], in place."""
    cdef cnp.ndarray lookup = np.require(numbers, np.int32, "CA")
    if cnp.PyArray_TYPE(codes) != cnp.NPY_INT32 or not cnp.PyArray_ISCARRAY(codes):
        raise ValueError("Expected a writable, contiguous array of int32 codes.")
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef const int32_t* table = <const int32_t*>cnp.PyArray_DATA(lookup)
    cdef size_t size = cnp.PyArray_SIZE(lookup)
    cdef Py_ssize_t i
    with nogil:
        for i in range(cnp.PyArray_SIZE(codes)):
            out[i] = table[out[i]] if <size_t>out[i] < size else -1
