"""Multivariate Gaussians: the components of a Gaussian mixture.

`Gaussians` holds the parameters, and leaves all that depends on the form of the covariances to a
model from `covariances/`. A row with missing values is scored by the marginal density of the values
that it has. The E-step then sums each missing value's conditional mean and variance.
"""

from typing import Any, Self

import numpy as np

from ..._kernels import Density, Kernels, Scorer, float64
from ..._parallel import Block, row_cost
from ..._record import FINITE, derived, saved
from ..._types import Array, Rows, Shaped
from ...exceptions import CollapseError, GapError
from ..capabilities import (
    Accumulators,
    Collected,
    Extrapolates,
    LearnsByEM,
    Samples,
    Selectable,
    Totals,
)
from ..covariances import COVARIANCE_MODELS, CovarianceModel, Marginal
from ..distribution import PENDING, Distribution, within_float32
from ..moments import centred, ratio
from .common_columns import with_common_columns
from .grid import RoundingGrid

COLLAPSED = (
    "A component has an ill-defined empirical covariance, because its rows are too few, repeated "
    "or collinear. Raise reg_covar, or use fewer components."
)
# If a covariance cannot be factorised, its variances are raised by each of these shares in turn.
# The last is over 1, and means giving up.
_RAISED_FLOORS = [10.0**power for power in range(-12, 2)]

MeansAndSquares = tuple[Array, Array]  # the sufficient statistics: means and centred squares


def incomplete_rows(X: Rows) -> Array:
    """Return a mask of the rows that have a missing value."""
    return np.einsum("ij->i", np.isnan(np.asarray(X)))


