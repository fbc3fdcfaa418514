"""Search for the likeliest mixture of a given size over a table.

Such mixtures have many local optima. So the search makes many short runs, on a sample if the table
is long, and returns the best as the start of the real fit. It has three steps:

1. Make `n_init` runs from random starts.
2. Try to improve the better of those by moving whole groups of rows (`groups.py`).
3. Split one component of the best mixture and merge two others, again and again, until that keeps
   failing or the budget is spent (Ueda, Nakano, Ghahramani and Hinton, 2000).

Every start is *tried* in the same way. It passes through three stages of EM, and is dropped after
any stage at which it is too far behind the best run. EM never revives a level whose count has
reached 0, so the early stages *blend* a little of the whole table's counts into each component.
"""

from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

from ..._em.loop import Limits, Run, expectation_maximisation
from ..._estimator.arguments import generator_for
from ..._feedback import Report
from ..._parallel import Block, Source
from ..._tables.distribution import TableDistribution
from .._base import row_weights
from .._settings import TableSettings
from .groups import regroup
from .moves import TableModel, merge_pair, split_component
from .starts import TableStarts

# The sample has about this many values. Like its two limits, it is a heuristic that trades the
# search's time against how well the sample's optima match the whole table's.
_SAMPLED_VALUES = 2**21
_MIN_SAMPLED_ROWS = 5000  # however wide the table is
_MAX_SAMPLED_ROWS = 50_000  # however narrow the table is
# Steps 2 and 3 may take this many times the iterations of step 1. A heuristic that keeps the time
# in proportion to `n_init`.
_MOVE_BUDGET = 3
# Mean log-likelihoods this close belong to one optimum. A heuristic, under the last stage's `tol`.
_SAME_OPTIMUM = 2e-5


class _Stage(NamedTuple):
    """A short stretch of EM."""

    blend: float  # the share of each component's level counts that comes from the whole table
    max_iter: int
    tol: float
    margin: float = 0  # how far a run's mean log-likelihood may trail the best's at this stage


# The blend fades to nothing while the tolerance and the margin tighten. The figures are heuristics:
# wider margins drop fewer future winners, and cost more iterations.
_STAGES = (
    _Stage(blend=0.05, max_iter=20, tol=5e-4, margin=0.05),
    _Stage(blend=0.005, max_iter=6, tol=3e-4, margin=0.02),
    _Stage(blend=0, max_iter=20, tol=1e-4, margin=0),
)
# A few iterations let the halves of a split part, before a pair is chosen for merging.
_AFTER_A_SPLIT = _Stage(blend=0.05, max_iter=5, tol=2e-3)
# One iteration takes the blend out of the counts, so that `regroup` can see the empty cells.
_UNBLEND = _Stage(blend=0, max_iter=1, tol=0)


def search_for_start(
    settings: TableSettings, source: Source, starts: TableStarts, k: int, report: Report
) -> TableModel:
    """Return a mixture of k components that is close to the best optimum found.

    `report` is called after each of the `n_init` random starts. With one component or one start
    there is no search, and the result is only a random start.
    """
    n_starts = settings.n_init
    if k == 1 or n_starts == 1:
        return starts.draw(k)
    limits = Limits.of(settings.max_iter, settings.tol, source.n_weighted_rows)
    search = _OptimumSearch(_sample_rows(source), starts, limits)

    first_stages = search.try_random_starts(k, n_starts, report)
    iteration_budget = (1 + _MOVE_BUDGET) * search.n_iter
    # If at least two starts, and at least half, found the best optimum, less effort is needed.
    starts_agree = 2 * search.n_runs_at_best >= max(n_starts, 4)

    first_stages.sort(key=lambda run: -run.lower_bound)
    n_to_regroup = 1 if starts_agree else (n_starts + 1) // 2
    for run in first_stages[:n_to_regroup]:
        search.try_regrouping(search.run_stage(run.model, _UNBLEND).model)

    max_failures = k if starts_agree else max(k, n_starts)
    search.try_splits_and_merges(k, iteration_budget, max_failures)
    return search.best_model


