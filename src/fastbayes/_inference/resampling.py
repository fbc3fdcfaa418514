"""Draw resamples as weights, and run a function on many of them side by side."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .._data.observations import SAMPLED_ROWS, are_whole, n_observations
from .._estimator.arguments import generator_for
from .._feedback import progress_bar, warn
from .._parallel import Block, ordered_reduce, thread_count
from .._tables.encoding import EncodedTable
from .._types import Array
from ..exceptions import CollapseError

Result = TypeVar("Result")

# A refit spends most of its time in Python, which holds the GIL, unless a pass over its rows takes
# about this many nanoseconds by `row_cost`. With less, two threads were slower than one.
_PASS_WORTH_THREADS = 40e3
_QUIET_SECONDS = 2  # before the progress bar appears
_USUAL_FAILURES = 0.1  # the share of the refits that may collapse without a warning


def are_counts(rows: Block) -> bool:
    """Return whether the weights count observations, and are not a survey's."""
    if rows.weights is None:
        return True
    sample = rows.sample(SAMPLED_ROWS, generator_for(0))
    if isinstance(sample.X, EncodedTable):
        X = sample.X.side_by_side()
    else:
        X = sample.take(np.arange(sample.n_rows)).astype(np.float64)
    n = n_observations(X, sample.weights, rows.n_weighted_rows, rows.total_weight)
    return n == rows.total_weight and sample.weights is not None and are_whole(sample.weights)


class Resampler:
    """Draws as many observations as some rows hold, with replacement.

    `compacted` may join equal rows, which is done unless they have a survey's weights.
    """

    def __init__(self, rows: Block, compacted: Callable[[Block], Block]) -> None:
        self.weights_are_counts = are_counts(rows)
        self.rows = compacted(rows) if self.weights_are_counts else rows

    def draw(self, random: np.random.RandomState) -> tuple[Array, Block]:
        """Return the indices of the rows that were drawn, and those rows with their new weights."""
        rows = self.rows
        if rows.weights is not None and self.weights_are_counts:
            total = rows.total_weight
            weights = random.multinomial(round(total), rows.weights / total)
        else:  # each row is one observation, and keeps any weight that a survey gave it
            n = rows.n_rows
            times_drawn = np.bincount(random.randint(n, size=n), minlength=n)
            weights = times_drawn if rows.weights is None else times_drawn * rows.weights
        (drawn,) = weights.nonzero()
        return drawn, replace(rows.block(drawn), weights=weights[drawn].astype(np.float64))


def for_each_seed(
    refit: Callable[[np.random.RandomState], Result],
    seeds: Array,
    pass_cost: float,
    n_threads: int | None,
    title: str | None,
) -> list[Result]:
    """Call `refit` with a generator for each seed, and return the results that did not collapse.

    Each call has its own generator and one thread, so the number of threads changes no bit. With a
    `title`, a long run shows a progress bar.
    """

    def attempt(seed: int) -> list[Result]:
        with suppress(CollapseError):
            return [refit(generator_for(seed))]
        return []

    n_threads = thread_count(n_threads) if pass_cost >= _PASS_WORTH_THREADS else 1
    with progress_bar(bool(title), title or "", len(seeds), delay=_QUIET_SECONDS) as report:

        def add(results: list[Result], more: list[Result]) -> list[Result]:
            report(len(results))
            results += more
            return results

        results = ordered_reduce(attempt, seeds.tolist(), add, n_threads)

    n_failed = len(seeds) - len(results)
    message = f"{n_failed} of the {len(seeds)} refits collapsed, as a component had too few rows."
    if n_failed > len(seeds) / 2:
        raise CollapseError(f"{message} Use fewer components, or raise reg_covar.")
    if n_failed > _USUAL_FAILURES * len(seeds):
        warn(f"{message} They are left out, which may flatter the model.")
    return results
