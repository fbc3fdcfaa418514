"""From the arguments of `fit` to a source, for arrays, tables and texts alike."""

from typing import Any

from .._parallel import Block
from .._types import is_dask
from .reader import Batch, Reader, Reading


def read_batch(
    reader: Reader, X: Any, sample_weight: Any, n_threads: int | None, y: Any = None, **how: Any
) -> Batch:
    """`how` has the fields of a `Reading`."""
    if is_dask(X):
        from .dask.batches import read_dask_batch

        return read_dask_batch(reader, X, sample_weight, n_threads, y, Reading(**how))
    opened = reader.open(X)
    classes, labels, weights = Reading(**how).annotations(opened.n_rows, y, sample_weight)
    layout = reader.layout_from(reader.survey(opened, weights))
    return Batch(Block(reader.encode(opened, layout), weights, labels, n_threads), layout, classes)


def in_memory(X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
    """For what is not distributed."""
    if not is_dask(X):
        return X, y, sample_weight

    from .dask.parts import computed_together

    return computed_together(X, y, sample_weight)
