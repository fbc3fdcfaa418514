"""Cut Dask collections into parts: consecutive rows of X, with their own labels and weights.

X, y and the weights may be partitioned differently, and y and the weights may be in memory. The
parts follow the partitions of X, and the other two are cut to match.
"""

from collections.abc import Callable, Hashable, Sequence, Sized
from itertools import chain, compress, islice, pairwise
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, cast

import dask
import numpy as np
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from ..._feedback import warn
from ..._parallel.tasks import computed, constant, identity, persisted, task
from ..._types import is_dask, is_dask_array
from ..containers import concatenate_and_slice, is_in_other_order
from ..labels import as_labels, check_length
from ..weights import check_weight_count

if TYPE_CHECKING:
    from dask.array import Array as DaskArray

# The tasks of Dask's two methods of shuffling that leave the order of rows to chance start so.
_SHUFFLE_TASKS = "zpartd-", "shuffle-barrier-"
_REMEDY = "Take them from one frame, and persist it before you split it, if at all."


class DaskSplit(NamedTuple):
    """The partitions of one collection."""

    partitions: list[Delayed]
    lengths: Sequence[float]  # the number of rows in each, or NaN where it is unknown


class DaskPart(NamedTuple):
    """One partition of X, with its labels and weights. Those may be delayed, a number or None."""

    X: Delayed
    n_rows: int
    y: object
    sample_weight: object


def split(*collections: object) -> list[DaskSplit]:
    """Return the partitions of each of some Dask arrays, frames or series.

    All the frames' partitions come from one graph. In separate graphs each frame would run any
    shuffle anew, and get its rows in another order.
    """
    frames = [collection for collection in collections if not is_dask_array(collection)]
    frame_splits = iter(_split_frames(frames) if frames else ())
    return [
        _split_array(collection) if is_dask_array(collection) else next(frame_splits)
        for collection in collections
    ]


def _split_array(X: "DaskArray") -> DaskSplit:
    """Return an array's partitions, each of which has all the columns."""
    if X.ndim == 0:
        raise ValueError("Expected rows, but got a Dask array of 0 dimensions.")
    if np.isnan(X.shape[1:]).any():
        X = X.copy().compute_chunk_sizes()
    whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return DaskSplit(list(whole_rows.to_delayed().flat), list(X.chunks[0]))


def _split_frames(frames: list[object]) -> list[DaskSplit]:
    """Return the partitions of each frame, from one optimised graph.

    The optimiser merges small partitions, differently for each frame. A frame that was persisted
    may still count those that are gone, so keys that have no task are skipped.
    """
    expression = collections_to_expr(frames).optimize()
    tasks = {key: _without_alias(key, node) for key, node in expression.__dask_graph__().items()}
    layer = f"frames-{dask.base.tokenize(expression)}"
    graph = HighLevelGraph.from_collections(layer, tasks)
    keys = expression.__dask_keys__()
    keys_by_frame = keys if isinstance(keys[0], list) else [keys]
    splits = []
    for frame_keys in keys_by_frame:
        partitions = [Delayed(key, graph, layer=layer) for key in frame_keys if key in tasks]
        splits.append(DaskSplit(partitions, [np.nan] * len(partitions)))
    return splits


def _without_alias(key: Hashable, node: object) -> object:
    """Replace an alias in a graph by a task, because an array's tasks fail to fuse with aliases.

    A partition that a slice takes whole is such an alias.
    """
    return Task(key, identity, TaskRef(node.target)) if isinstance(node, Alias) else node


def length(part: object) -> int:
    """Return the number of rows of a computed partition."""
    return int(part.shape[0]) if hasattr(part, "shape") else len(cast(Sized, part))


def aligned_parts(X: object, y: object, sample_weight: object, keep: bool) -> list[DaskPart]:
    """Return the partitions of X that are not empty, each with its labels and weights.

    With `keep`, the collections are persisted.
    """
    splits = split(*filter(is_dask, (X, y, sample_weight)))
    distinct_shuffles = set(filter(None, map(_shuffle_names, splits)))
    if len(distinct_shuffles) > 1:
        warn(f"X, y and the weights are shuffled apart, so their rows may not match. {_REMEDY}")
    measured = iter(_measure(splits, keep))
    X_split = next(measured)
    if not X_split.partitions:
        raise ValueError("Found 0 sample(s), while a minimum of 1 is required.")
    lengths = list(map(int, X_split.lengths))
    y_split = next(measured) if is_dask(y) else None
    weight_split = next(measured) if is_dask(sample_weight) else None
    y_parts = _cut_like_rows(y, y_split, lengths, check_length)
    weight_parts = _cut_like_rows(sample_weight, weight_split, lengths, check_weight_count)
    return list(map(DaskPart, X_split.partitions, lengths, y_parts, weight_parts))


