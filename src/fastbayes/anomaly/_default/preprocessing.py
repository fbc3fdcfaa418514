"""Learn all that the default detector knows about single columns.

A row is first *adjusted*: if the groups have baselines, its numbers are measured from its own
group's. The embedding, the fences and the copula all take adjusted rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._record import Record, derived, saved
from ..._types import Array
from .._embedding import Embedding
from .._faults import rows_with_wild_values
from .._imputation import impute
from .._ranges import ColumnFences, ColumnRanges, fit_fences
from .baselines import Baselines, fit_baselines
from .normal_scores import GaussianCopula

# A numeric column that a smaller share of rows have would hold the same few imputed values over and
# over. So it is left out of the embedding, and only its normal score counts. It is a heuristic.
_MIN_PRESENT_SHARE = 0.4


class Preprocessor(Record):
    """The fitted transformations and limits of the columns."""

    embedding: Embedding = saved()
    fences: ColumnFences = saved()
    baselines: Baselines | None = saved(default=None)
    copula: GaussianCopula | None = saved(default=None)  # without it, only neighbours score a row

    def adjust(self, rows: Array) -> Array:
        """Return the rows with their numbers measured from the baselines, if there are any."""
        return rows if self.baselines is None else self.baselines.adjust(rows)

    def restore(self, adjusted: Array) -> Array:
        """Undo `adjust`."""
        return adjusted if self.baselines is None else self.baselines.restore(adjusted)

    @derived
    def columns(self) -> Array:
        """The sorted columns that the views read."""
        copula_columns = () if self.copula is None else self.copula.columns
        return np.union1d(self.embedding.columns, copula_columns).astype(np.intp)

    def impute(
        self, rows: Array, adjusted: Array, adjusted_donors: Array, n_threads: int | None
    ) -> tuple[Array, Array]:
        """Impute rows that are given both plain and adjusted, and return them in both forms."""
        imputed = impute(adjusted, adjusted_donors, self.embedding, n_threads)
        if self.baselines is None:
            return imputed, imputed
        if imputed is adjusted:  # nothing was missing
            return rows, adjusted
        # A missing group stays missing, because the row was measured from no group's baseline.
        group_column = self.baselines.group_column
        imputed[:, group_column] = rows[:, group_column]
        return np.where(np.isnan(rows), self.restore(imputed), rows), imputed

    def with_gaussian(self, adjusted_core: Array, n_threads: int | None) -> "Preprocessor":
        """Return a copy whose copula has its Gaussian, fitted to the adjusted rows of the core."""
        assert self.copula is not None
        return replace(self, copula=self.copula.with_gaussian(adjusted_core, n_threads))


class PreprocessorFit(NamedTuple):
    """A preprocessor whose copula has no Gaussian yet, and what it found in its training rows."""

    preprocessor: Preprocessor
    adjusted: Array  # each row, measured from the baseline that the other rows give
    crossings: Array  # of fences, were the row new
    is_fault: Array  # marks the given faults, and the rows with wild values


def fit_preprocessor(
    rows: Array, n_levels: Array, rate: float, is_fault: Array | None = None
) -> PreprocessorFit:
    """Fit a preprocessor. Only its baselines see the marked faults and any wild values."""
    baselines, adjusted = fit_baselines(rows, n_levels)
    if is_fault is None or is_fault.all():
        is_fault = np.zeros(len(rows), bool)
    clean = adjusted[~is_fault] if is_fault.any() else adjusted
    sorted_columns = np.sort(np.ascontiguousarray(clean.T))  # with NaN last
    ranges = ColumnRanges.of(sorted_columns)

    is_wild = rows_with_wild_values(clean, ranges, n_levels, rate)
    if is_wild.any() and not is_wild.all():
        is_fault = is_fault.copy()
        is_fault[~is_fault] = is_wild
        clean = clean[~is_wild]
        sorted_columns = np.sort(np.ascontiguousarray(clean.T))
        ranges = ColumnRanges.of(sorted_columns)

    # The column of groups has done its work in the baselines, so no view reads it.
    is_scored = np.ones(rows.shape[1], bool)
    if baselines is not None:
        is_scored[baselines.group_column] = False
    is_often_present = ~np.isnan(sorted_columns[:, int(_MIN_PRESENT_SHARE * len(clean))])
    is_embedded = is_scored & (is_often_present | (n_levels > 0) | ~is_often_present.any())
    (numeric,) = (is_scored & (n_levels == 0)).nonzero()

    fences, would_cross = fit_fences(clean, ranges, n_levels, rate)
    embedding = Embedding.of(clean, ranges, n_levels, is_embedded)
    copula = GaussianCopula.of(sorted_columns[numeric], numeric)
    crossings = np.zeros(len(rows), np.intp)
    crossings[~is_fault] = would_cross
    crossings[is_fault] = fences.crossings(adjusted[is_fault])
    preprocessor = Preprocessor(embedding, fences, baselines, copula)
    return PreprocessorFit(preprocessor, adjusted, crossings, is_fault)
