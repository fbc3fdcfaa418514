"""Which way of skipping work suits a shape. None of them changes a label or a draw."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._data.views import stored
from .._families.centroids import Centroids, search_cost, suits_rounding
from .._families.rounding import can_round
from .._kernels import Kernels
from .._parallel import Source, row_cost
from .._parallel.source import LARGEST_BLOCK, ONE_BLOCK_COST
from ._assignment import Assignment, has_room
from ._bounds import GroupBounds, NeighbourhoodBounds
from ._boxes import BoxedPotentials, Boxes, has_trees
from ._compact import CompactRows
from ._potentials import FilteredPotentials, Potentials, SparsePotentials

if TYPE_CHECKING:
    from .._kernels.vector import HeldRows

# With passes under this cost, one thread in one call is quickest. It is half for rows out of cache.
_HELD_COST, _CACHED_BYTES = 3 * ONE_BLOCK_COST, 2**21
_HELD_SEEDING = 2**17  # in values. Beyond it, a few steps of seeding are not worth a copy.
_BOXED_WIDTH, _PLANTING_COST = 4, 8  # the most columns, and a row's cost for each after the first
_BOXED_PAIRS, _BOXED_ROWS = 300_000, 10_000  # the least: rows × centres for one column, and rows
_COMPACT_CENTRES, _COMPACT_MODEL = 64, 14_000  # the most, and the most values in them
_GROUPED_WIDTH, _FEW_CENTRES = 64, 16
_LEAST_ROW_COST = 4  # under this, a row's search takes no longer than the test of its bounds
_SMALL_TABLE = 2**16  # in cells
# For rounding to repay its cost in seeding. The last two count values: in centres, and in rows.
_LEAST_COLUMNS, _LEAST_CENTRES, _LEAST_MODEL, _LEAST_VALUES = 32, 24, 3000, 2**20


class Shortcut(NamedTuple):
    way: type[Assignment]
    wait: float  # plain passes come first, because a fit that ends soon would not repay it


def shortcuts_for(source: Source, centroids: Centroids) -> list[Shortcut]:
    """For Lloyd's iteration, the best first. Each takes over if those before it step aside."""
    X, (k, d), ways = source.X, centroids.centres.shape, []
    cost = search_cost(X, k)
    if source.sparse or k == 1 or source.n_rows <= max(ONE_BLOCK_COST / 2 / cost, 4 * k):
        return []
    if _suits_boxes(source, k):
        is_planted = has_trees(source, centroids.kernels(X))
        ways.append(Shortcut(Boxes, 0 if is_planted else _PLANTING_COST * (d - 1) // cost))
    elif _suits_compacting(source, k):
        ways.append(Shortcut(CompactRows, 2))
    elif _suits_groups(source, k):
        ways.append(Shortcut(GroupBounds, 1))  # the first move is too long for bounds
    if _suits_bounds(source, k, cost):
        ways.append(Shortcut(NeighbourhoodBounds, 1))
    return ways


def _suits_boxes(source: Source, k: int) -> bool:
    n, d = source.X.shape
    is_large = n >= _BOXED_ROWS and n * k >= _BOXED_PAIRS * (2 * d - 1)
    return d <= _BOXED_WIDTH and is_large and has_room(source)


def _suits_compacting(source: Source, k: int) -> bool:
    X, d = source.X, source.n_columns
    is_few = k < _FEW_CENTRES or (k <= _COMPACT_CENTRES and k * d <= _COMPACT_MODEL)
    # A copy of half the rows' size is worth its memory only once they have left the caches.
    pays = X.dtype.itemsize == 8 or (X.dtype.itemsize == 4 and X.size * 4 > 4 * _CACHED_BYTES)
    return is_few and pays and d > _BOXED_WIDTH and has_room(source) and can_round(X, k)


def _suits_groups(source: Source, k: int) -> bool:
    is_wide = source.n_columns >= _GROUPED_WIDTH and k >= _FEW_CENTRES and has_room(source)
    return (is_wide and can_round(source.X, k)) or suits_rounding(source.X, k)


def _suits_bounds(source: Source, k: int, cost: float) -> bool:
    """With few centres, a pass costs little more than reading the rows, best done in order."""
    X, is_brief = stored(source.X), source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_scattered = isinstance(X, np.ndarray) and X.shape[1] > 4 and X.strides[1] != X.itemsize
    if (k < _FEW_CENTRES and is_brief) or (k < 64 and is_scattered):
        return False
    return cost > _LEAST_ROW_COST


def potentials_for(source: Source, k: int) -> type[Potentials]:
    """For k-means++."""
    X, d = source.X, source.n_columns
    if source.sparse:
        return SparsePotentials if 8 * d >= _SMALL_TABLE else Potentials
    if k >= _LEAST_CENTRES and _suits_boxes(source, k):
        return BoxedPotentials
    is_large = k >= _LEAST_CENTRES and k * d >= _LEAST_MODEL and X.size >= _LEAST_VALUES
    suits = is_large and d >= _LEAST_COLUMNS and has_room(source) and can_round(X, k)
    return FilteredPotentials if suits else Potentials


def held_rows(source: Source, kernels: Kernels, k: int, n_trials: int = 0) -> "HeldRows | None":
    """The rows in a kernel that takes every step itself, if the passes are brief. Those of
    seeding have `n_trials` centres."""
    X = source.X
    if not (source.is_local and isinstance(stored(X), np.ndarray) and X.size <= LARGEST_BLOCK):
        return None
    cost = X.shape[0] * row_cost(X, n_trials or k) * kernels.dtype.itemsize / 8
    cost *= 1 + (X.size * kernels.dtype.itemsize > _CACHED_BYTES)
    if n_trials and k < _FEW_CENTRES and X.size > _HELD_SEEDING:
        return None
    if cost > _HELD_COST or _suits_boxes(source, k):
        return None
    return source.kept(("held rows", kernels), lambda: kernels.HeldRows(X, source.weights))


def keeps_products(source: Source, k: int) -> bool:
    """Whether a step on sparse rows should go by their products with the clusters' sums. Those
    must take little more memory than the rows or the centres."""
    if not (source.is_local and source.sparse) or k * source.n_columns < _SMALL_TABLE:
        return False
    return k * source.n_rows <= 2 * max(source.X.size, k * source.n_columns)
