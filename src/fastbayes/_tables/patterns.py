"""Count the answer patterns of a table whose columns all have levels."""

from typing import cast

import numpy as np

from .._parallel import Block
from .encoding import EncodedTable


def distinct_rows(rows: Block) -> Block:
    """Return each distinct row of codes once, with the total weight of the rows that equal it."""
    X = cast(EncodedTable, rows.X[:])
    codes = np.ascontiguousarray(np.hstack(X.matrices))
    as_bytes = codes.view(np.dtype((np.void, codes.itemsize * codes.shape[1])))[:, 0]
    _, first_rows, pattern_of_row = np.unique(as_bytes, return_index=True, return_inverse=True)
    weights = np.bincount(pattern_of_row, rows.weights).astype(np.float64)
    has_weight = weights > 0
    return Block(X[first_rows[has_weight]], weights[has_weight], n_threads=rows.n_threads)
