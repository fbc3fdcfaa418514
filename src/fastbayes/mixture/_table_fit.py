"""Fit a mixture over a table. `settings` has the arguments of `Mixture` as its attributes."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._arguments import generator_for
from .._em import expectation_maximisation
from .._families.model import Model
from .._feedback import Report, progress_bar, warn
from .._parallel import Block, Source
from .._record import Record, saved
from .._tables.distribution import TableDistribution
from .._tables.kinds import Smoothing
from .._tables.kinds.gaussian import GaussianColumns
from .._tables.schema import Schema
from .._types import Array
from ._selection import Candidate, Choice, Rules, select, sizes_to_try
from ._table_moves import split
from ._table_search import searched
from ._table_starts import TableStarts

_MOST_CODES, _ROWS_PER_CODE = 7, 10
_LEAST_ROWS_TO_JUDGE = 50


class MixtureState(Record):
    model: Model[TableDistribution] = saved()
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    selection: Array | None = saved("selection", kinds="")


def fit_table(settings: Any, source: Source, schema: Schema) -> MixtureState:
    sizes, random = sizes_to_try(settings, source), generator_for(settings.random_state)
    smoothing = Smoothing(float(settings.alpha), None, float(settings.var_smoothing))
    starts = TableStarts(source, schema, smoothing, random)
    n_runs = settings.n_init * sum(k > 1 for k in sizes)
    with progress_bar(settings.verbose, "EM, starts", n_runs, "best") as report:
        if isinstance(settings.n_components, str):
            choice = _chosen(settings, source, starts, sizes, report)
        else:
            start = searched(settings, source, starts, sizes[0], report)
            how = source, start, settings.max_iter, settings.tol
            accelerate = settings.n_init > 1 and start.family.extrapolates
            choice = Choice(expectation_maximisation(*how, accelerate=accelerate))
    best, selection = choice.run, choice.selection
    _warn_of_default_kinds(best.model, starts.sample, settings.column_kinds or {})
    choice.warn()
    log_base = source.map_reduce(_log_base, best.model.family, cost=20 * source.n_columns)
    if selection is not None:
        selection["log_likelihood"] += log_base
        for criterion in {"bic", settings.criterion}:
            selection[criterion] -= 2 * log_base
    bound = best.lower_bound + log_base / source.total_weight
    return MixtureState(best.model, best.converged, len(best.lower_bounds), bound, selection)


def _chosen(
    settings: Any, source: Source, starts: TableStarts, sizes: range, report: Report
) -> Choice:
    """From random starts at every size. The winner is then split, while that wins, and searched."""
    rules, field = Rules.of(settings), list[Candidate]()
    rules = rules._replace(max_iter=settings.max_iter, accelerate=starts.overall.extrapolates)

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


def _warn_of_default_kinds(model: Model[TableDistribution], sample: Block, named: Any) -> None:
    """Of the columns that are Gaussian only by default, and that draw components onto one value."""
    codes, spikes = [], []
    for key, values, has_spike in _default_gaussians(model, sample, named):
        counts = np.unique_counts(values).counts
        if has_spike and len(counts) <= min(_MOST_CODES, sample.n_rows / _ROWS_PER_CODE):
            codes.append(key)
        elif len(values) >= _LEAST_ROWS_TO_JUDGE and len(counts) > 1:
            spikes += [key] * bool(2 * counts.max() > len(values))
    if codes:
        warn(
            f"The column(s) {codes!r:.300} have few values, and some components hold just one of "
            "them. If they are answers or codes, make them 'categorical' in column_kinds, and "
            "otherwise 'gaussian'."
        )
    if spikes:
        warn(
            f"The column(s) {spikes!r:.300} are mostly one value. As Gaussians they reward "
            "components that only tell that value from the others. Use numbers='binned'; or to "
            "keep them so, make them 'gaussian' in column_kinds."
        )


def _default_gaussians(
    model: Model[TableDistribution], sample: Block, named: Any
) -> Iterator[tuple[Hashable, Array, bool]]:
    """Each one's values, and whether a component rests on its floor."""
    keys = model.family.schema.keys
    given = {*named, *(key for at, key in enumerate(keys) if at in named)}
    for group, x in model.family.with_matrices(sample.X) if len(model.prior) > 1 else ():
        if type(group) is GaussianColumns:
            has_spike = (group.variances <= group.floor).any(axis=0) & group.used
            for at, key in enumerate(group.keys):
                if key not in given:
                    yield key, x[~np.isnan(x[:, at]), at], bool(has_spike[at])


def _log_base(block: Block, family: TableDistribution) -> float:
    """The part of the log-likelihood that EM leaves out."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    return float((weights * family.log_base(block.X)).sum())
