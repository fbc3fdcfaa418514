"""Fit the joint mixture of a regression, whose targets are its last columns."""

from math import log
from typing import Any

import numpy as np

from ..._data.arrays import Columns
from ..._estimator.arguments import generator_for
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._parallel import Block, Source
from ..._types import Array
from .._selection import Choice
from .fit import best_run, fitted_state, training_for
from .state import GaussianMixtureState
from .training import Training

_SAMPLED_ROWS, _TIED_SHARE = 2000, 0.1
_UNEARNED_AT_THE_FLOOR = 0.03  # what a component of a tenth of the rows gets there


def fit_joint(settings: Any, source: Source, n_inputs: int) -> GaussianMixtureState:
    """Components that collapse onto the values of flags win by the joint density, and predict
    nothing. So they are compared with ones that share those columns, by the density of y alone."""
    data = training_for(settings, source)
    if data.grid is not None:  # a floor under a rare flag's variance would shrink its slope
        data = data._replace(grid=data.grid.without_flags())
    choice = best_run(settings, data)
    model, n_rows = choice.run.model, max(data.weight, source.n_weighted_rows)
    is_collapsed = len(model.prior) > 1 and model.family.collapsed(model.prior, n_rows).any()
    has_slopes = settings.covariance_type in ("full", "tied", "auto")
    rests_on_grid = model.family.unearned(model.prior) > _UNEARNED_AT_THE_FLOOR
    if has_slopes and (choice.met_collapse or is_collapsed or rests_on_grid):
        sample = source.sample(_SAMPLED_ROWS, generator_for(0))
        tied = _tied_columns(np.asarray(sample.X)[:, :n_inputs])
        choices = [choice, *(best_run(settings, data._replace(common=it)) for it in tied)]
        choice = min(choices, key=lambda it: _conditional_bic(it, data, n_inputs))
    return fitted_state(choice, data, Columns(source.n_columns))


def _tied_columns(X: Array) -> list[Array]:
    """The flags; and with them any others that have one value in many rows."""
    counts = [np.unique_counts(column[~np.isnan(column)]).counts for column in X.T]
    flags = [at for at, it in enumerate(counts) if len(it) == 2]
    tied = [at for at, it in enumerate(counts) if len(it) > 1 and it.max() > _TIED_SHARE * len(X)]
    sets = dict.fromkeys([tuple(flags), tuple(sorted({*flags, *tied}))])
    return [np.array(columns) for columns in sets if columns]


def _conditional_bic(choice: Choice, data: Training, n_inputs: int) -> float:
    model, source = choice.run.model, data.source
    total = source.map_reduce(_log_conditionals, model, n_inputs, cost=8 * model.cost(source))
    return model.n_parameters * log(data.weight) - 2 * total * data.weight_unit


def _log_conditionals(block: Block, model: Model[Gaussians], n_inputs: int) -> float:
    rows = block.pick(np.arange(block.n_weighted_rows))
    joint = np.asarray(rows.X)
    inputs = np.where(np.arange(rows.n_columns) < n_inputs, joint, np.nan)
    whole, given = (model.evaluate(X, "log_density", 1) for X in (joint, inputs))
    return float(((whole - given) * (1 if rows.weights is None else rows.weights)).sum())
