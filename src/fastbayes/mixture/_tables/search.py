"""Look for a table's likeliest mixture: many short runs, and then split-and-merge (Ueda and
others, 2000). Both take place on a sample, if the table is long."""

from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ..._em.loop import Limits, Run, expectation_maximisation
from ..._estimator.arguments import generator_for
from ..._feedback import Report
from ..._parallel import Block, Source
from ..._tables.distribution import TableDistribution
from .groups import regrouped
from .moves import Segments, merged, split
from .starts import TableStarts

_MOST_ROWS, _LEAST_ROWS, _MOST_VALUES = 50_000, 5000, 2**21
_EFFORT = 3  # the most iterations for the moves, as a multiple of those for the starts
_SAME = 2e-5  # mean log-likelihoods this close belong to one optimum


class _Stage(NamedTuple):
    blend: float
    max_iter: int
    tol: float
    margin: float  # a run that is this far behind the best at the same stage is dropped


# EM never revives a level whose count has reached 0, so a run starts with blended components.
_STAGES = _Stage(0.05, 20, 5e-4, 0.05), _Stage(0.005, 6, 3e-4, 0.02), _Stage(0, 20, 1e-4, 0)
_AFTER_A_SPLIT, _UNBLENDING = _Stage(0.05, 5, 2e-3, 0), _Stage(0, 1, 0, 0)

Runs = list[Run[TableDistribution]]  # one for each stage


def searched(
    settings: Any, source: Source, starts: TableStarts, k: int, report: Report
) -> Segments:
    """A start that is close to its optimum. `report` is called for each of the `n_init` runs."""
    if k == 1 or settings.n_init == 1:
        return starts.draw(k)
    max_iter, tol, _ = Limits.of(settings.max_iter, settings.tol, source.n_weighted_rows)
    search, n_starts = _Search(_rows_of(source), max_iter, tol), settings.n_init
    ends = []
    for _ in range(n_starts):
        ends.append(search.run(starts.draw(k), _STAGES[0]))
        search.offer(ends[-1].model, ends[-1])
        report(search.best[-1].lower_bound)
    is_plain = 2 * search.n_confirmations >= max(n_starts, 4)  # most runs have agreed
    limit, n_failures, components = (1 + _EFFORT) * search.n_iter, 0, cycle(range(k))
    for run in sorted(ends, key=lambda it: -it.lower_bound)[
        : 1 if is_plain else (n_starts + 1) // 2
    ]:
        search.regroup(search.run(run.model, _UNBLENDING).model, starts.random)
    while search.n_iter <= limit and n_failures < (k if is_plain else max(k, n_starts)):
        halved = next(components)
        grown = search.run(split(search.best[0].model, halved, starts), _AFTER_A_SPLIT).model
        n_failures += 1
        if search.offer(merged(grown, halved, starts)):
            search.regroup(search.best[-1].model, starts.random)
            n_failures = 0
    return search.best[-1].model


def _rows_of(source: Source) -> Block:
    """The same for every seed, so that seeds can agree. They weigh as much as all rows."""
    n_rows = min(max(_MOST_VALUES // max(source.n_columns, 1), _LEAST_ROWS), _MOST_ROWS)
    rows = source.sample(n_rows, generator_for(0))
    if rows.n_rows == source.n_weighted_rows:
        return rows
    own = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    return replace(rows, weights=own * (source.total_weight / own.sum()))


@dataclass
class _Search:
    rows: Block
    max_iter: int
    tol: float
    best: Runs = field(default_factory=list)
    n_iter: int = 0
    n_confirmations: int = 0  # runs that have ended at the best

    def regroup(self, model: Segments, random: np.random.RandomState) -> None:
        while (start := regrouped(model, self.rows, random)) and self.offer(start):
            model = self.best[-1].model

    def offer(self, model: Segments, first: Run[TableDistribution] | None = None) -> bool:
        """Whether it leads to a new best. `first` is its first stage, if that is done."""
        runs: Runs = []
        for at, stage in enumerate(_STAGES):
            runs.append(run := first if first and not at else self.run(model, stage))
            model, lead = run.model, run.lower_bound - (self.best or runs)[at].lower_bound
            if lead < -stage.margin - _SAME:
                return False
        if self.best and lead < _SAME:
            self.n_confirmations += 1
            return False
        if self.best and self._n_collapsed(model) > self._n_collapsed(self.best[-1].model):
            return False
        self.best, self.n_confirmations = runs, 1
        return True

    def _n_collapsed(self, model: Segments) -> int:
        return int(model.collapsed(max(self.rows.total_weight, self.rows.n_rows)).sum())

    def run(self, model: Segments, stage: _Stage) -> Run[TableDistribution]:
        model = replace(model, family=replace(model.family, blend=stage.blend))
        limits = Limits(min(stage.max_iter, self.max_iter), max(stage.tol, self.tol))
        accelerate = model.family.is_gaussian  # levels gain by it only in long runs
        run = expectation_maximisation(self.rows, model, limits, accelerate=accelerate)
        self.n_iter += len(run.lower_bounds)
        return run
