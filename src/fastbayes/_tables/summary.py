"""A table model's parameters, for people."""

from collections.abc import Hashable
from importlib import import_module
from typing import Any

from .._display import Display
from .._families.model import Model
from .distribution import TableDistribution

_MOST_LEVELS_SHOWN = 50


class Summary(Display):
    """A model's parameters as a string, which a notebook shows as a table."""

    _names: list[Any]
    _figures: dict[Hashable, list[list[Any]]]
    _shares: list[Any]

    def to_frame(self) -> Any:
        """A pandas frame with a line for each column and parameter, and a column for each class
        or component. It has every level, where the text has the 50 likeliest."""
        pandas = import_module("pandas")
        lines = [["", *self._shares]]
        lines += [[key, *line] for key, figures in self._figures.items() for line in figures]
        index = [tuple(line[:2]) for line in lines]
        index = pandas.MultiIndex.from_tuples(index, names=["column", "parameter"])
        return pandas.DataFrame([line[2:] for line in lines], index, self._names)


def summary(model: Model[TableDistribution], title: str, names: list[Any], share: str) -> Summary:
    by_key: dict[Hashable, list[list[Any]]] = {key: [] for key in model.family.schema.keys}
    for key, (group, at) in model.family.places.items():
        by_key[key] = [[label, *values.tolist()] for label, values in group.figures(at)]
    shares, blanks = [share, *model.prior.tolist()], [""] * len(names)
    lines = [["column", "", *map(str, names)], ["", *shares]]
    for key, figures in by_key.items():
        if (n_more := len(figures) - _MOST_LEVELS_SHOWN) > 0:
            figures = sorted(figures, key=lambda line: -max(line[1:]))
            figures[_MOST_LEVELS_SHOWN:] = [[f"and {n_more} rarer levels", *blanks]]
        for at, line in enumerate(figures or [["not used", *blanks]]):
            lines.append(["" if at else str(key), *line])
    shown = Summary.of(title, lines, n_labels=2)
    shown._names, shown._figures, shown._shares = names, by_key, shares
    return shown
