"""Run a function over blocks of rows, and merge the results."""

from .source import Source, row_cost
from .threads import for_each, ordered_reduce, thread_count

__all__ = ["Source", "for_each", "ordered_reduce", "row_cost", "thread_count"]
