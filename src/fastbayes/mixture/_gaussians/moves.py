"""New starts from a fitted Gaussian mixture: with components split, merged or dropped, or with
another type of covariance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._em.steps import expect, maximise
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._parallel import Block
from ..._types import Array
from .training import Training

_HALF_MEAN = 0.8  # the mean of half a standard Gaussian, √(2 / π)


class Components(NamedTuple):
    """With a whole matrix for each, whatever the type of covariance."""

    shares: Array
    means: Array
    matrices: Array

    @staticmethod
    def of(model: Model[Gaussians]) -> "Components":
        family = model.family
        matrices = family.kind.as_matrices(family.covariances, *family.means.shape)
        return Components(model.prior, family.means, matrices)

    def without(self, at: int) -> "Components":
        return Components(*(np.delete(part, at, axis=0) for part in self))

    def split(self, at: int, direction: Array) -> "Components":
        """With one cut in two by the sign of direction · (x - mean). The second half comes last."""
        shares, means, matrices = (np.concatenate([part, part[[at]]]) for part in self)
        shift = np.einsum("ij,j", matrices[at], direction)
        shift *= _HALF_MEAN / np.sqrt(np.einsum("i,i", shift, direction))
        shares[[at, -1]] /= 2
        means[[at, -1]] += shift, -shift
        matrices[[at, -1]] -= np.outer(shift, shift)
        return Components(shares, means, matrices)

    def merged(self, first: int, second: int) -> "Components":
        """With two as one, in the place of the first."""
        shares, means, matrices = map(np.array, self)
        part = shares[second] / (shares[first] + shares[second])
        shift = means[second] - means[first]
        between = part * (1 - part) * np.outer(shift, shift)
        matrices[first] = (1 - part) * matrices[first] + part * matrices[second] + between
        means[first] += part * shift
        shares[first] += shares[second]
        return Components(shares, means, matrices).without(second)

    def resized(self, k: int, random: np.random.RandomState) -> "Components":
        """Less one, the smaller the likelier; or with a large one split in a random direction."""
        if k == len(self.shares):
            return self
        sizes = self.shares * random.uniform(0.3, 1, len(self.shares))
        if k < len(self.shares):
            return self.without(int(sizes.argmin()))
        at = int(sizes.argmax())
        direction = random.standard_normal(self.means.shape[1])
        return self.split(at, direction / np.sqrt(self.matrices[at].diagonal()))

    def as_start(
        self, data: Training, covariance_type: str, donor: Model[Gaussians]
    ) -> Model[Gaussians]:
        """Any noise is that of the model that the components came from."""
        blank, shares = (
            data.blank(covariance_type).family,
            self.shares * (donor.prior.sum() / self.shares.sum()),
        )
        kind, squares = blank.kind, shares[:, None, None] * self.matrices
        squares = squares if kind.has_products else squares.diagonal(0, 1, 2)
        squares = squares.sum(axis=0, keepdims=True) if kind.is_shared else squares
        covariances = kind.estimate(shares, squares, blank.units)
        # The floor is in already, but one that is not 0 may be raised.
        family = blank.floored(self.means, covariances, blank.floor * 1e-9, shares)
        return donor.with_shares(family, np.append(shares, donor.shares[len(donor.prior) :]))


def overlapping_pairs(
    model: Model[Gaussians], rows: Block, is_live: Array | bool = True
) -> list[tuple[int, int]]:
    """The pairs of components that share rows, by falling cosine of their posteriors."""
    posteriors = model.evaluate(rows.X, "probability", rows.n_threads)[:, : len(model.prior)]
    posteriors = posteriors.astype(np.float64) * is_live
    products = np.einsum("ic,id->cd", posteriors, posteriors)
    lengths = np.sqrt(products.diagonal()) + 1e-150
    cosines = np.triu(products / lengths / lengths[:, None], 1)
    order = np.argsort(-cosines, None, "stable")[: np.count_nonzero(cosines > 1e-3)]
    firsts, seconds = np.unravel_index(order, cosines.shape)
    return list(zip(firsts.tolist(), seconds.tolist(), strict=True))


def split_and_merged(data: Training, rows: Block, model: Model[Gaussians]) -> Iterator[Components]:
    """With the two components that overlap most merged, and another one split (Ueda and others,
    2000). A poor optimum has two components in one group, and one across two groups. That one is
    wide, so the splits come in the order of width."""
    pairs = overlapping_pairs(model, rows)
    if not pairs:
        return
    # One step with free covariances shows each component's shape, which its type may hide.
    free = Components.of(model).as_start(data, "full", model)
    components = Components.of(maximise(expect(rows, free))).merged(*pairs[0])
    pooled = np.einsum("c,cij->ij", components.shares, components.matrices)
    (whitener,), _ = free.family.kind.roots(pooled[None])
    widths, axes = np.linalg.eigh(whitener.T @ components.matrices @ whitener)
    gains = components.shares * np.log1p(widths[:, -1])
    gains[pairs[0][0]] = -np.inf
    for at in np.argsort(-gains, kind="stable")[:-1].tolist():
        direction = whitener @ axes[at, :, -1]
        # The sign of an eigenvector is arbitrary, and would decide how the halves are numbered.
        yield components.split(at, direction * np.sign(axes[at, :, -1].sum() or 1))
