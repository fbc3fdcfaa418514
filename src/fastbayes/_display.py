"""What is shown to people: small tables as text and as HTML, and the style of pictures."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, Self

Line = Sequence[object]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442"
GREY = "#999999"
_LONGEST_LABEL = 56  # characters. A longer name loses its middle, to leave room for the plot.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name may have a $ in it


def drawable(text: object) -> str:
    """Spell out the control characters of a text, because SVG and fonts cannot hold them."""
    return "".join(it if it.isprintable() or it == "\n" else repr(it)[1:-1] for it in str(text))


def add_legend(ax: Any, *entries: object, **style: object) -> None:
    """Draw a legend beside the axes, where it covers no data."""
    tight = {"handlelength": 1.2, "handletextpad": 0.4, "labelspacing": 0.25, "borderaxespad": 0}
    style = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), **tight, **style}
    for text in ax.legend(*entries, frameon=False, fontsize="small", **style).get_texts():
        text.set(text=drawable(text.get_text()), **AS_TEXT)


def label_lines(ax: Any, names: Sequence[str], figures: Sequence[Any] = ()) -> None:
    """Label the y axis with names, which shrink to fit the figure whenever it is drawn.

    `figures` are other texts on the same lines, which shrink with them.
    """
    names = [
        it if len(it) <= _LONGEST_LABEL else f"{it[:24]}…{it[25 - _LONGEST_LABEL :]}"
        for it in (drawable(name).replace("\n", " ") for name in names)
    ]
    place, longest = ax.get_subplotspec(), max(map(len, names), default=1)
    n_beside = place.get_gridspec().ncols / len(place.colspan) if place else 1

    def name_at(line: float, _: object) -> str:
        at = round(line)
        points_per_pixel = 72 / ax.figure.dpi
        if at == 0:
            line_height = 0.75 * ax.bbox.height / len(names)
            character_width = ax.figure.bbox.width / n_beside / longest
            size = min(line_height, character_width) * points_per_pixel
            labels = [tick.label1 for tick in ax.yaxis.get_major_ticks(len(names))]
            for text in *labels, *figures:
                text.set_size(min(size, 9))
        return names[at] if 0 <= at < len(names) else ""

    ax.set_yticks(range(len(names)), names, **AS_TEXT)
    if names:
        ax.yaxis.set_major_formatter(name_at)


def _cell(value: object) -> str:
    """Format one value of a table."""
    if isinstance(value, float):
        return f"{value:.4g}"
    text = str(value)
    return text if text.isprintable() else repr(text)  # a control character could forge a line


def title(key: object) -> str:
    """Name a column for people. A bare position would read as a value."""
    return f"column {key}" if isinstance(key, int) else str(key)


class Display(str):
    """A small table as text, which a notebook shows as HTML."""

    _html: str

    @classmethod
    def of(cls, title: str, lines: Iterable[Line], n_labels: int = 1) -> Self:
        """Lay out a table whose first row is the header.

        The first `n_labels` columns are aligned left, and the figures right.
        """
        title = _cell(title)
        cells = [[_cell(value) for value in row] for row in lines]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        text_rows, html_rows = [title], []
        for number, row in enumerate(cells):
            padded = [
                text.ljust(width) if column < n_labels else text.rjust(width)
                for column, (text, width) in enumerate(zip(row, widths, strict=True))
            ]
            text_rows.append("  ".join(padded).rstrip())
            tag = "td" if number else "th"
            html_cells = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row)
            html_rows.append(f"<tr>{html_cells}</tr>")

        display = cls("\n".join(text_rows))
        display._html = f"<table><caption>{escape(title)}</caption>{''.join(html_rows)}</table>"
        return display

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html
