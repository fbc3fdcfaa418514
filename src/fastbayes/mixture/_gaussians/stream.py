"""Learn a Gaussian mixture from batches, for `partial_fit`.

Online EM gives each batch one E-step, and merges its statistics with those of all earlier rows. It
cannot revive a component that a start on few rows gave only one row. So the *early rows* of a
stream are kept in the state, and are fitted anew as they grow, until there are enough of them.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..._data.arrays import Columns
from ..._em.loop import Run
from ..._em.steps import expect
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._families.moments import Moments
from ..._parallel import Block, Source, joined
from ..._types import Array
from .._base import row_weights
from .._selection import largest_size
from .._settings import GaussianSettings
from .fit import best_run, finish_fit, fit_gaussians, state_from_run, training_for
from .scales import lowered_floor
from .state import GaussianMixtureState
from .training import Training, bounding_box, has_missing, with_parameters, with_parameters_of

# Early rows are kept until there are this many for each component. A heuristic that trades memory
# and refits against a sound start.
_EARLY_ROWS_PER_COMPONENT = 50
# Or, if that is more, this many for each row that a component's covariance needs. A heuristic too.
_EARLY_ROWS_PER_NEEDED_ROW = 5
# The early rows never hold more values than this: 16 MB of float64.
_MAX_EARLY_VALUES = 2**21


def learn_first_batch(
    settings: GaussianSettings, source: Source, columns: Columns
) -> GaussianMixtureState:
    """Fit the first batch as `fit` would, and keep its rows if they are few."""
    return _with_early_rows(settings, fit_gaussians(settings, source, columns), source)


def learn_later_batch(
    settings: GaussianSettings, source: Source, state: GaussianMixtureState
) -> GaussianMixtureState:
    """Return the state after one more batch."""
    batch_weight = source.total_weight
    # The share of its weight that the past keeps.
    decay = 1 if settings.half_life is None else 0.5 ** (batch_weight / settings.half_life)
    if state.early_rows is None or state.early_weights is None:
        return _online_step(settings, source, state, decay)

    past = Block(state.early_rows, state.early_weights * max(decay, 1e-100))
    sample = source.sample(_MAX_EARLY_VALUES // source.n_columns, np.random.RandomState(0))
    if sample.n_rows < source.n_weighted_rows:  # the sample stands in for a very long batch
        weights = row_weights(sample)
        sample = replace(sample, weights=weights * (batch_weight / weights.sum()))
    rows = joined([past, sample], settings.n_threads)
    # A refit is due whenever the number of rows passes a power of √2, and once there are enough.
    has_grown = int(2 * np.log2(rows.n_rows)) > int(2 * np.log2(past.n_rows))
    if has_grown or rows.n_rows >= _n_early_rows(settings, state):
        state = _refit(settings, rows, state)
    else:
        state = _online_step(settings, source, state, decay)
    return _with_early_rows(settings, state, rows)


def _n_early_rows(settings: GaussianSettings, state: GaussianMixtureState) -> int:
    """Return the number of rows after which online EM takes over. One Gaussian needs none."""
    k = largest_size(settings) if isinstance(settings.n_components, str) else settings.n_components
    if k == 1:
        return 0
    n_columns = state.model.family.means.shape[1]
    needed_rows = state.kind.fewest_rows(n_columns)
    per_component = max(_EARLY_ROWS_PER_COMPONENT, _EARLY_ROWS_PER_NEEDED_ROW * needed_rows)
    return min(k * per_component, _MAX_EARLY_VALUES // n_columns)


def _with_early_rows(
    settings: GaussianSettings, state: GaussianMixtureState, rows: Source
) -> GaussianMixtureState:
    """Store all the rows so far in the state, unless there are enough to do without them."""
    if rows.n_weighted_rows >= _n_early_rows(settings, state):
        return state
    early = rows.pick(np.arange(rows.n_weighted_rows))
    early_rows = np.array(early.X, np.float64)
    return replace(state, early_rows=early_rows, early_weights=row_weights(early))


def _refit(
    settings: GaussianSettings, rows: Block, state: GaussianMixtureState
) -> GaussianMixtureState:
    """Fit the early rows anew. Only the last such fit warns about its search or convergence."""
    data = training_for(settings, rows)
    choice = best_run(settings, data)
    model = _in_order_of(choice.run.model, state.model.family.means)
    run = choice.run._replace(model=replace(model, is_float32=state.is_float32))
    if rows.n_rows >= _n_early_rows(settings, state):
        return finish_fit(choice._replace(run=run), data, state.columns)
    refitted = state_from_run(run, data, state.columns, data.weight)
    return replace(refitted, selection=choice.selection)


def _in_order_of(model: Model[Gaussians], earlier_means: Array) -> Model[Gaussians]:
    """Renumber the components to match the earlier means, if they are as many."""
    if len(earlier_means) != len(model.prior):
        return model
    family = model.family
    _, order = linear_sum_assignment(cdist(earlier_means, family.means))
    covariances, roots = family.covariances, family.roots
    if not family.kind.is_shared:
        covariances, roots = covariances[order], roots[order]
    return with_parameters(model, model.prior[order], family.means[order], covariances, roots)


def _online_step(
    settings: GaussianSettings, source: Source, state: GaussianMixtureState, decay: float
) -> GaussianMixtureState:
    """Take one E-step, and merge its statistics with those that the parameters stand for."""
    data = _training_for_batch(settings, source, state, decay)
    blank = data.blank(state.kind.argument)
    if blank.family.kind is not state.kind:
        raise ValueError(
            "A standardized model's spherical covariances have a row for each component."
        )
    k = len(state.model.prior)
    shares = state.model.shares / state.model.shares.sum()  # any noise comes after the first k
    model = with_parameters_of(replace(blank, is_float32=False), state.model)
    batch = expect(data.source, model.with_shares(model.family, shares))

    past_weights = shares * state.weight * decay / data.weight_unit
    weights = past_weights + batch.weight
    family = model.family.merged(past_weights[:k], batch.weight[:k], batch.statistics)
    if data.has_automatic_floor:
        data, family = _with_lower_floor(data, family, weights[:k])
    shares = weights / weights.sum() + (blank.least_prior or 0)
    merged = replace(model.with_shares(family, shares), is_float32=state.is_float32)

    run = Run(merged, (batch.log_likelihood / data.source.total_weight,), bool(state.converged))
    total_weight = state.weight * decay + data.weight
    updated = state_from_run(run, data, state.columns, total_weight)
    return replace(updated, selection=state.selection)


def _training_for_batch(
    settings: GaussianSettings, source: Source, state: GaussianMixtureState, decay: float
) -> Training:
    """Examine a batch, but give it the units and the floors of the whole stream."""
    k = len(state.model.prior)
    scaled_source, weight_unit = source.with_unit_weights()
    data = Training(scaled_source, weight_unit)
    if isinstance(settings.reg_covar, str) and k > 1 and not state.noise:
        data = data.without_gross_outliers(k, state.means)
    else:
        data = data._replace(has_missing=has_missing(source))

    if state.noise:  # the box grows, but the units stay, since rows of noise must not change them
        box = np.fmin(bounding_box(source), [state.noise.lows, -state.noise.highs])
        data = data._replace(overall=state.overall, noise_box=box)
    elif state.overall is not None:
        batch_moments = Moments.of(data.source, 1, skip_missing=True).faded(data.weight_unit)
        data = data._replace(overall=state.overall.faded(decay) + batch_moments)

    if not isinstance(settings.reg_covar, str):
        return data.with_reg_covar(settings.reg_covar)
    floor = state.floor
    if floor is None:  # the parameters were assigned, and not fitted
        floor = lowered_floor(np.inf, _pooled_variances(state.model.family, state.model.prior))
    return data._replace(floor=floor, grid=state.grid, has_automatic_floor=True)


def _pooled_variances(family: Gaussians, weights: Array) -> Array:
    """Return each column's variance within a component, averaged over the components."""
    variances = np.broadcast_to(family.kind.variances(family.covariances), family.means.shape)
    return np.average(variances, 0, weights)


def _with_lower_floor(
    data: Training, family: Gaussians, weights: Array
) -> tuple[Training, Gaussians]:
    """Lower the floor in both, if some column now needs one that is a hundred times lower.

    A column that was constant in the first rows got a floor that may not suit its spread.
    """
    floor = lowered_floor(data.floor, _pooled_variances(family, weights) - family.floor)
    if (floor > data.floor / 100).all():
        return data, family
    data = data._replace(floor=floor)
    covariances = family.covariances.copy()
    variances = family.kind.variances(covariances)  # a view, through which the old floor comes off
    variances[...] = np.maximum(variances - family.floor, 0)
    blank = data.blank(family.kind.argument).family
    return data, blank.floored(family.means, covariances, blank.floor, weights)
