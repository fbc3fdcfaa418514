"""The default density: the mean log-density of regularised mixtures of several sizes.

Small mixtures catch rows that break the overall correlations, and large ones catch rows that
lie between clusters. A row must satisfy them all.
"""

from dataclasses import replace
from math import log

import numpy as np

from .._data.schema import Schema
from .._families.column_groups import Smoothing
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians
from .._families.table import TableComponents
from .._kernels.encoding import encode_items
from .._parallel import Source
from .._types import Array
from ..mixture._em import expectation_maximisation
from ..mixture._gaussian_starts import Starts
from ..mixture._gaussian_steps import Data, GaussianSteps
from ..mixture._table_steps import TableSteps
from ._cells import is_categorical, to_parts
from ._density import Ensemble, with_unseen_as_evidence

# Sizes, each with the share of a column's variance that is added to its components' variances.
GAUSSIAN_MEMBERS = ((1, 0.01), (2, 0.01), (4, 0.01), (8, 0.03), (16, 0.1), (32, 0.1))
TABLE_SIZES = (1, 2, 4, 8, 16)
ROWS_PER_COMPONENT = 10
WIDEST_FULL_COVARIANCE = 400
MAX_ITER, TOL = 10, 1e-2  # the members differ more by their sizes than by their last iterations
ALPHA = 0.02


def default_ensemble(
    cells: Array, schema: Schema, rate: float, random: np.random.RandomState, n_threads: int | None
) -> Ensemble:
    words = is_categorical(schema)
    cells = _without_repeated_faults(cells, words, rate)
    moments = Moments.of(Source(cells, n_threads=n_threads), 1, skip_gaps=True)
    varies = moments.variance[0] > 0
    constants = np.where(words | varies | (moments.weight[0] == 0), np.nan, moments.mean[0])
    columns = np.flatnonzero(varies & ~words)
    gaussians = _gaussians(cells[:, columns], rate, random, n_threads) if len(columns) else []
    tables = _tables(cells, schema, rate, random, n_threads) if words.any() else []
    log_change = log(ALPHA / len(cells)) - len(columns) / 2
    return Ensemble(schema, tuple(gaussians), columns, tuple(tables), constants, log_change)


def _without_repeated_faults(cells: Array, words: Array, rate: float) -> Array:
    """Drop the copies of a row that are rarer than the rate, if it lies beyond nearly all others.

    A stuck sensor or a default value would otherwise widen its columns, and win a component.
    """
    numbers = cells[:, ~words]
    if not numbers.size:
        return cells
    codes, _ = encode_items(np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}").ravel())
    copies = np.bincount(codes)[codes]
    ordered, n_present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    skipped = (n_present * min(rate, 0.25)).astype(np.intp)
    low, high = (ordered[at, np.arange(len(at))] for at in (skipped, n_present - 1 - skipped))
    beyond = ((numbers < low) | (numbers > high)).any(axis=1)
    return cells[~(beyond & (copies > 1) & (copies < rate * len(cells)))]


def _sizes_for(n_rows: int, size: int) -> bool:
    return size == 1 or size * ROWS_PER_COMPONENT <= n_rows


def _kept(prior: Array, n_rows: int, rate: float) -> Array:
    """A component that is much rarer than the false alarms describes nothing normal."""
    return prior >= min(max(rate / 2, 2 / n_rows), prior.max() / 4)


def _gaussians(
    numbers: Array, rate: float, random: np.random.RandomState, n_threads: int | None
) -> list[Model[Gaussians]]:
    n, d = numbers.shape
    data = Data.of(Source(numbers, n_threads=n_threads), standardize=True)
    members = [member for member in GAUSSIAN_MEMBERS if _sizes_for(n, member[0])]
    starts = Starts(data, members[-1][0], True, random)
    models = []
    for size, floor in members:
        steps = GaussianSteps(data, "full" if d <= WIDEST_FULL_COVARIANCE else "diag", floor)
        start = starts.draw("kmeans", size, steps)
        model = expectation_maximisation(steps.step, start, MAX_ITER, TOL * d).parameters
        kept, family = _kept(model.prior, n, rate), model.family
        parts = (values[kept] for values in (family.means, family.covariances, family.roots))
        models.append(Model(Gaussians(family.covariance_type, *parts), model.prior[kept]))
    return models


def _tables(
    cells: Array, schema: Schema, rate: float, random: np.random.RandomState, n_threads: int | None
) -> list[Model[TableComponents]]:
    source = Source(to_parts(cells, schema), n_threads=n_threads)
    steps = TableSteps(source, schema, Smoothing(ALPHA, None, 0.01), random)
    models = []
    for size in TABLE_SIZES:
        if _sizes_for(len(cells), size):
            model = expectation_maximisation(steps.step, steps.start(size), 50, 1e-3).parameters
            prior = model.prior * _kept(model.prior, len(cells), rate)
            models.append(with_unseen_as_evidence(replace(model, prior=prior)))
    return models
