"""Run a function over blocks of rows, and merge the results."""

from .block import Block, joined
from .costs import row_cost
from .source import Source
from .threads import for_each, ordered_reduce, thread_count
