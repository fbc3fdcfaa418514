"""Multivariate Gaussians: the components of a Gaussian mixture."""

from typing import Any, Self

import numpy as np

from ..._kernels import Density, Kernels, Scorer, float64
from ..._parallel import Block, row_cost
from ..._record import FINITE, derived, saved
from ..._types import Array, Rows, Shaped
from ...exceptions import CollapseError, GapError
from ..covariances import COVARIANCE_MODELS, CovarianceModel
from ..distribution import PENDING, Accumulators, Collected, Distribution, Totals, within_float32
from ..moments import centred, ratio
from .common_columns import with_common_columns
from .grid import Grid

COLLAPSED = (
    "A component has an ill-defined empirical covariance, because its rows are too few, repeated "
    "or collinear. Raise reg_covar, or use fewer components."
)
_RAISED_FLOORS = [10.0**power for power in range(-12, 2)]  # shares of each variance, tried in turn


def incomplete_rows(X: Rows) -> Array:
    return np.einsum("ij->i", np.isnan(np.asarray(X)))


class Gaussians(Distribution):
    """Its statistics are the means and the centred squares."""

    covariance_type: str = saved("covariance_type")
    means: Array = saved("means", "kd", within=FINITE, default=PENDING)
    covariances: Array = saved("covariances", within=FINITE, default=PENDING)
    roots: Array = saved("precisions_cholesky", within=FINITE, default=PENDING)
    raised_floor: bool = saved("raised_floor", default=False)
    floor: Array | float = 0  # added to the variances
    units: Array | None = None  # if the fit is in standard ones
    has_missing: bool = False  # whether the rows of the fit do
    common: Array | None = None  # columns in which all components are alike
    grid: Grid | None = None  # if some columns lie on one, which sets their least variances

    def is_sound(self) -> Any:
        roots = self.roots.diagonal(0, -2, -1) if self.kind.has_products else self.roots
        shape = self.kind.shape(*self.means.shape)
        return self.covariances.shape == self.roots.shape == shape and roots.min() > 0

    @property
    def kind(self) -> CovarianceModel:
        return COVARIANCE_MODELS[self.covariance_type]

    @property
    def squares(self) -> Array:
        return self.kind.as_squares(self.covariances, *self.means.shape)

    @derived
    def precisions(self) -> Array:
        return self.kind.precisions(self.roots)

    @derived
    def marginal(self) -> Any:
        return self.kind.marginal(self.means, self.covariances, self.roots)

    @property
    def origins(self) -> Array:
        return self.means

    def pieces(self, block: Block) -> list[tuple[Block, Distribution]]:
        if not (self.has_missing and self.kind.has_products):
            return [(block, self.marginal if self.has_missing else self)]
        incomplete = incomplete_rows(block.X)
        return [(block.subset(~incomplete), self), (block.subset(incomplete), self.marginal)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        return [(kernels.Scatter(origins, self.kind.has_products, pooled=self.kind.is_shared), X)]

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        means, squares, reach = centred(weight, *totals[0], origins=origins, floor=self.floor)
        return Collected((means, squares), means, reach)

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        d = X.shape[1]
        operations, size = (2 + d / 2, d) if self.kind.has_products else (2, 2)
        size = 1 + d // k if self.kind.is_shared else size
        return 2 * row_cost(X, k, operations * (4 if self.has_missing else 1)), k * d * size

    def estimate(self, weight: Array, statistics: tuple[Array, Array]) -> Self:
        means, squares = statistics
        if self.common is not None:
            means, squares = with_common_columns(weight, means, squares, self.common)
        own = self.kind.estimate(weight, squares, self.units)
        return self.floored(means, own, self.floor, weight)

    def floored(
        self, means: Array, own: Array, floor: Array | float, weight: Array | None = None
    ) -> Self:
        """With the floor added to the variances, in place, and more if rounding swallows it.

        Given the components' weight, the covariances are then brought under their constraints.
        """
        kind = self.kind
        variances = kind.variances(own)
        variances += floor
        for share in _RAISED_FLOORS:
            covariances = own
            if self.grid is not None:
                covariances = kind.lifted(own, self.grid.least_variances, self.units)
            if kind.is_constrained:
                covariances = self._constrained(weight, covariances)
            roots, sound = kind.roots(covariances)
            if sound.all():
                break
            if share > 1 or not np.any(floor):
                raise CollapseError(COLLAPSED)
            variances *= np.where(sound, 1, 1 + share)
        settings = share > _RAISED_FLOORS[0], self.floor, self.units, self.has_missing, self.common
        return type(self)(kind.name, means, covariances, roots, *settings, self.grid)

    @np.errstate(all="ignore")  # NaN has no root, and so counts as a collapse
    def _constrained(self, weight: Array | None, own: Array) -> Array:
        if weight is None or not np.isfinite(own).all():
            return own
        kind, shares, last = self.kind, weight / weight.sum(), self.covariances
        if self.units is None:
            return kind.constrained(shares, own, last)
        units = kind.products(self.units[None], self.units[None])
        return kind.constrained(shares, own / units, None if last is None else last / units) * units

    def merged(self, past: Array, weight: Array, statistics: tuple[Array, Array]) -> Self:
        """With a batch's statistics, where each component stands for rows of a `past` weight.

        Its parameters are those rows' statistics, floor and all, so Chan's formula merges them.
        """
        kind, total, shift = self.kind, past + weight, statistics[0] - self.means
        step = shift * ratio(weight, total)[:, None]
        squares = statistics[1] + kind.products(past[:, None] * step, shift)
        kept = past.sum() / total.sum() if kind.is_shared else 1 - ratio(weight, total)
        before = self.covariances.copy()
        kind.variances(before)[...] -= self.floor
        covariances = kind.estimate(total, squares, self.units) + (before.T * kept).T
        return self.floored(self.means + step, covariances, self.floor, total)

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Or rest on the floor where the data does not."""
        kind, d = self.kind, self.means.shape[1]
        are_few = prior * n_rows < kind.fewest_rows(d) - 0.5  # posteriors are never quite 1
        if kind.has_products and n_rows < d + len(prior):
            return np.ones(len(prior), bool)  # even all rows together give a singular matrix
        mean = np.einsum("c,cj->j", prior, self.means)
        between = kind.products(prior[:, None] * (self.means - mean), self.means - mean).sum(axis=0)
        covariance = kind.estimate(np.ones(1), self._pooled(prior) + between, self.units)
        whole = self.floored(mean[None], covariance, self.floor * 1e-9)
        floor = np.ones(d) * self.floor
        n_flat = (kind.floor_shares(self.roots, floor) > 0.5).sum(axis=-1)
        marks = are_few | (n_flat > (kind.floor_shares(whole.roots, floor) > 0.05).sum())
        return marks | (self.raised_floor and not whole.raised_floor and not marks.any())

    def unearned(self, prior: Array) -> float:
        if self.grid is None:
            return 0.0
        by_component = self.grid.unearned(self.kind, self.means, self.covariances, self.roots)
        return float((prior * by_component).sum())

    def widened(self, marks: Array, prior: Array) -> Self:
        if self.kind.is_shared:
            return self
        covariances = self.covariances.copy()
        covariances[marks] += np.average(covariances[~marks], 0, prior[~marks])
        return self.floored(self.means, covariances, self.floor * 1e-9, prior)

    def _pooled(self, prior: Array) -> Array:
        return self.squares if self.kind.is_shared else np.tensordot(prior, self.squares, 1)[None]

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        kind, (k, d) = self.kind, self.means.shape
        sharpness = 1 / np.sqrt(np.broadcast_to(kind.variances(self.covariances), (k, d)))
        of_means = np.sqrt(prior)[:, None] * sharpness
        of_squares = kind.products(of_means, sharpness)
        if self.covariances.ndim == 1:
            of_squares = of_squares[:, 0] * np.sqrt(d)
        values = np.concatenate([self.means, self.covariances], None)
        return values, np.concatenate([of_means, of_squares * np.sqrt(0.5)], None)

    def moved(self, values: Array, prior: Array) -> Self:
        means = values[: self.means.size].reshape(self.means.shape)
        own = values[means.size :].reshape(self.covariances.shape)
        variances = self.kind.variances(own)
        if variances.min() <= 0:
            raise CollapseError(COLLAPSED)
        np.maximum(variances, self.floor, out=variances)
        return self.floored(means, own, 0, prior)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self.kind.density(kernels, self.means, self.roots)]

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        try:
            return scorer.evaluate(X, output, out)
        except GapError:
            pass
        incomplete, rows, n_impossible = incomplete_rows(X), np.asarray(X), 0
        marginal = self._marginal_scorer(scorer.prior, scorer.background)
        for marks, each in (~incomplete, scorer), (incomplete, marginal):
            answers = np.empty((np.count_nonzero(marks), *out.shape[1:]), out.dtype)
            n_impossible += each.evaluate(rows[marks], output, answers)
            out[marks] = answers
        return n_impossible

    def _marginal_scorer(self, log_prior: Array, background: Density | None = None) -> Scorer:
        densities = self.marginal.shared_densities(float64, False)
        return float64.Scorer(densities, log_prior, True, background)

    def conditionals(self, log_prior: Array, X: Array) -> tuple[Array, Array]:
        """Under the mixture, the mean and variance of each gap given the rest of its row."""
        posteriors = np.empty((len(X), len(log_prior)))
        self._marginal_scorer(log_prior).evaluate(X, "probability", posteriors)
        return self.marginal.conditionals(X, posteriors)

    @property
    def operations(self) -> float:
        return self.kind.operations(self.means.shape[1])

    @derived
    def suits_float32(self) -> bool:
        if self.has_missing or not within_float32(self.means):
            return False
        return self.roots is PENDING or (
            within_float32(self.roots) and self.kind.suits_float32(self.covariances, self.roots)
        )

    @property
    def n_parameters(self) -> int:
        (k, d), kind = self.means.shape, self.kind
        count = k * d + kind.n_parameters(k, d)
        if self.common is None:
            return count
        c = len(self.common)
        return count - (k - 1) * c - kind.n_parameters(k, c) + kind.n_parameters(1, c)

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        rows = np.empty((len(components), self.means.shape[1]))
        squares = np.broadcast_to(self.squares, (len(self.means), *self.squares.shape[1:]))
        for component, parameters in enumerate(zip(self.means, squares, strict=True)):
            marks = components == component
            rows[marks] = self.kind.draw(*parameters, int(marks.sum()), random)
        return rows
