"""Wide rows in a few coordinates that shorten every distance, but by little."""

from typing import NamedTuple

import numpy as np

from .._data.chunked import is_resident
from .._kernels import Kernels, float64
from .._parallel import Source, row_cost
from .._types import Array

_LEAST_WIDTH, _LEAST_CENTRES, _LEAST_ROWS = 128, 32, 8000  # for the sketch to repay its making
_MOST_DIRECTIONS, _NARROWING, _SAMPLED_ROWS = 96, 6, 768
_LEAST_KEPT = 0.6  # of the variance. A sketch that keeps less prunes too little.


class Sketch(NamedTuple):
    rows: Array
    margins: Array  # over the error that rounding leaves in a row's squared distances


def sketch_of(source: Source, n_centres: int, kernels: Kernels) -> Sketch | None:
    """The projection on roughly the principal axes, or None where it would not help."""
    n, d = source.X.shape
    if (
        not is_resident(source.X)
        or d < _LEAST_WIDTH
        or n_centres < _LEAST_CENTRES
        or n < _LEAST_ROWS
    ):
        return None
    sample = np.array(source.X[:: n // _SAMPLED_ROWS], np.float64)
    if not 1e-100 < np.abs(sample).max() < 1e100:
        return None
    origin = sample.mean(axis=0).astype(kernels.dtype)
    directions = _principal_axes(sample - origin, min(d // _NARROWING, _MOST_DIRECTIONS))
    if directions is None:
        return None
    m = len(directions)
    projector = kernels.Scorer([kernels.Projection(directions, origin)], np.zeros(m))
    lengths = kernels.Centres(origin[None])
    sketch = Sketch(np.empty((n, m), kernels.dtype), np.empty(n, kernels.dtype))

    def fill(block: Source) -> int:
        projector.evaluate(block.X, "joint", block.state["rows"])
        squares = lengths.squared_distances(block.X, np.zeros(block.n_rows, np.int32))
        block.state["margins"][:] = squares * (1e5 * d * np.finfo(kernels.dtype).eps ** 2 * m)
        return int(not squares.max() < np.finfo(kernels.dtype).max / 8)

    with np.errstate(over="ignore"):
        overflows = source.with_state(**sketch._asdict()).map_reduce(
            fill, cost=row_cost(source.X, m)
        )
    return None if overflows else sketch


def _principal_axes(centred: Array, count: int) -> Array | None:
    """By subspace iteration on half the rows, if they then keep enough of the other half."""
    fitted, held_out = centred[::2], centred[1::2]
    axes = fitted[:count]
    for _ in range(2):
        axes = _products(_products(axes, fitted), fitted.T)
        axes /= np.abs(axes).max() or 1
        # With a ridge, Cholesky's orthonormalisation errs on the short side.
        gram = _products(axes, axes)
        (root,), (sound,) = float64.inverse_roots(gram[None] + 1e-9 * gram.max() * np.eye(count), 0)
        if not sound:
            return None
        axes = _products(root.T, axes.T)
    kept = np.square(_products(held_out, axes)).sum()
    return axes if kept > _LEAST_KEPT * np.square(held_out).sum() else None


def _products(left: Array, right: Array) -> Array:
    """left · rightᵀ, without BLAS and its threads."""
    out, density = np.empty((len(left), len(right))), float64.Projection(right, 0 * right[0])
    float64.Scorer([density], np.zeros(len(right))).evaluate(left, "joint", out)
    return out
