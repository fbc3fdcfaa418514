"""Find the columns that only recode another, as a region's name recodes its code.

A mixture takes its columns as independent, so such a column would count the same evidence again,
and draw the components to itself. The rows are sorted by each column in turn. Another column is a
function of that one if it never changes between neighbouring rows that are tied.
"""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from ..._kernels.encoding import encode_objects
from ..._types import Array

# A relation counts only if unrelated columns would have broken it about this many times. A
# heuristic: less would find recodes by chance, and more would miss them in short tables.
_MIN_EVIDENCE = 12
# A column is compared with this many on either side, so that the time stays linear.
_NEAR_COLUMNS = 64
# A column is no recode of one that has values in under this share as many rows, because it says far
# more. A heuristic.
_MIN_COVERAGE = 0.9


class _CodedColumns(NamedTuple):
    """A sample's columns as numbers. Every array has one entry for each column."""

    values: Array  # (columns, rows), with levels as codes and NaN for a missing value
    has_levels: Array
    n_distinct: Array
    n_present: Array
    variety: Array  # the chance that two rows differ in the column

    @staticmethod
    def of(columns: Collection[Array]) -> "_CodedColumns":
        values = np.array([_as_codes(x) if x.dtype == object else x for x in columns])
        tallies = [np.unique_counts(x[~np.isnan(x)]).counts for x in values]
        variety = [1 - np.square(counts / max(counts.sum(), 1)).sum() for counts in tallies]
        return _CodedColumns(
            values=values,
            has_levels=np.array([x.dtype == object for x in columns]),
            n_distinct=np.array([len(counts) for counts in tallies]),
            n_present=np.array([counts.sum() for counts in tallies]),
            variety=np.array(variety),
        )


def recoded_columns(sample: dict[Hashable, Array], kept: Collection[Hashable]) -> list[Hashable]:
    """Return the keys of the columns that recode another. The `kept` columns are never listed.

    `sample` has some rows of each column, as floats or as levels. Of two columns that say the same,
    the first stays. If one says more, that one does.
    """
    n_columns = len(sample)
    if n_columns < 2:
        return []
    columns = _CodedColumns.of(sample.values())
    may_go = np.array([key not in kept for key in sample])
    is_recoded = np.zeros(n_columns, bool)
    # The kept columns have their turn first, and then those with the most distinct values.
    order = sorted(range(n_columns), key=lambda index: (may_go[index], -columns.n_distinct[index]))
    for original in order:
        if is_recoded[original]:
            continue
        first = max(original - _NEAR_COLUMNS, 0)
        near = np.arange(first, min(original + _NEAR_COLUMNS + 1, n_columns))
        others = near[may_go[near] & ~is_recoded[near] & (near != original)]
        others = others[_MIN_COVERAGE * columns.n_present[others] <= columns.n_present[original]]
        if len(others):
            is_recoded[others[_are_recodes(columns, original, others)]] = True
    return [key for key, is_marked in zip(sample, is_recoded, strict=True) if is_marked]


def _are_recodes(columns: _CodedColumns, original: int, others: Array) -> Array:
    """Return a mask of the `others` that recode the `original` column."""
    values, n_distinct = columns.values, columns.n_distinct
    order = np.argsort(values[original], kind="stable")[: columns.n_present[original]]
    is_tie = np.diff(values[original, order]) == 0
    changes = np.diff(values[np.ix_(others, order)])
    # Beside a missing value, a pair of rows is neither changed nor the same.
    is_change = np.abs(changes) > 0
    is_same = changes == 0
    follows = ~(is_change & is_tie).any(axis=1)
    n_shared_ties = (is_same & is_tie).sum(axis=1)
    if columns.has_levels[original]:
        evidence = n_shared_ties * columns.variety[others]
    else:
        # Numbers are recoded in their order, as another unit or as bands, or else one to one.
        is_monotone = ~((changes > 0).any(axis=1) & (changes < 0).any(axis=1))
        is_banded = is_change.sum(axis=1) < n_distinct[others]
        keeps_order = np.where(columns.has_levels[others], is_banded, is_monotone)
        is_renamed = (n_distinct[others] == n_distinct[original]) & (n_shared_ties >= _MIN_EVIDENCE)
        follows &= keeps_order | is_renamed
        evidence = (is_same | is_change).sum(axis=1) * columns.variety[others] / 2
    return follows & (evidence >= _MIN_EVIDENCE)


def _as_codes(levels: Array) -> Array:
    """Number the distinct levels, with NaN for None."""
    codes, first_rows = encode_objects(levels)
    numbers = [np.nan if levels[row] is None else code for code, row in enumerate(first_rows)]
    return np.array(numbers)[codes]
