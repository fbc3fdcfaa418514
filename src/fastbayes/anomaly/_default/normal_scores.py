"""Model the numeric columns by their normal scores and one Gaussian: a Gaussian copula.

A value's normal score is the standard normal deviate that has the same rank. It is interpolated
between some quantiles of the column, called knots. On that scale a fall to 0 in a skewed column is
as far out as it is rare, and a broken relation between two columns shows among any number of
others.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..._em.steps import expect, maximise
from ..._families.gaussians.multivariate import Gaussians
from ..._families.model import Model
from ..._kernels import float64
from ..._parallel import Block
from ..._record import AMOUNT, FINITE, Record, derived, saved
from ..._types import Array

# This is added to the variances. 0.002 and 0.1 ranked faults no better.
_RIDGE = 0.01
# With more columns than this, or than half the rows, the covariance is diagonal. It is a heuristic,
# which bounds the cost of a full matrix.
_MAX_FULL_COLUMNS = 512
# From this many values on, a column can spare its two extremes from the knots. It is a heuristic.
_MIN_VALUES_TO_SKIP_EXTREMES = 20


class GaussianCopula(Record):
    """The knots of each numeric column that varies, and a Gaussian over the normal scores."""

    columns: Array = saved("normal_columns", "c", "i", within=AMOUNT)
    knots: Array = saved("knots", "cq", within=FINITE)
    knot_scores: Array = saved("knot_scores", "cq", within=(-10, 10))
    tail_widths: Array = saved("tail_widths", "c2", within=FINITE)  # see `_tail_widths`
    gaussian: Gaussians | None = saved("copula", own="kd", default=None)

    def is_sound(self) -> bool:
        has_knots = self.knots.shape[1] == float64.n_knots
        has_widths = bool(self.tail_widths[:, 0].all() and (self.tail_widths[:, 1] > 0).all())
        if self.gaussian is None:
            return has_knots and has_widths and not len(self.columns)
        return has_knots and has_widths and self.gaussian.means.shape == (1, len(self.columns))

    @staticmethod
    def of(sorted_columns: Array, columns: Array) -> "GaussianCopula":
        """Fit the knots. The Gaussian is added later, by `with_gaussian`.

        `sorted_columns[i]` holds the sorted values of the column `columns[i]`, with NaN last.
        """
        counts = (~np.isnan(sorted_columns)).sum(axis=1)
        lowest = sorted_columns[:, 0]
        highest = sorted_columns[np.arange(len(columns)), counts - 1]
        varies = highest > lowest
        sorted_columns = sorted_columns[varies]
        counts = counts[varies, None]

        # The knots are evenly spaced in normal deviates. The extreme values are no knots, so that
        # they are scored as new extremes would be.
        first_rank = np.where(counts >= _MIN_VALUES_TO_SKIP_EXTREMES, 2, 1)
        deviates = ndtri(first_rank / (counts + 1)) * np.linspace(1, -1, float64.n_knots)
        indices = np.rint(ndtr(deviates) * (counts + 1)).astype(np.intp) - 1
        knots = np.take_along_axis(sorted_columns, indices, axis=1)

        # Tied values share the mean of their ranks.
        mid_ranks = np.empty_like(knots)
        for index, (values, column_knots) in enumerate(zip(sorted_columns, knots, strict=True)):
            n_below = values.searchsorted(column_knots)
            n_up_to = values.searchsorted(column_knots, "right")
            mid_ranks[index] = (n_below + n_up_to + 1) / 2
        knot_scores = ndtri(mid_ranks / (counts + 1))
        half_ranges = (highest / 2 - lowest / 2)[varies]
        return GaussianCopula(columns[varies], knots, knot_scores, _tail_widths(knots, half_ranges))

    def normal_scores(self, rows: Array) -> Array:
        """Return the rows' normal scores in the copula's columns. NaN stays NaN."""
        covers_all = len(self.columns) == rows.shape[1]
        values = np.ascontiguousarray(rows if covers_all else rows[:, self.columns])
        return float64.normal_scores(values, self.knots, self.knot_scores, self.tail_widths)

    def with_gaussian(self, rows: Array, n_threads: int | None) -> Self:
        """Return a copy whose Gaussian is fitted to these imputed rows."""
        n_rows = len(rows)
        n_columns = len(self.columns)
        if not n_columns:
            return self
        kind = "full" if n_columns <= min(_MAX_FULL_COLUMNS, n_rows / 2) else "diag"
        blank = Model(Gaussians(kind, np.zeros((1, n_columns)), floor=_RIDGE), np.ones(1))
        # With every row labelled as the only component, one step of EM is the whole fit.
        labels = np.zeros(n_rows, np.int32)
        block = Block(np.nan_to_num(self.normal_scores(rows)), None, labels, n_threads)
        return replace(self, gaussian=maximise(expect(block, blank, labels_alone=True)).family)

    @derived
    def _model(self) -> Model[Gaussians]:
        assert self.gaussian is not None
        return Model(self.gaussian, np.ones(1))

    @derived
    def _peak(self) -> float:
        """The log-density at the mean."""
        return float(self._model.evaluate(self._model.family.means, "log_density", 1)[0])

    def scores(self, rows: Array, was_fitted: Array | bool = False, n_fitted: int = 1) -> Array:
        """Return the scores of the relations view and the columns view, in the shape (2, n_rows).

        The first comes from the Mahalanobis distance of the normal scores, and the second from
        their distance to 0. The rows that `was_fitted` marks are among the Gaussian's `n_fitted`
        training rows, and are scored as if they had been left out.
        """
        if self.gaussian is None:
            return np.zeros((2, len(rows)))
        deviates = self.normal_scores(rows)
        squared_norms = np.einsum("ij,ij->i", deviates, deviates)
        n_values = np.full(len(rows), len(self.columns))
        peaks = np.full(len(rows), self._peak)
        is_incomplete = np.isnan(squared_norms)
        if is_incomplete.any():
            is_missing = np.isnan(deviates[is_incomplete])
            squared_norms[is_incomplete] = np.nansum(np.square(deviates[is_incomplete]), axis=1)
            n_values[is_incomplete] = np.maximum((~is_missing).sum(axis=1), 1)
            marginal_means = np.where(is_missing, np.nan, self.gaussian.means)
            peaks[is_incomplete] = self._model.evaluate(marginal_means, "log_density", 1)

        # A log-density falls from its peak by half the squared Mahalanobis distance.
        log_densities = self._model.evaluate(deviates, "log_density", 1)
        mahalanobis = np.maximum(2 * (peaks - log_densities), 0)
        if self.gaussian.kind.has_products:
            # Leave a row out of the covariance by the formula of Sherman and Morrison (1950).
            leverages = was_fitted * mahalanobis / n_fitted
            mahalanobis /= np.maximum(1 - leverages, 0.02)

        # The cube root of χ² / n is about normal, with a variance of 2 / 9n and a mean of 1 less
        # that (Wilson and Hilferty, 1931). The score is minus its standardised value.
        variances = 2 / (9 * n_values)
        cube_roots = np.cbrt(np.array([mahalanobis, squared_norms]) / n_values)
        return (1 - variances - cube_roots) / variances**0.5

    def deviations(self, row: Array) -> Array:
        """Return each column's squared, standardised residual, given the row's other columns."""
        if self.gaussian is None:
            return np.zeros(0)
        offsets = np.nan_to_num(self.normal_scores(row[None])[0] - self.gaussian.means[0])
        precisions = self.gaussian.precisions[0]
        if not self.gaussian.kind.has_products:
            return offsets**2 * precisions
        return np.einsum("ij,j", precisions, offsets) ** 2 / precisions.diagonal()

    def expected(self, rows: Array, columns: Array) -> Array:
        """Predict the median of each `rows[i, columns[i]]`, or NaN outside the copula."""
        values = np.full(len(rows), np.nan)
        if self.gaussian is not None and len(rows):
            means, _ = self.gaussian.conditionals(np.zeros(1), self.normal_scores(rows))
            for row in np.flatnonzero(np.isin(columns, self.columns)).tolist():
                index = np.searchsorted(self.columns, columns[row])
                mean = means[row, index]
                values[row] = np.interp(mean, self.knot_scores[index], self.knots[index])
        return values


@np.errstate(all="ignore")
def _tail_widths(knots: Array, half_ranges: Array) -> Array:
    """Return the distances from the median to the outer knots, in the shape (n_columns, 2).

    The kernel extrapolates in these units. If a column is positive and its median is over twice its
    lowest knot, the lower width is in logarithms, where 0 is infinitely far. A minus sign says so.
    """
    lowest = knots[:, 0]
    median = knots[:, knots.shape[1] // 2]
    highest = knots[:, -1]
    widths = np.column_stack([median - lowest, highest - median]).clip(max=1e308)
    widths = np.where(widths > 0, widths, np.maximum(half_ranges, 1e-308)[:, None])
    is_logarithmic = (lowest > 0) & (median / 2 > lowest)
    widths[:, 0] = np.where(is_logarithmic, np.log(lowest) - np.log(median), widths[:, 0])
    return widths
