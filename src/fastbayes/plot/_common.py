"""What the plotting functions share: checks of their arguments, new axes, and two colours."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from .._display import AS_TEXT, COLOURS, drawable

BLUE = COLOURS[0]  # for ordinary or positive values
VERMILION = COLOURS[1]  # for flagged or negative values


def check_type(value: object, *types: type) -> None:
    """Raise a TypeError unless the value has one of the types."""
    if not isinstance(value, types):
        names = " or ".join(expected.__name__.removeprefix("Base") for expected in types)
        raise TypeError(f"Expected fastbayes's {names}; got {type(value).__name__}.")


def axes_or_new(ax: Axes | None, min_height: float = 0) -> Axes:
    """Return the given axes, or those of a new figure that is at least `min_height` inches high."""
    if ax is not None:
        return ax
    width, height = pyplot.rcParams["figure.figsize"]
    _, new_axes = pyplot.subplots(figsize=(width, max(height, min_height)), layout="constrained")
    return new_axes


def choose_columns(names: list[str], columns: Sequence[str | int] | None, ax: Axes) -> list[int]:
    """Return the positions of the one or two columns to draw, and label the axes with them."""
    all_positions = range(len(names))
    chosen: Sequence[object]
    if columns is None:
        chosen = all_positions[:2]
    elif np.isscalar(columns):
        chosen = [columns]
    else:
        chosen = columns
    found = [
        names.index(column) if isinstance(column, str) and column in names else column
        for column in chosen
    ]
    if len(found) not in (1, 2) or not all(position in all_positions for position in found):
        raise ValueError(f"columns must be one or two of {names!r:.300}, or their positions.")
    positions = cast(list[int], found)
    for position, axis in zip(positions, (ax.xaxis, ax.yaxis), strict=False):
        axis.set_label_text(drawable(names[position]), **AS_TEXT)
    return positions
