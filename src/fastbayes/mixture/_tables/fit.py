"""Fit a mixture over a table, and choose its number of components if that is asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.observations import SAMPLED_ROWS, n_observations
from ..._em.loop import Limits, expectation_maximisation
from ..._estimator.arguments import generator_for
from ..._families.model import Model
from ..._feedback import Report, progress_bar
from ..._parallel import Block, Source
from ..._record import AMOUNT, saved
from ..._tables.distribution import TableDistribution
from ..._tables.encoding import EncodedTable
from ..._tables.kinds import Smoothing
from ..._tables.schema import Schema
from ..._types import Array
from .._base import BaseMixtureState, row_weights
from .._candidate import Candidate, SearchRules
from .._selection import Choice, largest_size, no_report, select, sizes_to_try
from .._settings import TableSettings
from .goodness import complete_patterns, goodness_of_fit
from .moves import TableModel, reorder_components, split_component
from .search import search_for_start
from .starts import TableStarts

# On so few rows, the sizes that lose are run to their optima too. It is a heuristic bound on the
# time.
_FEW_ROWS = 20_000
_TABULATED_GAIN = 2e-3  # in nats over all the rows, as for a fit with `tol="auto"`


class MixtureState(BaseMixtureState):
    """The fitted state of `Mixture`."""

    model: Model[TableDistribution] = saved()
    converged: bool = saved("converged")
    n_iter: int = saved("n_iter")
    lower_bound: float = saved("lower_bound")
    selection: Array | None = saved("selection", kinds="")
    weight: float = saved("total_weight", within=AMOUNT, default=0.0)  # in observations


def fit_table(settings: TableSettings, source: Source, schema: Schema) -> MixtureState:
    """Fit a mixture to a table's encoded rows, and number its components from the largest down."""
    sizes = sizes_to_try(settings, source)
    random = generator_for(settings.random_state)
    source = weighted_as_observations(source)
    smoothing = Smoothing(float(settings.alpha), None, float(settings.var_smoothing))
    starts = TableStarts(source, schema, smoothing, random)
    n_runs = settings.n_init * sum(k > 1 for k in sizes)
    with progress_bar(settings.verbose, "EM, starts", n_runs, "best") as report:
        if isinstance(settings.n_components, str):
            choice = _choose_size(settings, source, starts, sizes, report)
        else:
            choice = _fit_one_size(settings, source, starts, sizes[0], report)
    choice.warn()

    # EM leaves out the terms of the log-likelihood that no parameter affects. They are added here.
    best = choice.run
    log_base = source.map_reduce(_sum_log_base, best.model.family, cost=20 * source.n_columns)
    selection = _with_table_figures(choice, source, log_base) if choice.candidates else None
    largest_first = np.argsort(-best.model.prior, kind="stable")
    return MixtureState(
        model=reorder_components(best.model, largest_first),
        converged=best.converged,
        n_iter=len(best.lower_bounds),
        lower_bound=best.lower_bound + log_base / source.total_weight,
        selection=selection,
        weight=float(source.total_weight),
    )


def _with_table_figures(
    choice: Choice[TableDistribution], source: Source, log_base: float
) -> Array:
    """Return `selection_` with the whole log-likelihood, and G² if all columns have levels."""
    selection = choice.selection
    assert selection is not None
    selection["log_likelihood"] += log_base
    for criterion in "bic", "aic", "icl":
        selection[criterion] -= 2 * log_base
    schema = choice.run.model.family.schema
    if not (schema.groups and all(group.has_levels for group in schema.groups)):
        return selection
    patterns = complete_patterns(source, schema)
    figures = [
        (np.nan, np.nan) if each.run is None else goodness_of_fit(each.run.model, patterns)
        for each in choice.candidates
    ]
    dtype = [*selection.dtype.descr, ("g_squared", "f8"), ("degrees_of_freedom", "f8")]
    return np.array([(*row, *more) for row, more in zip(selection, figures, strict=True)], dtype)


def _fit_one_size(
    settings: TableSettings, source: Source, starts: TableStarts, k: int, report: Report
) -> Choice[TableDistribution]:
    """Search for a good start with k components, and run EM from it on all the rows."""
    n_rows = max(source.total_weight, source.n_weighted_rows)
    limits = Limits.of(settings.max_iter, settings.tol, n_rows)
    start = search_for_start(settings, source, starts, k, report)
    accelerate = start.family.extrapolates and (settings.n_init > 1 or limits.is_patient)
    return Choice(expectation_maximisation(source, start, limits, accelerate=accelerate))


def _choose_size(
    settings: TableSettings, source: Source, starts: TableStarts, sizes: range, report: Report
) -> Choice[TableDistribution]:
    """Choose the number of components by the criterion.

    Every size gets `n_init` random starts. Unless that is 1, each component of the winner is then
    split to start the next size, for as long as the winner grows. Last, the winning size gets the
    full search of `search.py`. Each selection is among all the candidates so far.
    """
    rules = SearchRules.of(settings, accelerate=starts.overall.extrapolates)
    candidates: list[Candidate[TableDistribution]] = []

    def add_candidate(k: int, draw_start: Callable[[], TableModel]) -> None:
        # Columns are independent within a component, which `selection_` shows as "diag".
        candidate: Candidate[TableDistribution] = Candidate(source, "diag", k, rules)
        candidates.append(candidate.start(draw_start))

    def select_best(report: Report = no_report) -> Choice[TableDistribution]:
        return select(candidates, source.total_weight, largest_size(settings), report)

    for k in sizes:
        for _ in range(settings.n_init if k > 1 else 1):
            add_candidate(k, partial(starts.draw, k))
    choice = select_best(report)
    if settings.n_init == 1:
        return choice

    previous_size = 1
    size = len(choice.run.model.prior)
    while previous_size < size < sizes[-1]:
        for component in range(size):
            add_candidate(size + 1, partial(split_component, choice.run.model, component, starts))
        choice = select_best()
        previous_size = size
        size = len(choice.run.model.prior)

    add_candidate(size, partial(search_for_start, settings, source, starts, size, no_report))
    choice = select_best()
    if source.n_weighted_rows <= _FEW_ROWS:  # so that each row of `selection_` is an optimum
        for candidate in choice.candidates:
            if candidate.run is not None:
                candidate.resume(_TABULATED_GAIN / source.total_weight)
        choice = select_best()
    return choice


def weighted_as_observations(source: Source) -> Source:
    """Scale the weights to add up to the number of observations that the rows stand for."""
    sample = source.sample(SAMPLED_ROWS, generator_for(0))
    if sample.weights is None:
        return source
    assert isinstance(sample.X, EncodedTable)
    X = sample.X.side_by_side()
    n = n_observations(X, sample.weights, source.n_weighted_rows, source.total_weight)
    if n == source.total_weight:
        return source
    return source.mapped(partial(_divide_weights, source.total_weight / n))


def _divide_weights(divisor: float, block: Block) -> Block:
    return replace(block, weights=row_weights(block) / divisor)


def _sum_log_base(block: Block, family: TableDistribution) -> float:
    """Sum the part of a block's log-likelihood that is the same under every model."""
    return float((row_weights(block) * family.log_base(block.X)).sum())
