"""Choose among mixtures by BIC, or by ICL (Biernacki and others, 2000)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, log
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc
from sklearn.exceptions import ConvergenceWarning

from .._em.loop import MOST_ITERATIONS, Limits, Run, expectation_maximisation, warn_unless_converged
from .._em.steps import expect
from .._estimator.scoring import weighted_sums
from .._families.gaussians.multivariate import COLLAPSED, Gaussians
from .._families.model import Model
from .._feedback import Report, warn
from .._parallel import Block, Source
from .._types import Array
from ..cluster._seeding.plusplus import check_enough_rows
from ..exceptions import CollapseError

# Every start is first run loosely. It then goes on until, at its present pace, it would need
# this many iterations to catch the leader; within these limits on the gain of an iteration.
_PATIENCE, _ACCELERATED_PATIENCE = 200, 40
_FIRST_GAIN_PER_ROW, _LOOSEST_GAIN_PER_ROW, _TIGHTEST_TOTAL_GAIN = 1e-3, 3e-4, 2e-4
_FIRST_ITERATIONS = 100
_MOST_STRAYS = 0.1  # as a share of the rows' weight
# A few rows in the tail of a group can lie close together by chance. A component that is no more
# than that must earn this much more in BIC: "very strong" evidence, on Kass and Raftery's scale.
_PRICE_OF_A_CLUMP = 10
_SPARE_ROWS = 3  # beyond those that it needs, under which a component is tiny
_CHANCE_OF_A_TAIL = 0.01  # that a group has a row as far out
USUAL_MOST_COMPONENTS = 9  # as in mclust

_NAMES = "n_components", "covariance_type", "bic", "log_likelihood", "n_parameters", "collapsed"
_SELECTION = np.dtype(list(zip(_NAMES, ["i8", "U9", "f8", "f8", "i8", "?"], strict=True)))
_WITH_ICL = np.dtype([*_SELECTION.descr, ("icl", "f8")])

Criterion = Literal["bic", "icl"]


def most_components(settings: Any) -> int:
    """The largest size that a choice is sure to try."""
    most = settings.max_components
    return USUAL_MOST_COMPONENTS if isinstance(most, str) else most


def sizes_to_try(settings: Any, source: Source) -> range:
    if isinstance(settings.n_components, str):
        return range(1, 1 + min(most_components(settings), source.n_weighted_rows))
    check_enough_rows(source, settings.n_components, "n_components")
    return range(settings.n_components, settings.n_components + 1)


class Rules(NamedTuple):
    """What the user's arguments ask of the runs of a search."""

    max_iter: int
    least_tol: float
    most_tol: float
    criterion: str
    accelerate: bool = False

    @staticmethod
    def of(settings: Any) -> "Rules":
        """A `tol` that is looser than the first runs' ends every run. A tighter one is met by every
        run that goes on."""
        max_iter = MOST_ITERATIONS if isinstance(settings.max_iter, str) else settings.max_iter
        tol = _FIRST_GAIN_PER_ROW if isinstance(settings.tol, str) else settings.tol
        least_tol = tol if tol > _FIRST_GAIN_PER_ROW else 0
        return Rules(
            max_iter, least_tol, tol if tol < _FIRST_GAIN_PER_ROW else inf, settings.criterion
        )


class Choice(NamedTuple):
    run: Run[Any]
    selection: Array | None = None
    doubts: tuple[str, ...] = ()  # to warn of
    met_collapse: bool = False

    def warn(self) -> None:
        warn_unless_converged(self.run)
        for doubt in self.doubts:
            warn(doubt, ConvergenceWarning)


