"""Choose the strategies for Lloyd's algorithm and for k-means++ from the shape of the data.

No choice here changes a label or a random draw, so a poor threshold only costs time. The
thresholds are heuristics that weigh what a strategy saves in each pass against what it costs to
set up. Costs are rough nanoseconds, as in `_parallel.costs`.
"""

from typing import NamedTuple

import numpy as np

from ..._data.views import stored
from ..._families.centroids import Centroids, quantising_pays, search_cost
from ..._families.quantisation import can_quantise
from ..._kernels import Kernels
from ..._parallel import Block, row_cost
from ..._parallel.costs import LARGEST_BLOCK, ONE_BLOCK_COST
from .._seeding.potentials import FilteredPotentials, Potentials, SparsePotentials
from .bounds import GroupBounds, NeighbourhoodBounds
from .int16_rows import Int16Rows
from .kd_trees import TreeFilter, TreePotentials, has_trees
from .small_data import SmallData, SmallDataPotentials
from .sparse import SparseProducts
from .strategy import Strategy, is_in_memory

_CACHE_BYTES = 2**21  # rows of up to this size are taken to stay in the processor's cache
_FEW_CENTRES = 16  # with fewer, a pass costs little more than reading the rows
_MIN_MULTIPLY_ADDS = 2**13  # in a pass. With fewer, only `SmallData` is worth setting up.
_MIN_SPARSE_CELLS = 2**16  # in a dense table of centres, for sparse strategies to avoid building it

# Small data
_SMALL_MAX_COST = 3 * ONE_BLOCK_COST  # of a pass. Up to it, one thread in one call is quickest.
_SMALL_MAX_SEEDING_VALUES = 2**17  # beyond it, a few steps of seeding are not worth a copy

# Trees
_TREE_MAX_COLUMNS = 4  # with more columns, too many boxes touch a border between clusters
_TREE_MIN_ROWS = 10_000  # fewer do not repay the building of the trees
_TREE_MIN_DISTANCES = 300_000  # rows × centres, for one column. Each further one adds twice that.
_TREE_BUILD_COST = 8  # for each row, and each column after the first

# 16-bit rows
_INT16_MAX_CENTRES = 64  # up to it, reading the rows may take longer than the arithmetic
_INT16_MAX_CENTRE_VALUES = 14_000  # the same limit for centres × columns
_INT16_COPY_READS = 4  # plain passes that cost so many readings of the rows would repay the copy
_INT16_MAX_DELAY = 2  # the most plain passes before the copy is made

# Bounds
_GROUPS_MIN_COLUMNS = 64  # from here on, a distance is dear enough to repay many bounds for a row
_BOUNDS_MIN_ROW_COST = 4  # under this, a row's search takes no longer than the test of its bounds

# Seeding
_SEEDING_MIN_CENTRES = 24  # fewer steps do not repay trees, or an 8-bit copy of the rows
_FILTER_MIN_COLUMNS = 32  # narrower rows do not repay the 8-bit copy,
_FILTER_MIN_CENTRE_VALUES = 3000  # nor do fewer centres × columns,
_FILTER_MIN_VALUES = 2**20  # nor do fewer rows × columns


class Shortcut(NamedTuple):
    """A faster strategy, and when to start it."""

    strategy: type[Strategy]
    delay: float  # the passes to make first, because a fit that ends soon would not repay it


def shortcuts_for(source: Block, centroids: Centroids) -> list[Shortcut]:
    """Return the shortcuts that suit Lloyd's algorithm on these rows, the best first.

    Each takes over if those before it step aside, and the plain strategy follows the last.
    """
    X = source.X
    k, d = centroids.centres.shape
    if source.is_sparse:
        return [Shortcut(SparseProducts, delay=1)] if _suits_sparse_products(source, k) else []

    shortcuts = []
    kernels = centroids.kernels(X)
    if _suits_small_data(source, kernels, k, centres_per_pass=k):
        shortcuts.append(Shortcut(SmallData, delay=0))
    if k == 1 or X.size * k < _MIN_MULTIPLY_ADDS:
        return shortcuts
    cost = search_cost(X, k)
    if source.n_rows <= max(ONE_BLOCK_COST / 2 / cost, 4 * k):  # too few rows to skip
        return shortcuts

    if _suits_trees(source, k):
        # Wait until the plain passes have cost as much as the trees will, unless those exist.
        delay = 0 if has_trees(source, kernels) else _TREE_BUILD_COST * (d - 1) // cost
        shortcuts.append(Shortcut(TreeFilter, delay))
    else:
        shortcuts += _quantised_shortcuts(source, k, cost)
    if _suits_neighbourhood_bounds(source, k, cost):
        shortcuts.append(Shortcut(NeighbourhoodBounds, delay=1))
    return shortcuts


