"""What is shown to people: small tables as text and as HTML, and the style of pictures."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, Self

Line = Sequence[Any]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442"
GREY = "#999999"
_LONGEST_LABEL = 56
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name may have a $ in it


def drawable(text: object) -> str:
    """A text with its control characters spelled out, because SVG and fonts cannot hold them."""
    return "".join(it if it.isprintable() or it == "\n" else repr(it)[1:-1] for it in str(text))


def add_legend(ax: Any, *entries: Any, **style: Any) -> None:
    """Beside the axes, where it covers no data."""
    tight = {"handlelength": 1.2, "handletextpad": 0.4, "labelspacing": 0.25, "borderaxespad": 0}
    style = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), **tight, **style}
    for text in ax.legend(*entries, frameon=False, fontsize="small", **style).get_texts():
        text.set(text=drawable(text.get_text()), **AS_TEXT)


def label_lines(ax: Any, names: Sequence[str]) -> None:
    """Down the y axis. Each time that it is drawn, they shrink to fit the figure as it then is."""
    names = [
        it if len(it) <= _LONGEST_LABEL else f"{it[:24]}…{it[25 - _LONGEST_LABEL :]}"
        for it in map(drawable, names)
    ]
    place, longest = ax.get_subplotspec(), max(map(len, names), default=1)
    n_beside = place.get_gridspec().ncols / len(place.colspan) if place else 1

    def name_at(line: float, _: Any) -> str:
        at, points = round(line), 72 / ax.figure.dpi
        if at == 0:
            room = 0.85 * ax.bbox.height / len(names), ax.figure.bbox.width / n_beside / longest
            for tick in ax.yaxis.get_major_ticks(len(names)):
                tick.label1.set_size(min(max(min(room) * points, 4), 9))
        return names[at] if 0 <= at < len(names) else ""

    ax.set_yticks(range(len(names)), names, **AS_TEXT)
    if names:
        ax.yaxis.set_major_formatter(name_at)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    text = str(value)
    return text if text.isprintable() else repr(text)  # a control character could forge a line


def title(key: Any) -> str:
    """A bare position would read as a value."""
    return f"column {key}" if isinstance(key, int) else str(key)


class Display(str):
    """A table as text, which a notebook shows as HTML. The first line is the header."""

    _html: str

    @classmethod
    def of(cls, title: str, lines: Iterable[Line], n_labels: int = 1) -> Self:
        """The first `n_labels` columns are aligned left, and the figures right."""
        title, cells = _cell(title), [[_cell(value) for value in line] for line in lines]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        padded = (
            "  ".join(
                text.ljust(width) if at < n_labels else text.rjust(width)
                for at, (text, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in cells
        )
        display = cls("\n".join([title, *padded]))
        rows = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in line)}</tr>"
            for tag, line in zip(["th"] + ["td"] * (len(cells) - 1), cells, strict=True)
        )
        display._html = f"<table><caption>{escape(title)}</caption>{rows}</table>"
        return display

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html