@dataclass
class Candidate:
    source: Source
    kind: str
    size: int
    rules: Rules
    run: Run[Any] | None = None  # once it has failed
    log_likelihood: float = np.nan  # of a row
    labelled_log_likelihood: float = np.nan  # of a row and its likeliest label, for ICL
    unearned: float = 0  # the part of those that comes from rounded values
    n_widened: int = 0
    _marks: Array | None = None  # what `collapsed` found for this run

    def start(self, draw: Callable[[], Any]) -> "Candidate":
        limits = Limits(min(self.rules.max_iter, _FIRST_ITERATIONS), self._tol(_FIRST_GAIN_PER_ROW))
        with suppress(CollapseError):
            self._take(expectation_maximisation(self.source, draw(), limits))
        return self

    def advance(self, gain: float) -> None:
        assert self.run is not None
        model, bounds, converged, _ = self.run
        left, tol = self.rules.max_iter - len(bounds), self._tol(min(gain, self.rules.most_tol))
        if not left or (converged and abs(bounds[-1] - bounds[-2]) < self.rules.least_tol):
            return
        self.run = None
        with suppress(CollapseError):
            how = self.source, model, Limits(left, tol), None, bounds[-1]
            run = expectation_maximisation(*how, accelerate=self.rules.accelerate)
            self._take(run._replace(lower_bounds=bounds + run.lower_bounds))

    def widened(self, n: float) -> "Candidate | None":
        """If its collapsed components hold only stray rows, it is judged with those made as wide
        as the others. Their spikes then earn nothing."""
        marks = self.collapsed(n)
        if self.run is None or self.run.model.prior[marks].sum() > _MOST_STRAYS:
            return None
        model = self.run.model
        model = replace(model, family=model.family.widened(marks, model.prior))
        twin = replace(self, n_widened=int(marks.sum()))
        twin._take(self.run._replace(model=model), is_stale=True)
        return twin

    def collapsed(self, n: float) -> Array:
        if self.run is None or self.n_widened:
            return np.full(self.size, self.run is None)
        if self.size == 1:  # it rests on the floor only where the data does, or for want of rows
            family: Any = self.run.model.family
            is_matrix = isinstance(family, Gaussians) and family.kind.has_products
            return np.array(
                [is_matrix and max(n, self.source.n_weighted_rows) <= self.source.n_columns]
            )
        if self._marks is None:
            self._marks = self.run.model.collapsed(max(n, self.source.n_weighted_rows))
        return self._marks

    def score(self, n: float, criterion: str = "") -> float:
        if self.run is None:
            return inf
        is_bic = (criterion or self.rules.criterion) == "bic"
        fit = self.log_likelihood if is_bic else self.labelled_log_likelihood
        return self.run.model.n_parameters * log(n) - 2 * fit * n

    def rank(self, n: float) -> tuple[bool, float]:
        """Lower is better. A candidate gets no credit for fitting the grid of rounded values."""
        doubt = 2 * n * self.unearned
        if self.run is not None and isinstance(self.run.model.family, Gaussians):
            n_rows = max(n, self.source.n_weighted_rows)
            doubt += _PRICE_OF_A_CLUMP * _n_clumps(self.run.model, n_rows)
        return bool(self.collapsed(n).any()), self.score(n) + doubt

    def entry(self, n: float, chosen_score: float) -> tuple[Any, ...]:
        """One that beats the chosen score only by fitting the grid or a few rows has collapsed."""
        figures: tuple[Any, ...] = np.nan, np.nan, 0, True, np.nan
        if self.run is not None:
            fit = self.score(n, "bic"), self.log_likelihood * n
            collapsed = self.rank(n)[0] or self.score(n) < chosen_score - 0.01
            figures = *fit, self.run.model.n_parameters, collapsed, self.score(n)
        return self.size, self.kind, *figures[: 4 + (self.rules.criterion == "icl")]

    def _tol(self, own: float) -> float:
        return max(own, self.rules.least_tol)

    def _take(self, run: Run[Any], is_stale: bool = False) -> None:
        source, model, total = self.source, run.model, self.source.total_weight
        is_known = run.lower_bounds and not is_stale
        fit = run.lower_bound if is_known else expect(source, model).log_likelihood / total
        if self.rules.criterion == "icl":
            peaks = source.map_reduce(_summed_peaks, model, cost=2 * model.cost(source))
            self.labelled_log_likelihood = peaks / total
        self.run, self.log_likelihood, self._marks = run, fit, None
        self.unearned = model.family.unearned(model.prior)


