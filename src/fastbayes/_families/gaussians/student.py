"""Multivariate t distributions: Gaussians whose covariance is divided by a random weight u.

EM treats each row's u as hidden (Peel and McLachlan, 2000). Its E-step is a Gaussian one in which
every row's responsibility is multiplied by its expected u, so far rows count for little. Its M-step
divides by the sum of those products, which converges faster than dividing by the responsibilities
and has the same optimum (Kent, Tyler and Vardi, 1994). The degrees of freedom take a Newton step.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import digamma, gammaln, zeta

from ..._kernels import Accumulator, Density, Kernels, Scorer, float64
from ..._parallel import Block
from ..._record import AMOUNT, derived, saved
from ..._types import Array, Rows
from ..capabilities import Accumulators, Collected, LearnsByEM, Totals
from ..covariances import DiagonalMarginal
from ..distribution import PENDING, Distribution
from ..moments import ratio
from .multivariate import Gaussians

if TYPE_CHECKING:
    from ..._kernels.vector import StudentDensity, StudentScatter

# Learned degrees of freedom stay in this range. Under it, a component could be a spike with all
# other rows in its tail. Over it, a million rows could hardly tell it from a Gaussian.
LEARNED_DOFS = 0.5, 200.0
LARGEST_DOF = 1e6  # beyond it, log(1 + δ / dof) would lose digits that matter
FIRST_DOF = 5.0  # a heuristic: such tails shrug off outliers while the other parameters settle
_LONGEST_DOF_STEP = 2  # the factor by which one iteration may change them


class TailSums(NamedTuple):
    """Sums by component, under responsibilities w. δ is a squared Mahalanobis distance."""

    u: Array  # Σ w u
    squared_u: Array  # Σ w u²
    logarithms: Array  # Σ w log(1 + δ / dof)
    weight_by_n_observed: Array  # Σ w by the number of values that a row has, of shape (k, d + 1)


class StudentStatistics(NamedTuple):
    """The sufficient statistics. The first two are a Gaussian's, under the weights w u."""

    means: Array
    squares: Array
    tails: TailSums


class Students(Gaussians):
    """k multivariate t distributions. What `Gaussians` calls their covariances are their scales."""

    dofs: Array = saved("dofs", "?k", within=(1e-300, LARGEST_DOF), default=PENDING)
    learns_dofs: bool = saved("learns_dofs", default=True)
    # The directions in which the training rows did not vary. As dimensions, they would make every
    # row seem close to its centre, which only very heavy tails can explain.
    n_flat: int = saved("n_flat_directions", within=AMOUNT, default=0)

    @derived
    def component_dofs(self) -> Array:
        """The degrees of freedom of each component. In a start, `dofs` is one number for all."""
        return self.dofs if self.dofs.ndim else np.full(len(self.means), self.dofs)

    @property
    def suits_float32(self) -> bool:
        return False

    @property
    def n_parameters(self) -> int:
        return super().n_parameters + self.learns_dofs * len(self.means)

    # The density.

    @derived
    def _dimensions(self) -> Array:
        """A row's dimension p, by the number of values that it has."""
        return np.maximum(np.arange(self.means.shape[1] + 1) - self.n_flat, 0)

    @derived
    def _constants(self) -> Array:
        """By component and number of values, the log-density at the peak less a Gaussian's."""
        half_dofs = self.component_dofs[:, None] / 2
        half_p = self._dimensions / 2
        return gammaln(half_dofs + half_p) - gammaln(half_dofs) - half_p * np.log(half_dofs)

    @derived
    def _complete_parts(self) -> tuple[Density, None]:
        return self.kind.density(float64, self.means, self.roots), None

    @derived
    def _incomplete_parts(self) -> tuple[Density, Density]:
        """The kernels of the distances and of the peaks, for rows with missing values."""
        if isinstance(self.marginal, DiagonalMarginal):
            scales, log_norms = self.marginal.scales_and_log_norms
            return (
                float64.DiagonalGaussian(self.means, scales, 0 * log_norms, True),
                float64.DiagonalGaussian(self.means, 0 * scales, log_norms, True),
            )
        roots = self.kind.as_squares(self.roots, *self.means.shape)
        return (
            float64.MarginalGaussian(self.means, roots, with_peak=False),
            float64.MarginalGaussian(self.means, roots, with_distance=False),
        )

    def _density(self, is_complete: bool, remembers: bool = False) -> "StudentDensity":
        distances, peaks = self._complete_parts if is_complete else self._incomplete_parts
        return float64.StudentDensity(
            distances, peaks, self.component_dofs, self._constants, self.n_flat, remembers
        )

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self._density(is_complete=True)]

    def _marginal_scorer(self, log_prior: Array, background: Density | None = None) -> Scorer:
        return float64.Scorer([self._density(is_complete=False)], log_prior, True, background)

    def draw(self, components: Array, random: np.random.RandomState) -> Array:
        means = self.means[components]
        dofs = self.component_dofs[components]
        u = np.maximum(random.chisquare(dofs) / dofs, 1e-200)  # it can underflow if dof is tiny
        return means + (super().draw(components, random) - means) / np.sqrt(u)[:, None]

    # EM.

    def pieces(self, block: Block) -> list[tuple[Block, LearnsByEM[Any, Array]]]:
        return [
            (rows, _OnePass(self._density(gaussians is self, remembers=True), gaussians))
            for rows, gaussians in super().pieces(block)
        ]

    def collect(self, weight: Array, totals: Totals, origins: Array) -> Collected:
        gaussian_totals, (sums, weight_by_n_observed) = totals
        tails = TailSums(sums[0], sums[1], sums[2], weight_by_n_observed)
        (means, squares), _, reach = super().collect(tails.u, [gaussian_totals], origins)
        return Collected(StudentStatistics(means, squares, tails), means, reach)

    def estimate(self, weight: Array, statistics: StudentStatistics) -> Self:  # type: ignore[override]
        means, squares, tails = statistics
        dofs = self.component_dofs
        divisors = tails.u
        if self.kind.is_shared:  # one mean of u serves all, in which each counts by its dofs
            divisors = weight * ((dofs * tails.u).sum() / (dofs * weight).sum())
        fitted = super().estimate(divisors, (means, squares))
        if self.learns_dofs:
            dofs = _stepped_dofs(dofs, tails, self._dimensions)
        return replace(fitted, dofs=dofs)

    def floored(
        self, means: Array, empirical: Array, floor: Array | float, weight: Array | None = None
    ) -> Self:
        fitted = super().floored(means, empirical, floor, weight)
        return replace(fitted, dofs=self.dofs, learns_dofs=self.learns_dofs, n_flat=self.n_flat)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the Gaussians' coordinates, and then the logarithms of the degrees of freedom."""
        values, scales = super().coordinates(prior)
        dofs = self.component_dofs
        information = _fisher_information(dofs.clip(*LEARNED_DOFS), self._dimensions[-1])
        dof_scales = dofs * np.sqrt(prior * information)
        return np.append(values, np.log(dofs)), np.append(scales, dof_scales)

    def moved(self, values: Array, prior: Array) -> Self:
        k = len(self.means)
        moved = super().moved(values[:-k], prior)
        if not self.learns_dofs:
            return moved
        return replace(moved, dofs=np.exp(values[-k:]).clip(*LEARNED_DOFS))


