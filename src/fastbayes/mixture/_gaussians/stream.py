"""A Gaussian mixture that learns from batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..._data.arrays import Columns
from ..._em.loop import Run
from ..._em.steps import expect
from ..._families.gaussians.multivariate import Gaussians
from ..._families.moments import Moments
from ..._parallel import Block, Source, joined
from ..._types import Array
from .._selection import most_components
from .fit import best_run, fit_gaussians, fitted_state, state_of, training_for
from .scales import lowered_floor
from .state import GaussianMixtureState
from .training import Training, box_of, has_missing, with_parameters

# Online EM cannot revive a component that a start on few rows gave one row. So the first rows are
# kept, and fitted anew as they grow, until there are so many for each component.
_EARLY_ROWS, _EARLY_ROWS_PER_COLUMN, _MOST_EARLY_VALUES = 50, 5, 2**21


def first_batch(settings: Any, source: Source, columns: Columns) -> GaussianMixtureState:
    return _remembering(settings, fit_gaussians(settings, source, columns), source)


def later_batch(settings: Any, source: Source, state: GaussianMixtureState) -> GaussianMixtureState:
    weight = source.total_weight
    kept = 1 if settings.half_life is None else 0.5 ** (weight / settings.half_life)
    if state.early_rows is None or state.early_weights is None:
        return _online_step(settings, source, state, kept)
    past = Block(state.early_rows, state.early_weights * max(kept, 1e-100))
    sample = source.sample(_MOST_EARLY_VALUES // source.n_columns, np.random.RandomState(0))
    if sample.n_rows < source.n_weighted_rows:  # it stands in for a very long batch
        weights = np.ones(sample.n_rows) if sample.weights is None else sample.weights
        sample = replace(sample, weights=weights * (weight / weights.sum()))
    rows = joined([past, sample], settings.n_threads)
    is_due = int(2 * np.log2(rows.n_rows)) > int(2 * np.log2(past.n_rows))
    if is_due or rows.n_rows >= _rows_needed(settings, state):
        return _remembering(settings, _refitted(settings, rows, state), rows)
    return _remembering(settings, _online_step(settings, source, state, kept), rows)


def _rows_needed(settings: Any, state: GaussianMixtureState) -> int:
    k, d = settings.n_components, state.model.family.means.shape[1]
    k = most_components(settings) if isinstance(k, str) else k
    each = max(_EARLY_ROWS, _EARLY_ROWS_PER_COLUMN * state.kind.fewest_rows(d))
    return min(k * each, _MOST_EARLY_VALUES // d) if k > 1 else 0


def _remembering(settings: Any, state: GaussianMixtureState, rows: Source) -> GaussianMixtureState:
    if rows.n_weighted_rows >= _rows_needed(settings, state):
        return state
    early = rows.pick(np.arange(rows.n_weighted_rows))
    weights = np.ones(early.n_rows) if early.weights is None else early.weights
    return replace(state, early_rows=np.array(early.X, np.float64), early_weights=weights)


def _refitted(settings: Any, rows: Block, state: GaussianMixtureState) -> GaussianMixtureState:
    """Its components keep their order, as far as they can be matched."""
    data = training_for(settings, rows)
    choice = best_run(settings, data)
    model, before = choice.run.model, state.model.family.means
    if len(before) == len(model.prior):
        order, family = linear_sum_assignment(cdist(before, model.family.means))[1], model.family
        spreads = (
            it if family.kind.is_shared else it[order] for it in (family.covariances, family.roots)
        )
        model = with_parameters(model, model.prior[order], family.means[order], *spreads)
    run = choice.run._replace(model=replace(model, is_float32=state.is_float32))
    if rows.n_rows >= _rows_needed(settings, state):
        return fitted_state(choice._replace(run=run), data, state.columns)
    return replace(state_of(run, state.columns, data.weight, data), selection=choice.selection)


def _later_training(
    settings: Any, source: Source, state: GaussianMixtureState, kept: float
) -> Training:
    """A batch, with the units and the floors of the whole stream."""
    k, data = len(state.model.prior), Training(*source.with_unit_weights())
    is_automatic = isinstance(settings.reg_covar, str)
    if is_automatic and k > 1 and not state.noise:
        data = data.without_gross_outliers(k, state.means)
    else:
        data = data._replace(has_missing=has_missing(source))
    if state.noise:  # whose rows must not change the units
        box = np.fmin(box_of(source), [state.noise.lows, -state.noise.highs])
        data = data._replace(overall=state.overall, box=box)
    elif state.overall is not None:
        own = Moments.of(data.source, 1, skip_missing=True).faded(data.weight_unit)
        data = data._replace(overall=state.overall.faded(kept) + own)
    if not is_automatic:
        return data.with_reg_covar(settings.reg_covar)
    floor = state.floor
    if floor is None:  # the parameters were assigned
        floor = lowered_floor(np.inf, _pooled_variances(state.model.family, state.model.prior))
    return data._replace(floor=floor, grid=state.grid, has_automatic_floor=True)


def _pooled_variances(family: Gaussians, weights: Array) -> Array:
    variances = np.broadcast_to(family.kind.variances(family.covariances), family.means.shape)
    return np.average(variances, 0, weights)


def _with_lower_floor(
    data: Training, family: Gaussians, weights: Array
) -> tuple[Training, Gaussians]:
    """A column that was constant in the first rows got a floor that may not suit its spread."""
    floor = lowered_floor(data.floor, _pooled_variances(family, weights) - family.floor)
    if (floor > data.floor / 100).all():
        return data, family
    data, own = data._replace(floor=floor), family.covariances.copy()
    variances = family.kind.variances(own)
    variances[...] = np.maximum(variances - family.floor, 0)
    blank = data.blank(family.kind.argument).family
    return data, blank.floored(family.means, own, blank.floor, weights)


def _online_step(
    settings: Any, source: Source, state: GaussianMixtureState, kept: float
) -> GaussianMixtureState:
    """One E-step, whose statistics are merged with those that the parameters stand for."""
    data = _later_training(settings, source, state, kept)
    blank = data.blank(state.kind.argument)
    if blank.family.kind is not state.kind:
        raise ValueError(
            "A standardized model's spherical covariances have a row for each component."
        )
    shares, k = state.model.shares / state.model.shares.sum(), len(state.model.prior)
    model = with_parameters(replace(blank, is_float32=False), *state.parameters)
    batch = expect(data.source, model.with_shares(model.family, shares))
    past = shares * state.weight * kept / data.weight_unit
    family = model.family.merged(past[:k], batch.weight[:k], batch.statistics)
    if data.has_automatic_floor:
        data, family = _with_lower_floor(data, family, past[:k] + batch.weight[:k])
    shares = (past + batch.weight) / (past + batch.weight).sum() + (blank.least_prior or 0)
    merged = replace(model.with_shares(family, shares), is_float32=state.is_float32)
    run = Run(merged, (batch.log_likelihood / data.source.total_weight,), bool(state.converged))
    after = state_of(run, state.columns, state.weight * kept + data.weight, data)
    return replace(after, selection=state.selection)
