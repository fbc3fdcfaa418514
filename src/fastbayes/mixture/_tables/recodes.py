"""Find the columns that only recode another, as a region's name recodes its code.

A mixture takes its columns as independent, so such a column would count the same evidence again,
and draw the segments to itself.
"""

from collections.abc import Collection, Hashable

import numpy as np

from ..._kernels.encoding import encode_objects
from ..._types import Array

# A relation counts only if unrelated columns would have broken it about so many times.
_LEAST_EVIDENCE = 12
_NEAR_COLUMNS = 64  # A column is compared with so many on either side, so that time stays linear.


def recoded_columns(sample: dict[Hashable, Array], kept: Collection[Hashable]) -> list[Hashable]:
    """Of some rows by column, as floats or as levels. The `kept` columns are never listed.

    Of two columns that say the same, the first stays. If one says more, that one does.
    """
    if len(sample) < 2:
        return []
    keys, is_level = list(sample), np.array([it.dtype == object for it in sample.values()])
    values = np.array([_as_codes(it) if it.dtype == object else it for it in sample.values()])
    counts = [np.unique_counts(it[~np.isnan(it)]).counts for it in values]
    n_distinct, n_present = np.array(list(map(len, counts))), np.array([it.sum() for it in counts])
    # The chance that two rows differ in a column.
    variety = np.array([1 - np.square(it / max(it.sum(), 1)).sum() for it in counts])

    is_recoded, may_go = np.zeros(len(keys), bool), np.array([key not in kept for key in keys])
    for at in sorted(range(len(keys)), key=lambda at: (may_go[at], -n_distinct[at])):
        near = np.arange(max(at - _NEAR_COLUMNS, 0), min(at + _NEAR_COLUMNS + 1, len(keys)))
        others = near[may_go[near] & ~is_recoded[near] & (near != at)]
        others = others[0.9 * n_present[others] <= n_present[at]]  # or they say more, by far
        if is_recoded[at] or not len(others):
            continue
        order = np.argsort(values[at], kind="stable")[: n_present[at]]
        changes = np.diff(values[np.ix_(others, order)])
        is_tie = np.diff(values[at, order]) == 0
        is_change, is_same = np.abs(changes) > 0, changes == 0  # and neither beside a gap
        follows = ~(is_change & is_tie).any(axis=1)
        if is_level[at]:
            evidence = (is_same & is_tie).sum(axis=1) * variety[others]
        else:
            # Numbers are recoded in their order: as another unit, or as bands.
            is_monotone = ~((changes > 0).any(axis=1) & (changes < 0).any(axis=1))
            is_banded = is_change.sum(axis=1) < n_distinct[others]
            is_renamed = n_distinct[others] == n_distinct[at]
            by_ties = is_renamed & ((is_same & is_tie).sum(axis=1) >= _LEAST_EVIDENCE)
            follows &= np.where(is_level[others], is_banded, is_monotone) | by_ties
            evidence = (is_same | is_change).sum(axis=1) * variety[others] / 2
        is_recoded[others[follows & (evidence >= _LEAST_EVIDENCE)]] = True
    return [key for key, marked in zip(keys, is_recoded, strict=True) if marked]


def _as_codes(levels: Array) -> Array:
    codes, firsts = encode_objects(levels)
    return np.array([np.nan if levels[first] is None else at for at, first in enumerate(firsts)])[
        codes
    ]
