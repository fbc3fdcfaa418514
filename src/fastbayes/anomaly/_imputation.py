"""Fill missing values with values that similar rows really had: random hot-deck imputation."""

import numpy as np

from .._types import Array
from ._embedding import Embedding
from ._neighbours import ALL, NeighbourIndex


def impute(rows: Array, donors: Array, embedding: Embedding, n_threads: int | None) -> Array:
    """Return the rows with each missing value taken from a random neighbour among the donors.

    If no neighbour has a value, any donor gives it. A mean would narrow the column, and the nearest
    neighbour's values would make rows into copies of each other. If nothing is missing, the same
    array is returned.
    """
    incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
    if not len(incomplete):
        return rows
    index = NeighbourIndex(embedding.transform(donors))

    def find_neighbours(block: Array) -> Array:
        return index.neighbours(embedding.transform(block)).indices[ALL]

    neighbours = index.map_blocks(find_neighbours, rows[incomplete], n_threads)
    random = np.random.default_rng(0)
    rows = rows.copy()
    for column, donor_values in zip(rows.T, np.ascontiguousarray(donors.T), strict=True):
        (missing,) = np.isnan(column[incomplete]).nonzero()
        if not len(missing):
            continue
        observed = donor_values[~np.isnan(donor_values)]
        if not len(observed):
            continue
        shuffled = random.permuted(neighbours[missing], axis=1)
        from_neighbours = np.append(donor_values, np.nan)[shuffled]  # index -1 gives NaN
        from_any_donor = random.choice(observed, len(missing))
        candidates = np.column_stack([from_neighbours, from_any_donor])
        first_present = np.isnan(candidates).argmin(axis=1)
        column[incomplete[missing]] = candidates[np.arange(len(missing)), first_present]
    return rows
