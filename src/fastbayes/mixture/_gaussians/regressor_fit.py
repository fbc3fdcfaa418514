"""Fit the joint mixture of a regression, whose targets are its last columns.

Components that collapse onto the values of flags (columns with two values) win by the joint
density, and predict nothing. So a fit that shows signs of that is compared with fits in which all
components are alike in those columns, by the density of the targets given the inputs.
"""

from math import log

import numpy as np

from ..._data.arrays import Columns
from ..._estimator.arguments import generator_for
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._parallel import Block, Source
from ..._types import Array
from .._selection import Choice
from .._settings import GaussianSettings
from .fit import best_run, finish_fit, training_for
from .state import GaussianMixtureState
from .training import Training

# The rows in which repeated values are counted. A heuristic that limits the time.
_SAMPLED_ROWS = 2000
# A column with one value in over this share of the rows could draw a component to it. A heuristic.
_REPEATED_SHARE = 0.1
# What a component with a tenth of the rows gains from rounded values at the floor, in nats a row:
# about 0.1 · log 1.39 (see `RoundingGrid`).
_ROUNDING_GAIN_AT_FLOOR = 0.03


def fit_joint(settings: GaussianSettings, source: Source, n_inputs: int) -> GaussianMixtureState:
    """Fit a mixture to rows whose first `n_inputs` columns are X, and whose others are y."""
    data = training_for(settings, source)
    if data.grid is not None:  # a floor under a rare flag's variance would shrink its slope
        data = data._replace(grid=data.grid.without_flags())
    choice = best_run(settings, data)

    model = choice.run.model
    n_rows = max(data.weight, source.n_weighted_rows)
    is_collapsed = len(model.prior) > 1 and model.family.collapsed(model.prior, n_rows).any()
    fits_rounding = model.family.rounding_gain(model.prior) > _ROUNDING_GAIN_AT_FLOOR
    has_slopes = settings.covariance_type in ("full", "tied", "auto")
    if has_slopes and (choice.collapse_decided or is_collapsed or fits_rounding):
        sample = source.sample(_SAMPLED_ROWS, generator_for(0))
        choices = [choice]
        for columns in _columns_to_share(np.asarray(sample.X)[:, :n_inputs]):
            choices.append(best_run(settings, data._replace(common_columns=columns)))
        choice = min(choices, key=lambda each: _conditional_bic(each, data, n_inputs))
    return finish_fit(choice, data, Columns(source.n_columns))


def _columns_to_share(X: Array) -> list[Array]:
    """Return up to two sets of columns: the flags, and those plus any with a frequent value."""
    flags, repetitive = [], []
    for index, column in enumerate(X.T):
        counts = np.unique_counts(column[~np.isnan(column)]).counts
        if len(counts) == 2:
            flags.append(index)
        elif len(counts) > 2 and counts.max() > _REPEATED_SHARE * len(X):
            repetitive.append(index)
    sets = []
    if flags:
        sets.append(np.array(flags))
    if repetitive:
        sets.append(np.array(sorted(flags + repetitive)))
    return sets


def _conditional_bic(choice: Choice[Gaussians], data: Training, n_inputs: int) -> float:
    """Return BIC with the likelihood of y given X in the place of the joint one."""
    model, source = choice.run.model, data.source
    total = source.map_reduce(_sum_log_conditionals, model, n_inputs, cost=8 * model.cost(source))
    return model.n_parameters * log(data.weight) - 2 * total * data.weight_unit


def _sum_log_conditionals(block: Block, model: Model[Gaussians], n_inputs: int) -> float:
    """Sum log p(y | x) = log p(x, y) - log p(x) over a block. The second has y as missing."""
    rows = block.pick(np.arange(block.n_weighted_rows))
    joint = np.asarray(rows.X)
    inputs = np.where(np.arange(rows.n_columns) < n_inputs, joint, np.nan)
    log_joint = model.evaluate(joint, "log_density", 1)
    log_inputs = model.evaluate(inputs, "log_density", 1)
    weights = 1 if rows.weights is None else rows.weights
    return float(((log_joint - log_inputs) * weights).sum())
