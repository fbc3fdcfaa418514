"""From the arguments of `fit` to a source, for arrays, tables and texts alike."""

from typing import Any

from .._parallel import Block
from .._types import is_dask
from .reader import Batch, Labelling, Reader, read_annotations


def read_batch(
    reader: Reader,
    X: Any,
    sample_weight: Any,
    n_threads: int | None,
    y: Any = None,
    labelling: Labelling | None = None,
    may_be_weightless: bool = False,
    drops_unlabelled: bool = False,
    one_pass: bool = False,
) -> Batch:
    if is_dask(X):
        from .dask_batches import read_dask_batch

        options = may_be_weightless, drops_unlabelled, one_pass
        return read_dask_batch(reader, X, sample_weight, n_threads, y, labelling, *options)
    opened = reader.open(X)
    classes, labels, weights = read_annotations(
        opened.n_rows, y, sample_weight, labelling, drops_unlabelled, may_be_weightless
    )
    layout = reader.settle(reader.survey(opened, weights))
    return Batch(Block(reader.encode(opened, layout), weights, labels, n_threads), layout, classes)
