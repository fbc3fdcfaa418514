"""`read_batch` for Dask collections. Rows are surveyed and encoded where they are."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..._kernels.encoding import recode
from ..._parallel import Block
from ..._parallel.partitions import Outline, Partitions, Weights
from ..._parallel.tasks import constant, has_cluster, task, tree_reduce
from ..._types import Array
from ..arrays import ArrayReader, OpenedArray
from ..labels import find_positions, united_classes
from ..reader import Batch, Reader, Reading
from ..weights import check_some_weight
from .parts import aligned_parts, check_part


class Job(NamedTuple):
    reader: Reader
    reading: Reading
    n_threads: int


class Findings(NamedTuple):
    survey: Any
    classes: Array | None
    weights: list[Weights]
    outline: Outline | None  # of rows that need no encoding, which saves asking the workers again

    def merge(self, other: "Findings") -> "Findings":
        classes = self.classes
        if classes is not None and other.classes is not None and len(other.classes):
            classes = united_classes(classes, other.classes) if len(classes) else other.classes
        survey = self.survey if other.survey is None else self.survey + other.survey
        return Findings(survey, classes, self.weights + other.weights, self.outline)


def _survey(job: Job, X: Any, n_rows: int, y: Any, sample_weight: Any) -> Findings:
    opened = None if X is None else job.reader.open(X)
    classes, _, weights = job.reading.annotations(n_rows, y, sample_weight)
    survey = None if opened is None else job.reader.survey(opened, weights)
    outline = Outline.of(Block(opened.rows)) if isinstance(opened, OpenedArray) else None
    return Findings(survey, classes, [Weights.of(n_rows, weights)], outline)


def _encode(
    job: Job,
    agreed: tuple[Any, Any],
    position: int,
    X: Any,
    n_rows: int,
    y: Any,
    sample_weight: Any,
) -> Block:
    check_part(X, n_rows, y, sample_weight)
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
    parts = aligned_parts(X, y, sample_weight, keep=has_cluster() and not how.one_pass)
    reader = reader if is_array else replace(reader, n_threads=n_threads or 1)
    job = constant(Job(reader, how._replace(may_be_weightless=True), n_threads or 1))
    # An array's first part shows its columns.
    shown = [part._replace(X=None) if is_array and at else part for at, part in enumerate(parts)]
    surveys = [task(_survey, job, *part) for part in shown]
    found = tree_reduce(Findings.merge, surveys)
    if not (how.may_be_weightless or how.drops_unlabelled):
        check_some_weight(sum(each.total for each in found.weights))
    layout = reader.layout_from(found.survey)
    agreed = constant((layout, found.classes))
    sources = [task(_encode, job, agreed, at, *part) for at, part in enumerate(parts)]
    keep = not how.one_pass and (has_cluster() or not is_array)
    source = Partitions.of(sources, found.weights, n_threads, keep, found.outline)
    return Batch(source, layout, found.classes)
