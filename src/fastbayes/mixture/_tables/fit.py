"""Fit a mixture over a table. `settings` has the arguments of `Mixture` as its attributes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._data.observations import SAMPLED_ROWS, n_observations
from ..._em.loop import Limits, expectation_maximisation
from ..._estimator.arguments import generator_for
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from ..._parallel import Block, Source
from ..._record import AMOUNT, Record, saved
from ..._tables.distribution import TableDistribution
from ..._tables.kinds import Smoothing
from ..._tables.schema import Schema
from ..._types import Array
from .._selection import Candidate, Choice, Rules, select, sizes_to_try
from .moves import reordered, split
from .search import searched
from .starts import TableStarts


class MixtureState(Record):
    model: Model[TableDistribution] = saved()
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    selection: Array | None = saved("selection", kinds="")
    weight: float = saved("total_weight", within=AMOUNT, default=0.0)  # in observations


def fit_table(settings: Any, source: Source, schema: Schema) -> MixtureState:
    sizes, random = sizes_to_try(settings, source), generator_for(settings.random_state)
    source = _in_observations(source)
    limits = Limits.of(
        settings.max_iter, settings.tol, max(source.total_weight, source.n_weighted_rows)
    )
    smoothing = Smoothing(float(settings.alpha), None, float(settings.var_smoothing))
    starts = TableStarts(source, schema, smoothing, random)
    n_runs = settings.n_init * sum(k > 1 for k in sizes)
    with progress_bar(settings.verbose, "EM, starts", n_runs, "best") as report:
        if isinstance(settings.n_components, str):
            choice = _chosen(settings, source, starts, sizes, report)
        else:
            start = searched(settings, source, starts, sizes[0], report)
            accelerate = start.family.extrapolates and (settings.n_init > 1 or limits.is_patient)
            choice = Choice(expectation_maximisation(source, start, limits, accelerate=accelerate))
    best, selection = choice.run, choice.selection
    choice.warn()
    log_base = source.map_reduce(_log_base, best.model.family, cost=20 * source.n_columns)
    if selection is not None:
        selection["log_likelihood"] += log_base
        for criterion in {"bic", settings.criterion}:
            selection[criterion] -= 2 * log_base
    bound = best.lower_bound + log_base / source.total_weight
    model = reordered(best.model, np.argsort(-best.model.prior, kind="stable"))
    n_iter = len(best.lower_bounds)
    return MixtureState(model, best.converged, n_iter, bound, selection, float(source.total_weight))


def _in_observations(source: Source) -> Source:
    """With weights that add up to the number of observations that the rows stand for."""
    sample = source.sample(SAMPLED_ROWS, generator_for(0))
    if sample.weights is None:
        return source
    rows: Any = sample.X
    X = np.hstack([np.empty((sample.n_rows, 0)), *rows.matrices], dtype=np.float64)
    n = n_observations(X, sample.weights, source.n_weighted_rows, source.total_weight)
    return (
        source
        if n == source.total_weight
        else source.mapped(partial(_scaled, source.total_weight / n))
    )


def _scaled(unit: float, block: Block) -> Block:
    return replace(
        block, weights=(np.ones(block.n_rows) if block.weights is None else block.weights) / unit
    )


def _chosen(
    settings: Any, source: Source, starts: TableStarts, sizes: range, report: Report
) -> Choice:
    """From random starts at every size. The winner is then split, while that wins, and searched."""
    rules, field = Rules.of(settings), list[Candidate]()
    rules = rules._replace(accelerate=starts.overall.extrapolates)

    def best_with(entries: list[tuple[int, Any]], report: Report = lambda _: None) -> Choice:
        field.extend(Candidate(source, "diag", k, rules).start(draw) for k, draw in entries)
        return select(field, source.total_weight, settings.max_components, report)

    tries = [k for k in sizes for _ in range(settings.n_init if k > 1 else 1)]
    choice, k = best_with([(k, partial(starts.draw, k)) for k in tries], report), 1
    if settings.n_init == 1:
        return choice
    while k < (k := len(choice.run.model.prior)) < sizes[-1]:
        halves = (partial(split, choice.run.model, at, starts) for at in range(k))
        choice = best_with([(k + 1, it) for it in halves])
    return best_with([(k, partial(searched, settings, source, starts, k, lambda _: None))])


def _log_base(block: Block, family: TableDistribution) -> float:
    """The part of the log-likelihood that EM leaves out."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    return float((weights * family.log_base(block.X)).sum())