class _OnePass(Distribution, LearnsByEM[StudentStatistics, Array]):
    """The E-step of some rows on one thread, whose density hands each u on to the accumulator."""

    density: "StudentDensity"
    gaussians: LearnsByEM[Any, Array]  # which sums such rows, with or without missing values

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [self.density]

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: Array) -> Accumulators:
        ((scatter, _),) = self.gaussians.accumulators(kernels, X, k, origins)
        weighted: Accumulators = [(float64.StudentScatter(self.density, scatter), X)]
        if isinstance(self.gaussians, DiagonalMarginal):  # `totals` needs the plain weights too
            weighted += self.gaussians.accumulators(kernels, X, k, origins)
        return weighted

    def totals(self, accumulators: list[Accumulator], weight: Array, origins: Array) -> Totals:
        student = cast("StudentScatter", accumulators[0])
        tail_sums, weight_by_n_observed = student.totals()
        ((sums, squares),) = self.gaussians.totals([student.gaussian], tail_sums[0], origins)
        if isinstance(self.gaussians, DiagonalMarginal):
            # A missing value's variance was added under w u, but it belongs under w.
            missing_w = weight[:, None] - accumulators[1].totals()[2]
            missing_wu = tail_sums[0][:, None] - student.gaussian.totals()[2]
            squares = squares + (missing_w - missing_wu) * self.gaussians.variances
        return [(sums, squares), (tail_sums, weight_by_n_observed)]


def _fisher_information(dofs: Array, p: Array | int) -> Array:
    """Return what a row of p values tells of the degrees of freedom (Lange et al., 1989)."""
    trigammas = zeta(2, dofs / 2) - zeta(2, (dofs + p) / 2)
    return trigammas / 4 - p * (dofs + p + 4) / (2 * dofs * (dofs + p) * (dofs + p + 2))


def _stepped_dofs(dofs: Array, tails: TailSums, all_p: Array) -> Array:
    """Return the degrees of freedom after a Newton step on the expected log-likelihood.

    The step is in 1 / dof, in which the log-likelihood is nearly quadratic even as the tails become
    Gaussian. Its curvature is the observed or the expected one, whichever gives the shorter step.
    `all_p` has a row's dimension, by the number of values that it has.
    """
    weight = tails.weight_by_n_observed.sum(axis=1)
    mean_p = ratio((tails.weight_by_n_observed * all_p).sum(axis=1), weight)

    # A row's slope in dof is (ψ((dof + p) / 2) - ψ(dof / 2) + 1 - log(1 + δ / dof) - u) / 2.
    digammas = (tails.weight_by_n_observed * digamma((dofs[:, None] + all_p) / 2)).sum(axis=1)
    slope = (digammas + weight * (1 - digamma(dofs / 2)) - tails.logarithms - tails.u) / 2
    expected = weight * _fisher_information(dofs, mean_p)
    # The observed curvature differs from the expected one by the excess of Σ w (u - 1)².
    total_dofs = dofs + mean_p
    spread = tails.squared_u - 2 * tails.u + weight
    expected_spread = 2 * weight * mean_p / (dofs * (total_dofs + 2))
    observed = expected - (spread - expected_spread) / (2 * total_dofs) - 2 * slope / dofs

    relative_step = ratio(slope, dofs * np.maximum(expected, observed))
    factor = (1 - relative_step).clip(1 / _LONGEST_DOF_STEP, _LONGEST_DOF_STEP)
    return (dofs / factor).clip(*LEARNED_DOFS)
