"""Turn the `init` argument of a k-means estimator into the centres of one start."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from ..._data.arrays import float_dtype
from ..._data.chunked import is_resident
from ..._data.sparse import SparseRows
from ..._data.views import stored
from ..._estimator.arguments import Function, Numbers, finite_array
from ..._parallel import Block, Source
from ..._types import Array, Rows
from .._cosine import unit_length
from .plusplus import random_centres, spread_centres

Init = Literal["k-means++", "random"] | Function | Numbers


def starting_centres(
    source: Source, init: Init, k: int, spherical: bool, random: np.random.RandomState, quick: bool
) -> Array:
    """Return the centres of one start, in the rows' precision.

    If `quick`, an `init` that is a name draws random rows from a small sample.
    """
    if not isinstance(init, str):
        centres = _given_centres(source, init, k, spherical, random)
    elif quick:
        centres = random_centres(source.sample(2 * k, random), k, random)
    elif init == "k-means++":
        centres = spread_centres(source, k, random)
    else:
        centres = random_centres(source, k, random)
    return centres.astype(float_dtype(source), copy=False)


def _given_centres(
    source: Source, given: Any, k: int, spherical: bool, random: np.random.RandomState
) -> Array:
    """Return the checked centres from an `init` that is an array or a callable."""
    if callable(given):
        rows = source.if_whole(_rows_if_in_memory)
        if rows is None:
            rows = source.sample(100 * k, random).X
        X = rows.to_scipy() if isinstance(rows, SparseRows) else rows
        given = given(X, k, random_state=random)
    if issparse(given):
        given = given.toarray()
    centres = finite_array(given, "init", (k, source.n_columns))
    if not spherical:
        return centres
    if not centres.any(axis=1).all():
        raise ValueError("With metric='cosine', no centre in init may be zero.")
    return unit_length(centres)


def _rows_if_in_memory(block: Block) -> Rows | None:
    """Return the rows as an array or as sparse rows, or None if they would have to be loaded."""
    X = np.asarray(block.X) if is_resident(stored(block.X)) else block.X
    return X if isinstance(X, np.ndarray | SparseRows) else None
