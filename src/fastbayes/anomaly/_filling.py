"""Fill gaps with values that similar rows really had."""

import numpy as np

from .._types import Array
from ._embedding import Embedding
from ._space import ALL, Space


def filled(cells: Array, donors: Array, embedding: Embedding, n_threads: int | None) -> Array:
    """Each gap takes the value of a random neighbour among the donors, or failing that of any. A
    mean would narrow the column, and the nearest's values would make rows each other's copies."""
    incomplete = np.flatnonzero(np.isnan(cells).any(axis=1))
    if not len(incomplete):
        return cells
    space, cells = Space(embedding(donors)), cells.copy()
    numbers = space.in_blocks(
        lambda rows: space.neighbours(embedding(rows)).numbers[ALL], cells[incomplete], n_threads
    )
    random = np.random.default_rng(0)
    for own, values in zip(cells.T, np.ascontiguousarray(donors.T), strict=True):
        (rows,) = np.isnan(own[incomplete]).nonzero()
        if len(rows) and len(seen := values[~np.isnan(values)]):
            offers = np.column_stack(
                [
                    np.append(values, np.nan)[random.permuted(numbers[rows], axis=1)],
                    random.choice(seen, len(rows)),
                ]
            )
            own[incomplete[rows]] = offers[np.arange(len(rows)), np.isnan(offers).argmin(axis=1)]
    return cells
