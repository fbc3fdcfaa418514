"""Which way of skipping work suits a shape. None of them changes a label or a draw."""

from typing import NamedTuple

import numpy as np

from ..._data.views import stored
from ..._families.centroids import Centroids, search_cost, suits_rounding
from ..._families.quantisation import can_round
from ..._kernels import Kernels
from ..._parallel import Block, row_cost
from ..._parallel.costs import LARGEST_BLOCK, ONE_BLOCK_COST
from .._seeding.potentials import FilteredPotentials, Potentials, SparsePotentials
from .bounds import GroupBounds, NeighbourhoodBounds
from .int16_rows import CompactRows
from .kd_trees import BoxedPotentials, Boxes, has_trees
from .small_data import Held, HeldPotentials
from .sparse import SparseProducts
from .strategy import Assignment, has_room

# With passes under this cost, one thread in one call is quickest. It is half for rows out of cache.
_HELD_COST, _CACHED_BYTES = 3 * ONE_BLOCK_COST, 2**21
_HELD_SEEDING = 2**17  # in values. Beyond it, a few steps of seeding are not worth a copy.
_BOXED_WIDTH, _PLANTING_COST = 4, 8  # the most columns, and a row's cost for each after the first
_BOXED_PAIRS, _BOXED_ROWS = 300_000, 10_000  # the least: rows × centres for one column, and rows
_COMPACT_CENTRES, _COMPACT_MODEL = 64, 14_000  # the most, and the most values in them
_COMPACTING_READS = 4  # plain passes that cost so many readings of the rows would repay the copy
_GROUPED_WIDTH, _FEW_CENTRES = 64, 16
_LEAST_ROW_COST = 4  # under this, a row's search takes no longer than the test of its bounds
_LEAST_WORK = 2**13  # in multiply-adds of a pass, for any way but holding
_SMALL_TABLE = 2**16  # in cells
# For rounding to repay its cost in seeding. The last two count values: in centres, and in rows.
_LEAST_COLUMNS, _LEAST_CENTRES, _LEAST_MODEL, _LEAST_VALUES = 32, 24, 3000, 2**20


class Shortcut(NamedTuple):
    way: type[Assignment]
    wait: float  # plain passes come first, because a fit that ends soon would not repay it


def shortcuts_for(source: Block, centroids: Centroids) -> list[Shortcut]:
    """For Lloyd's iteration, the best first. Each takes over if those before it step aside."""
    X, (k, d), kernels = source.X, centroids.centres.shape, centroids.kernels(source.X)
    if source.is_sparse:
        return [Shortcut(SparseProducts, 1)] if _suits_products(source, k) else []
    ways = [Shortcut(Held, 0)] if _suits_holding(source, kernels, k, k) else []
    if k == 1 or X.size * k < _LEAST_WORK:
        return ways
    cost = search_cost(X, k)
    if source.n_rows <= max(ONE_BLOCK_COST / 2 / cost, 4 * k):
        return ways
    if _suits_boxes(source, k):
        is_planted = has_trees(source, kernels)
        ways.append(Shortcut(Boxes, 0 if is_planted else _PLANTING_COST * (d - 1) // cost))
    else:
        is_few = k < _FEW_CENTRES or (k <= _COMPACT_CENTRES and k * d <= _COMPACT_MODEL)
        can_compact = _suits_compacting(source, k)
        if _suits_groups(source, k) and not (is_few and can_compact):
            ways.append(Shortcut(GroupBounds, 1))  # the first move is too long for bounds
        if can_compact and (is_few or d >= _GROUPED_WIDTH):  # 16 bits may tell what 8 cannot
            wait = min(_COMPACTING_READS * row_cost(X, 1) // cost, 2) if is_few else 2
            ways.append(Shortcut(CompactRows, wait))
    if _suits_bounds(source, k, cost):
        ways.append(Shortcut(NeighbourhoodBounds, 1))
    return ways


def _suits_products(source: Block, k: int) -> bool:
    """They must take little more memory than the rows or the centres."""
    cells = k * source.n_columns
    return cells >= _SMALL_TABLE and k * source.n_rows <= 2 * max(source.X.size, cells)


def _suits_holding(source: Block, kernels: Kernels, k: int, centres_in_a_pass: int) -> bool:
    X, item_size = source.X, kernels.dtype.itemsize
    if not (isinstance(stored(X), np.ndarray) and X.size <= LARGEST_BLOCK):
        return False
    cost = X.shape[0] * row_cost(X, centres_in_a_pass) * item_size / 8
    cost *= 1 + (X.size * item_size > _CACHED_BYTES)
    return cost <= _HELD_COST and not _suits_boxes(source, k)


def _suits_boxes(source: Block, k: int) -> bool:
    n, d = source.X.shape
    is_large = n >= _BOXED_ROWS and n * k >= _BOXED_PAIRS * (2 * d - 1)
    return d <= _BOXED_WIDTH and is_large and has_room(source)


def _suits_compacting(source: Block, k: int) -> bool:
    X, d = source.X, source.n_columns
    # A copy of half the rows' size is worth its memory only once they have left the caches.
    pays = X.dtype.itemsize == 8 or (X.dtype.itemsize == 4 and X.size * 4 > 4 * _CACHED_BYTES)
    return pays and d > _BOXED_WIDTH and has_room(source) and can_round(X, k)


def _suits_groups(source: Block, k: int) -> bool:
    is_wide = source.n_columns >= _GROUPED_WIDTH and k >= _FEW_CENTRES and has_room(source)
    return (is_wide and can_round(source.X, k)) or suits_rounding(source.X, k)


def _suits_bounds(source: Block, k: int, cost: float) -> bool:
    """With few centres, a pass costs little more than reading the rows, best done in order."""
    X, is_brief = stored(source.X), source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_scattered = isinstance(X, np.ndarray) and X.shape[1] > 4 and X.strides[1] != X.itemsize
    if (k < _FEW_CENTRES and is_brief) or (k < 64 and is_scattered):
        return False
    return cost > _LEAST_ROW_COST


def potentials_for(source: Block, kernels: Kernels, k: int, n_trials: int) -> type[Potentials]:
    """For k-means++."""
    X, d = source.X, source.n_columns
    if source.is_sparse:
        return SparsePotentials if 8 * d >= _SMALL_TABLE else Potentials
    repays_a_copy = k >= _FEW_CENTRES or X.size <= _HELD_SEEDING
    if repays_a_copy and _suits_holding(source, kernels, k, n_trials):
        return HeldPotentials
    if k >= _LEAST_CENTRES and _suits_boxes(source, k):
        return BoxedPotentials
    is_large = k >= _LEAST_CENTRES and k * d >= _LEAST_MODEL and X.size >= _LEAST_VALUES
    suits = is_large and d >= _LEAST_COLUMNS and has_room(source) and can_round(X, k)
    return FilteredPotentials if suits else Potentials
