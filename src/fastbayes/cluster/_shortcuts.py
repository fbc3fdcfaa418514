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

_HELD_COST = 2 * ONE_BLOCK_COST  # of a pass. Under it, one thread in one call is quickest.
_BOXED_WIDTH, _PLANTING_COST = 4, 8  # the most columns, and the cost for each after the first
_COMPACT_CENTRES = 32  # the most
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
    X, (k, d) = source.X, centroids.centres.shape
    if source.sparse:
        return []
    cost, is_roomy, ways = search_cost(X, k), has_room(source), []
    if k == 1 or source.n_rows <= max(ONE_BLOCK_COST / cost, 4 * k):
        return []
    if is_roomy and d <= _BOXED_WIDTH:
        is_planted = has_trees(source, centroids.kernels(X))
        ways.append(Shortcut(Boxes, 0 if is_planted else _PLANTING_COST * (d - 1) // cost))
    if (is_roomy and d >= _GROUPED_WIDTH and k >= _FEW_CENTRES) or suits_rounding(X, k):
        ways += [Shortcut(GroupBounds, 1)] if can_round(X, k) else []
    elif is_roomy and d > _BOXED_WIDTH and k <= _COMPACT_CENTRES and X.dtype.itemsize >= 4:
        ways += [Shortcut(CompactRows, 2)] if can_round(X, k) else []
    # With few centres, a pass costs little more than reading the rows, best done in order.
    values, is_brief = stored(X), source.n_rows * cost < 10 * ONE_BLOCK_COST
    is_scattered = isinstance(values, np.ndarray) and d > 4 and values.strides[1] != values.itemsize
    if cost > _LEAST_ROW_COST and not (
        (k < _FEW_CENTRES and is_brief) or (k < 64 and is_scattered)
    ):
        ways.append(Shortcut(NeighbourhoodBounds, 1))  # the first move is too long for bounds
    return ways


def potentials_for(source: Source, k: int) -> type[Potentials]:
    """For k-means++."""
    X, d = source.X, source.n_columns
    if source.sparse:
        return SparsePotentials if 8 * d >= _SMALL_TABLE else Potentials
    if d <= _BOXED_WIDTH and k >= 40 and source.n_rows >= 20_000 and has_room(source):
        return BoxedPotentials
    is_large = k >= _LEAST_CENTRES and k * d >= _LEAST_MODEL and X.size >= _LEAST_VALUES
    suits = is_large and d >= _LEAST_COLUMNS and has_room(source) and can_round(X, k)
    return FilteredPotentials if suits else Potentials


def held_rows(source: Source, kernels: Kernels, k: int) -> "HeldRows | None":
    """The rows in a kernel that takes every step itself, if passes over k centres are brief."""
    X = source.X
    if not (source.is_local and isinstance(stored(X), np.ndarray) and X.size <= LARGEST_BLOCK):
        return None
    if X.shape[0] * row_cost(X, k) * kernels.dtype.itemsize / 8 > _HELD_COST:
        return None
    return source.kept(("held rows", kernels), lambda: kernels.HeldRows(X, source.weights))


def keeps_products(source: Source, k: int) -> bool:
    """Whether a step on sparse rows should go by their products with the clusters' sums. Those
    must take little more memory than the rows or the centres."""
    if not (source.is_local and source.sparse) or k * source.n_columns < _SMALL_TABLE:
        return False
    return k * source.n_rows <= 2 * max(source.X.size, k * source.n_columns)
