"""Which columns make a row unusual."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._calibration import Judge

_MOST_CULPRITS = 10


class Oddity(NamedTuple):
    """`surprise` is how much the score rises if the column takes the expected value."""

    column: Hashable
    value: Any
    expected: Any
    surprise: float


def oddities(model: Judge, row: Array) -> list[tuple[int, float, float]]:
    """Each column that has a value, what is expected there, and the surprise; worst first.

    One wild value distorts what is expected of the rest. So the worst column is hidden, and the
    others are judged again, until the row is no longer unusual.
    """
    row, found = row.copy(), []
    for _ in range(_MOST_CULPRITS):
        ranked = _ranked(model, row)
        if len(ranked) < 2 or model.judge(row[None], "margin", 1)[0] >= 0:
            break
        found.append(ranked[0])
        row[ranked[0][0]] = np.nan
    else:
        ranked = _ranked(model, row)
    # The culprits' expected values are those given the columns that are in order.
    columns = np.array([column for column, _, _ in found], np.intp)
    given = np.tile(row, (len(found), 1))
    values = model.expected(given, columns).tolist()
    found = [(column, value, gain) for (column, _, gain), value in zip(found, values, strict=True)]
    return sorted(found + ranked, key=lambda entry: -entry[2])


def _ranked(model: Judge, row: Array) -> list[tuple[int, float, float]]:
    columns, usual = model.suspects(row)
    rows, changed = np.tile(row, (len(columns) + 1, 1)), (np.arange(len(columns)), columns)
    rows[changed] = np.nan
    rows[changed] = expected = model.expected(rows[:-1], columns)
    scores = np.maximum(model.score(rows), -1e300)
    surprises = (scores[:-1] - scores[-1]).tolist()
    entries = list(zip(columns.tolist(), expected.tolist(), surprises, strict=True))
    others = np.setdiff1d(np.flatnonzero(~np.isnan(row)), columns).tolist()
    entries += [(column, float(usual[column]), 0.0) for column in others]
    return sorted(entries, key=lambda entry: -entry[2])
