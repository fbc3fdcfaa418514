"""What is shown to people: small tables as text and as HTML, and the style of pictures."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, Self

Line = Sequence[Any]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name may have a $ in it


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
