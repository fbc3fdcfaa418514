"""Select the best of many loosely fitted mixtures, by BIC or ICL.

`_gaussians/choice.py` and `_tables/fit.py` propose the candidates, and `_candidate.py` says how one
is ranked. Running every candidate to its optimum would be slow, so `select` holds a race:

1. From the best rank down, each candidate that has not collapsed is resumed for as long as it could
   still catch the leader. The first one has no leader to catch, and so runs to its optimum.
2. A candidate that has collapsed onto only a few stray rows gets a second chance, with the
   collapsed components widened.
3. The best rank wins. If every candidate has collapsed, the one with the fewest components does.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, log
from typing import Generic, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._em.loop import Run, warn_unless_converged
from .._families.gaussians.multivariate import COLLAPSED
from .._feedback import Report, warn
from .._parallel import Source
from .._types import Array
from ..cluster._seeding.plusplus import check_enough_rows
from ..exceptions import CollapseError
from ._candidate import FIRST_RUN_TOL, Candidate, FamilyT, Rank
from ._settings import SearchSettings

# With `max_components="auto"`, every size up to this one is tried, as in mclust.
USUAL_MAX_COMPONENTS = 9
# A candidate stops once, at its present pace, it would need this many iterations to catch the
# leader. A heuristic: more patience costs time, and less may miss a slow winner.
_PATIENCE = 200
# The same for accelerated EM, which needs fewer iterations to go as far.
_ACCELERATED_PATIENCE = 40
# A candidate that is resumed at all runs until an iteration gains less than this for each row.
# A heuristic, a little tighter than the first run's tolerance.
_LOOSEST_TOL = 3e-4
# No candidate runs on once an iteration gains less than this over all the rows, in nats. A
# heuristic, far below any difference in BIC that matters.
_TIGHTEST_TOTAL_GAIN = 2e-4
# Scores that agree to this many decimals are tied, and the earlier candidate wins. Covariance types
# that coincide, as several do in one column, differ only by rounding.
_TIE_DECIMALS = 3
# In `selection_`, a score must be this far below the winner's to count as better, and not as tied.
_TIE_MARGIN = 0.01

# The fields of `selection_`.
_TABLE = np.dtype(
    [
        ("n_components", "i8"),
        ("covariance_type", "U9"),
        ("bic", "f8"),
        ("log_likelihood", "f8"),
        ("n_parameters", "i8"),
        ("collapsed", "?"),
        ("icl", "f8"),
        ("aic", "f8"),
        ("relative_entropy", "f8"),
    ]
)


class Choice(NamedTuple, Generic[FamilyT]):
    """The run that a fit keeps, and what is known about the search that found it."""

    run: Run[FamilyT]
    # After a search: the best candidate of each type and size, and a function that tabulates them.
    candidates: Sequence[Candidate[FamilyT]] = ()
    tabulate: Callable[[], Array | None] = lambda: None
    warnings: tuple[str, ...] = ()
    collapse_decided: bool = False  # whether a collapsed candidate might otherwise have won

    @property
    def selection(self) -> Array | None:
        """The table for `selection_`, if there was a search. Each candidate takes a pass over X."""
        return self.tabulate()

    def warn(self) -> None:
        """Give the search's warnings, and one if the run has not converged."""
        warn_unless_converged(self.run)
        for message in self.warnings:
            warn(message, ConvergenceWarning)


def no_report(value: float) -> None:
    """Stand in for a progress bar."""


def largest_size(settings: SearchSettings) -> int:
    """Return the largest number of components that `n_components="auto"` is sure to try."""
    limit = settings.max_components
    return USUAL_MAX_COMPONENTS if isinstance(limit, str) else limit


def sizes_to_try(settings: SearchSettings, source: Source) -> range:
    """Return the numbers of components to fit: all from 1 for "auto", or else the given one."""
    if isinstance(settings.n_components, str):
        return range(1, 1 + min(largest_size(settings), source.n_weighted_rows))
    check_enough_rows(source, settings.n_components, "n_components")
    return range(settings.n_components, settings.n_components + 1)


def select(
    candidates: list[Candidate[FamilyT]], n: float, max_components: int, report: Report = no_report
) -> Choice[FamilyT]:
    """Race the candidates, and return the winner with a table of each size and type's best.

    `n` is the number of observations. A winner that has `max_components` components gets a warning.
    `report` is given the leader's score once for each candidate. The candidates are resumed in
    place, and some may be replaced in the list by their widened copies.
    """
    ranks = [candidate.rank(n) for candidate in candidates]
    leading_score = _race(candidates, ranks, n, report)
    _widen_collapsed(candidates, ranks, n, leading_score)

    rounded_ranks = [Rank(rank.is_collapsed, round(rank.score, _TIE_DECIMALS)) for rank in ranks]
    best_first = [candidates[index] for index in _best_first(rounded_ranks)]
    winner = best_first[0]
    if all(rank.is_collapsed for rank in ranks):  # the fewest components claim the least
        winner = min(best_first, key=lambda each: (each.run is None, each.n_components))
    if winner.run is None:
        raise CollapseError(COLLAPSED)

    best_of_pair: dict[tuple[str, int], Candidate[FamilyT]] = {}
    for candidate in best_first:
        best_of_pair.setdefault((candidate.covariance_type, candidate.n_components), candidate)
    shown = [best_of_pair[pair] for pair in sorted(best_of_pair)]
    next_size_failed = any(
        each.run is None and each.n_components == winner.n_components + 1 for each in shown
    )
    winning_score = winner.rank(n).score
    collapse_decided = next_size_failed or any(
        rank.is_collapsed and rank.score <= winning_score for rank in ranks
    )
    warnings = _warnings(winner.n_components, max_components, collapse_decided)
    tabulate = partial(_selection_table, shown, winner.score(n), n)
    return Choice(winner.run, shown, tabulate, warnings, collapse_decided)


