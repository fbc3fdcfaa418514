"""A table model's parameters, for people."""

from collections.abc import Hashable
from importlib import import_module
from typing import Any

from .._display import Display
from .._families.model import Model
from .distribution import TableDistribution

_MOST_LEVELS_SHOWN = 50

Figures = dict[Hashable, list[list[Any]]]  # each column's lines: a label, and then numbers


class Summary(Display):
    """A model's parameters as a string, which a notebook shows as a table."""

    _names: list[Any]
    _figures: Figures
    _shares: list[Any]

    def to_frame(self) -> Any:
        """A pandas frame with a line for each column and parameter, and a column for each class
        or component. It has every level and bin, where the text has a choice of them."""
        pandas = import_module("pandas")
        lines = [["", *self._shares]]
        lines += [[key, *line] for key, figures in self._figures.items() for line in figures]
        index = [tuple(line[:2]) for line in lines]
        index = pandas.MultiIndex.from_tuples(index, names=["column", "parameter"])
        return pandas.DataFrame([line[2:] for line in lines], index, self._names)


def summary(model: Model[TableDistribution], title: str, names: list[Any], share: str) -> Summary:
    figures: Figures = {key: [] for key in model.family.schema.keys}
    for key, (group, at) in model.family.places.items():
        figures[key] = [[label, *values.tolist()] for label, values in group.figures(at)]
    shown = {key: _likeliest(lines) for key, lines in figures.items()}
    return summary_of(title, names, [share, *model.prior.tolist()], figures, shown, "rarer levels")


def _likeliest(lines: list[list[Any]]) -> list[list[Any]]:
    if len(lines) <= _MOST_LEVELS_SHOWN:
        return lines
    return sorted(lines, key=lambda line: -max(line[1:]))[:_MOST_LEVELS_SHOWN]


def summary_of(
    title: str, names: list[Any], shares: list[Any], figures: Figures, shown: Figures, rest: str
) -> Summary:
    lines, blanks = [["column", "", *map(str, names)], ["", *shares]], [""] * len(names)
    for key, own in shown.items():
        n_more = len(figures[key]) - len(own)
        own = own + [[f"and {n_more} {rest}", *blanks]] * (n_more > 0)
        for at, line in enumerate(own or [["not used", *blanks]]):
            lines.append(["" if at else str(key), *line])
    made = Summary.of(title, lines, n_labels=2)
    made._names, made._figures, made._shares = names, figures, shares
    return made
