"""Multivariate Gaussians: the components of a Gaussian mixture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import Kernels, float64
from .._kernels.errors import GapError
from .._parallel import Block
from .._record import derived, saved
from .._types import Array, Rows
from .covariances import COVARIANCE_TYPES, CovarianceType, diagonal
from .gaussian import scales_and_log_norms
from .model import Components, within_float32
from .scatter import Scatter

if TYPE_CHECKING:
    from .._kernels.vector import Density, Scorer

# float32 sums give a covariance to about 1e-7 of its diagonal. That leaves three digits in a
# Cholesky pivot that keeps this share of its variance.
_LEAST_FLOAT32_PIVOT = 1e-4
_RAISED_FLOORS = 10.0 ** np.arange(-12, 1)  # as shares of each variance, tried in turn


class CollapseError(ValueError):
    """A covariance is singular, and there is no floor under it."""

    def __str__(self) -> str:
        return (
            "A component has an ill-defined empirical covariance, because its rows are too few, "
            "repeated or collinear. Raise reg_covar, or use fewer components."
        )


def rows_with_gaps(X: Rows) -> Array:
    return np.einsum("ij->i", np.isnan(np.asarray(X)))


class Gaussians(Components):
    covariance_type: str = saved("covariance_type")
    means: Array = saved("means", "kd")
    covariances: Array = saved("covariances")
    roots: Array = saved("precisions_cholesky")
    raised_floor: bool = saved("raised_floor", default=False)

    def is_sound(self) -> Any:
        return self.covariances.shape == self.roots.shape == self.kind.shape(*self.means.shape)

    @staticmethod
    def regularised(
        covariance_type: str, means: Array, covariances: Array, reg_covar: Array | float
    ) -> "Gaussians":
        """With `reg_covar` added to the variances, in place, and more if rounding swallows it."""
        kind = COVARIANCE_TYPES[covariance_type]
        variances = kind.variances(covariances)
        variances += reg_covar
        roots, sound = kind.roots(covariances)
        if sound.all():
            return Gaussians(covariance_type, means, covariances, roots)
        for floor in _RAISED_FLOORS if np.any(reg_covar) else ():
            variances *= np.where(sound, 1, 1 + floor)
            roots, sound = kind.roots(covariances)
            if sound.all():
                return Gaussians(covariance_type, means, covariances, roots, raised_floor=True)
        raise CollapseError

    @property
    def kind(self) -> CovarianceType:
        return COVARIANCE_TYPES[self.covariance_type]

    @property
    def operations(self) -> float:
        return 2 + (self.means.shape[1] / 2 if self.covariance_type == "full" else 0)

    @derived
    def suits_float32(self) -> bool:
        if self.kind.has_products:
            kept = 1 / (diagonal(self.roots) ** 2 * diagonal(self.covariances))
            if kept.min() < _LEAST_FLOAT32_PIVOT:
                return False
        return within_float32(self.means) and within_float32(self.roots)

    @property
    def n_parameters(self) -> int:
        return self.means.size + self.kind.n_parameters(*self.means.shape)

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        return [self.kind.density(kernels, self.means, self.roots)]

    def write(self, scorer: "Scorer", output: str, rows: Rows, out: Array) -> int:
        try:
            return scorer.evaluate(rows, output, out)
        except GapError:
            pass
        gappy, X, n_impossible = rows_with_gaps(rows), np.asarray(rows), 0
        for marks, each in (~gappy, scorer), (gappy, self._gap_scorer(scorer.prior)):
            answers = np.empty((np.count_nonzero(marks), *out.shape[1:]), out.dtype)
            n_impossible += each.evaluate(X[marks], output, answers)
            out[marks] = answers
        return n_impossible

    @derived
    def _marginal(self) -> Any:
        """The density of the values that a row has."""
        k, d = self.means.shape
        if self.kind.has_products:
            return float64.MarginalGaussian(self.means, np.broadcast_to(self.roots, (k, d, d)))
        variances = np.broadcast_to(self.kind.variances(self.covariances), (k, d))
        terms = scales_and_log_norms(variances, np.array(True))
        return float64.DiagonalGaussian(self.means, *terms, skip_gaps=True)

    def _gap_scorer(self, log_prior: Array) -> "Scorer":
        return float64.Scorer([self._marginal], log_prior)

    def expect_gaps(self, log_prior: Array, block: Block, centres: Array) -> Scatter:
        """The E-step's sums, in which a gap adds its conditional mean and covariance."""
        scorer, shifts = self._gap_scorer(log_prior), self.means - centres
        if self.kind.has_products:
            completed = float64.CompletedScatter(self._marginal, shifts)
            total, weight = scorer.expect(block.X, block.weights, [completed], [block.X])
            return Scatter(weight, *completed.totals(), total)
        observed = float64.GappyScatter(centres)
        total, weight = scorer.expect(block.X, block.weights, [observed], [block.X])
        sums, squares, present = observed.totals()
        missing = np.maximum(weight[:, None] - present, 0)
        squares += missing * (self.kind.variances(self.covariances) + shifts**2)
        return Scatter(weight, sums + missing * shifts, squares, total)

    def conditionals(self, log_prior: Array, X: Array) -> tuple[Array, Array]:
        """Under the mixture, the mean and variance of each gap given the rest of its row."""
        posteriors = np.empty((len(X), len(log_prior)))
        self._gap_scorer(log_prior).evaluate(X, "probability", posteriors)
        if self.kind.has_products:
            return self._marginal.impute(X, posteriors)
        means = np.einsum("nc,cj->nj", posteriors, self.means)
        parts = zip(posteriors.T, self.means, self.kind.variances(self.covariances), strict=True)
        spread = (share[:, None] * (own + (mean - means) ** 2) for share, mean, own in parts)
        return means, sum(spread, np.zeros_like(means))