def _sample_rows(source: Source) -> Block:
    """Sample the rows to search on, and weight them to count as much as the whole table.

    The sample is the same for every seed, so that seeds can agree on an optimum.
    """
    n_rows = _SAMPLED_VALUES // max(source.n_columns, 1)
    n_rows = min(max(n_rows, _MIN_SAMPLED_ROWS), _MAX_SAMPLED_ROWS)
    rows = source.sample(n_rows, generator_for(0))
    if rows.n_rows == source.n_weighted_rows:
        return rows
    weights = row_weights(rows)
    return replace(rows, weights=weights * (source.total_weight / weights.sum()))


@dataclass
class _OptimumSearch:
    """The best run so far, and the steps that try to beat it."""

    rows: Block
    starts: TableStarts
    limits: Limits  # the user's, which may cut any stage short
    best_stages: list[Run[TableDistribution]] = field(default_factory=list)  # one for each stage
    n_iter: int = 0  # the iterations of all runs together
    n_runs_at_best: int = 0  # the runs that have ended at the best optimum

    @property
    def best_model(self) -> TableModel:
        """The best run's mixture after its last stage."""
        return self.best_stages[-1].model

    def try_random_starts(
        self, k: int, n_starts: int, report: Report
    ) -> list[Run[TableDistribution]]:
        """Try random starts, and return each one's run through the first stage (step 1)."""
        first_stages = []
        for _ in range(n_starts):
            run = self.run_stage(self.starts.draw(k), _STAGES[0])
            first_stages.append(run)
            self._finish_trial(run)
            report(self.best_stages[-1].lower_bound)
        return first_stages

    def try_regrouping(self, model: TableModel) -> None:
        """Move groups of rows among the components, while that leads to a new best (step 2)."""
        while True:
            start = regroup(model, self.rows, self.starts.random)
            if start is None or not self._try_start(start):
                return
            model = self.best_model

    def try_splits_and_merges(self, k: int, iteration_budget: int, max_failures: int) -> None:
        """Split each component of the best mixture in turn, and merge another pair (step 3).

        It stops after `max_failures` failures in a row, or once the search is over its budget.
        """
        n_failures = 0
        for component in cycle(range(k)):
            if self.n_iter > iteration_budget or n_failures >= max_failures:
                return
            blended_best = self.best_stages[0].model  # in which every level is still possible
            grown = split_component(blended_best, component, self.starts)
            grown = self.run_stage(grown, _AFTER_A_SPLIT).model
            if self._try_start(merge_pair(grown, component, self.starts)):
                self.try_regrouping(self.best_model)
                n_failures = 0
            else:
                n_failures += 1

    def run_stage(self, model: TableModel, stage: _Stage) -> Run[TableDistribution]:
        """Run one stage of EM from a model, and count its iterations."""
        model = replace(model, family=replace(model.family, blend=stage.blend))
        limits = Limits(min(stage.max_iter, self.limits.max_iter), max(stage.tol, self.limits.tol))
        accelerate = model.family.is_gaussian  # categorical columns gain by it only in long runs
        run = expectation_maximisation(self.rows, model, limits, accelerate=accelerate)
        self.n_iter += len(run.lower_bounds)
        return run

    def _try_start(self, start: TableModel) -> bool:
        """Take a start through the stages, and return whether it became the best."""
        return self._finish_trial(self.run_stage(start, _STAGES[0]))

    def _finish_trial(self, first_stage: Run[TableDistribution]) -> bool:
        """Take a run through the later stages, and return whether it became the best."""
        runs = [first_stage]
        for index, stage in enumerate(_STAGES):
            if index > 0:
                runs.append(self.run_stage(runs[-1].model, stage))
            if self.best_stages and self._advantage(runs) < -stage.margin - _SAME_OPTIMUM:
                return False
        if self.best_stages:
            if self._advantage(runs) < _SAME_OPTIMUM:
                self.n_runs_at_best += 1
                return False
            if self._n_collapsed(runs[-1].model) > self._n_collapsed(self.best_model):
                return False  # its gain may come from a spike, and not from a better fit
        self.best_stages = runs
        self.n_runs_at_best = 1
        return True

    def _advantage(self, runs: list[Run[TableDistribution]]) -> float:
        """Return how far a trial's latest stage is ahead of the same stage of the best run."""
        return runs[-1].lower_bound - self.best_stages[len(runs) - 1].lower_bound

    def _n_collapsed(self, model: TableModel) -> int:
        """Count a mixture's collapsed components."""
        return int(model.collapsed(max(self.rows.total_weight, self.rows.n_rows)).sum())
