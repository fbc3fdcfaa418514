"""Split each row's log-odds between two classes into a share for each term, and one for the prior.

A class's score is its prior plus a sum of terms. So a term's share of the log-odds is its value for
the first class less its value for the second.
"""

from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array, hstack

from ..._data.sparse import SparseRows
from ..._families.capabilities import Explains
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._parallel import for_each, thread_count
from ..._scorecards.review.card import PRIOR
from ..._text.reader import Texts
from ..._types import Array, Rows

_VALUES_IN_A_BLOCK = 2**16  # a heuristic, which keeps a block's temporary arrays small
_LEAST_ROWS_IN_A_BLOCK = 256  # a heuristic, which spreads a block's set-up over enough wide rows


class ClassComparison(NamedTuple):
    """The two classes that are compared in each row, and the log-odds of the first."""

    classes: Array  # their positions, of shape (2, n_rows)
    log_odds: Array
    prior_log_odds: Array
    is_possible: Array  # whether any class allows the row. If none does, the row gets the prior.

    @staticmethod
    @np.errstate(invalid="ignore")
    def of(
        model: Model[Distribution],
        rows: Rows | Texts,
        labels: list[Hashable],
        toward: Hashable,
        versus: Hashable,
        n_threads: int | None,
    ) -> "ClassComparison":
        """Compare `toward`, or else the predicted class, with `versus`, or else the best other."""
        _check_classes(labels, toward, versus)
        joint = model.evaluate(rows, "joint", n_threads).astype(np.float64, copy=False)
        offsets = np.broadcast_to(model.row_offsets(rows), joint.shape)
        is_possible = np.isfinite(joint.max(axis=1))
        joint[~is_possible] = offsets[~is_possible]
        each_row = np.arange(len(joint))

        if toward is None:
            first = model.evaluate(rows, "label", n_threads)
        else:
            first = np.full(len(joint), labels.index(toward))
        if versus is None:
            # Even an impossible class must rank above the first, which alone gets -inf.
            others = np.maximum(joint, -np.finfo(np.float64).max)
            others[each_row, first] = -np.inf
            second = others.argmax(axis=1)
        else:
            second = np.full(len(joint), labels.index(versus))

        log_odds = joint[each_row, first] - joint[each_row, second]
        prior_log_odds = offsets[each_row, first] - offsets[each_row, second]
        return ClassComparison(np.stack([first, second]), log_odds, prior_log_odds, is_possible)


def _check_classes(labels: list[Hashable], toward: Hashable, versus: Hashable) -> None:
    """Raise unless `toward` and `versus` are different classes, or None."""
    if len(labels) < 2:
        raise ValueError("The model knows only one class, so there is none to compare it with.")
    for name, label in ("toward", toward), ("versus", versus):
        if label is not None and (np.ndim(cast(Array, label)) or label not in labels):
            raise ValueError(f"{name}={label!r} is not one of the classes {labels}.")
    if toward is not None and toward == versus:
        raise ValueError(f"toward and versus are both {toward!r}. They must differ.")


def prior_name(names: Collection[Hashable]) -> str:
    """Return a name for the prior's column that differs from all the other columns' names."""
    name = PRIOR
    while name in names:
        name += "'"
    return name


@np.errstate(invalid="ignore")
def term_differences(terms: Array, is_possible: Array) -> Array:
    """Return the first class's terms, `terms[0]`, less the second's, `terms[1]`.

    The result is 0 for a skipped term, which is NaN; for a term that is -inf in both classes; and
    in an impossible row.
    """
    first, second = terms
    says_nothing = np.isnan(first) | (first == second) | ~is_possible
    return np.where(says_nothing, 0, first - second)


def dense_shares(
    terms_of: Callable[[Rows, Array], Array],
    rows: Rows,
    n_terms: int,
    comparison: ClassComparison,
    n_threads: int | None,
) -> Array:
    """Return the shares, of shape (n_rows, n_terms + 1), with the prior's in the last column.

    `terms_of(block, classes)` gives both classes' terms, of shape (2, the block's rows, n_terms).
    """
    shares = np.empty((rows.shape[0], n_terms + 1))
    step = _LEAST_ROWS_IN_A_BLOCK + _VALUES_IN_A_BLOCK // n_terms

    def fill(start: int) -> None:
        block = slice(start, start + step)
        terms = terms_of(rows[block], comparison.classes[:, block])
        shares[block, :-1] = term_differences(terms, comparison.is_possible[block, None])

    for_each(fill, range(0, len(shares), step), thread_count(n_threads))
    shares[:, -1] = comparison.prior_log_odds
    return shares


@np.errstate(invalid="ignore")
def sparse_shares(
    family: Distribution,
    rows: SparseRows,
    comparison: ClassComparison,
    factors: Array | None = None,
) -> csr_array:
    """Return the shares of the rows' stored values, and in one more column the prior's.

    What a row's zeros say together goes with the prior, so that the result stays sparse. `factors`
    scale each row's evidence.
    """
    assert isinstance(family, Explains)
    rows = rows.canonical()
    row_of_value = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    shares = np.zeros(0)
    if len(row_of_value):
        terms = family.log_terms(rows.data, rows.indices, comparison.classes[:, row_of_value])
        differences = term_differences(terms, comparison.is_possible[row_of_value])
        shares = differences * family.listed(rows.data)
        if factors is not None:
            shares *= factors[row_of_value]

    last_column = comparison.prior_log_odds
    if not family.zeros_say_nothing:
        totals = rows.row_sums(shares)
        last_column = np.where(np.isfinite(totals), comparison.log_odds - totals, last_column)
    stored = csr_array((shares, rows.indices, rows.indptr), rows.shape)
    return hstack([stored, csr_array(last_column[:, None])], "csr")
