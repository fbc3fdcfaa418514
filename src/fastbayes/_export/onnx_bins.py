"""Add the nodes that find each row's bin, from a flat input of strings or of doubles."""

import re
from collections.abc import Mapping

import numpy as np
from onnx import numpy_helper

from .._tables.levels import PADDING, folded_spelling
from .onnx_nodes import GraphBuilder, Tensor
from .terms import STRINGS, InputColumn, Intervals, Matches

# A tensor of strings has no null. So "" stands for one, and so does the text that ONNX Runtime
# makes of Python's, unless the model has it as a level.
_MISSING_STRINGS = "", "None", "nan", "<NA>"
_LEVELS_PER_PATTERN = 2**11 - 1  # which keeps a regular expression within RE2's memory
_LARGEST_EXACT_INTEGER = 2**53  # in a double


def add_bins(
    graph: GraphBuilder, x: Tensor, binning: Intervals | Matches, column: InputColumn
) -> Tensor:
    """Return the bin of each value of x, as int64."""
    if isinstance(binning, Intervals):
        is_passed = graph("GreaterOrEqual", graph("Unsqueeze", x, [1]), binning.lower_edges[None])
        interval = graph("ReduceSum", graph.cast(is_passed, np.int32), [1], keepdims=0)
        bins = graph("Gather", binning.bins.astype(np.int64), interval)
    elif column.holds == STRINGS:
        return _string_bins(graph, x, binning)
    else:
        bins = _number_bins(graph, x, binning, column.name)
    return graph("Where", graph("IsNaN", x), binning.missing_bin, bins)


def _number_bins(graph: GraphBuilder, x: Tensor, binning: Matches, name: str) -> Tensor:
    """Return the bin of the level that each number equals."""
    levels = np.array(list(binning.bins), np.float64)
    if any(type(level) is int and abs(level) > _LARGEST_EXACT_INTEGER for level in binning.bins):
        raise ValueError(
            f"Column {name!r} has levels beyond 2**53, which its input of doubles cannot tell "
            "apart. Fit the model with them as strings."
        )
    if cycle := binning.cycle:
        steps = graph("Add", graph("Floor", graph("Div", x, float(cycle.step))), float(cycle.first))
        laps = graph("Floor", graph("Div", steps, float(cycle.length)))
        x = graph("Sub", steps, graph("Mul", laps, float(cycle.length)))
    return graph(
        "LabelEncoder",
        x,
        keys_tensor=numpy_helper.from_array(levels),
        values_tensor=numpy_helper.from_array(np.array(list(binning.bins.values()), np.int64)),
        default_tensor=numpy_helper.from_array(np.array([binning.other_bin], np.int64)),
    )


def _string_bins(graph: GraphBuilder, x: Tensor, binning: Matches) -> Tensor:
    """Return the bin of the level that each string equals, or else spells in another way."""
    bins = {
        text: binning.missing_bin
        for text in _MISSING_STRINGS
        if folded_spelling(text) not in binning.folded_bins
    }
    bins |= {str(level): own_bin for level, own_bin in binning.bins.items()}
    exact = graph(
        "LabelEncoder",
        x,
        keys_strings=list(bins),
        values_int64s=list(bins.values()),
        default_int64=-1,
    )
    respelled = _respelled_bins(graph, x, binning.folded_bins, binning.other_bin)
    return graph("Where", graph("Less", exact, 0), respelled, exact)


def _respelled_bins(
    graph: GraphBuilder, x: Tensor, folded_bins: Mapping[str, int], other_bin: int
) -> Tensor:
    """Return the bin of the spelling that each string has, apart from its case and its padding.

    ONNX cannot fold a string, but it can match a regular expression. The spellings are numbered
    from 1, and one expression for each bit matches those whose numbers have that bit.
    """
    padding = f"[{PADDING}]*"
    spellings = list(folded_bins)
    number = graph.constant(0)
    for start in range(0, len(spellings), _LEVELS_PER_PATTERN):
        batch = spellings[start : start + _LEVELS_PER_PATTERN]
        number_in_batch = graph.constant(0)
        for bit in (2**power for power in range(len(batch).bit_length())):
            with_bit = [_escaped(text) for own, text in enumerate(batch, 1) if own & bit]
            pattern = f"(?i){padding}(?:{'|'.join(with_bit)}){padding}"
            has_bit = graph("RegexFullMatch", x, pattern=pattern)
            number_in_batch = graph("Add", number_in_batch, graph("Where", has_bit, bit, 0))
        # Should one string match two spellings, its number must still be in range.
        in_all = graph("Min", graph("Add", number_in_batch, start), len(spellings))
        number = graph("Where", graph("Greater", number_in_batch, 0), in_all, number)
    return graph("Gather", [other_bin, *folded_bins.values()], number)


def _escaped(text: str) -> str:
    """Spell a text for RE2, with a code for each character that is not a letter or a digit."""
    return re.sub(r"\W", lambda match: f"\\x{{{ord(match[0]):x}}}", text)
