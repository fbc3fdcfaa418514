"""Dask collections as runs of rows, each with its own labels and weights."""

from collections.abc import Callable
from itertools import chain, compress, islice
from numbers import Real
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from ..._feedback import warn
from ..._parallel.tasks import computed, constant, identity, persisted, task
from ..._types import is_dask, is_dask_array
from ..containers import index_of, joined_series
from ..labels import as_labels, check_length
from ..weights import check_weight_count

Split = tuple[list[Any], list[Any]]  # the runs, and their lengths, which are NaN where unknown

_SHUFFLE_TASKS = "zpartd-", "shuffle-barrier-"  # of the two methods whose order is left to chance
_REMEDY = "Take them from one frame, and persist it before you split it, if at all."


class Part(NamedTuple):
    X: Any
    n_rows: int
    y: Any
    sample_weight: Any


def split(*collections: Any) -> list[Split]:
    """Frames come from one graph. Apart, each would run any shuffle anew, and get its rows in
    another order."""
    frames = [it for it in collections if not is_dask_array(it)]
    of_frames = iter(_split_frames(frames) if frames else ())
    return [_split_array(it) if is_dask_array(it) else next(of_frames) for it in collections]


def _split_array(X: Any) -> Split:
    if X.ndim == 0:
        raise ValueError("Expected rows, but got a Dask array of 0 dimensions.")
    if np.isnan(X.shape[1:]).any():
        X = X.copy().compute_chunk_sizes()
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().flat), list(X.chunks[0])


def _split_frames(frames: list[Any]) -> list[Split]:
    """The optimiser merges small partitions, differently for each frame. One that was persisted
    may still count those that are gone."""
    expression = collections_to_expr(frames).optimize()
    tasks, layer = expression.__dask_graph__(), f"frames-{dask.base.tokenize(expression)}"
    tasks = {key: _without_alias(key, node) for key, node in tasks.items()}
    graph, keys = HighLevelGraph.from_collections(layer, tasks), expression.__dask_keys__()
    keys = keys if isinstance(keys[0], list) else [keys]
    parts = ([Delayed(key, graph, layer=layer) for key in own if key in tasks] for own in keys)
    return [(own, [np.nan] * len(own)) for own in parts]


def _without_alias(key: Any, node: Any) -> Any:
    """A partition that a slice takes whole is an alias, which an array's tasks fail to fuse."""
    return Task(key, identity, TaskRef(node.target)) if isinstance(node, Alias) else node


def length(part: Any) -> int:
    return int(part.shape[0]) if hasattr(part, "shape") else len(part)


def aligned_parts(X: Any, y: Any, sample_weight: Any, keep: bool) -> list[Part]:
    """With `keep`, the collections are persisted."""
    splits = split(*filter(is_dask, (X, y, sample_weight)))
    if len(set(filter(None, map(_shuffles_in, splits)))) > 1:
        warn(f"X, y and the weights are shuffled apart, so their rows may not match. {_REMEDY}")
    measured = iter(_measured(splits, keep))
    parts, lengths = next(measured)
    if not parts:
        raise ValueError("Found 0 sample(s), while a minimum of 1 is required.")
    ys, weights = (
        _aligned(values, next(measured) if is_dask(values) else None, lengths, check)
        for values, check in ((y, check_length), (sample_weight, check_weight_count))
    )
    return list(map(Part, parts, lengths, ys, weights))


def check_part(X: Any, n_rows: int, *beside: Any) -> None:
    """On a worker, once the part is computed."""
    if length(X) != n_rows:
        raise ValueError("A partition of X changes its length from pass to pass. Persist X.")
    rows = index_of(X)
    for index in map(index_of, () if rows is None else beside):
        differs = index is not None and not index.equals(rows)
        if differs and index.sort_values().equals(rows.sort_values()):
            raise ValueError(f"y or the weights have X's rows in another order. {_REMEDY}")


def _shuffles_in(own: Split) -> frozenset[str]:
    names = (key[0] if isinstance(key, tuple) else key for it in own[0][:1] for key in it.dask)
    return frozenset(name for name in names if str(name).startswith(_SHUFFLE_TASKS))


def _measured(splits: list[Split], keep: bool) -> list[Split]:
    """With every length known, and without empty parts. One computation serves all."""
    all_parts = [parts for parts, _ in splits]
    if keep:
        kept = iter(persisted(chain.from_iterable(all_parts)))
        all_parts = [list(islice(kept, len(parts))) for parts in all_parts]
    all_sizes = computed(
        *(
            [task(length, part) for part in parts] if np.isnan(sizes).any() else sizes
            for parts, (_, sizes) in zip(all_parts, splits, strict=True)
        )
    )
    return [
        (list(compress(parts, sizes)), [int(size) for size in sizes if size])
        for parts, sizes in zip(all_parts, all_sizes, strict=True)
    ]


def _aligned(
    values: Any, own: Split | None, lengths: list[int], check: Callable[[int, int], None]
) -> list[Any]:
    """Labels or weights, cut as the rows are."""
    if values is None or isinstance(values, Real):
        return [values] * len(lengths)
    ends = np.cumsum(lengths).tolist()
    spans = list(zip([0, *ends], ends, strict=False))
    if own is None:
        values = values if isinstance(values, list | tuple) else as_labels(values)
        check(len(values), ends[-1])
        return [constant(values[start:stop]) for start, stop in spans]
    parts, sizes = own
    check(sum(sizes), ends[-1])
    if sizes == lengths:
        return parts
    firsts, aligned = np.cumsum([0, *sizes]), []
    for start, stop in spans:
        first, last = np.searchsorted(firsts, [start, stop - 1], "right") - 1
        rows = slice(int(start - firsts[first]), int(stop - firsts[first]))
        aligned.append(task(joined_series, rows, *parts[first : last + 1]))
    return aligned


def computed_together(X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
    """In memory, with the same rows in the same places."""
    parts = aligned_parts(X, y, sample_weight, keep=False)
    found = computed(*parts)
    for part in found:
        check_part(*part)
    rows, _, labels, weights = zip(*found, strict=True)
    pairs = (X, rows), (y, labels), (sample_weight, weights)
    return tuple(joined_series(slice(None), *own) if is_dask(it) else it for it, own in pairs)
