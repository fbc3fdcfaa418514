"""Faulty rows among the normal ones."""

from functools import partial
from math import floor

import numpy as np
from scipy.sparse import csr_array

from .._kernels.encoding import encode_items
from .._tables.schema import Schema
from .._types import Array
from ._cells import level_counts
from ._embedding import Embedding
from ._ranges import Usual
from ._space import Space

_N_SAMPLES, _RANK = 4, 16
_MOST_NODES, _LINKS, _N_STEPS, _N_SIGNALS = 5000, 10, 100, 48


def suspect_rows(cells: Array, schema: Schema, trim: float, n_threads: int | None) -> Array:
    """Marks that share of the rows for lying far out, and up to as many in small groups apart."""
    marks, count = np.zeros(len(cells), bool), floor(trim * len(cells) + 1e-9)
    if count:
        embedding = Embedding.of(cells, Usual.of(cells), level_counts(schema))
        task = embedding(cells), embedding.columns, trim, np.random.default_rng(0), n_threads
        marks[np.argsort(-_reach(*task), kind="stable")[:count]] = True
        shares = _group_shares(*task)
        smallest = np.argsort(shares, kind="stable")[: min(count, (len(cells) - count) // 2)]
        marks[smallest[shares[smallest] < trim]] = True
    return marks


def _reach(
    points: Array, columns: Array, trim: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """How far each row must look to find half that share of the rows, by small samples of them."""
    size = min(round(2 * _RANK / trim), len(points), _MOST_NODES)
    rank, reach = min(max(round(size * trim / 2), 2), _RANK) - 1, np.zeros(len(points))
    for _ in range(_N_SAMPLES):
        space = Space(points[random.choice(len(points), size, False)], columns)
        reach += space.in_blocks(partial(_nearest, space, 1, rank), points, n_threads)
    return reach / np.maximum((~np.isnan(points)).sum(axis=1), 1)


def _group_shares(
    points: Array, columns: Array, trim: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """The share of the rows over which a walk from each spreads, along links to neighbours. Random
    signs that are averaged along such walks keep a variance of 1 / those rows."""
    nodes = np.sort(random.permutation(len(points))[:_MOST_NODES])
    space, n = Space(points[nodes], columns), len(nodes)
    width = 1 + min(max(int(trim * n) // 4, 2), _LINKS, n - 1)
    links = space.in_blocks(partial(_nearest, space, 0, slice(width)), points, n_threads)
    parts = np.full(n * width, 1 / width), links[nodes].ravel(), np.arange(n + 1) * width
    step, signals = csr_array(parts, (n, n)), random.choice([-1.0, 1.0], (n, _N_SIGNALS))
    for _ in range(_N_STEPS):
        signals = step @ signals
    return 1 / (n * np.square(signals).mean(axis=1) + 1e-300)[links[:, 0]]


def _nearest(space: Space, part: int, ranks: int | slice, points: Array) -> Array:
    return space.search.nearest(points)[part][:, ranks]


def repeated_faults(numbers: Array, rate: float) -> Array:
    """Marks the copies of a row that are rarer than the rate, if it lies beyond nearly all others.

    A stuck sensor or a default value would otherwise widen its columns, and win a component.
    """
    if not numbers.size:
        return np.zeros(len(numbers), bool)
    codes, _ = encode_items(np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}").ravel())
    copies = np.bincount(codes)[codes]
    ordered, n_present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    skipped = (n_present * min(rate, 0.25)).astype(np.intp)
    low, high = (ordered[at, np.arange(len(at))] for at in (skipped, n_present - 1 - skipped))
    beyond = ((numbers < low) | (numbers > high)).any(axis=1)
    return beyond & (copies > 1) & (copies < rate * len(numbers))
