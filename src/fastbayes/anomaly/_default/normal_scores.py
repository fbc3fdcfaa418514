"""The columns' normal scores, and one Gaussian over them: a Gaussian copula.

On that scale a fall to 0 in a skewed column is as far out as it is rare, and a broken relation
between two columns shows among any number of others.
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

_RIDGE = 0.01  # added to the variances. 0.002 and 0.1 ranked faults no better.
_MOST_RELATED_COLUMNS = 512  # Past these, or half as many as the rows, the Gaussian is diagonal.
_FEWEST_VALUES_TO_SPARE_THE_ENDS = 20


class NormalScores(Record):
    """For each column of numbers that varies, some of its quantiles and their normal deviates."""

    columns: Array = saved("normal_columns", "c", "i", within=AMOUNT)
    knots: Array = saved("knots", "cq", within=FINITE)
    knot_scores: Array = saved("knot_scores", "cq", within=(-10, 10))
    tail_widths: Array = saved("tail_widths", "c2", within=FINITE)  # as the kernel takes them
    gaussian: Gaussians | None = saved("copula", own="kd", default=None)

    def is_sound(self) -> bool:
        has_knots = self.knots.shape[1] == float64.n_knots
        has_widths = bool(self.tail_widths[:, 0].all() and (self.tail_widths[:, 1] > 0).all())
        if self.gaussian is None:
            return has_knots and has_widths and not len(self.columns)
        return has_knots and has_widths and self.gaussian.means.shape == (1, len(self.columns))

    @staticmethod
    def of(ordered: Array, columns: Array) -> "NormalScores":
        """From each column's sorted values, with NaN last. It has as yet no Gaussian."""
        counts = (~np.isnan(ordered)).sum(axis=1)
        lowest, highest = ordered[:, 0], ordered[np.arange(len(columns)), counts - 1]
        varies = highest > lowest
        ordered, counts = ordered[varies], counts[varies, None]

        # The extreme values are no knots, so that they are judged as new extremes would be.
        spared = counts >= _FEWEST_VALUES_TO_SPARE_THE_ENDS
        deviates = ndtri((1 + spared) / (counts + 1)) * np.linspace(1, -1, float64.n_knots)
        ranks = np.rint(ndtr(deviates) * (counts + 1)).astype(np.intp) - 1
        knots = np.take_along_axis(ordered, ranks, axis=1)
        mid_ranks = np.empty_like(knots)
        for values, own, out in zip(ordered, knots, mid_ranks, strict=True):
            out[:] = (values.searchsorted(own) + values.searchsorted(own, "right") + 1) / 2
        widths = _tail_widths(knots, (highest / 2 - lowest / 2)[varies])
        return NormalScores(columns[varies], knots, ndtri(mid_ranks / (counts + 1)), widths)

    def __call__(self, cells: Array) -> Array:
        is_whole = len(self.columns) == cells.shape[1]
        rows = np.ascontiguousarray(cells if is_whole else cells[:, self.columns])
        return float64.normal_scores(rows, self.knots, self.knot_scores, self.tail_widths)

    def with_gaussian(self, cells: Array, n_threads: int | None) -> Self:
        """Fitted to some rows without gaps."""
        n_rows, d = len(cells), len(self.columns)
        if not d:
            return self
        kind = "full" if d <= min(_MOST_RELATED_COLUMNS, n_rows / 2) else "diag"
        blank = Model(Gaussians(kind, np.zeros((1, d)), floor=_RIDGE), np.ones(1))
        rows = Block(np.nan_to_num(self(cells)), None, np.zeros(n_rows, np.int32), n_threads)
        return replace(self, gaussian=maximise(expect(rows, blank, labels_alone=True)).family)

    @derived
    def _model(self) -> Model[Gaussians]:
        assert self.gaussian is not None
        return Model(self.gaussian, np.ones(1))

    @derived
    def _peak(self) -> float:
        return float(self._model.evaluate(self._model.family.means, "log_density", 1)[0])

    def scores(self, cells: Array, is_fitted: Array | bool = False, n_fitted: int = 1) -> Array:
        """A line for the columns together, and one for the columns each alone. Lower is rarer.

        The marked rows are among the `n_fitted` of the Gaussian, and are judged as if left out.
        """
        if self.gaussian is None:
            return np.zeros((2, len(cells)))
        deviates, n_values = self(cells), np.full(len(cells), len(self.columns))
        alone, peaks = np.einsum("ij,ij->i", deviates, deviates), np.full(len(cells), self._peak)
        if (has_missing := np.isnan(alone)).any():
            is_missing = np.isnan(deviates[has_missing])
            alone[has_missing] = np.nansum(np.square(deviates[has_missing]), axis=1)
            n_values[has_missing] = np.maximum((~is_missing).sum(axis=1), 1)
            centres = np.where(is_missing, np.nan, self.gaussian.means)
            peaks[has_missing] = self._model.evaluate(centres, "log_density", 1)
        # A log-density falls from its peak by half the squared Mahalanobis distance.
        together = np.maximum(2 * (peaks - self._model.evaluate(deviates, "log_density", 1)), 0)
        if self.gaussian.kind.has_products:  # by Sherman and Morrison's formula
            together /= np.maximum(1 - is_fitted * together / n_fitted, 0.02)
        # Wilson and Hilferty's cube root makes χ² about normal, whatever the number of values.
        variances = 2 / (9 * n_values)
        return (1 - variances - np.cbrt(np.array([together, alone]) / n_values)) / variances**0.5

    def surprises(self, row: Array) -> Array:
        """For each of its columns, the squared deviations from what the row's others predict."""
        if self.gaussian is None:
            return np.zeros(0)
        offsets = np.nan_to_num(self(row[None])[0] - self.gaussian.means[0])
        precisions = self.gaussian.precisions[0]
        if not self.gaussian.kind.has_products:
            return offsets**2 * precisions
        return np.einsum("ij,j", precisions, offsets) ** 2 / precisions.diagonal()

    def expected(self, rows: Array, columns: Array) -> Array:
        """For each row, the median of one column in which it has a gap, or else NaN."""
        values = np.full(len(rows), np.nan)
        if self.gaussian is not None and len(rows):
            means, _ = self.gaussian.conditionals(np.zeros(1), self(rows))
            for row in np.flatnonzero(np.isin(columns, self.columns)).tolist():
                at = np.searchsorted(self.columns, columns[row])
                values[row] = np.interp(means[row, at], self.knot_scores[at], self.knots[at])
        return values


@np.errstate(all="ignore")
def _tail_widths(knots: Array, half_ranges: Array) -> Array:
    """From the median to each outer knot. A positive column whose values span multiples of its
    least has the lower one in logarithms, where 0 is infinitely far."""
    lowest, median, highest = knots[:, 0], knots[:, knots.shape[1] // 2], knots[:, -1]
    widths = np.column_stack([median - lowest, highest - median]).clip(max=1e308)
    widths = np.where(widths > 0, widths, np.maximum(half_ranges, 1e-308)[:, None])
    is_logarithmic = (lowest > 0) & (median / 2 > lowest)
    widths[:, 0] = np.where(is_logarithmic, np.log(lowest) - np.log(median), widths[:, 0])
    return widths
