"""Show a table model's parameters as text, as HTML or as a data frame."""

from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any

from .._display import Display
from .._families.model import Model
from .distribution import TableDistribution

# The text shows at most this many levels of one column, so that it stays readable.
_MAX_LEVELS_SHOWN = 50

# Each column's rows of a summary. A row is a label, and then a number for each class or component.
SummaryRows = dict[Hashable, Sequence[Sequence[object]]]


class Summary(Display):
    """A model's parameters as a string, which a notebook shows as a table."""

    _names: Sequence[object]
    _figures: SummaryRows
    _shares: Sequence[object]

    def to_frame(self) -> Any:
        """Return all the parameters as a pandas data frame.

        The frame has every level and bin, whereas the text may show only some of them.

        Returns
        -------
        pandas.DataFrame
            It has a row for each of the table's columns and each parameter of that column, and a
            column for each class or component.
        """
        pandas = import_module("pandas")
        rows = [["", *self._shares]]
        for key, column_rows in self._figures.items():
            rows += [[key, *row] for row in column_rows]
        labels = [tuple(row[:2]) for row in rows]
        index = pandas.MultiIndex.from_tuples(labels, names=["column", "parameter"])
        return pandas.DataFrame([row[2:] for row in rows], index, self._names)


def summary(
    model: Model[TableDistribution], title: str, names: Sequence[object], share: str
) -> Summary:
    """Summarise a model whose components are called `names`. `share` labels the prior's row."""
    figures: SummaryRows = {key: [] for key in model.family.schema.keys}
    shown = dict(figures)
    for key, (group, index) in model.family.places.items():
        rows = [(label, values.tolist()) for label, values in group.summary_rows(index)]
        figures[key] = [[label, *numbers] for label, numbers in rows]
        if len(rows) > _MAX_LEVELS_SHOWN:  # the levels that are likeliest in any component stay
            rows = sorted(rows, key=lambda row: -max(row[1]))[:_MAX_LEVELS_SHOWN]
        shown[key] = [[label, *numbers] for label, numbers in rows]
    prior_row = [share, *model.prior.tolist()]
    return lay_out_summary(title, names, prior_row, figures, shown, "rarer levels")


def lay_out_summary(
    title: str,
    names: Sequence[object],
    shares: Sequence[object],
    figures: SummaryRows,
    shown: SummaryRows,
    rest: str,
) -> Summary:
    """Lay out a summary, with a column for each of `names`, under a first row `shares`.

    `figures` has all the rows, and `shown` those that go into the text. The remainder are counted
    in a row such as "and 3 others", where `rest` is "others".
    """
    blanks = [""] * len(names)
    rows: list[list[object]] = [["column", "", *map(str, names)], ["", *shares]]
    for key, shown_rows in shown.items():
        column_rows = list(shown_rows)
        n_hidden = len(figures[key]) - len(shown_rows)
        if n_hidden > 0:
            column_rows.append([f"and {n_hidden} {rest}", *blanks])
        if not column_rows:
            column_rows.append(["not used", *blanks])
        rows.append([str(key), *column_rows[0]])
        rows += [["", *row] for row in column_rows[1:]]
    result = Summary.of(title, rows, n_labels=2)
    result._names = names
    result._figures = figures
    result._shares = shares
    return result
