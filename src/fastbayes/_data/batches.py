"""Turn the arguments of `fit` into a source of rows, for arrays, tables and texts alike."""

from typing import Any

from .._parallel import Block
from .._types import is_dask
from .reader import Batch, LabelReader, Reader, ReadOptions


def read_batch(
    reader: Reader,
    X: object,
    sample_weight: object,
    n_threads: int | None,
    y: object = None,
    *,
    labelling: LabelReader | None = None,
    may_be_weightless: bool = False,
    drops_unlabelled: bool = False,
    one_pass: bool = False,
) -> Batch:
    """Validate and encode X, with its labels and weights. A Dask collection stays distributed.

    `ReadOptions` describes the keyword-only arguments.
    """
    options = ReadOptions(labelling, may_be_weightless, drops_unlabelled, one_pass)
    if is_dask(X):
        from .dask.batches import read_dask_batch  # Dask is optional

        return read_dask_batch(reader, X, sample_weight, n_threads, y, options)
    opened = reader.open(X)
    classes, labels, weights = options.read_labels_and_weights(opened.n_rows, y, sample_weight)
    layout = reader.layout_from(reader.survey(opened, weights))
    rows = reader.encode(opened, layout)
    return Batch(Block(rows, weights, labels, n_threads), layout, classes)


def in_memory(X: object, y: object, sample_weight: object) -> tuple[Any, ...]:
    """Return X, y and the weights, computed if X is a Dask collection.

    This serves the algorithms that cannot work on distributed rows.
    """
    if not is_dask(X):
        return X, y, sample_weight

    from .dask.parts import compute_together  # Dask is optional

    return compute_together(X, y, sample_weight)
