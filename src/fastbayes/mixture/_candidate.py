"""Run and score one candidate in a search among mixtures.

A candidate is a run of EM from one start, for one number of components and one covariance type. It
is first run loosely, and can be resumed later with a tighter tolerance.

Its *score* is BIC (Schwarz, 1978) or ICL (Biernacki, Celeux and Govaert, 2000), and lower is
better. A mixture can earn a good score without finding real groups, so candidates are compared by
their *rank*, which guards against three ways of doing so:

- A component *collapses* onto repeated values or too few rows, where its density is a spike. Such a
  candidate ranks below all that have not collapsed.
- A component is narrower than the step of rounded values. What that earns is taken off.
- A tiny component takes a chance *clump* of rows in a larger one's tail. That has a fixed penalty.

Throughout, `n` is the number of observations that the rows stand for: the n of BIC's log(n).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, log
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from scipy.special import chdtrc

from .._em.loop import MOST_ITERATIONS, Limits, Run, expectation_maximisation
from .._em.steps import expect
from .._estimator.scoring import weighted_sums
from .._families.capabilities import Selectable
from .._families.distribution import Distribution
from .._families.gaussians.multivariate import Gaussians
from .._families.model import Model
from .._parallel import Block, Source
from .._types import Array
from ..exceptions import CollapseError
from ._settings import Criterion, SearchSettings

FamilyT = TypeVar("FamilyT", bound=Distribution)

# A candidate's first run ends once an iteration gains less than this for each row. It is
# scikit-learn's default `tol`.
FIRST_RUN_TOL = 1e-3
# The most iterations of the first run. It is scikit-learn's default `max_iter`.
_FIRST_RUN_MAX_ITER = 100
# Collapsed components that hold at most this share of the weight count as holding stray rows, and
# may be widened. A heuristic: a larger share would forgive collapse onto a real part of the data.
_MAX_STRAY_SHARE = 0.1
# A clump must earn this much more in BIC: "very strong" evidence, on the scale of Kass and Raftery
# (1995).
_CLUMP_PENALTY = 10
# A component is tiny if it has fewer than this many rows beyond those that its covariance needs.
# A heuristic: more would penalise small groups that are real.
_SPARE_ROWS = 3
# A tiny component is in a larger one's tail if that expects more than this many rows as far out.
# A heuristic, at a customary level of significance.
_TAIL_CHANCE = 0.01


class SearchRules(NamedTuple):
    """What the user's arguments ask of every run in a search."""

    max_iter: int  # for all the stretches of one run together
    min_tol: float  # no run uses a tighter tolerance than this
    max_tol: float  # no resumed run uses a looser tolerance than this
    criterion: Criterion
    accelerate: bool = False  # whether resumed runs extrapolate EM's steps

    @staticmethod
    def of(settings: SearchSettings, accelerate: bool) -> "SearchRules":
        """Translate `max_iter` and `tol` into rules.

        A `tol` that is looser than that of the first runs ends every run. A tighter one is met by
        every run that is resumed.
        """
        tol = FIRST_RUN_TOL if isinstance(settings.tol, str) else settings.tol
        return SearchRules(
            max_iter=MOST_ITERATIONS if isinstance(settings.max_iter, str) else settings.max_iter,
            min_tol=tol if tol > FIRST_RUN_TOL else 0,
            max_tol=tol if tol < FIRST_RUN_TOL else inf,
            criterion=settings.criterion,
            accelerate=accelerate,
        )


class Rank(NamedTuple):
    """The key by which candidates sort, best first. Any collapse outweighs any score."""

    is_collapsed: bool
    score: float  # BIC or ICL, plus the penalties for rounded values and clumps


