"""A posterior over Gaussian mixtures, by mean-field inference (Bishop, 2006, section 10.2).

Its E-step is that of a plain mixture: the expected log-density of a component is a Gaussian's
with the expected precision, plus a constant. A missing value is one more hidden variable, and
summing it out leaves that Gaussian's marginal and the same constant.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ..._record import FINITE, POSITIVE, Record, derived, saved
from ..._types import Array
from ..distribution import PENDING
from ..model import Model
from .multivariate import Gaussians, MeansAndSquares

# As in scikit-learn, this is added to each component's count, so that none is 0.
_LEAST_COUNT = 10 * float(np.finfo(np.float64).eps)


class Priors(Record):
    """The priors: a Dirichlet or its process on the weights, and a Gaussian-Wishart on the rest.

    `freedom` is the Wishart's degrees of freedom.
    """

    is_process: bool = saved("dirichlet_process")
    concentration: float = saved("weight_concentration_prior", within=POSITIVE)
    mean_precision: float = saved("mean_precision_prior", within=POSITIVE)
    mean: Array = saved("mean_prior", "d", within=FINITE)
    freedom: float = saved("degrees_of_freedom_prior", within=POSITIVE)
    covariance: Array = saved("covariance_prior", within=FINITE)  # of one component

    def is_sound(self) -> bool:
        d = len(self.mean)
        return self.freedom > d - 1 and set(self.covariance.shape) <= {d}


class Posterior(Gaussians):
    """The variational posterior over a mixture's parameters.

    `means` are the expected means, and `covariances` are the inverses of the expected precisions.
    `counts` is the number of rows that each component has seen.
    """

    priors: Priors = saved(default=PENDING)
    counts: Array = saved("counts", "k", within=(0, 1e300), default=PENDING)
    weight_unit: float = 1  # the number of rows that a weight of 1 counts as

    def estimate(self, weight: Array, statistics: MeansAndSquares) -> Self:
        """Return the posterior after rows that have these statistics."""
        means, squares = statistics
        empirical = self.kind.estimate(weight, squares, None)
        self.kind.variances(empirical)[...] += self.floor
        return self.given(weight * self.weight_unit, means, empirical)

    def given(self, counts: Array, means: Array, covariances: Array) -> Self:
        """Return the posterior after rows that have these counts, means and covariances."""
        kind = self.kind
        priors = self.priors
        counts = counts + _LEAST_COUNT
        offsets = means - priors.mean
        data_share = counts / (counts + priors.mean_precision)  # the rows' part in each mean

        between = kind.products(priors.mean_precision * data_share[:, None] * offsets, offsets)
        scatter = covariances + kind.estimate(counts, between, None)
        n_rows = counts.mean() if kind.is_shared else counts
        # The transposes put the components last, where `n_rows` broadcasts.
        inverse_scales = priors.covariance + (scatter.T * n_rows).T
        covariances = (inverse_scales.T / (priors.freedom + n_rows)).T

        means = priors.mean + data_share[:, None] * offsets
        # The floor has been added already. A negligible one that is not 0 still lets it be raised.
        gaussians = self.floored(means, covariances, self.floor * 1e-290)
        return replace(gaussians, priors=priors, counts=counts, weight_unit=self.weight_unit)

    def coordinates(self, prior: Array) -> tuple[Array, Array]:
        """Return the Gaussians' coordinates, and then the square roots of the counts' shares.

        Unlike a logarithm, a root can reach 0 and pass through it.
        """
        shares = self.counts / self.counts.sum()
        values, scales = super().coordinates(shares)
        return np.append(values, np.sqrt(shares)), np.append(scales, np.full(len(shares), 2))

    def moved(self, values: Array, prior: Array) -> Self:
        """Return the posterior at other coordinates, with the same total count."""
        k = len(self.counts)
        shares = np.square(values[-k:].clip(0)) + 1e-30
        counts = shares * (self.counts.sum() / shares.sum())
        gaussians = super().moved(values[:-k], counts)
        return replace(gaussians, priors=self.priors, counts=counts, weight_unit=self.weight_unit)

    @property
    def mean_precisions(self) -> Array:
        """The precision of each component's mean, as a multiple of that component's precision."""
        return self.priors.mean_precision + self.counts

    @derived
    def freedoms(self) -> Array:
        """The degrees of freedom of each component's Wishart.

        As in scikit-learn, a tied matrix has seen the mean number of rows of a component.
        """
        counts = self.counts
        return self.priors.freedom + np.where(self.kind.is_shared, counts.mean(), counts)

    @derived
    def concentrations(self) -> Array:
        """The parameters of the posterior over the weights.

        A Dirichlet has k of them. A process has the shape (2, k): the two parameters of the beta
        distribution of the share that each component breaks off the remaining stick.
        """
        if not self.priors.is_process:
            return self.priors.concentration + self.counts
        later = np.append(np.cumsum(self.counts[:0:-1])[::-1], 0)
        return np.array([1 + self.counts, self.priors.concentration + later])

    @derived
    def weights(self) -> Array:
        """The expected weight of each component, normalised to sum to 1."""
        shares = self.concentrations / self.concentrations.sum(axis=0)
        if self.priors.is_process:
            shares = shares[0] * np.append(1, np.cumprod(shares[1, :-1]))
        return shares / shares.sum()

    @derived
    def log_offsets(self) -> Array:
        """Each component's E[log weight], less what uncertainty takes from its log-density."""
        d = self.means.shape[1]
        concentrations = self.concentrations
        log_weights = digamma(concentrations) - digamma(concentrations.sum(axis=0))
        if self.priors.is_process:
            log_weights = log_weights[0] + np.append(0, np.cumsum(log_weights[1, :-1]))
        # E[log det(precision)] - log det(E[precision])
        log_volume = digamma(self._gamma_arguments).sum(axis=1) - d * np.log(self.freedoms / 2)
        return log_weights + (log_volume - d / self.mean_precisions) / 2

    @property
    def _gamma_arguments(self) -> Array:
        """The (k, d) arguments (freedom - j) / 2 of the Wisharts' multivariate gamma function."""
        return (self.freedoms[:, None] - np.arange(self.means.shape[1])) / 2

    @derived
    def _log_roots(self) -> Array:
        """Each component's log det(precision) / 2."""
        return np.broadcast_to(np.log(self.kind.variances(self.roots)), self.means.shape).sum(1)

    def expected_log_joint(self, weight: Array, statistics: MeansAndSquares) -> float:
        """Return E[log p(rows, their components)], for rows that have these statistics."""
        kind = self.kind
        k, d = self.means.shape
        means, squares = statistics
        shifts = means - self.means
        squares = squares + kind.products(weight[:, None] * shifts, shifts)
        squared_distances = (kind.as_squares(self.precisions, k, d) * squares).sum()
        constants = self.log_offsets + self._log_roots - d / 2 * np.log(2 * np.pi)
        return float((weight * constants).sum(where=weight > 0) - squared_distances / 2)

    @property
    def log_normaliser(self) -> float:
        """The logarithm of the posterior's normalising constant, less terms that never change.

        Adding the entropy of the labels gives the lower bound on the evidence.
        """
        d = self.means.shape[1]
        freedoms = self.freedoms
        concentrations = self.concentrations
        wisharts = freedoms * (self._log_roots - d / 2 * np.log(freedoms / 2))
        total = wisharts.sum() + gammaln(self._gamma_arguments).sum()
        total -= d / 2 * np.log(self.mean_precisions).sum()
        if self.priors.is_process:
            return float(total + betaln(*concentrations).sum())
        return float(total + gammaln(concentrations).sum() - gammaln(concentrations.sum()))


class VariationalModel(Model[Posterior]):
    """A model that scores with the posterior's expected offsets in place of a log prior."""

    @derived
    def log_prior(self) -> Array:
        return self.family.log_offsets
