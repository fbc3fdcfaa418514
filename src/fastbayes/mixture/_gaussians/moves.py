"""Make new starts from a fitted Gaussian mixture.

Its components can be split, merged or dropped, and given another type of covariance. Splits and
merges keep the mean and the covariance of the mixture as a whole.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._em.steps import expect, maximise
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._parallel import Block
from ..._types import Array
from .training import Training

# The mean of half a standard Gaussian, √(2 / π).
_HALF_MEAN = 0.8
# In `resized`, each weight is multiplied by a random factor between this and 1. A heuristic that
# lets repeated tries pick different components.
_MIN_WEIGHT_FACTOR = 0.3
# Two components whose posteriors have a smaller cosine do not overlap. A heuristic.
_MIN_OVERLAP = 1e-3


class Components(NamedTuple):
    """A mixture's parameters, with a whole matrix for each component whatever the type."""

    weights: Array  # (k,)
    means: Array  # (k, columns)
    covariances: Array  # (k, columns, columns)

    @staticmethod
    def of(model: Model[Gaussians]) -> "Components":
        family = model.family
        k, n_columns = family.means.shape
        covariances = family.kind.as_matrices(family.covariances, k, n_columns)
        return Components(model.prior, family.means, covariances)

    def without(self, component: int) -> "Components":
        """Drop one component."""
        weights, means, covariances = (np.delete(part, component, axis=0) for part in self)
        return Components(weights, means, covariances)

    def split(self, component: int, direction: Array) -> "Components":
        """Cut a component in two by the sign of direction · (x - mean). One half comes last."""
        weights, means, covariances = (np.concatenate([part, part[[component]]]) for part in self)
        shift = np.einsum("ij,j", covariances[component], direction)
        shift *= _HALF_MEAN / np.sqrt(np.einsum("i,i", shift, direction))
        halves = [component, -1]
        weights[halves] /= 2
        means[halves] += shift, -shift
        covariances[halves] -= np.outer(shift, shift)
        return Components(weights, means, covariances)

    def merged(self, first: int, second: int) -> "Components":
        """Merge two components into one, in the place of the first."""
        weights, means, covariances = map(np.array, self)
        share = weights[second] / (weights[first] + weights[second])
        shift = means[second] - means[first]
        within = (1 - share) * covariances[first] + share * covariances[second]
        between = share * (1 - share) * np.outer(shift, shift)
        covariances[first] = within + between
        means[first] += share * shift
        weights[first] += weights[second]
        return Components(weights, means, covariances).without(second)

    def resized(self, k: int, random: np.random.RandomState) -> "Components":
        """Go one step toward k components: drop a small one, or split a large one at random."""
        present_k = len(self.weights)
        if k == present_k:
            return self
        sizes = self.weights * random.uniform(_MIN_WEIGHT_FACTOR, 1, present_k)
        if k < present_k:
            return self.without(int(sizes.argmin()))
        largest = int(sizes.argmax())
        direction = random.standard_normal(self.means.shape[1])
        return self.split(largest, direction / np.sqrt(self.covariances[largest].diagonal()))

    def as_start(
        self, data: Training, covariance_type: str, original: Model[Gaussians]
    ) -> Model[Gaussians]:
        """Return a start of some type, with any noise of the model that these came from."""
        blank = data.blank(covariance_type).family
        kind = blank.kind
        weights = self.weights * (original.prior.sum() / self.weights.sum())
        squares = weights[:, None, None] * self.covariances
        if not kind.has_products:
            squares = squares.diagonal(0, 1, 2)
        if kind.is_shared:
            squares = squares.sum(axis=0, keepdims=True)
        covariances = kind.estimate(weights, squares, blank.units)
        # The floor is in already. A token one is passed because a floor of 0 may not be raised.
        family = blank.floored(self.means, covariances, blank.floor * 1e-9, weights)
        noise_share = original.shares[len(original.prior) :]  # empty if there is no noise
        return original.with_shares(family, np.append(weights, noise_share))


def overlapping_pairs(
    model: Model[Gaussians], rows: Block, is_eligible: Array | bool = True
) -> list[tuple[int, int]]:
    """List the pairs of components that share rows, by falling cosine of their posteriors."""
    posteriors = model.evaluate(rows.X, "probability", rows.n_threads)[:, : len(model.prior)]
    posteriors = posteriors.astype(np.float64) * is_eligible
    products = np.einsum("ic,id->cd", posteriors, posteriors)
    lengths = np.sqrt(products.diagonal()) + 1e-150
    cosines = np.triu(products / lengths / lengths[:, None], 1)
    order = np.argsort(-cosines, None, "stable")[: np.count_nonzero(cosines > _MIN_OVERLAP)]
    firsts, seconds = np.unravel_index(order, cosines.shape)
    return list(zip(firsts.tolist(), seconds.tolist(), strict=True))


def split_and_merge_moves(
    data: Training, rows: Block, model: Model[Gaussians]
) -> Iterator[Components]:
    """Yield the mixture with its most overlapping pair merged, and each other component split.

    This is the move of Ueda, Nakano, Ghahramani and Hinton (2000). A poor optimum has two
    components in one group, and one across two groups. That one is wide, so the splits come in the
    order of width, weighted by size.
    """
    pairs = overlapping_pairs(model, rows)
    if not pairs:
        return
    first, second = pairs[0]
    # One step with free covariances shows each component's shape, which its type may hide.
    free = Components.of(model).as_start(data, "full", model)
    components = Components.of(maximise(expect(rows, free))).merged(first, second)
    # Widths are measured against the pooled covariance, so that they are free of units.
    pooled = np.einsum("c,cij->ij", components.weights, components.covariances)
    (whitener,), _ = free.family.kind.roots(pooled[None])
    widths, axes = np.linalg.eigh(whitener.T @ components.covariances @ whitener)
    priorities = components.weights * np.log1p(widths[:, -1])
    priorities[first] = -np.inf  # the merged component sorts last, and is not split
    for component in np.argsort(-priorities, kind="stable")[:-1].tolist():
        longest_axis = axes[component, :, -1]
        # The sign of an eigenvector is arbitrary, and would decide how the halves are numbered.
        sign = np.sign(longest_axis.sum() or 1)
        yield components.split(component, (whitener @ longest_axis) * sign)