def check_part(X: object, n_rows: int, *beside: object) -> None:
    """Check that a computed part has kept its length, and that its rows still match.

    `beside` are its labels and weights. If they have X's pandas index, it must be in X's order.
    """
    if length(X) != n_rows:
        raise ValueError("A partition of X changes its length from pass to pass. Persist X.")
    if any(is_in_other_order(X, each) for each in beside):
        raise ValueError(f"y or the weights have X's rows in another order. {_REMEDY}")


def _shuffle_names(collection: DaskSplit) -> frozenset[str]:
    """Return the names of the shuffling tasks in a collection's graph."""
    if not collection.partitions:
        return frozenset()
    graph = collection.partitions[0].dask
    names = (key[0] if isinstance(key, tuple) else key for key in graph)
    return frozenset(name for name in names if str(name).startswith(_SHUFFLE_TASKS))


def _measure(splits: list[DaskSplit], keep: bool) -> list[DaskSplit]:
    """Return the splits with every length known, and without empty partitions.

    One computation finds all the lengths. With `keep`, the partitions are persisted first.
    """
    if keep:
        kept = iter(persisted(chain.from_iterable(partitions for partitions, _ in splits)))
        splits = [
            DaskSplit(list(islice(kept, len(partitions))), lengths)
            for partitions, lengths in splits
        ]
    pending_lengths = [
        [task(length, part) for part in partitions] if np.isnan(lengths).any() else lengths
        for partitions, lengths in splits
    ]
    return [
        DaskSplit(list(compress(partitions, lengths)), [int(n) for n in lengths if n])
        for (partitions, _), lengths in zip(splits, computed(*pending_lengths), strict=True)
    ]


def _cut_like_rows(
    values: object,
    values_split: DaskSplit | None,
    lengths: list[int],
    check_count: Callable[[int, int], None],
) -> Sequence[object]:
    """Cut labels or weights into parts of the given lengths.

    `values_split` has their partitions, if they are a Dask collection. `check_count` compares their
    number with that of the rows.
    """
    if values is None or isinstance(values, Real):
        return [values] * len(lengths)
    edges = [0, *np.cumsum(lengths).tolist()]
    n_rows = edges[-1]
    if values_split is None:
        local_values = values if isinstance(values, list | tuple) else as_labels(values)
        check_count(len(local_values), n_rows)
        return [constant(local_values[start:stop]) for start, stop in pairwise(edges)]

    check_count(int(sum(values_split.lengths)), n_rows)
    if values_split.lengths == lengths:
        return values_split.partitions
    partition_starts = np.cumsum([0, *values_split.lengths])
    parts = []
    for start, stop in pairwise(edges):
        first, last = np.searchsorted(partition_starts, [start, stop - 1], "right") - 1
        offset = partition_starts[first]
        rows = slice(int(start - offset), int(stop - offset))
        parts.append(task(concatenate_and_slice, rows, *values_split.partitions[first : last + 1]))
    return parts


def compute_together(X: object, y: object, sample_weight: object) -> tuple[object, object, object]:
    """Bring X, y and the weights into memory in one computation, so that their rows match."""
    parts = computed(*aligned_parts(X, y, sample_weight, keep=False))
    for part_X, n_rows, part_y, part_weights in parts:
        check_part(part_X, n_rows, part_y, part_weights)
    X_parts, _, y_parts, weight_parts = zip(*parts, strict=True)
    all_rows = slice(None)
    X = concatenate_and_slice(all_rows, *X_parts)
    if is_dask(y):
        y = concatenate_and_slice(all_rows, *y_parts)
    if is_dask(sample_weight):
        sample_weight = concatenate_and_slice(all_rows, *weight_parts)
    return X, y, sample_weight