class Gaussians(
    Distribution, LearnsByEM[MeansAndSquares, Array], Selectable, Extrapolates, Samples
):
    """The means and covariances of k Gaussians, and the settings that estimate them.

    `covariances` and `roots` have scikit-learn's shapes for `covariances_` and
    `precisions_cholesky_`. `raised_floor` says whether the variances needed more than `floor`.
    """

    covariance_type: str = saved("covariance_type")
    means: Array = saved("means", "kd", within=FINITE, default=PENDING)
    covariances: Array = saved("covariances", within=FINITE, default=PENDING)
    roots: Array = saved("precisions_cholesky", within=FINITE, default=PENDING)
    raised_floor: bool = saved("raised_floor", default=False)
    floor: Array | float = 0  # added to the variances
    units: Array | None = None  # each column's scale, if the fit is in standard units
    has_missing: bool = False  # whether the training rows have missing values
    common: Array | None = None  # columns in which all components are alike
    grid: RoundingGrid | None = None  # if some columns lie on one, which sets their least variances

    def is_sound(self) -> bool:
        """Check that the arrays have the covariance type's shape, and the roots' diagonals."""
        diagonals = self.roots.diagonal(0, -2, -1) if self.kind.has_products else self.roots
        shape = self.kind.shape(*self.means.shape)
        return bool(self.covariances.shape == self.roots.shape == shape and diagonals.min() > 0)

    @property
    def kind(self) -> CovarianceModel:
        return COVARIANCE_MODELS[self.covariance_type]

    @property
    def squares(self) -> Array:
        """The covariances in the layout of centred squares: (k, d), (k, d, d) or (1, d, d)."""
        return self.kind.as_squares(self.covariances, *self.means.shape)

    @derived
    def precisions(self) -> Array:
        return self.kind.precisions(self.roots)

    @derived
    def marginal(self) -> Marginal:
        """The same Gaussians, in the form that scores and sums rows with missing values."""
        return self.kind.marginal(self.means, self.covariances, self.roots)

    @property
    def origins(self) -> Array:
        return self.means

    def pieces(self, block: Block) -> list[tuple[Block, LearnsByEM[Any, Array]]]:
        """Give rows with missing values to `marginal`. If it is diagonal, it takes all the rows."""
        if not (self.has_missing and self.kind.has_products):
            return [(block, self.marginal if self.has_missing else self)]
        incomplete = incomplete_rows(block.X)
        return [(block.subset(~incomplete), self), (block.subset(incomplete), self.marginal)]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        return [(kernels.Scatter(origins, self.kind.has_products, pooled=self.kind.is_shared), X)]

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        sums, squares = totals[0]
        means, squares, reach = centred(weight, sums, squares, origins=origins, floor=self.floor)
        return Collected((means, squares), means, reach)

    def accumulation_cost(self, X: Shaped, k: int) -> tuple[float, int]:
        kind = self.kind
        d = X.shape[1]
        operations = 2 + d / 2 if kind.has_products else 2
        if self.has_missing:
            operations *= 4
        totals_per_mean = d if kind.has_products else 2
        if kind.is_shared:
            totals_per_mean = 1 + d // k
        return 2 * row_cost(X, k, operations), k * d * totals_per_mean

    def estimate(self, weight: Array, statistics: MeansAndSquares) -> Self:
        """Return the likeliest Gaussians under the floor and the constraints."""
        means, squares = statistics
        if self.common is not None:
            means, squares = with_common_columns(weight, means, squares, self.common)
        empirical = self.kind.estimate(weight, squares, self.units)
        return self.floored(means, empirical, self.floor, weight)

    def floored(
        self, means: Array, empirical: Array, floor: Array | float, weight: Array | None = None
    ) -> Self:
        """Return Gaussians with these means, and `floor` added to the `empirical` covariances.

        `empirical` is changed in place. Given the components' `weight`, the covariances are then
        brought under their constraints. If rounding swallows the floor, so that a covariance cannot
        be factorised, its variances are raised further. Raises `CollapseError` if that fails, or if
        there is no floor to raise.
        """
        kind = self.kind
        variances = kind.variances(empirical)  # a view
        variances += floor
        for share in _RAISED_FLOORS:
            covariances = empirical
            if self.grid is not None:
                covariances = kind.lifted(empirical, self.grid.least_variances, self.units)
            if kind.is_constrained:
                covariances = self._constrained(weight, covariances)
            roots, is_definite = kind.roots(covariances)
            if is_definite.all():
                break
            if share > 1 or not np.any(floor):
                raise CollapseError(COLLAPSED)
            variances *= np.where(is_definite, 1, 1 + share)
        raised_floor = share > _RAISED_FLOORS[0]
        return type(self)(
            kind.name,
            means,
            covariances,
            roots,
            raised_floor,
            self.floor,
            self.units,
            self.has_missing,
            self.common,
            self.grid,
        )

    @np.errstate(all="ignore")  # NaN has no root, and so counts as a collapse
    def _constrained(self, weight: Array | None, empirical: Array) -> Array:
        """Apply the covariance model's constraints, in standard units if the fit has them."""
        if weight is None or not np.isfinite(empirical).all():
            return empirical
        kind = self.kind
        shares = weight / weight.sum()
        if self.units is None:
            return kind.constrained(shares, empirical, self.covariances)
        units = kind.products(self.units[None], self.units[None])
        previous = None if self.covariances is None else self.covariances / units
        return kind.constrained(shares, empirical / units, previous) * units

    def merged(self, past: Array, weight: Array, statistics: MeansAndSquares) -> Self:
        """Return the Gaussians updated by a batch that has this `weight` and these statistics.

        Each component stands for earlier rows of weight `past`. Its parameters are those rows'
        statistics plus the floor, so the formula of Chan, Golub and LeVeque (1979) merges them.
        """
        kind = self.kind
        batch_means, batch_squares = statistics
        total = past + weight
        shift = batch_means - self.means
        step = shift * ratio(weight, total)[:, None]
        squares = batch_squares + kind.products(past[:, None] * step, shift)
        past_share = past.sum() / total.sum() if kind.is_shared else 1 - ratio(weight, total)
        unfloored = self.covariances.copy()
        kind.variances(unfloored)[...] -= self.floor
        covariances = kind.estimate(total, squares, self.units) + (unfloored.T * past_share).T
        return self.floored(self.means + step, covariances, self.floor, total)

    def collapsed(self, prior: Array, n_rows: float) -> Array:
        """Mark components that have too few rows, or rest on the floor where the data does not."""
        kind = self.kind
        d = self.means.shape[1]
        has_few_rows = prior * n_rows < kind.fewest_rows(d) - 0.5  # posteriors are never quite 1
        if kind.has_products and n_rows < d + len(prior):
            return np.ones(len(prior), bool)  # even all rows together give a singular matrix

        # The single Gaussian that has the mean and covariance of the whole mixture.
        mean = np.einsum("c,cj->j", prior, self.means)
        offsets = self.means - mean
        between = kind.products(prior[:, None] * offsets, offsets).sum(axis=0)
        covariance = kind.estimate(np.ones(1), self._pooled(prior) + between, self.units)
        whole = self.floored(mean[None], covariance, self.floor * 1e-9)

        # An axis is flat if much of its variance is the floor.
        floor = np.ones(d) * self.floor
        n_flat = (kind.floor_shares(self.roots, floor) > 0.5).sum(axis=-1)
        n_flat_in_data = (kind.floor_shares(whole.roots, floor) > 0.05).sum()
        marks = has_few_rows | (n_flat > n_flat_in_data)
        # If the floor had to be raised and no component is to blame, all are marked.
        is_unexplained = self.raised_floor and not whole.raised_floor and not marks.any()
        return marks | is_unexplained

    def rounding_gain(self, prior: Array) -> float:
        if self.grid is None:
            return 0.0
        by_component = self.grid.rounding_gain(self.kind, self.means, self.covariances, self.roots)
        return float((prior * by_component).sum())

    def widened(self, marks: Array, prior: Array) -> Self:
        if self.kind.is_shared:
            return self
        covariances = self.covariances.copy()
        covariances[marks] += np.average(covariances[~marks], 0, prior[~marks])
        return self.floored(self.means, covariances, self.floor * 1e-9, prior)

    def _pooled(self, prior: Array) -> Array:
        """Return the mean of the components' covariances, with a first axis of length 1."""
        return self.squares if self.kind.is_shared else np.tensordot(prior, self.squares, 1)[None]

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the means followed by the covariances, flattened, and the scale of each."""
        kind = self.kind
        k, d = self.means.shape
        inverse_deviations = 1 / np.sqrt(np.broadcast_to(kind.variances(self.covariances), (k, d)))
        mean_scales = np.sqrt(prior)[:, None] * inverse_deviations
        covariance_scales = kind.products(mean_scales, inverse_deviations)
        if self.covariances.ndim == 1:  # a spherical variance is informed by all d columns
            covariance_scales = covariance_scales[:, 0] * np.sqrt(d)
        values = np.concatenate([self.means, self.covariances], None)
        return values, np.concatenate([mean_scales, covariance_scales * np.sqrt(0.5)], None)

    def moved(self, values: Array, prior: Array) -> Self:
        """Return the Gaussians at other coordinates, brought under the floor and constraints."""
        means = values[: self.means.size].reshape(self.means.shape)
        covariances = values[means.size :].reshape(self.covariances.shape)
        variances = self.kind.variances(covariances)  # a view
        if variances.min() <= 0:
            raise CollapseError(COLLAPSED)
        np.maximum(variances, self.floor, out=variances)
        return self.floored(means, covariances, 0, prior)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self.kind.density(kernels, self.means, self.roots)]

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        """Fill `out`. If the kernel meets a missing value, score the incomplete rows apart."""
        try:
            return scorer.evaluate(X, output, out)
        except GapError:
            pass
        incomplete = incomplete_rows(X)
        rows = np.asarray(X)
        marginal_scorer = self._marginal_scorer(scorer.prior, scorer.background)
        n_impossible = 0
        for marks, group_scorer in (~incomplete, scorer), (incomplete, marginal_scorer):
            answers = np.empty((np.count_nonzero(marks), *out.shape[1:]), out.dtype)
            n_impossible += group_scorer.evaluate(rows[marks], output, answers)
            out[marks] = answers
        return n_impossible

    def _marginal_scorer(self, log_prior: Array, background: Density | None = None) -> Scorer:
        """Build a scorer that accepts rows with missing values."""
        densities = self.marginal.shared_densities(float64, False)
        return float64.Scorer(densities, log_prior, True, background)

    def conditionals(self, log_prior: Array, X: Array) -> tuple[Array, Array]:
        """Return the mean and variance of each missing value, given the rest of its row.

        Both are taken under the whole mixture, and have the shape of X.
        """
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
        """The number of free parameters. Those of any common columns count only once."""
        kind = self.kind
        k, d = self.means.shape
        count = k * d + kind.n_parameters(k, d)
        if self.common is None:
            return count
        n_common = len(self.common)
        repeated_means = (k - 1) * n_common
        repeated_covariances = kind.n_parameters(k, n_common) - kind.n_parameters(1, n_common)
        return count - repeated_means - repeated_covariances

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        rows = np.empty((len(components), self.means.shape[1]))
        squares = np.broadcast_to(self.squares, (len(self.means), *self.squares.shape[1:]))
        for component, (mean, covariance) in enumerate(zip(self.means, squares, strict=True)):
            marks = components == component
            rows[marks] = self.kind.draw(mean, covariance, int(marks.sum()), random)
        return rows
