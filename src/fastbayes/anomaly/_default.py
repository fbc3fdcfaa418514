"""The default density: the mean log-density of regularised mixtures of several sizes.

Small mixtures catch rows that break the overall correlations, and large ones catch rows that
lie between clusters. A row must satisfy them all.
"""

from dataclasses import replace
from math import log

import numpy as np

from .._em import expectation_maximisation
from .._families.model import Model
from .._families.moments import Moments
from .._families.multivariate import Gaussians
from .._parallel import Block
from .._tables.distribution import TableDistribution
from .._tables.kinds import Smoothing
from .._tables.schema import Schema
from .._types import Array
from ..mixture._gaussian_starts import Starts
from ..mixture._gaussian_training import Training
from ..mixture._table_fit import TableStarts, resolution
from ._cells import is_categorical, to_parts
from ._density import Ensemble, with_unseen_as_evidence

# Sizes, each with the share of a column's variance that is added to its components' variances.
GAUSSIAN_MEMBERS = ((2, 0.005), (4, 0.05), (8, 0.05), (16, 0.05), (32, 0.05), (64, 0.05))
TABLE_SIZES = (1, 2, 4, 8, 16)
ROWS_PER_GAUSSIAN, ROWS_PER_TABLE_COMPONENT = 2, 10
POOLED_ROWS = 2  # each covariance is shrunk toward the pooled one, which weighs so many rows
WIDEST_FULL_COVARIANCE, MOST_COVARIANCE_CELLS = 400, 2**21
STEPS_WITH_GAPS = 3  # without gaps, EM does not improve on the k-means clusters
ALPHA = 0.02


def default_ensemble(
    cells: Array, schema: Schema, rate: float, random: np.random.RandomState, n_threads: int | None
) -> Ensemble:
    words = is_categorical(schema)
    moments = Moments.of(Block(cells, n_threads=n_threads), 1, skip_gaps=True)
    varies = moments.variance[0] > 0
    constants = np.where(words | varies | (moments.weight[0] == 0), np.nan, moments.mean[0])
    columns = np.flatnonzero(varies & ~words)
    gaussians = _gaussians(cells[:, columns], rate, random, n_threads) if len(columns) else []
    tables = _tables(cells, schema, rate, random, n_threads) if words.any() else []
    log_change = log(ALPHA / len(cells))
    return Ensemble(schema, tuple(gaussians), columns, tuple(tables), constants, log_change)


def _kept(prior: Array, rate: float) -> Array:
    """A component that is much rarer than the false alarms describes nothing normal."""
    return prior >= min(rate / 4, prior.max() / 8)


def _gaussians(
    numbers: Array, rate: float, random: np.random.RandomState, n_threads: int | None
) -> list[Model[Gaussians]]:
    n, d = numbers.shape
    data = Training.of(Block(numbers, n_threads=n_threads), standardize=True)
    kind = "full" if d <= WIDEST_FULL_COVARIANCE else "diag"
    largest = min(n // ROWS_PER_GAUSSIAN, MOST_COVARIANCE_CELLS // d ** (1 + (kind == "full")))
    members = [member for member in GAUSSIAN_MEMBERS if member[0] <= largest] or [(1, 0.05)]
    starts = Starts(data, members[-1][0], True, random)
    rounding = resolution(numbers[:: 1 + n // 2000]) ** 2 / 12  # a uniform error's variance
    models, n_iter = [], STEPS_WITH_GAPS * data.has_gaps
    for size, floor in members:
        start = starts.from_clusters(starts.clusters(size, max_iter=20), kind, floor)
        model = expectation_maximisation(data.source, start, n_iter, 0).model
        kept, own = _kept(model.prior, rate), model.family.covariances
        pooled = np.einsum("c,c...->...", model.prior, own)
        shrunk = pooled + ((own - pooled).T * (model.prior / (model.prior + POOLED_ROWS / n))).T
        family = Gaussians(kind).floored(model.family.means[kept], shrunk[kept], rounding)
        models.append(Model(family, model.prior[kept]))
    return models


def _tables(
    cells: Array, schema: Schema, rate: float, random: np.random.RandomState, n_threads: int | None
) -> list[Model[TableDistribution]]:
    source = Block(to_parts(cells, schema), n_threads=n_threads)
    starts = TableStarts(source, schema, Smoothing(ALPHA, None, 0.01), random)
    models = []
    for size in TABLE_SIZES:
        if size == 1 or size * ROWS_PER_TABLE_COMPONENT <= len(cells):
            model = expectation_maximisation(source, starts.draw(size), 50, 1e-3).model
            prior = model.prior * _kept(model.prior, rate)
            models.append(with_unseen_as_evidence(replace(model, prior=prior)))
    return models