def _best_first(ranks: list[Rank]) -> list[int]:
    """Return the indices that sort the ranks. Ties keep their order."""
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def _race(
    candidates: list[Candidate[FamilyT]], ranks: list[Rank], n: float, report: Report
) -> float:
    """Resume the candidates that have not collapsed, update `ranks`, and return the best score."""
    leading_score = inf
    for index in _best_first(ranks):
        if not ranks[index].is_collapsed:
            _chase_leader(candidates[index], ranks[index].score, leading_score, n)
            ranks[index] = candidates[index].rank(n)
        if not ranks[index].is_collapsed:  # it may have collapsed while it was resumed
            leading_score = min(leading_score, ranks[index].score)
        report(leading_score)
    return leading_score


def _chase_leader(
    candidate: Candidate[FamilyT], score: float, leading_score: float, n: float
) -> None:
    """Resume a candidate for as long as it gains fast enough to catch the leader."""
    accelerate = candidate.rules.accelerate
    patience = _ACCELERATED_PATIENCE if accelerate else _PATIENCE
    nats_behind = (score - leading_score) / 2  # a score counts the log-likelihood twice
    needed_gain_per_row = max(nats_behind / patience, _TIGHTEST_TOTAL_GAIN) / n
    # The first run has usually slowed below `FIRST_RUN_TOL`, so a faster pace is out of reach.
    is_within_reach = needed_gain_per_row < FIRST_RUN_TOL or leading_score == inf
    if is_within_reach or not accelerate:
        candidate.resume(min(needed_gain_per_row, _LOOSEST_TOL))


def _widen_collapsed(
    candidates: list[Candidate[FamilyT]], ranks: list[Rank], n: float, score_to_beat: float
) -> None:
    """Replace each collapsed candidate by its widened copy, if even that beats `score_to_beat`."""
    leading_score = score_to_beat
    for index in _best_first(ranks):
        candidate, rank = candidates[index], ranks[index]
        if not (rank.is_collapsed and rank.score < score_to_beat):
            continue
        widened = candidate.widened(n)
        if widened is None:
            continue
        widened_score = widened.rank(n).score
        if widened_score < score_to_beat:
            # The original is resumed, and widened again afterwards if it still can be.
            _chase_leader(candidate, widened_score, leading_score, n)
            candidates[index] = candidate.widened(n) or widened
            ranks[index] = candidates[index].rank(n)
            leading_score = min(leading_score, ranks[index].score)


def _selection_table(shown: list[Candidate[FamilyT]], winning_score: float, n: float) -> Array:
    """Build `selection_`, which has a row for each of the candidates."""
    return np.array([_table_row(candidate, n, winning_score) for candidate in shown], _TABLE)


def _table_row(candidate: Candidate[FamilyT], n: float, winning_score: float) -> tuple[object, ...]:
    """Return a candidate's fields, in the order of `_TABLE`."""
    size, covariance_type = candidate.n_components, candidate.covariance_type
    if candidate.run is None:
        return size, covariance_type, np.nan, np.nan, 0, True, np.nan, np.nan, np.nan
    # A candidate that scores better than the winner lost by its penalties: it only fits rounded
    # values or a few rows. So it is shown as collapsed too.
    lost_by_penalties = candidate.score(n) < winning_score - _TIE_MARGIN
    model = candidate.run.model
    bic = candidate.score(n, "bic")
    mean_log_certainty, mean_entropy = candidate.doubt()
    n_posteriors = len(model.shares)
    return (
        size,
        covariance_type,
        bic,
        candidate.log_likelihood * n,
        model.n_parameters,
        candidate.rank(n).is_collapsed or lost_by_penalties,
        candidate.score(n)
        if candidate.rules.criterion == "icl"
        else bic - 2 * n * mean_log_certainty,
        2 * (model.n_parameters - n * candidate.log_likelihood),
        1 - mean_entropy / log(n_posteriors) if n_posteriors > 1 else np.nan,
    )


def _warnings(size: int, max_components: int, collapse_decided: bool) -> tuple[str, ...]:
    """Return the reasons to doubt that the chosen size is the best."""
    messages = []
    if collapse_decided:
        messages.append(
            f"Collapse decided the choice of {size} component(s): some candidates collapsed "
            "onto repeated values or too few rows, and might have been chosen."
        )
    if size > 1 and size == max_components:
        messages.append(
            f"The best size is max_components={max_components}. Raise it, as more may fit better."
        )
    return tuple(messages)