def _quantised_shortcuts(source: Block, k: int, cost: float) -> list[Shortcut]:
    """Return the suitable shortcuts that work in 8 or 16 bits. `cost` is that of a row's search."""
    d = source.n_columns
    has_few_centres = k < _FEW_CENTRES or (
        k <= _INT16_MAX_CENTRES and k * d <= _INT16_MAX_CENTRE_VALUES
    )
    suits_int16 = _suits_int16(source, k)
    if has_few_centres and suits_int16:
        delay = min(_INT16_COPY_READS * row_cost(source.X, 1) // cost, _INT16_MAX_DELAY)
        return [Shortcut(Int16Rows, delay)]

    shortcuts = []
    if _suits_group_bounds(source, k):
        shortcuts.append(Shortcut(GroupBounds, delay=1))  # the first drifts are too long for bounds
    if suits_int16 and d >= _GROUPS_MIN_COLUMNS:  # 16 bits may settle what 8 leave in doubt
        shortcuts.append(Shortcut(Int16Rows, _INT16_MAX_DELAY))
    return shortcuts


def _suits_sparse_products(source: Block, k: int) -> bool:
    """Return whether the centres are large, and the products take little more memory than they
    or the rows do."""
    centre_cells = k * source.n_columns
    product_cells = k * source.n_rows
    is_affordable = product_cells <= 2 * max(source.X.size, centre_cells)
    return centre_cells >= _MIN_SPARSE_CELLS and is_affordable


def _suits_small_data(source: Block, kernels: Kernels, k: int, centres_per_pass: int) -> bool:
    """Return whether the rows are an array on which a pass is too brief to share among threads."""
    X = source.X
    if not (isinstance(stored(X), np.ndarray) and X.size <= LARGEST_BLOCK):
        return False
    item_size = kernels.dtype.itemsize
    pass_cost = X.shape[0] * row_cost(X, centres_per_pass) * item_size / 8
    if X.size * item_size > _CACHE_BYTES:
        pass_cost *= 2
    return pass_cost <= _SMALL_MAX_COST and not _suits_trees(source, k)


def _suits_trees(source: Block, k: int) -> bool:
    """Return whether the rows are narrow, and many enough to repay the trees."""
    n, d = source.X.shape
    is_large = n >= _TREE_MIN_ROWS and n * k >= _TREE_MIN_DISTANCES * (2 * d - 1)
    return d <= _TREE_MAX_COLUMNS and is_large and is_in_memory(source)


def _suits_int16(source: Block, k: int) -> bool:
    """Return whether a 16-bit copy would be much quicker to read than the rows."""
    X = source.X
    item_size = X.dtype.itemsize
    # A copy of half the rows' size is worth its memory only once they have left the caches.
    saves_reading = item_size == 8 or (item_size == 4 and X.size * item_size > 4 * _CACHE_BYTES)
    is_wide = source.n_columns > _TREE_MAX_COLUMNS
    return saves_reading and is_wide and is_in_memory(source) and can_quantise(X, k)


def _suits_group_bounds(source: Block, k: int) -> bool:
    """Return whether the rows are wide, or would be searched in 8 bits in any case."""
    is_wide = source.n_columns >= _GROUPS_MIN_COLUMNS and k >= _FEW_CENTRES
    if is_wide and is_in_memory(source) and can_quantise(source.X, k):
        return True
    return quantising_pays(source.X, k)


def _suits_neighbourhood_bounds(source: Block, k: int, cost: float) -> bool:
    """Return whether skipping some rows is likely to beat reading all of them in order.

    With few centres, a pass costs little more than that reading. And single rows are slow to read
    if their values are not next to one another, as in Fortran order.
    """
    X = stored(source.X)
    is_brief = source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_strided = isinstance(X, np.ndarray) and X.shape[1] > 4 and X.strides[1] != X.itemsize
    if (k < _FEW_CENTRES and is_brief) or (k < 64 and is_strided):
        return False
    return cost > _BOUNDS_MIN_ROW_COST


def potentials_for(source: Block, kernels: Kernels, k: int, n_trials: int) -> type[Potentials]:
    """Return the strategy that suits k-means++ on these rows, with `n_trials` candidates a step."""
    X, d = source.X, source.n_columns
    if source.is_sparse:
        return SparsePotentials if 8 * d >= _MIN_SPARSE_CELLS else Potentials
    repays_a_copy = k >= _FEW_CENTRES or X.size <= _SMALL_MAX_SEEDING_VALUES
    if repays_a_copy and _suits_small_data(source, kernels, k, centres_per_pass=n_trials):
        return SmallDataPotentials
    if k < _SEEDING_MIN_CENTRES:
        return Potentials
    if _suits_trees(source, k):
        return TreePotentials
    is_large = k * d >= _FILTER_MIN_CENTRE_VALUES and X.size >= _FILTER_MIN_VALUES
    if is_large and d >= _FILTER_MIN_COLUMNS and is_in_memory(source) and can_quantise(X, k):
        return FilteredPotentials
    return Potentials
