# Record what goes wrong inside a kernel, and raise it afterwards.
#
# A kernel that has released the GIL cannot raise. So it records bad input and Ctrl-C as bits in a
# `Faults` object, and calls `check` once it has the GIL back.

from cpython.exc cimport PyErr_CheckSignals

from fastbayes._feedback import TooLargeError
from fastbayes.exceptions import GapError

cdef enum Fault:
    MISSING = 1  # a value is NaN
    UNBOUNDED = 2  # a value is infinite
    NEGATIVE = 4  # a count or a category code is below 0
    FRACTION = 8  # a category code is not a whole number
    BAD_INDEX = 16  # a sparse matrix has a column index out of range
    TOO_LARGE = 32  # the values are too large for the kernel's arithmetic
    NO_MEMORY = 64  # an allocation failed
    INTERRUPTED = 128  # a signal handler raised, as it does for Ctrl-C
    BAD_LAYOUT = 256  # bin numbers have the wrong dtype or strides

cdef enum:
    # Multiply-adds between two checks for Ctrl-C. It is a heuristic: fewer would respond sooner,
    # but each check must take the GIL.
    SIGNAL_INTERVAL = 200000000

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
    """Collects the faults of one call to a kernel."""

    cdef int faults  # a union of Fault bits
    cdef double unchecked_work  # multiply-adds since the last check for signals
    cdef object interruption  # the exception that a signal handler raised

    cdef inline bint stops_before(self, double work) noexcept nogil:
        """Return whether the kernel was interrupted, and should skip `work` more multiply-adds.

        Only kernels in which even the shortest block of rows can take long need to call this.
        """
        self.unchecked_work += work
        if self.unchecked_work > SIGNAL_INTERVAL and not self.faults & INTERRUPTED:
            self.check_signals()
        return self.faults & INTERRUPTED

    cdef void check_signals(self) noexcept with gil:
        """Run Python's signal handlers, and keep any exception that they raise."""
        self.unchecked_work = 0
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.faults = INTERRUPTED
            self.interruption = error

    cdef int check(self, int tolerated) except -1:
        """Raise an error for the first recorded fault that is not among the `tolerated` bits."""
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
