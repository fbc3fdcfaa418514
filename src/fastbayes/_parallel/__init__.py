"""Run a function over blocks of rows, and merge the results."""

from .source import Source, row_cost
from .threads import for_each, thread_count

__all__ = ["Source", "for_each", "row_cost", "thread_count"]
