"""The batch size, the number of steps and the rates of the approximate fit.

All of these follow from the shape of the data and the number of passes. The formulas and their
coefficients are heuristics, and are not derived from theory.
"""

from dataclasses import dataclass
from math import ceil, cos, pi, sqrt

from ..._parallel import Source

_MIN_STEPS = 16  # batches are kept small enough to give about so many updates of the centres
# Each step has a fixed cost, so beyond this the batches grow instead. Once they reach their largest
# size, the fit reads fewer rows than `n_passes` asks.
_MAX_STEPS = 256
_MAX_BATCH_VALUES = 2**22  # limits the memory of a batch that has to be copied
_REVIVAL_PHASE = 0.55  # no centre is revived after this share of the steps, so that all can settle
_ROWS_BETWEEN_REVIVALS = 22  # for each centre, so that each revival has fresh evidence
_UTILITY_MEMORY_ROWS = 160  # a centre's utility is averaged over about so many of its rows


@dataclass(frozen=True)
class Schedule:
    """The plan of one approximate fit. Steps are numbered from 0, and each takes one batch."""

    n_steps: int
    steps_per_pass: int
    rows_per_centre: float  # in one batch

    @staticmethod
    def plan(source: Source, k: int, n_passes: float) -> "Schedule":
        """Return the schedule for reading the rows about `n_passes` times."""
        n, d = source.n_weighted_rows, source.n_columns
        values_per_row = max(source.size / source.n_rows, 1)  # fewer than d if the rows are sparse
        n_rows_read = n * n_passes

        # By the square root, more rows go equally to more steps and to larger batches. Narrow rows
        # settle slowly, so they get smaller batches and more steps.
        balanced_size = 0.24 * sqrt(n_rows_read * k * min(d / 64, 1))
        # A step sweeps over all values of the centres, so its batch must hold more than that.
        min_size = max(1.8 * k * d / values_per_row, n_rows_read / _MAX_STEPS)
        max_size = min(n_rows_read / _MIN_STEPS, max(_MAX_BATCH_VALUES / values_per_row, 16 * k))
        batch_size = min(max(balanced_size, min_size), max_size)

        steps_per_pass = max(round(n / max(batch_size, 1)), 2)
        n_steps = max(round(min(steps_per_pass * n_passes, _MAX_STEPS)), 1)
        return Schedule(n_steps, steps_per_pass, rows_per_centre=n / steps_per_pass / k)

    def decay(self, step: int) -> float:
        """Return the share of the past batches' weight that the centres keep at this step.

        The rate of forgetting falls along a cosine, from its peak to 8% of that. The peak is higher
        for larger batches and more passes, which can afford more noise.
        """
        n_passes = self.n_steps / self.steps_per_pass
        peak_rate = min(0.16 * self.rows_per_centre**0.22 * sqrt(n_passes), 0.9)
        annealing = 0.54 + 0.46 * cos(pi * (step + 1) / self.n_steps)
        return 1 - peak_rate * annealing

    @property
    def utility_decay(self) -> float:
        """The share of the past that the estimates of the centres' utility keep at each step."""
        return 1 - min(self.rows_per_centre / _UTILITY_MEMORY_ROWS, 0.28)

    @property
    def revival_steps(self) -> range:
        """The steps that end with a revival of the least useful centres."""
        stop = int(_REVIVAL_PHASE * self.n_steps)
        interval = max(min(ceil(_ROWS_BETWEEN_REVIVALS / self.rows_per_centre), stop), 3)
        return range(interval - 1, stop, interval)

    @property
    def last_observed_step(self) -> int:
        """The last step that estimates the centres' utility and the clusters' principal axes."""
        return max(self.revival_steps, default=self.n_steps // 2)

    @property
    def last_pass_start(self) -> int:
        """The first step of the last pass. A very short fit leaves out its first third."""
        return max(self.n_steps - self.steps_per_pass, self.n_steps // 3)
