# What goes wrong in a kernel, which cannot raise: bad values, and Ctrl-C. It is noted, and raised
# once the kernel has the GIL back.

from cpython.exc cimport PyErr_CheckSignals

from fastbayes._feedback import TooLargeError
from fastbayes.exceptions import GapError

cdef enum Fault:
    MISSING = 1
    UNBOUNDED = 2
    NEGATIVE = 4
    FRACTION = 8
    BAD_INDEX = 16
    TOO_LARGE = 32
    NO_MEMORY = 64
    INTERRUPTED = 128
    BAD_LAYOUT = 256

cdef enum:
    WORK_UNHEEDED = 200000000  # multiply-adds between two looks for Ctrl-C

FAULT_MESSAGES = {
    BAD_INDEX: "The sparse matrix X has a column index that is out of range.",
    BAD_LAYOUT: "Expected contiguous columns of uint8 or int32.",
    UNBOUNDED: "Input X contains infinity.",
    MISSING: "Input X contains NaN, and this model does not take missing values.",
    NEGATIVE: "Negative values in data: X must hold counts or codes, which are at least 0.",
    FRACTION: (
        "Input X contains fractions, but category codes are whole numbers. "
        "Use MixedNB for numeric columns, or for categories that are not codes."
    ),
}


cdef class Faults:
    """Those of one call."""

    cdef int faults
    cdef double unheeded
    cdef object interruption

    cdef inline bint stops_before(self, double work) noexcept nogil:
        """Whether to give up, before so many more multiply-adds. It is for kernels in which even
        the shortest block can take long."""
        self.unheeded += work
        if self.unheeded > WORK_UNHEEDED and not self.faults & INTERRUPTED:
            self.heed_signals()
        return self.faults & INTERRUPTED

    cdef void heed_signals(self) noexcept with gil:
        self.unheeded = 0
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.faults, self.interruption = INTERRUPTED, error

    cdef int check(self, int tolerated) except -1:
        """Raise the first fault that was noted and is not tolerated."""
        if self.faults & INTERRUPTED:
            raise self.interruption
        if self.faults & NO_MEMORY:
            raise MemoryError()
        if self.faults & ~tolerated:
            for fault, message in FAULT_MESSAGES.items():
                if self.faults & ~tolerated & fault:
                    raise (GapError if fault == MISSING else ValueError)(message)
            raise TooLargeError()
        return 0
