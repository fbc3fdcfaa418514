"""Find the training rows that may be faults, so that they do not make the next fault look normal.

There are four tests:

- `suspect_rows` marks the points that lie far out, or in small isolated groups.
- `repeated_faults` marks the rare exact copies of an extreme row.
- `rows_with_wild_values` marks the rows with a value far outside its column's range.
- `rows_to_trim` marks the scores that stand apart from all the others.
"""

from math import log

import numpy as np
from scipy.sparse import csr_array

from .._families.centroids import Centroids
from .._kernels.encoding import encode_items
from .._types import Array
from ._neighbours import ALL, NeighbourIndex
from ._ranges import ColumnRanges

# The share of rows that are kept out of the core. 0.07 ranked faults as well, and 0.15 a little
# worse.
SUSPECT_SHARE = 0.1
# The k of the distance to the k-th neighbour. The search kernel finds no more than 18.
_NEIGHBOUR_RANK = 16
# Suspects are measured on a sample of this many points. It is a heuristic, which bounds the time.
_MAX_SAMPLE_SIZE = 1600
# The length of a random walk. It is a heuristic: a walk must have time to spread over its group.
_N_STEPS = 32
# With fewer links or signals than these, whether a group of faults was found came down to chance.
_MAX_LINKS = 10  # from each point to its neighbours
_N_SIGNALS = 32  # the vectors of random signs that are averaged along the walks

# A score is far out if the normal rows' tail makes it this many times as rare as the rate. It is a
# heuristic, which keeps trimming from adding many false alarms on a clean history.
_RARER_THAN_THE_RATE = 10
# The next two were chosen on the ODDS data sets, for recall at under twice the rate.
# A valley spans this much of the score, which is about twice the distance. The width is then held
# between a fifth and a half of the tail's scale.
_VALLEY_WIDTH = 1.5
# A valley holds at most this share as many rows as lie beyond it.
_VALLEY_DEPTH = 0.1


