"""Draw resamples as weights, and run a function on many of them side by side."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil
from operator import iadd
from threading import Lock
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


def count_observations(rows: Block) -> float:
    """Estimate the number of independent observations that weighted rows stand for."""
    if rows.weights is None:
        return rows.n_rows
    sample = rows.sample(SAMPLED_ROWS, generator_for(0))
    if isinstance(sample.X, EncodedTable):
        X = sample.X.side_by_side()
    else:
        X = sample.take(np.arange(sample.n_rows)).astype(np.float64)
    return n_observations(X, sample.weights, rows.n_weighted_rows, rows.total_weight)


def are_counts(rows: Block) -> bool:
    """Return whether the weights count observations, and are not a survey's."""
    if rows.weights is None:
        return True
    return are_whole(rows.weights) and count_observations(rows) == rows.total_weight


class Resampler:
    """Draws as many observations as some rows hold, with replacement.

    `compacted` joins equal rows. It is skipped if they have a survey's weights.
    """

    def __init__(self, rows: Block, compacted: Callable[[Block], Block]) -> None:
        self.weights_are_counts = are_counts(rows)
        self.rows = compacted(rows) if self.weights_are_counts else rows

    def draw(self, generators: Sequence[np.random.RandomState]) -> tuple[Array, Block]:
        """Draw a resample with each generator. Return the rows' indices, and the rows reweighted.

        Rows that no resample drew are left out. Several resamples have a column of weights each.
        """
        weights = np.array([self._weights(random) for random in generators], np.float64).T
        drawn = np.flatnonzero(weights.any(axis=1))
        weights = weights[drawn, 0] if len(generators) == 1 else weights.take(drawn, axis=0)
        return drawn, replace(self.rows.block(drawn), weights=weights)

    def _weights(self, random: np.random.RandomState) -> Array:
        """Return every row's weight in one resample."""
        rows = self.rows
        if rows.weights is not None and self.weights_are_counts:
            total = rows.total_weight
            return random.multinomial(round(total), rows.weights / total)
        # Each row is one observation, and keeps any weight that a survey gave it.
        n = rows.n_rows
        times_drawn = np.bincount(random.randint(n, size=n), minlength=n)
        return times_drawn if rows.weights is None else times_drawn * rows.weights


def for_each_seed(
    refit: Callable[[np.random.RandomState], Result],
    seeds: Array,
    pass_cost: float,
    n_threads: int | None,
    title: str | None,
) -> list[Result]:
    """Call `refit` with a generator for each seed, as `for_each_batch` does with batches of one."""
    return for_each_batch(lambda batch: refit(*batch), seeds, 1, pass_cost, n_threads, title)


def for_each_batch(
    refit: Callable[[list[np.random.RandomState]], Result],
    seeds: Array,
    batch_size: int,
    pass_cost: float,
    n_threads: int | None,
    title: str | None,
) -> list[Result]:
    """Call `refit` with the generators of each batch of seeds, and return the results.

    If a batch collapses, its seeds are tried one by one, and those that collapse are left out. Each
    call has its own generators and one thread, so the number of threads changes no bit. With a
    `title`, a long run shows a progress bar.
    """

    def attempt(batch: list[int]) -> list[tuple[int, Result]]:
        """Return the number of seeds and the result, for each call that succeeds."""
        with suppress(CollapseError):
            return [(len(batch), refit([generator_for(seed) for seed in batch]))]
        if len(batch) == 1:
            return []
        return [found for seed in batch for found in attempt([seed])]

    batches = [part.tolist() for part in np.array_split(seeds, ceil(len(seeds) / batch_size))]
    n_threads = thread_count(n_threads) if batch_size * pass_cost >= _PASS_WORTH_THREADS else 1
    with progress_bar(bool(title), title or "", len(seeds), delay=_QUIET_SECONDS) as report:
        reporting = Lock()

        def attempt_and_report(batch: list[int]) -> list[tuple[int, Result]]:
            found = attempt(batch)
            with reporting:
                for _ in batch:
                    report(0)
            return found

        results = ordered_reduce(attempt_and_report, batches, iadd, n_threads)

    n_failed = len(seeds) - sum(n_seeds for n_seeds, _ in results)
    message = f"{n_failed} of the {len(seeds)} refits collapsed, as a component had too few rows."
    if n_failed > len(seeds) / 2:
        raise CollapseError(f"{message} Use fewer components, or raise reg_covar.")
    if n_failed > _USUAL_FAILURES * len(seeds):
        warn(f"{message} They are left out, which may flatter the model.")
    return [result for _, result in results]
