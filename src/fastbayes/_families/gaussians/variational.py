"""A posterior over Gaussian mixtures, by mean-field inference (Bishop, 2006, section 10.2).

Its E-step is that of a plain mixture: the expected log-density of a component is a Gaussian's
with the expected precision, plus a constant. A gap is one more hidden variable, and summing it out
leaves that Gaussian's marginal and the same constant.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ..._record import FINITE, POSITIVE, Record, derived, saved
from ..._types import Array
from ..distribution import PENDING
from ..model import Model
from .multivariate import Gaussians

_LEAST_COUNT = 10 * float(np.finfo(np.float64).eps)


class Priors(Record):
    is_process: bool = saved("dirichlet_process")
    concentration: float = saved("weight_concentration_prior", within=POSITIVE)
    mean_precision: float = saved("mean_precision_prior", within=POSITIVE)
    mean: Array = saved("mean_prior", "d", within=FINITE)
    freedom: float = saved("degrees_of_freedom_prior", within=POSITIVE)
    covariance: Array = saved("covariance_prior", within=FINITE)  # of one component

    def is_sound(self) -> Any:
        return self.freedom > len(self.mean) - 1 and set(self.covariance.shape) <= {len(self.mean)}


class Posterior(Gaussians):
    """The means are the expected ones, and the covariances invert the expected precisions."""

    priors: Priors = saved(default=PENDING)
    counts: Array = saved("counts", "k", within=(0, 1e300), default=PENDING)
    weight_unit: float = 1  # what a weight of 1 counts as

    def estimate(self, weight: Array, statistics: tuple[Array, Array]) -> Self:
        own = self.kind.estimate(weight, statistics[1], None)
        self.kind.variances(own)[...] += self.floor
        return self.given(weight * self.weight_unit, statistics[0], own)

    def given(self, counts: Array, means: Array, covariances: Array) -> Self:
        """After rows that have these counts, means and covariances."""
        kind, priors, counts = self.kind, self.priors, counts + _LEAST_COUNT
        offsets, trust = means - priors.mean, counts / (counts + priors.mean_precision)
        between = kind.products(priors.mean_precision * trust[:, None] * offsets, offsets)
        rows = counts.mean() if kind.is_shared else counts
        own = covariances + kind.estimate(counts, between, None)
        covariances = ((priors.covariance + (own.T * rows).T).T / (priors.freedom + rows)).T
        # The floor is in already, but one that is not 0 may be raised.
        plain = self.floored(
            priors.mean + trust[:, None] * offsets, covariances, self.floor * 1e-290
        )
        return replace(plain, priors=priors, counts=counts, weight_unit=self.weight_unit)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """The counts come last, as the roots of their shares, which may pass through 0."""
        shares = self.counts / self.counts.sum()
        values, scales = super().coordinates(shares)
        return np.append(values, np.sqrt(shares)), np.append(scales, np.full(len(shares), 2))

    def moved(self, values: Array, prior: Array) -> Self:
        k = len(self.counts)
        shares = np.square(values[-k:].clip(0)) + 1e-30
        counts = shares * (self.counts.sum() / shares.sum())
        plain = super().moved(values[:-k], counts)
        return replace(plain, priors=self.priors, counts=counts, weight_unit=self.weight_unit)

    @property
    def mean_precisions(self) -> Array:
        return self.priors.mean_precision + self.counts

    @derived
    def freedoms(self) -> Array:
        """By component. As in scikit-learn, a tied matrix has seen a mean component's rows."""
        counts = self.counts
        return self.priors.freedom + np.where(self.kind.is_shared, counts.mean(), counts)

    @derived
    def concentrations(self) -> Array:
        """The Dirichlet's; or in two lines, the betas' for what each takes of the stick left."""
        if not self.priors.is_process:
            return self.priors.concentration + self.counts
        later = np.append(np.cumsum(self.counts[:0:-1])[::-1], 0)
        return np.array([1 + self.counts, self.priors.concentration + later])

    @derived
    def weights(self) -> Array:
        shares = self.concentrations / self.concentrations.sum(axis=0)
        if self.priors.is_process:
            shares = shares[0] * np.append(1, np.cumprod(shares[1, :-1]))
        return shares / shares.sum()

    @derived
    def log_offsets(self) -> Array:
        """E log weight, and what uncertainty takes from the Gaussian's log-density."""
        d, concentrations = self.means.shape[1], self.concentrations
        logs = digamma(concentrations) - digamma(concentrations.sum(axis=0))
        if self.priors.is_process:
            logs = logs[0] + np.append(0, np.cumsum(logs[1, :-1]))
        log_volume = digamma(self._halves).sum(axis=1) - d * np.log(self.freedoms / 2)
        return logs + (log_volume - d / self.mean_precisions) / 2

    @property
    def _halves(self) -> Array:
        return (self.freedoms[:, None] - np.arange(self.means.shape[1])) / 2

    @derived
    def _log_roots(self) -> Array:
        """Each component's log det(precision) / 2."""
        return np.broadcast_to(np.log(self.kind.variances(self.roots)), self.means.shape).sum(1)

    def expected_log_joint(self, weight: Array, statistics: tuple[Array, Array]) -> float:
        """Of rows with these statistics, and their components."""
        kind, (k, d), shifts = self.kind, self.means.shape, statistics[0] - self.means
        squares = statistics[1] + kind.products(weight[:, None] * shifts, shifts)
        spread = (kind.as_squares(self.precisions, k, d) * squares).sum()
        constants = self.log_offsets + self._log_roots - d / 2 * np.log(2 * np.pi)
        return float((weight * constants).sum(where=weight > 0) - spread / 2)

    @property
    def log_normaliser(self) -> float:
        """Of the posterior, less constants. With the labels' entropy it is the evidence's bound."""
        d, freedoms, concentrations = self.means.shape[1], self.freedoms, self.concentrations
        wisharts = freedoms * (self._log_roots - d / 2 * np.log(freedoms / 2))
        total = wisharts.sum() + gammaln(self._halves).sum()
        total -= d / 2 * np.log(self.mean_precisions).sum()
        if self.priors.is_process:
            return float(total + betaln(*concentrations).sum())
        return float(total + gammaln(concentrations).sum() - gammaln(concentrations.sum()))


class VariationalModel(Model[Posterior]):
    @derived
    def log_prior(self) -> Array:
        return self.family.log_offsets
