"""Run a function over blocks of rows, and merge the results."""

from .block import Block
from .costs import row_cost
from .source import Source
from .threads import for_each, ordered_reduce, thread_count

__all__ = ["Block", "Source", "for_each", "ordered_reduce", "row_cost", "thread_count"]