@dataclass
class Candidate(Generic[FamilyT]):
    """A run of EM that can be scored, and resumed if it looks promising."""

    source: Source
    covariance_type: str
    n_components: int
    rules: SearchRules
    run: Run[FamilyT] | None = None  # None before the start, and after EM has failed
    log_likelihood: float = np.nan  # the mean over the rows
    labelled_log_likelihood: float = np.nan  # the same with each row's likeliest label, for ICL
    rounding_gain: float = 0  # the part of either mean that only comes from rounded values
    n_widened: int = 0  # the number of collapsed components that `widened` has repaired
    _collapsed: Array | None = None  # the answer of `collapsed_components` for the present run

    def start(self, draw_start: Callable[[], Model[FamilyT]]) -> "Candidate[FamilyT]":
        """Draw a start, run EM loosely from it, and return this candidate.

        The start is drawn here because drawing it can fail by collapse, just as EM can.
        """
        max_iter = min(self.rules.max_iter, _FIRST_RUN_MAX_ITER)
        limits = Limits(max_iter, max(FIRST_RUN_TOL, self.rules.min_tol))
        with suppress(CollapseError):
            self._record(expectation_maximisation(self.source, draw_start(), limits))
        return self

    def resume(self, tol: float) -> None:
        """Continue EM until an iteration gains less than `tol` for each row, as the rules allow."""
        assert self.run is not None
        previous, rules = self.run, self.rules
        bounds = previous.lower_bounds
        n_iter_left = rules.max_iter - len(bounds)
        if not n_iter_left:
            return
        if previous.converged and abs(bounds[-1] - bounds[-2]) < rules.min_tol:
            return  # the user's own `tol` is met
        limits = Limits(n_iter_left, max(min(tol, rules.max_tol), rules.min_tol))
        self.run = None  # it stays None if EM fails
        with suppress(CollapseError):
            run = expectation_maximisation(
                self.source,
                previous.model,
                limits,
                previous_bound=bounds[-1],
                accelerate=rules.accelerate,
            )
            self._record(run._replace(lower_bounds=bounds + run.lower_bounds))

    def widened(self, n: float) -> "Candidate[FamilyT] | None":
        """Return a copy whose collapsed components are made as wide as the others.

        Their spikes then earn nothing, so the copy competes as if it had not collapsed. Returns
        None if EM failed, or if the collapsed components hold more than a few stray rows.
        """
        is_collapsed = self.collapsed_components(n)
        if self.run is None or self.run.model.prior[is_collapsed].sum() > _MAX_STRAY_SHARE:
            return None
        model = self.run.model
        assert isinstance(model.family, Selectable)
        model = replace(model, family=model.family.widened(is_collapsed, model.prior))
        copy = replace(self, n_widened=int(is_collapsed.sum()))
        copy._record(self.run._replace(model=model), is_bound_stale=True)
        return copy

    def collapsed_components(self, n: float) -> Array:
        """Return a mask of the components that have collapsed. If EM failed, all have."""
        if self.run is None:
            return np.full(self.n_components, True)
        if self.n_widened:
            return np.full(self.n_components, False)
        n_rows = max(n, self.source.n_weighted_rows)
        if self.n_components == 1:
            # One component is flat only where the data is, unless its matrix lacks rows.
            family = self.run.model.family
            has_matrix = isinstance(family, Gaussians) and family.kind.has_products
            return np.array([has_matrix and n_rows <= self.source.n_columns])
        if self._collapsed is None:
            self._collapsed = self.run.model.collapsed(n_rows)
        return self._collapsed

    def score(self, n: float, criterion: Criterion | None = None) -> float:
        """Return BIC or ICL, by default whichever the rules name. A failed run scores infinity."""
        if self.run is None:
            return inf
        is_bic = (criterion or self.rules.criterion) == "bic"
        mean_fit = self.log_likelihood if is_bic else self.labelled_log_likelihood
        return self.run.model.n_parameters * log(n) - 2 * mean_fit * n

    def doubt(self) -> Array:
        """Return the means of log(a row's largest posterior) and of its posteriors' entropy."""
        assert self.run is not None
        model, source = self.run.model, self.source
        cost = 2 * model.cost(source) + 10 * self.n_components
        return source.map_reduce(_sum_doubt, model, cost=cost) / source.total_weight

    def rank(self, n: float) -> Rank:
        """Return whether any component has collapsed, and the score with its penalties."""
        penalty = 2 * n * self.rounding_gain
        if self.run is not None and isinstance(self.run.model.family, Gaussians):
            model = cast("Model[Gaussians]", self.run.model)
            penalty += _CLUMP_PENALTY * _count_clumps(model, max(n, self.source.n_weighted_rows))
        return Rank(bool(self.collapsed_components(n).any()), self.score(n) + penalty)

    def _record(self, run: Run[FamilyT], is_bound_stale: bool = False) -> None:
        """Store a run, with the figures that its score needs."""
        source, model = self.source, run.model
        total_weight = source.total_weight
        if run.lower_bounds and not is_bound_stale:
            log_likelihood = run.lower_bound
        else:
            log_likelihood = expect(source, model).log_likelihood / total_weight
        if self.rules.criterion == "icl":
            total = source.map_reduce(_labelled_log_likelihood, model, cost=2 * model.cost(source))
            self.labelled_log_likelihood = total / total_weight
        self.run = run
        self.log_likelihood = log_likelihood
        self._collapsed = None
        assert isinstance(model.family, Selectable)
        self.rounding_gain = model.family.rounding_gain(model.prior)


def _count_clumps(model: Model[Gaussians], n_rows: float) -> int:
    """Count the tiny components that lie in the tail of a larger one."""
    k, n_columns = model.family.means.shape
    sizes = model.prior * n_rows
    # Sizes are sums of posteriors, so half a row is allowed for rounding.
    is_tiny = sizes < model.family.kind.fewest_rows(n_columns) + _SPARE_ROWS - 0.5
    if not is_tiny.any():
        return 0
    # joint[i, j] is component j's log-density at the mean of component i. It falls from its peak
    # by half the squared Mahalanobis distance, which has a chi-squared distribution.
    joint = model.evaluate(model.family.means, "joint", 1)[:, :k]
    squared_distances = 2 * (joint.diagonal() - joint[is_tiny]).clip(0)
    expected_rows_as_far = sizes * chdtrc(n_columns, squared_distances)
    return int((expected_rows_as_far[:, ~is_tiny] > _TAIL_CHANCE).any(axis=1).sum())


def _labelled_log_likelihood(block: Block, model: Model[Distribution]) -> float:
    """Sum log P(row, its likeliest component) over the rows of a block."""
    peaks = model.evaluate(block.X[:], "peak", 1)
    return float(weighted_sums(peaks, block.weights)[0])


def _sum_doubt(block: Block, model: Model[Distribution]) -> Array:
    """Sum the two quantities of `Candidate.doubt` over the rows of a block."""
    X = block.X[:]
    logs = model.evaluate(X, "log_probability", 1)
    np.maximum(logs, np.finfo(logs.dtype).min, out=logs)  # so that 0 · log 0 is 0
    entropies = -np.einsum("ic,ic->i", model.evaluate(X, "probability", 1), logs)
    log_certainties = model.evaluate(X, "peak", 1) - model.evaluate(X, "log_density", 1)
    return np.array(
        [weighted_sums(each, block.weights)[0] for each in (log_certainties, entropies)]
    )
