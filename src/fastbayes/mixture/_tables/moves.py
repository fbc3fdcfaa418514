"""Split a component of a mixture over a table, or merge two.

Sufficient statistics add up, so a move is a matrix of shares, of shape (new components, old
components): each new component gets that share of each old one's statistics.
"""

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
from .._base import row_weights
from .starts import TINY, TableStarts

TableModel = Model[TableDistribution]

# At most this many components are considered for a merge with every other. A heuristic that keeps
# the number of pairs linear in the number of components.
_MAX_MERGE_COMPONENTS = 6
# The chance of merging the cheapest pair, or failing that the next, and so on. A heuristic that
# lets repeated moves differ.
_CHANCE_OF_BEST_MERGE = 0.6
# The steps of power iteration toward a component's longest axis. A rough axis is enough for a cut.
_POWER_ITERATIONS = 2


def split_component(model: TableModel, component: int, starts: TableStarts) -> TableModel:
    """Split a component into two random halves, of which the second becomes the last component."""
    k = len(model.prior)
    sample = starts.sample
    is_member = model.evaluate(sample.X, "label", 1) == component
    rows = sample.subset(is_member) if is_member.sum() > 1 else sample
    halves = starts.draw(2, rows)
    # Random responsibilities see few rows, so they need the component's own levels beside them.
    inherited_share = 0.5
    if halves.family.is_gaussian:
        halves = _cut_across_long_axis(halves, rows, starts)
        inherited_share = 0

    from_model = np.eye(k + 1, k)
    from_model[[component, k], component] = inherited_share / 2
    from_halves = np.zeros((k + 1, 2))
    from_halves[[component, k], [0, 1]] = model.prior[component] * (1 - inherited_share)
    statistics = model.statistics.mixed(from_model) + halves.statistics.mixed(from_halves)
    prior = from_model @ model.prior + from_halves @ halves.prior
    return with_statistics(model, statistics, prior)


def _cut_across_long_axis(halves: TableModel, rows: Block, starts: TableStarts) -> TableModel:
    """Refit two Gaussian halves to the rows on either side of the median along a long axis.

    Random halves overlap, and EM would part them too slowly.
    """
    X = np.hstack([matrix for _, matrix in halves.family.with_matrices(rows.X)], dtype=np.float64)
    overall = Moments.of(Block(X), 1, skip_missing=True)
    X = np.nan_to_num(ratio(X - overall.mean, np.sqrt(overall.variance)))
    positions = starts.random.standard_normal(len(X))
    for _ in range(_POWER_ITERATIONS):
        axis = np.einsum("ij,i", X, positions)
        positions = np.einsum("ij,j", X, axis)
    ranks = positions.argsort().argsort()
    sides = (ranks * 2 // len(X)).astype(np.int32)
    weights = row_weights(rows)
    labelled = replace(rows, weights=weights * (starts.total_weight / weights.sum()), labels=sides)
    return maximise(expect(labelled, halves, labels_alone=True))


def merge_pair(model: TableModel, just_split: int, starts: TableStarts) -> TableModel:
    """Merge one of the pairs of components whose union costs the sample the least likelihood.

    The halves of the last split, which are `just_split` and the last component, are not rejoined.
    """
    k = len(model.prior)
    random, rows = starts.random, starts.sample
    halves = just_split, k - 1
    considered = {*halves, *random.permutation(k)[: _MAX_MERGE_COMPONENTS - 2].tolist()}
    pairs = [pair for pair in combinations(range(k), 2) if considered & {*pair} and pair != halves]
    identity = np.eye(k)
    unions = identity[pairs].sum(axis=1)  # (pairs, components), with a 1 for each of the two

    # After a merge, a row's density is that under the other components plus that under the union.
    log_separate = model.evaluate(rows.X, "joint", 1)
    log_unions = _mix(model, unions).evaluate(rows.X, "joint", 1)
    peak = np.maximum(log_separate.max(axis=1), log_unions.max(axis=1))[:, None]
    under_others = np.einsum("nc,uc->nu", np.exp(log_separate - peak), 1 - unions)
    densities = under_others + np.exp(log_unions - peak)
    log_likelihoods = np.average(np.log(densities + TINY), 0, rows.weights)

    best_first = np.argsort(-log_likelihoods, kind="stable")
    place = min(random.geometric(_CHANCE_OF_BEST_MERGE), len(pairs)) - 1
    union = unions[best_first[place]]
    return _mix(model, np.vstack([identity[union == 0], union]))


def reorder_components(model: TableModel, order: Array) -> TableModel:
    """Return the mixture with its components in the given order."""
    return _mix(model, np.eye(len(order))[order])


def _mix(model: TableModel, shares: Array) -> TableModel:
    """Return the mixture whose components are made of these shares of the present ones."""
    return with_statistics(model, model.statistics.mixed(shares), shares @ model.prior)


def with_statistics(model: TableModel, statistics: TableStatistics, prior: Array) -> TableModel:
    """Return a mixture that has the model's settings, but other statistics and another prior."""
    return model.with_shares(replace(model.family, statistics=statistics), prior)
