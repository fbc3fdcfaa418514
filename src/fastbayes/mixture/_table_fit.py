"""Fit a mixture over a table. `settings` has the arguments of `Mixture` as its attributes."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from .._arguments import generator_for
from .._em import Run, best_of, expectation_maximisation
from .._expectation import expect, maximise
from .._families.categorical import LevelCounts
from .._families.model import Model
from .._feedback import Report, progress_bar, warn
from .._parallel import Block, Source
from .._record import Record, saved
from .._tables.distribution import TableDistribution
from .._tables.encoding import Parts
from .._tables.kinds import Smoothing
from .._tables.kinds.gaussian import GaussianColumns
from .._tables.schema import Schema
from .._tables.statistics import TableStatistics
from .._types import Array
from ._selection import Candidate, Choice, Limits, select, sizes_to_try

_SAMPLED_ROWS, _ROWS_IN_A_START = 2000, 256
_MOST_CODES, _ROWS_PER_CODE = 7, 10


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
    tries = [k for k in sizes for _ in range(settings.n_init if k > 1 else 1)]

    def runs(report: Report) -> Iterator[Run[TableDistribution]]:
        leader = -inf
        yield Run(starts.draw(sizes[0]), (), False)  # never chosen, but seeds count on its draws
        for k in tries:
            run = expectation_maximisation(source, starts.draw(k), settings.max_iter, settings.tol)
            report(leader := max(leader, run.lower_bound))
            yield run

    with progress_bar(settings.verbose, "EM, starts", len(tries), "best") as report:
        if isinstance(settings.n_components, str):
            limits = Limits.of(settings)._replace(max_iter=settings.max_iter)
            field = [
                Candidate(source, "diag", k, limits).start(partial(starts.draw, k)) for k in tries
            ]
            choice = select(field, source.total_weight, settings.max_components, report)
        else:
            choice = Choice(best_of(runs(report), Run.beats))
    best, selection = choice.run, choice.selection
    if codes := _codes_among(best.model, starts.sample, settings.column_kinds or {}):
        warn(
            f"The column(s) {codes!r:.300} have few values, and some components hold just one of "
            "them. If they are answers or codes, make them 'categorical' in column_kinds, and "
            "otherwise 'gaussian'."
        )
    choice.warn()
    log_base = source.map_reduce(_log_base, best.model.family, cost=20 * source.n_columns)
    if selection is not None:
        selection["log_likelihood"] += log_base
        selection["bic"] -= 2 * log_base
    bound = best.lower_bound + log_base / source.total_weight
    return MixtureState(best.model, best.converged, len(best.lower_bounds), bound, selection)


def _codes_among(model: Model[TableDistribution], sample: Block, named: Any) -> list[Hashable]:
    """The columns that are Gaussian only by default, and that look like items of a survey."""
    keys, found = model.family.schema.keys, []
    given = {*named, *(key for at, key in enumerate(keys) if at in named)}
    for group, x in model.family.with_matrices(sample.X) if len(model.prior) > 1 else ():
        if type(group) is GaussianColumns:
            for at in np.flatnonzero((group.variances <= group.floor).any(axis=0) & group.used):
                n_values = len(np.unique(x[~np.isnan(x[:, at]), at]))
                found += [group.keys[at]] * (n_values <= min(_MOST_CODES, len(x) / _ROWS_PER_CODE))
    return [key for key in found if key not in given]


def _log_base(block: Block, family: TableDistribution) -> float:
    """The part of the log-likelihood that EM leaves out."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    return float((weights * family.log_base(block.X)).sum())


class TableStarts:
    def __init__(
        self, source: Source, schema: Schema, smoothing: Smoothing, random: np.random.RandomState
    ) -> None:
        self.total_weight, self.random = source.total_weight, random
        overall = TableStatistics.of(source, 1, schema)
        self.sample = source.sample(_SAMPLED_ROWS, random)
        assert isinstance(self.sample.X, Parts)
        smoothing = replace(smoothing, resolutions=tuple(map(resolution, self.sample.X.matrices)))
        self.overall = TableDistribution(smoothing, overall)

    def draw(self, k: int) -> Model[TableDistribution]:
        """From random responsibilities, in which one random row is half of each component.

        If all rows weighed alike, the components would be equal to within 1 / √n, and EM would
        stall there.
        """
        rows = self.sample.sample(_ROWS_IN_A_START, self.random)
        n = rows.n_rows
        shares = self.random.dirichlet(np.ones(k), n) * k / n
        shares[self.random.choice(n, k, replace=k > n), np.arange(k)] += 1
        weights = shares.sum(axis=1)
        weights *= self.total_weight / weights.sum()
        rows = replace(rows, weights=weights, labels=np.log(shares + 1e-300))
        found = expect(rows, Model(self.overall, np.ones(k), least_prior=1e-300), labels_alone=True)
        parts = tuple(map(_possible, found.statistics.parts))
        return maximise(replace(found, statistics=replace(found.statistics, parts=parts)))


def _possible(part: Any) -> Any:
    """Without smoothing, a level that the sample lacks would rule its rows out."""
    return replace(part, counts=part.counts + 1e-300) if isinstance(part, LevelCounts) else part


def resolution(x: Array) -> Array:
    """The least difference between two values of each column, or 0."""
    differences = np.diff(np.sort(x.astype(np.float64), axis=0), axis=0)
    least = np.min(differences, axis=0, where=differences > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)
