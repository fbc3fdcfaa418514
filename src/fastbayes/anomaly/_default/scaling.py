"""All that a detector learns of its columns, by which rows are made comparable."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._record import Record, derived, saved
from ..._types import Array
from .._embedding import Embedding
from .._faults import rare_slips
from .._filling import filled
from .._ranges import Fences, Usual, fences_for
from .baselines import Baselines, baselines_for
from .normal_scores import NormalScores

# A column that fewer rows have would hold the same few filled values over and over. So it is left
# out of the neighbours' space, and judged by its normal score.
_RARELY_FILLED = 0.4


class Scaling(Record):
    embedding: Embedding = saved()
    fences: Fences = saved()
    baselines: Baselines | None = saved(default=None)
    normal: NormalScores | None = saved(default=None)  # Without it, only neighbours judge a row.

    def adjusted(self, cells: Array) -> Array:
        """With the numbers measured from any baselines. All the other parts take rows so."""
        return cells if self.baselines is None else self.baselines(cells)

    def restored(self, adjusted: Array) -> Array:
        return adjusted if self.baselines is None else self.baselines.restored(adjusted)

    @derived
    def columns(self) -> Array:
        """Those that a score depends on."""
        others = () if self.normal is None else self.normal.columns
        return np.union1d(self.embedding.columns, others).astype(np.intp)

    def filled(
        self, cells: Array, adjusted: Array, donors: Array, n_threads: int | None
    ) -> tuple[Array, Array]:
        """Some rows in both forms, with their gaps filled from the adjusted donors."""
        complete = filled(adjusted, donors, self.embedding, n_threads)
        if self.baselines is None:
            return complete, complete
        if complete is adjusted:
            return cells, adjusted
        # A row that lacks its level has been measured from no level's baseline.
        complete[:, self.baselines.column] = cells[:, self.baselines.column]
        return np.where(np.isnan(cells), self.restored(complete), cells), complete

    def with_gaussian(self, adjusted_core: Array, n_threads: int | None) -> "Scaling":
        assert self.normal is not None
        return replace(self, normal=self.normal.with_gaussian(adjusted_core, n_threads))


class Scaled(NamedTuple):
    """A scaling, as yet with no Gaussian; and the rows that it came from, each as if left out."""

    scaling: Scaling
    adjusted: Array
    crossings: Array
    is_fault: Array

    @staticmethod
    def of(cells: Array, n_levels: Array, rate: float, is_fault: Array | None = None) -> "Scaled":
        """It learns nothing from the marked faults, nor from the rare slips that it finds."""
        baselines, adjusted = baselines_for(cells, n_levels)
        is_fault = np.zeros(len(cells), bool) if is_fault is None or is_fault.all() else is_fault
        normal = adjusted[~is_fault] if is_fault.any() else adjusted
        ordered = np.sort(np.ascontiguousarray(normal.T))  # by column, with NaN last
        usual = Usual.of(ordered)
        if (is_slip := rare_slips(normal, usual, n_levels, rate)).any() and not is_slip.all():
            is_fault, normal = is_fault.copy(), normal[~is_slip]
            is_fault[~is_fault] = is_slip
            ordered = np.sort(np.ascontiguousarray(normal.T))
            usual = Usual.of(ordered)

        is_judged = np.arange(cells.shape[1]) != (-1 if baselines is None else baselines.column)
        is_common = ~np.isnan(ordered[:, int(_RARELY_FILLED * len(normal))])
        has_coordinates = is_judged & (is_common | (n_levels > 0) | ~is_common.any())
        fences, crosses = fences_for(normal, usual, n_levels, rate)
        (numbers,) = (is_judged & (n_levels == 0)).nonzero()
        embedding = Embedding.of(normal, usual, n_levels, has_coordinates)
        scaling = Scaling(embedding, fences, baselines, NormalScores.of(ordered[numbers], numbers))
        crossings = np.zeros(len(cells), np.intp)
        crossings[~is_fault], crossings[is_fault] = crosses, fences.crossings(adjusted[is_fault])
        return Scaled(scaling, adjusted, crossings, is_fault)
