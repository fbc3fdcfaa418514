"""Find the columns that make a row unusual.

Each column in turn is replaced with the value that the other columns predict. The rise in the row's
score is that column's surprise.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._calibration import CalibratedModel

# At most this many columns are hidden in turn. It is a heuristic, which bounds the time.
_MAX_HIDDEN_COLUMNS = 10


class Oddity(NamedTuple):
    """One column's part in making a row unusual, as `AnomalyDetector.explain` reports it.

    Attributes
    ----------
    column : hashable
        The column's name or position.
    value : object
        The row's value in that column.
    expected : object
        The mean or the likeliest level, given the other columns. It is None if there is none.
    surprise : float
        How much the row's score rises if the column takes the expected value.
    """

    column: Hashable
    value: Any
    expected: Any
    surprise: float


class ColumnSurprise(NamedTuple):
    """An `Oddity` in the matrix's terms: the column is a position, and a level is a code."""

    column: int
    expected: float
    surprise: float


def explain_row(model: CalibratedModel, row: Array) -> list[ColumnSurprise]:
    """Return an entry for each column in which the row has a value, most surprising first.

    One extreme value distorts what is expected of the rest. So the worst column is hidden, and the
    others are ranked again, until the row is no longer unusual.
    """
    row = row.copy()
    hidden = []
    for _ in range(_MAX_HIDDEN_COLUMNS):
        remaining = _rank_columns(model, row)
        if len(remaining) < 2 or model.evaluate(row[None], "margin", n_threads=1)[0] >= 0:
            break
        worst = remaining[0]
        hidden.append(worst)
        row[worst.column] = np.nan
    else:
        remaining = _rank_columns(model, row)

    # Predict the hidden columns again, now from the ordinary columns alone.
    columns = np.array([entry.column for entry in hidden], np.intp)
    copies = np.tile(row, (len(hidden), 1))
    values = model.expected(copies, columns).tolist()
    hidden = [entry._replace(expected=value) for entry, value in zip(hidden, values, strict=True)]
    return sorted(hidden + remaining, key=lambda entry: -entry.surprise)


def _rank_columns(model: CalibratedModel, row: Array) -> list[ColumnSurprise]:
    """Rank the columns by how much the score rises if each alone takes its expected value."""
    columns, typical = model.columns_to_explain(row)
    # Copy i has columns[i] replaced, and the last copy is the row as it is.
    copies = np.tile(row, (len(columns) + 1, 1))
    replaced = (np.arange(len(columns)), columns)
    copies[replaced] = np.nan
    expected = model.expected(copies[:-1], columns)
    copies[replaced] = expected

    scores = np.maximum(model.score(copies), -1e300)  # so that no difference is NaN
    surprises = scores[:-1] - scores[-1]
    entries = list(map(ColumnSurprise, columns.tolist(), expected.tolist(), surprises.tolist()))
    untried = np.setdiff1d(np.flatnonzero(~np.isnan(row)), columns).tolist()
    entries += [ColumnSurprise(column, float(typical[column]), 0.0) for column in untried]
    return sorted(entries, key=lambda entry: -entry.surprise)
