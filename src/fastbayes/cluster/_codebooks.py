"""Train the codebooks of a product quantizer: k-means on each run of columns, side by side.

A codebook starts from k-means++, and takes each of Lloyd's steps on a fresh batch of rows. Steps on
the same rows would settle on their noise, and end about 1% higher. The last step takes all rows.
"""

import numpy as np

from .._data.overflow import without_overflow
from .._families.centroids import Centroids
from .._feedback import TooLargeError
from .._parallel import Block, Source, for_each, thread_count
from .._types import FLOAT32, FLOAT64, Array
from ._seeding.plusplus import spread_centres
from ._stochastic.batches import batch_sums, working_dtype
from ._stochastic.relocation import move_to_farthest_rows
from ._stochastic.running_centres import RunningCentres

# These count rows for each codeword. They were chosen to reach the error of faiss's 25 steps on
# sentence embeddings soonest, and were confirmed on image patches.
_SEEDING_ROWS = 8
_BATCH_ROWS = [64] * 10 + [128] * 3  # for each step
_LAST_STEP_ROWS = 512
# A step goes this many times as far as Lloyd's. Any factor under 2 still lowers the error. Lloyd's
# steps keep to one direction for long, because the clusters' borders follow the codewords.
_OVER_RELAXATION = 1.8


def train_codebooks(
    source: Source, n_subvectors: int, n_codes: int, random: np.random.RandomState
) -> Array:
    """Return codebooks of shape (n_subvectors, n_codes, width), from a sample of the rows."""
    most_rows = _LAST_STEP_ROWS * n_codes
    whole = source.if_whole(_if_small_array, most_rows)
    sample = whole or source.sample(most_rows, random)
    X = np.asarray(sample.X)
    dtype = FLOAT32 if np.can_cast(X.dtype, FLOAT32) else FLOAT64
    order = random.permutation(sample.n_rows)  # so that each batch is a fair sample
    weights = None if sample.weights is None else sample.weights[order]
    seeds = random.randint(2**31, size=n_subvectors)
    width = source.n_columns // n_subvectors
    n_threads = thread_count(source.n_threads)

    def train(run: int) -> Array:
        columns = np.ascontiguousarray(X[:, run * width : (run + 1) * width], dtype)
        subvectors = Block(
            columns.take(order, 0), weights, n_threads=max(n_threads // n_subvectors, 1)
        )

        def train_on(rows: Source) -> Array:
            assert isinstance(rows, Block)
            return _train_codebook(rows, n_codes, np.random.RandomState(seeds[run]))

        return without_overflow(train_on, subvectors)

    return np.array(for_each(train, range(n_subvectors), n_threads), dtype)


def _if_small_array(block: Block, most_rows: int) -> Block | None:
    """Return the block if it can serve as the sample, with no copy."""
    is_small = block.n_rows == block.n_weighted_rows <= most_rows
    return block if is_small and isinstance(block.X, np.ndarray) else None


def _train_codebook(rows: Block, n_codes: int, random: np.random.RandomState) -> Array:
    """Return one codebook, for shuffled subvectors."""
    rows, _ = rows.with_unit_weights()
    seeding_rows = rows.block(slice(_SEEDING_ROWS * n_codes), rows.n_threads)
    codewords = spread_centres(seeding_rows, n_codes, random).astype(rows.dtype)
    is_used = np.zeros(n_codes, bool)
    start = 0
    for rows_per_code in _BATCH_ROWS:
        size = rows_per_code * n_codes
        if start + size > rows.n_rows:
            start = 0
        batch = rows.block(slice(start, start + size), rows.n_threads)
        start += size
        codewords, weights = _step(batch, codewords, _OVER_RELAXATION)
        is_used |= weights > 0  # a codeword for rare rows need not be used in every batch
        codewords = _with_unused_moved(batch, codewords, is_used)
    codewords, weights = _step(rows, codewords, factor=1)
    return _with_unused_moved(rows, codewords, weights > 0)


def _step(rows: Block, codewords: Array, factor: float) -> tuple[Array, Array]:
    """Take `factor` times Lloyd's step. Returns the new codewords and their rows' weights."""
    centroids = Centroids(codewords)
    running = RunningCentres(codewords, None, False, working_dtype(rows, codewords, rows.dtype))

    def search(batch: Block) -> tuple[Array, None]:
        return centroids.nearest(batch.X, batch.n_threads), None

    sums = batch_sums(rows, search, running.means, axes=None)
    if not np.isfinite(sums.errors.sum()):
        raise TooLargeError
    running.move(sums.residuals, sums.weight / factor)
    return running.centres.astype(codewords.dtype), sums.weight


def _with_unused_moved(rows: Block, codewords: Array, is_used: Array) -> Array:
    """Return the codewords, with any unused ones moved onto the rows that are coded worst."""
    if is_used.all():
        return codewords
    return move_to_farthest_rows(rows, Centroids(codewords), np.flatnonzero(~is_used)).centres