def _n_clumps(model: Model[Gaussians], n_rows: float) -> int:
    """The number of tiny components that lie within reach of a larger one."""
    (k, d), sizes = model.family.means.shape, model.prior * n_rows
    is_tiny = sizes < model.family.kind.fewest_rows(d) + _SPARE_ROWS - 0.5
    if not is_tiny.any():
        return 0
    # A log-density falls from its peak by half the squared Mahalanobis distance.
    joint = model.evaluate(model.family.means, "joint", 1)[:, :k]
    squared_distances = 2 * (joint.diagonal() - joint[is_tiny]).clip(0)
    expected_rows = sizes * chdtrc(d, squared_distances)
    return int((expected_rows[:, ~is_tiny] > _CHANCE_OF_A_TAIL).any(axis=1).sum())


def _summed_peaks(block: Block, model: Model[Any]) -> float:
    return float(weighted_sums(model.evaluate(block.X[:], "peak", 1), block.weights)[0])


def select(candidates: list[Candidate], n: float, most: int, report: Report) -> Choice:
    """The run with the lowest score that has not collapsed, and each size and type's best entry.

    `n` is the rows' weight, and `most` the size that no search may pass.
    """
    ranks, leader = [each.rank(n) for each in candidates], inf

    def advance(candidate: Candidate, score: float) -> None:
        patience = _ACCELERATED_PATIENCE if candidate.rules.accelerate else _PATIENCE
        gain = max((score - leader) / 2 / patience, _TIGHTEST_TOTAL_GAIN) / n
        if gain < _FIRST_GAIN_PER_ROW or not candidate.rules.accelerate or leader == inf:
            candidate.advance(min(gain, _LOOSEST_GAIN_PER_ROW))

    for at in sorted(range(len(ranks)), key=ranks.__getitem__):
        if not ranks[at][0]:
            advance(candidates[at], ranks[at][1])
            ranks[at] = candidates[at].rank(n)
        leader = leader if ranks[at][0] else min(leader, ranks[at][1])
        report(leader)
    sound_leader = leader
    for at in sorted(range(len(ranks)), key=ranks.__getitem__):
        collapsed, score = ranks[at]
        twin = candidates[at].widened(n) if collapsed and score < sound_leader else None
        if twin and twin.rank(n)[1] < sound_leader:
            advance(candidates[at], twin.rank(n)[1])
            candidates[at] = candidates[at].widened(n) or twin
            ranks[at] = candidates[at].rank(n)
            leader = min(leader, ranks[at][1])
    # Types that coincide, as several do in one column, differ only by rounding.
    order = sorted(range(len(ranks)), key=lambda at: (ranks[at][0], round(ranks[at][1], 3)))
    chosen, best = candidates[order[0]], {}
    if ranks[order[0]][0]:  # all have collapsed, and the fewest components claim the least
        chosen = min((candidates[at] for at in order), key=lambda it: (it.run is None, it.size))
    if chosen.run is None:
        raise CollapseError(COLLAPSED)
    for each in (candidates[at] for at in reversed(order)):
        best[each.kind, each.size] = each
    dtype = _SELECTION if chosen.rules.criterion == "bic" else _WITH_ICL
    table = np.array([best[key].entry(n, chosen.score(n)) for key in sorted(best)], dtype)
    next_failed = np.isnan(table["bic"][table["n_components"] == chosen.size + 1]).any()
    is_decided = next_failed or any(
        collapsed and score <= chosen.rank(n)[1] for collapsed, score in ranks
    )
    return Choice(chosen.run, table, _doubts(chosen, is_decided, most), is_decided)


def _doubts(chosen: Candidate, collapse_decides: bool, most: int) -> tuple[str, ...]:
    doubts = []
    if collapse_decides:
        doubts.append(
            f"Collapse decided the choice of {chosen.size} component(s): some candidates collapsed "
            "onto repeated values or too few rows, and would have been chosen."
        )
    if 1 < most == chosen.size:
        doubts.append(f"The best size is max_components={most}. Raise it, as more may fit better.")
    return tuple(doubts)
