"""Draw random starts for a mixture over a table."""

from dataclasses import replace

import numpy as np

from ..._em.steps import expect, maximise
from ..._families.categorical import LevelCounts
from ..._families.model import Model
from ..._families.moments import Moments
from ..._parallel import Block, Source
from ..._tables.distribution import TableDistribution
from ..._tables.encoding import EncodedTable
from ..._tables.kinds import Smoothing
from ..._tables.schema import Schema
from ..._tables.statistics import TableStatistics
from ..._types import Array

# Added to a count or a probability to keep its logarithm finite. It is near float64's least.
TINY = 1e-300
# The rows that starts, splits and merges draw on. A heuristic that trades time against noise.
_SAMPLED_ROWS = 2000
# The rows that get random responsibilities in one start. A heuristic that keeps a start cheap.
_ROWS_PER_START = 256


class TableStarts:
    """A supply of random starts, with the sample of rows that they are drawn from."""

    def __init__(
        self, source: Source, schema: Schema, smoothing: Smoothing, random: np.random.RandomState
    ) -> None:
        self.total_weight = source.total_weight
        self.random = random
        statistics = TableStatistics.of(source, 1, schema)
        self.sample = source.sample(_SAMPLED_ROWS, random)
        assert isinstance(self.sample.X, EncodedTable)
        resolutions = tuple(map(_resolution, self.sample.X.matrices))
        # The distribution of the whole table, as one component.
        self.overall = TableDistribution(replace(smoothing, resolutions=resolutions), statistics)

    def draw(self, k: int, among: Block | None = None) -> Model[TableDistribution]:
        """Draw a start of k components from random responsibilities, on the sample or `among`.

        One random row makes up about half of each component. If all rows weighed alike, the
        components would be equal to within 1 / √n, and EM would stall there.
        """
        rows = (among or self.sample).sample(_ROWS_PER_START, self.random)
        n = rows.n_rows
        responsibilities = self.random.dirichlet(np.ones(k), n) * k / n  # a column sums to about 1
        seed_rows = self.random.choice(n, k, replace=k > n)
        responsibilities[seed_rows, np.arange(k)] += 1
        weights = responsibilities.sum(axis=1)
        weights *= self.total_weight / weights.sum()
        rows = replace(rows, weights=weights, labels=np.log(responsibilities + TINY))

        blank = Model(self.overall, np.ones(k), least_prior=TINY)
        expectation = expect(rows, blank, labels_alone=True)
        parts = tuple(map(_with_all_levels_possible, expectation.statistics.parts))
        statistics = replace(expectation.statistics, parts=parts)
        return maximise(replace(expectation, statistics=statistics))


def _with_all_levels_possible(part: Moments | LevelCounts) -> Moments | LevelCounts:
    """Lift counts of 0. Without smoothing, a level that the sample lacks would rule out rows."""
    return replace(part, counts=part.counts + TINY) if isinstance(part, LevelCounts) else part


def _resolution(X: Array) -> Array:
    """Return the least difference between two distinct values of each column, or 0 if none."""
    differences = np.diff(np.sort(X.astype(np.float64), axis=0), axis=0)
    least = np.min(differences, axis=0, where=differences > 0, initial=np.inf)
    return np.where(np.isfinite(least), least, 0)