def suspect_rows(points: Array, share: float, n_threads: int | None) -> Array:
    """Mark that share of the points for lying far out, and up to as many in small groups."""
    n_points = len(points)
    n_suspects = int(share * n_points + 1e-9)
    if not n_suspects:
        return np.zeros(n_points, bool)

    # Both tests are run on a sample. Each other point is represented by its nearest sampled one.
    random = np.random.default_rng(0)
    is_sampled = np.zeros(n_points, bool)
    is_sampled[random.permutation(n_points)[:_MAX_SAMPLE_SIZE]] = True
    sample = points[is_sampled]
    representatives = np.cumsum(is_sampled) - 1
    distances_to_sample = np.zeros(n_points)
    if not is_sampled.all():
        centroids = Centroids(np.nan_to_num(sample))
        others = np.nan_to_num(points[~is_sampled])
        nearest = centroids.nearest(others, n_threads)
        representatives[~is_sampled] = nearest
        offsets = others - centroids.centres[nearest]
        distances_to_sample[~is_sampled] = np.square(offsets, out=offsets).mean(axis=1)

    distances = _kth_neighbour_distances(sample, share, random, n_threads)[representatives]
    distances = np.maximum(distances, distances_to_sample)
    is_far_out = _mark_lowest(-distances, n_suspects)

    group_shares = _group_shares(sample, share, random, n_threads)[representatives]
    max_in_groups = min(n_suspects, (n_points - n_suspects) // 2)
    is_in_small_group = _mark_lowest(group_shares, max_in_groups) & (group_shares < share)
    return is_far_out | is_in_small_group


def _mark_lowest(values: Array, count: int) -> Array:
    """Mark up to `count` of the lowest values. Equal values are marked together or not at all."""
    return values < np.partition(values, count)[count]


def _kth_neighbour_distances(
    points: Array, share: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """Estimate how far each point must look to find `share / 2` of the points.

    The search is in a subsample so small that this is a near neighbour. The result is a squared
    distance, divided by the number of coordinates that the point has.
    """
    size = min(round(2 * _NEIGHBOUR_RANK / share), len(points))
    k = min(max(round(size * share / 2), 2), _NEIGHBOUR_RANK)
    index = NeighbourIndex(points[random.choice(len(points), size, replace=False)])

    def kth_distances(block: Array) -> Array:
        _, distances = index.search.nearest(block)
        return distances[ALL, :, k - 1]

    n_present = (~np.isnan(points)).sum(axis=1)
    return index.map_blocks(kth_distances, points, n_threads) / np.maximum(n_present, 1)


def _group_shares(
    points: Array, share: float, random: np.random.Generator, n_threads: int | None
) -> Array:
    """Estimate the share of the points over which a random walk from each point spreads.

    The walk follows links to near neighbours, so it cannot leave an isolated group. Random signs
    that are averaged over m points have a variance of 1 / m, which gives the group's size.
    """
    n_points = len(points)
    index = NeighbourIndex(points)
    n_links = 1 + min(max(int(share * n_points) // 4, 2), _MAX_LINKS, n_points - 1)  # with itself

    def find_links(block: Array) -> Array:
        neighbours, _ = index.search.nearest(block)
        return neighbours[ALL, :, :n_links]

    links = index.map_blocks(find_links, points, n_threads)
    probabilities = np.full(n_points * n_links, 1 / n_links, np.float32)
    row_starts = np.arange(n_points + 1) * n_links
    transitions = csr_array((probabilities, links.ravel(), row_starts), (n_points, n_points))
    signals = random.choice(np.array([-1, 1], np.float32), (n_points, _N_SIGNALS))
    for _ in range(_N_STEPS):
        signals = transitions @ signals
    variances = np.square(signals).mean(axis=1)
    shares = 1 / (n_points * variances + 1e-30)
    return shares[links[:, 0]]  # copies of a point have the same first link, and so one share


def repeated_faults(numbers: Array, rate: float) -> Array:
    """Mark the exact copies of a row, if they are rarer than the rate and in some column's tail.

    A stuck sensor or a default value would otherwise widen its columns, and look like a cluster.
    `numbers` holds only the numeric columns.
    """
    if not numbers.size:
        return np.zeros(len(numbers), bool)
    row_bytes = np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}").ravel()
    codes, _ = encode_items(row_bytes)
    n_copies = np.bincount(codes)[codes]
    is_rare_copy = (n_copies > 1) & (n_copies < rate * len(numbers))
    if not is_rare_copy.any():
        return is_rare_copy

    ordered = np.sort(numbers, axis=0)
    n_present = (~np.isnan(numbers)).sum(axis=0)
    n_in_tail = (n_present * min(rate, 0.25)).astype(np.intp)
    columns = np.arange(numbers.shape[1])
    low = ordered[n_in_tail, columns]
    high = ordered[n_present - 1 - n_in_tail, columns]
    return is_rare_copy & ((numbers < low) | (numbers > high)).any(axis=1)


def rows_with_wild_values(rows: Array, ranges: ColumnRanges, n_levels: Array, rate: float) -> Array:
    """Mark the rows with a wild value, such as an age of 999, up to the share `rate` of all rows.

    The tails with the fewest wild values come first. A tail with many is a mode of its column.
    """
    is_numeric = n_levels == 0
    is_in_tail = np.hstack([(rows < ranges.low) & is_numeric, (rows > ranges.high) & is_numeric])
    counts = is_in_tail.sum(axis=0)
    is_wild = np.zeros(len(rows), bool)
    for tail in sorted(np.flatnonzero(counts), key=counts.__getitem__):
        with_this_tail = is_wild | is_in_tail[:, tail]
        if np.count_nonzero(with_this_tail) > rate * len(rows):
            break
        is_wild = with_this_tail
    return is_wild


def trimming_limit(scores: Array, trim: float, rate: float) -> float:
    """Return the score under which rows stand apart, if up to the share `trim` are faults.

    Two quantiles that no fault can have reached give the scale of an exponential tail. Rows stand
    apart if they are far out in that tail, or beyond a valley: a stretch that is nearly empty.
    """
    ordered = np.maximum(np.sort(scores).astype(np.float64), -1e300)
    low_share = min(1.5 * trim + 2 * rate, 0.6)
    high_share = min(4 * low_share, 0.9)
    low = ordered[int(low_share * len(scores))]
    high = ordered[int(high_share * len(scores))]
    scale = (high - low) / log(high_share / low_share)
    if not scale:
        return -np.inf
    tail_limit = low - scale * log(low_share * _RARER_THAN_THE_RATE / rate)

    # Each candidate is tried as the highest score of a group, with a valley just above it.
    candidates = ordered[: int(trim * len(scores))]
    n_beyond = np.arange(1, len(candidates) + 1)
    width = np.clip(_VALLEY_WIDTH, scale / 5, scale / 2)
    n_in_valley = np.searchsorted(ordered, candidates + width) - n_beyond
    # A heavy tail is nearly empty too, but only a group is denser again past the valley.
    n_just_beyond = n_beyond - np.searchsorted(ordered, candidates - width)
    standard_errors = np.sqrt(n_just_beyond + n_in_valley)  # of the difference of Poisson counts
    is_denser = n_just_beyond - n_in_valley > 3 * standard_errors
    ends_a_group = (n_in_valley <= _VALLEY_DEPTH * n_beyond) & is_denser
    valley_limit = np.nextafter(candidates[ends_a_group].max(initial=-np.inf), np.inf)
    return float(max(tail_limit, valley_limit))


def rows_to_trim(scores: Array, trim: float, rate: float) -> Array:
    """Mark the rows whose scores stand apart from the rest, up to the share `trim` of all rows."""
    (apart,) = (scores < trimming_limit(scores, trim, rate)).nonzero()
    lowest_first = apart[np.argsort(scores[apart], kind="stable")]
    max_trimmed = int(trim * len(scores) + 1e-9)
    is_trimmed = np.zeros(len(scores), bool)
    is_trimmed[lowest_first[:max_trimmed]] = True
    return is_trimmed
