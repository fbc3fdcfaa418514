"""Random starts for a mixture over a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._em.steps import expect, maximise
from ..._families.categorical import LevelCounts
from ..._families.model import Model
from ..._parallel import Block, Source
from ..._tables.distribution import TableDistribution
from ..._tables.encoding import Parts
from ..._tables.kinds import Smoothing
from ..._tables.schema import Schema
from ..._tables.statistics import TableStatistics
from ..._types import Array

_SAMPLED_ROWS, _ROWS_IN_A_START = 2000, 256


class TableStarts:
    def __init__(
        self, source: Source, schema: Schema, smoothing: Smoothing, random: np.random.RandomState
    ) -> None:
        self.total_weight, self.random = source.total_weight, random
        overall = TableStatistics.of(source, 1, schema)
        self.sample = source.sample(_SAMPLED_ROWS, random)
        assert isinstance(self.sample.X, Parts)
        smoothing = replace(smoothing, resolutions=tuple(map(resolution, self.sample.X.matrices)))
        self.overall = TableDistribution(smoothing, overall)

    def draw(self, k: int, among: Block | None = None) -> Model[TableDistribution]:
        """From random responsibilities, in which one random row is half of each component.

        If all rows weighed alike, the components would be equal to within 1 / √n, and EM would
        stall there.
        """
        rows = (among or self.sample).sample(_ROWS_IN_A_START, self.random)
        n = rows.n_rows
        shares = self.random.dirichlet(np.ones(k), n) * k / n
        shares[self.random.choice(n, k, replace=k > n), np.arange(k)] += 1
        weights = shares.sum(axis=1)
        weights *= self.total_weight / weights.sum()
        rows = replace(rows, weights=weights, labels=np.log(shares + 1e-300))
        found = expect(rows, Model(self.overall, np.ones(k), least_prior=1e-300), labels_alone=True)
        parts = tuple(map(_possible, found.statistics.parts))
        return maximise(replace(found, statistics=replace(found.statistics, parts=parts)))


def _possible(part: Any) -> Any:
    """Without smoothing, a level that the sample lacks would rule its rows out."""
    return replace(part, counts=part.counts + 1e-300) if isinstance(part, LevelCounts) else part


def resolution(x: Array) -> Array:
    """The least difference between two values of each column, or 0."""
    differences = np.diff(np.sort(x.astype(np.float64), axis=0), axis=0)
    least = np.min(differences, axis=0, where=differences > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)
