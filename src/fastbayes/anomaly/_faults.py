"""Faulty rows among the normal ones."""

from functools import partial
from math import log

import numpy as np
from scipy.sparse import csr_array

from .._families.centroids import Centroids
from .._kernels.encoding import encode_items
from .._types import Array
from ._ranges import Usual
from ._space import ALL, Space

SUSPECT_SHARE = 0.1  # 0.07 ranked faults as well, and 0.15 a little worse
_RANK = 16
# With fewer links or signals, whether a group of faults was found came down to chance.
_MOST_NODES, _LINKS, _N_STEPS, _N_SIGNALS = 1600, 10, 32, 32
_RARER_THAN_THE_RATE = 10  # times, that a normal row would be if it stood apart
# A valley spans this much of the score, which is about twice the distance, but a fifth to a half of
# the tail's scale. It holds at most this share as many rows as lie beyond it. Both were chosen on
# the ODDS sets, for recall at under twice the rate.
_VALLEY_WIDTH, _VALLEY_DEPTH = 1.5, 0.1


def suspect_rows(points: Array, share: float, n_threads: int | None) -> Array:
    """Marks that share of the rows for lying far out, and up to as many in small groups apart."""
    count, random = int(share * len(points) + 1e-9), np.random.default_rng(0)
    if not count:
        return np.zeros(len(points), bool)
    # Both are measured on a sample. Every other row goes by its nearest row in that.
    is_node = np.zeros(len(points), bool)
    is_node[random.permutation(len(points))[:_MOST_NODES]] = True
    nodes, places, offsets = points[is_node], np.cumsum(is_node) - 1, np.zeros(len(points))
    if not is_node.all():
        centroids, others = Centroids(np.nan_to_num(nodes)), np.nan_to_num(points[~is_node])
        places[~is_node] = nearest = centroids.nearest(others, n_threads)
        offsets[~is_node] = np.square(others - centroids.centres[nearest]).mean(axis=1)
    reach = np.maximum(_reach(nodes, share, random, n_threads)[places], offsets)
    shares = _group_shares(nodes, share, random, n_threads)[places]
    is_in_a_small_group = _are_least(shares, min(count, (len(points) - count) // 2))
    return _are_least(-reach, count) | (is_in_a_small_group & (shares < share))


def _are_least(values: Array, count: int) -> Array:
    """Marks up to so many. Equal values, as of copies of a row, are marked together."""
    return values < np.partition(values, count)[count]


def _reach(
    points: Array, share: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """How far each row must look to find half that share of the rows, by a small sample of them."""
    size = min(round(2 * _RANK / share), len(points))
    rank = min(max(round(size * share / 2), 2), _RANK) - 1
    space = Space(points[random.choice(len(points), size, False)])
    reach = space.in_blocks(partial(_nearest, space, 1, rank), points, n_threads)
    return reach / np.maximum((~np.isnan(points)).sum(axis=1), 1)


def _group_shares(
    points: Array, share: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """The share of the rows over which a walk from each spreads, along links to neighbours. Random
    signs that are averaged along such walks keep a variance of 1 / those rows."""
    space, n = Space(points), len(points)
    width = 1 + min(max(int(share * n) // 4, 2), _LINKS, n - 1)
    links = space.in_blocks(partial(_nearest, space, 0, slice(width)), points, n_threads)
    weights, starts = np.full(n * width, 1 / width, np.float32), np.arange(n + 1) * width
    step = csr_array((weights, links.ravel(), starts), (n, n))
    signals = random.choice(np.array([-1, 1], np.float32), (n, _N_SIGNALS))
    for _ in range(_N_STEPS):
        signals = step @ signals
    return 1 / (n * np.square(signals).mean(axis=1) + 1e-30)[links[:, 0]]


def _nearest(space: Space, part: int, ranks: int | slice, points: Array) -> Array:
    """Some of the numbers or of the distances, by `part`, of each row's neighbours."""
    return space.search.nearest(points)[part][ALL, :, ranks]


def repeated_faults(numbers: Array, rate: float) -> Array:
    """Marks the copies of a row that are rarer than the rate, if it lies beyond nearly all others.

    A stuck sensor or a default value would otherwise widen its columns, and win a component.
    """
    if not numbers.size:
        return np.zeros(len(numbers), bool)
    codes, _ = encode_items(np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}").ravel())
    copies = np.bincount(codes)[codes]
    are_rare_copies = (copies > 1) & (copies < rate * len(numbers))
    if not are_rare_copies.any():
        return are_rare_copies
    ordered, n_present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    skipped = (n_present * min(rate, 0.25)).astype(np.intp)
    low, high = (ordered[at, np.arange(len(at))] for at in (skipped, n_present - 1 - skipped))
    return are_rare_copies & ((numbers < low) | (numbers > high)).any(axis=1)


def rare_slips(cells: Array, usual: Usual, n_levels: Array, rate: float) -> Array:
    """Marks the rows with a wild value, such as an age of 999, as far as the rate has room.

    The ends of columns that have fewest come first. One with more has a mode of its own there.
    """
    marks, is_number = np.zeros(len(cells), bool), n_levels == 0
    ends = np.hstack([(cells < usual.low) & is_number, (cells > usual.high) & is_number])
    counts = ends.sum(axis=0)
    for at in sorted(np.flatnonzero(counts), key=counts.__getitem__):
        if np.count_nonzero(more := marks | ends[:, at]) > rate * len(cells):
            break
        marks = more
    return marks


def limit_of_the_normal(scores: Array, faulty_share: float, rate: float) -> float:
    """The score under which rows stand apart from the rest, if up to that share are faults.

    The scores that no fault can have reached give the scale of an exponential tail. Rows stand
    apart if they are far out in that tail, or beyond a valley: a stretch that is nearly empty.
    """
    ordered = np.maximum(np.sort(scores).astype(np.float64), -1e300)
    inner = min(1.5 * faulty_share + 2 * rate, 0.6)
    outer = min(4 * inner, 0.9)
    low, high = ordered[int(inner * len(scores))], ordered[int(outer * len(scores))]
    scale = (high - low) / log(outer / inner)
    if not scale:
        return -np.inf
    far_out = low - scale * log(inner * _RARER_THAN_THE_RATE / rate)

    candidates = ordered[: int(faulty_share * len(scores))]
    n_beyond = np.arange(1, len(candidates) + 1)
    width = np.clip(_VALLEY_WIDTH, scale / 5, scale / 2)
    n_in_valley = np.searchsorted(ordered, candidates + width) - n_beyond
    # A heavy tail is nearly empty too, but only a group is denser again past the valley.
    n_just_beyond = n_beyond - np.searchsorted(ordered, candidates - width)
    standard_errors = np.sqrt(n_just_beyond + n_in_valley)  # of the difference of Poisson counts
    is_denser = n_just_beyond - n_in_valley > 3 * standard_errors
    ends_a_group = (n_in_valley <= _VALLEY_DEPTH * n_beyond) & is_denser
    return float(max(far_out, np.nextafter(candidates[ends_a_group].max(initial=-np.inf), np.inf)))


def stand_apart(scores: Array, trim: float, rate: float) -> Array:
    """Marks up to the share `trim` of the rows, whose scores stand apart from the others'."""
    (apart,) = (scores < limit_of_the_normal(scores, trim, rate)).nonzero()
    marks = np.zeros(len(scores), bool)
    marks[apart[np.argsort(scores[apart], kind="stable")[: int(trim * len(scores) + 1e-9)]]] = True
    return marks
