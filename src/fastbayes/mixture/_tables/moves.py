"""Split a component of a mixture over a table, or merge two."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ..._em.steps import expect, maximise
from ..._families.model import Model
from ..._families.moments import Moments, ratio
from ..._parallel import Block
from ..._tables.distribution import TableDistribution
from ..._tables.statistics import TableStatistics
from ..._types import Array
from .starts import TableStarts

Segments = Model[TableDistribution]

_MOST_MERGERS = 6  # components whose merging with every other is weighed


def split(model: Segments, component: int, starts: TableStarts) -> Segments:
    """Into two random halves. The second comes last."""
    k, sample = len(model.prior), starts.sample
    members = model.evaluate(sample.X, "label", 1) == component
    rows = sample.subset(members) if members.sum() > 1 else sample
    # Random responsibilities see few rows, so they need the component's own levels beside them.
    halves, own = starts.draw(2, rows), 0.5
    if halves.family.is_gaussian:
        halves, own = _parted(halves, rows, starts), 0
    kept, drawn = np.eye(k + 1, k), np.zeros((k + 1, 2))
    kept[[component, k], component] = own / 2
    drawn[[component, k], [0, 1]] = model.prior[component] * (1 - own)
    statistics = model.statistics.mixed(kept) + halves.statistics.mixed(drawn)
    return with_statistics(model, statistics, kept @ model.prior + drawn @ halves.prior)


def _parted(halves: Segments, rows: Block, starts: TableStarts) -> Segments:
    """Gaussian halves that overlap would part too slowly. So they are cut across a long axis."""
    X = np.hstack([x for _, x in halves.family.with_matrices(rows.X)], dtype=np.float64)
    overall = Moments.of(Block(X), 1, skip_missing=True)
    X = np.nan_to_num(ratio(X - overall.mean, np.sqrt(overall.variance)))
    along = starts.random.standard_normal(len(X))
    for _ in range(2):
        along = np.einsum("ij,j", X, np.einsum("ij,i", X, along))
    weights = np.ones(len(X)) if rows.weights is None else rows.weights
    rows = replace(rows, weights=weights * (starts.total_weight / weights.sum()))
    cut = replace(rows, labels=(along.argsort().argsort() * 2 // len(X)).astype(np.int32))
    return maximise(expect(cut, halves, labels_alone=True))


def merged(model: Segments, halved: int, starts: TableStarts) -> Segments:
    """One of the pairs whose union costs the sample least, but not the pair that was just split."""
    k, each, random = len(model.prior), np.eye(len(model.prior)), starts.random
    mergers = {halved, k - 1, *random.permutation(k)[: _MOST_MERGERS - 2].tolist()}
    pairs = [it for it in combinations(range(k), 2) if mergers & {*it} and it != (halved, k - 1)]
    unions, rows = each[pairs].sum(axis=1), starts.sample
    apart, joined = (it.evaluate(rows.X, "joint", 1) for it in (model, _mixed(model, unions)))
    peak = np.maximum(apart.max(axis=1), joined.max(axis=1))[:, None]
    densities = np.einsum("nc,uc->nu", np.exp(apart - peak), 1 - unions) + np.exp(joined - peak)
    fits = np.average(np.log(densities + 1e-300), 0, rows.weights)
    union = unions[np.argsort(-fits, kind="stable")[min(random.geometric(0.6), len(pairs)) - 1]]
    return _mixed(model, np.vstack([each[union == 0], union]))


def reordered(model: Segments, order: Array) -> Segments:
    return _mixed(model, np.eye(len(order))[order])


def _mixed(model: Segments, shares: Array) -> Segments:
    return with_statistics(model, model.statistics.mixed(shares), shares @ model.prior)


def with_statistics(model: Segments, statistics: TableStatistics, prior: Array) -> Segments:
    return model.with_shares(replace(model.family, statistics=statistics), prior)
