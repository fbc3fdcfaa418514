"""`read_batch` for Dask collections. Rows are surveyed and encoded where they are."""

from dataclasses import replace
from itertools import chain, compress, islice
from numbers import Real
from operator import getitem
from typing import Any, NamedTuple

import dask
import numpy as np

from .._kernels.encoding import recode
from .._parallel import Block
from .._parallel.partitions import Partitions, Weights, constant, has_cluster, task, tree_reduce
from .._types import Array, is_dask
from .arrays import ArrayReader
from .labels import check_length, find_positions, united_classes, with_nulls
from .reader import Batch, Reader, Reading
from .weights import check_some_weight, check_weight_count

Split = tuple[list[Any], list[Any]]


def split(X: Any) -> Split:
    """A collection's runs of whole rows, and their lengths, which are NaN where unknown."""
    if not hasattr(X, "chunks"):
        return list(X.to_delayed()), [np.nan] * X.npartitions
    if X.ndim == 0:
        raise ValueError("Expected rows, but got a Dask array of 0 dimensions.")
    if np.isnan(X.shape[1:]).any():
        X = X.copy().compute_chunk_sizes()
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().flat), list(X.chunks[0])


def length(part: Any) -> int:
    return int(part.shape[0]) if hasattr(part, "shape") else len(part)


def _split_together(*inputs: Any) -> list[Split | None]:
    """Frames with the same partitions come from one graph. Apart, each would run any shuffle
    anew, and get its rows in another order."""
    splits = [split(it) if is_dask(it) else None for it in inputs]
    frames = [at for at, it in enumerate(inputs) if is_dask(it) and hasattr(it, "divisions")]
    if len(frames) > 1 and len({inputs[at].npartitions for at in frames}) == 1:
        first, *others = (inputs[at] for at in frames)
        names = "align_dataframes", "enforce_metadata", "transform_divisions"
        options = dict.fromkeys(names, False)
        joint = first.map_partitions(_as_list, *others, meta=(None, object), **options)
        together = joint.to_delayed()
        for place, at in enumerate(frames):
            splits[at] = [task(getitem, it, place) for it in together], [np.nan] * len(together)
    return splits


def _as_list(*parts: Any) -> list[Any]:
    return list(parts)


def _measured(splits: list[Split | None], keep: bool) -> list[Split | None]:
    """With every length known, and without empty parts. One computation serves all."""
    given = [it for it in splits if it is not None]
    all_parts = [parts for parts, _ in given]
    if keep:
        kept = iter(dask.persist(*chain.from_iterable(all_parts)))
        all_parts = [list(islice(kept, len(parts))) for parts in all_parts]
    all_sizes = dask.compute(
        *(
            [task(length, part) for part in parts] if np.isnan(sizes).any() else sizes
            for parts, (_, sizes) in zip(all_parts, given, strict=True)
        )
    )
    filled = (
        (list(compress(parts, sizes)), [int(size) for size in sizes if size])
        for parts, sizes in zip(all_parts, all_sizes, strict=True)
    )
    return [it and next(filled) for it in splits]


def _aligned(values: Any, own: Split | None, lengths: list[int], check: Any) -> list[Any]:
    """Labels or weights, cut as the rows are."""
    if values is None or isinstance(values, Real):
        return [values] * len(lengths)
    ends = np.cumsum(lengths).tolist()
    spans = list(zip([0, *ends], ends, strict=False))
    if own is None:
        values = with_nulls(values)
        values = values if isinstance(values, list | tuple | np.ndarray) else np.asarray(values)
        check(len(values), ends[-1])
        return [constant(values[start:stop]) for start, stop in spans]
    parts, sizes = own
    check(sum(sizes), ends[-1])
    firsts, aligned = np.cumsum([0, *sizes]), []
    for start, stop in spans:
        first, last = np.searchsorted(firsts, [start, stop - 1], "right") - 1
        skipped = int(start - firsts[first])
        aligned.append(task(_cut, skipped, skipped + stop - start, *parts[first : last + 1]))
    return aligned


def _cut(start: int, stop: int, *parts: Any) -> Array:
    join = np.ma.concatenate if any(map(np.ma.isMA, parts)) else np.concatenate
    return join([np.asanyarray(part) for part in parts])[start:stop]


class Job(NamedTuple):
    reader: Reader
    reading: Reading
    n_threads: int


class Findings(NamedTuple):
    survey: Any
    classes: Array | None
    weights: list[Weights]

    def merge(self, other: "Findings") -> "Findings":
        classes = self.classes
        if classes is not None and other.classes is not None and len(other.classes):
            classes = united_classes(classes, other.classes) if len(classes) else other.classes
        survey = self.survey if other.survey is None else self.survey + other.survey
        return Findings(survey, classes, self.weights + other.weights)


def _survey(job: Job, X: Any, n_rows: int, y: Any, sample_weight: Any) -> Findings:
    opened = None if X is None else job.reader.open(X)
    classes, _, weights = job.reading.annotations(n_rows, y, sample_weight)
    survey = None if opened is None else job.reader.survey(opened, weights)
    return Findings(survey, classes, [Weights.of(n_rows, weights)])


def _encode(
    job: Job, agreed: tuple[Any, Any], position: int, X: Any, y: Any, sample_weight: Any
) -> Block:
    reader, (layout, classes) = job.reader, agreed
    reader = replace(reader, expected=layout) if isinstance(reader, ArrayReader) else reader
    opened = reader.open(X)
    own, labels, weights = job.reading.annotations(opened.n_rows, y, sample_weight)
    if own is not None and labels is not None:
        recode(labels, find_positions(own, classes), -1, labels)
    return Block(reader.encode(opened, layout), weights, labels, job.n_threads, position=position)


def read_dask_batch(
    reader: Any, X: Any, sample_weight: Any, n_threads: int | None, y: Any, how: Reading
) -> Batch:
    """A cluster keeps the rows between passes. One machine keeps only encoded tables and texts,
    because it may have been given an array for being too large to hold."""
    is_array = isinstance(reader, ArrayReader)
    y = y if how.labelling else None
    splits = _split_together(X, y, sample_weight)
    of_X, of_y, of_weights = _measured(splits, keep=has_cluster() and not how.one_pass)
    assert of_X is not None
    parts, lengths = of_X
    if not parts:
        raise ValueError("Found 0 sample(s), while a minimum of 1 is required.")
    ys = _aligned(y, of_y, lengths, check_length)
    weights = _aligned(sample_weight, of_weights, lengths, check_weight_count)
    reader = reader if is_array else replace(reader, n_threads=n_threads or 1)
    job = constant(Job(reader, how._replace(may_be_weightless=True), n_threads or 1))
    rows = list(zip(parts, lengths, ys, weights, strict=True))
    # An array's first part shows its columns.
    shown = [None if is_array and at else part for at, part in enumerate(parts)]
    surveys = [task(_survey, job, X, *row[1:]) for X, row in zip(shown, rows, strict=True)]
    found = tree_reduce(Findings.merge, surveys)
    if not (how.may_be_weightless or how.drops_unlabelled):
        check_some_weight(sum(each.total for each in found.weights))
    layout = reader.layout_from(found.survey)
    agreed = constant((layout, found.classes))
    sources = [task(_encode, job, agreed, at, row[0], *row[2:]) for at, row in enumerate(rows)]
    keep = not how.one_pass and (has_cluster() or not is_array)
    return Batch(Partitions.of(sources, found.weights, n_threads, keep), layout, found.classes)
