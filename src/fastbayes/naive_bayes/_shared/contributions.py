"""Every row's log-odds as a sum of shares, whose last is the prior's."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from ..._data.sparse import SparseRows
from ..._families.distribution import Distribution
from ..._families.model import Model
from ..._parallel import for_each, thread_count
from ..._types import Array, Rows

PRIOR = "(prior)"
_VALUES_IN_A_BLOCK = 2**16


class Contest(NamedTuple):
    """The two classes that are compared in each row."""

    classes: Array  # 2 × rows
    log_odds: Array
    prior_log_odds: Array
    is_possible: Array  # under any class. If not, the row gets the prior.

    @staticmethod
    @np.errstate(invalid="ignore")
    def of(
        model: Model[Any], rows: Any, labels: list[Any], toward: Any, versus: Any, threads: Any
    ) -> "Contest":
        if len(labels) < 2:
            raise ValueError("The model knows only one class, so there is none to compare it with.")
        for name, label in ("toward", toward), ("versus", versus):
            if label is not None and (np.ndim(label) or label not in labels):
                raise ValueError(f"{name}={label!r} is not one of the classes {labels}.")
        if toward is not None and toward == versus:
            raise ValueError(f"toward and versus are both {toward!r}. They must differ.")
        joint = model.evaluate(rows, "joint", threads).astype(np.float64, copy=False)
        offsets = np.broadcast_to(model.row_offsets(rows), joint.shape)
        is_possible, each = np.isfinite(joint.max(axis=1)), np.arange(len(joint))
        joint[~is_possible] = offsets[~is_possible]
        if toward is None:
            first = model.evaluate(rows, "label", threads)
        else:
            first = np.full(len(joint), labels.index(toward))
        if versus is None:
            others = np.maximum(joint, -np.finfo(np.float64).max)
            others[each, first] = -np.inf
            second = others.argmax(axis=1)
        else:
            second = np.full(len(joint), labels.index(versus))
        log_odds = joint[each, first] - joint[each, second]
        prior_log_odds = offsets[each, first] - offsets[each, second]
        return Contest(np.stack([first, second]), log_odds, prior_log_odds, is_possible)


def prior_name(names: Collection[Hashable]) -> str:
    name = PRIOR
    while name in names:
        name += "'"
    return name


@np.errstate(invalid="ignore")
def margins(terms: Array, is_possible: Array) -> Array:
    """From the two classes' terms, of which NaN marks those that are skipped."""
    return np.where(
        np.isnan(terms[0]) | (terms[0] == terms[1]) | ~is_possible, 0, terms[0] - terms[1]
    )


def dense_shares(
    terms: Callable[[Any, Array], Array], rows: Rows, width: int, contest: Contest, threads: Any
) -> Array:
    """`terms(block, classes)` is 2 × rows × width."""
    shares, step = np.empty((rows.shape[0], width + 1)), 256 + _VALUES_IN_A_BLOCK // width

    def fill(start: int) -> None:
        run = slice(start, start + step)
        found = terms(rows[run], contest.classes[:, run])
        shares[run, :-1] = margins(found, contest.is_possible[run, None])

    for_each(fill, range(0, len(shares), step), thread_count(threads))
    shares[:, -1] = contest.prior_log_odds
    return shares


@np.errstate(invalid="ignore")
def sparse_shares(
    family: Distribution, rows: SparseRows, contest: Contest, factors: Array | None = None
) -> Any:
    """What the zeros say together goes with the prior, so that the result stays sparse.
    `factors` scale each row's evidence."""
    rows, shares = rows.canonical(), np.zeros(0)
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    if len(owners):
        terms = family.log_terms(rows.data, rows.indices, contest.classes[:, owners])
        shares = margins(terms, contest.is_possible[owners]) * family.listed(rows.data)
        shares *= 1 if factors is None else factors[owners]
    rest = contest.prior_log_odds
    if not family.zeros_say_nothing:
        totals = rows.row_sums(shares)
        rest = np.where(np.isfinite(totals), contest.log_odds - totals, rest)
    stored = csr_array((shares, rows.indices, rows.indptr), rows.shape)
    return hstack([stored, csr_array(rest[:, None])], "csr")
