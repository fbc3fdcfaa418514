"""Implement `read_batch` for Dask collections, whose rows are read on the workers.

A first computation surveys every part, and merges the surveys into one layout and one set of
classes. Each part then gets a task that encodes it by those.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from ..._kernels.encoding import recode
from ..._parallel import Block
from ..._parallel.partitions import Outline, Partitions, Weights
from ..._parallel.tasks import constant, has_cluster, task, tree_reduce
from ..._types import Array
from ..arrays import ArrayReader, Columns, OpenedArray
from ..labels import find_positions, united_classes
from ..reader import Batch, Reader, ReadOptions
from ..weights import check_some_weight
from .parts import aligned_parts, check_part


class _ReadJob(NamedTuple):
    """What every worker needs in order to read its parts."""

    reader: Reader
    options: ReadOptions
    n_threads: int


class _Findings(NamedTuple):
    """What the first computation finds in one part, or in several consecutive parts."""

    survey: Any  # the reader's own, or None if the rows were not opened
    classes: Array | None
    weights: list[Weights]  # a summary for each part
    outline: Outline | None  # of rows that need no encoding, which saves asking the workers again

    def merge(self, other: "_Findings") -> "_Findings":
        """Return the findings of these parts and the following ones together."""
        classes = self.classes
        if classes is not None and other.classes is not None and len(other.classes):
            classes = united_classes(classes, other.classes) if len(classes) else other.classes
        survey = self.survey if other.survey is None else self.survey + other.survey
        return _Findings(survey, classes, self.weights + other.weights, self.outline)


def read_dask_batch(
    reader: Reader,
    X: object,
    sample_weight: object,
    n_threads: int | None,
    y: object,
    options: ReadOptions,
) -> Batch:
    """Return a batch whose source has a partition for each part of X that is not empty.

    A cluster keeps the rows between passes. One machine keeps only encoded tables and texts,
    because it may have been given a Dask array for the very reason that it is too large to hold.
    """
    is_array = isinstance(reader, ArrayReader)
    y = y if options.labelling else None
    parts = aligned_parts(X, y, sample_weight, keep=has_cluster() and not options.one_pass)
    worker_threads = n_threads or 1
    if not is_array:  # the readers of tables and texts are dataclasses that use threads
        reader = replace(reader, n_threads=worker_threads)  # type: ignore[type-var]
    # One part may have no weight, so only the total is checked.
    job = constant(_ReadJob(reader, options._replace(may_be_weightless=True), worker_threads))

    surveys = []
    for position, part in enumerate(parts):
        rows = None if is_array and position > 0 else part.X  # the first part shows the columns
        surveys.append(task(_survey, job, rows, part.n_rows, part.y, part.sample_weight))
    findings = tree_reduce(_Findings.merge, surveys)
    if not (options.may_be_weightless or options.drops_unlabelled):
        check_some_weight(sum(summary.total for summary in findings.weights))
    layout = reader.layout_from(findings.survey)

    agreed = constant((layout, findings.classes))
    blocks = [
        task(_encode, job, agreed, position, part.X, part.n_rows, part.y, part.sample_weight)
        for position, part in enumerate(parts)
    ]
    keep = not options.one_pass and (has_cluster() or not is_array)
    source = Partitions.of(blocks, findings.weights, n_threads, keep, findings.outline)
    return Batch(source, layout, findings.classes)


def _survey(job: _ReadJob, X: object, n_rows: int, y: object, sample_weight: object) -> _Findings:
    """Survey one part, on a worker. If X is None, only its labels and weights are read."""
    opened = None if X is None else job.reader.open(X)
    classes, _, weights = job.options.read_labels_and_weights(n_rows, y, sample_weight)
    survey = None if opened is None else job.reader.survey(opened, weights)
    outline = Outline.of(Block(opened.rows)) if isinstance(opened, OpenedArray) else None
    return _Findings(survey, classes, [Weights.of(n_rows, weights)], outline)


def _encode(
    job: _ReadJob,
    agreed: tuple[object, Array],
    position: int,
    X: object,
    n_rows: int,
    y: object,
    sample_weight: object,
) -> Block:
    """Encode one part, on a worker. `agreed` holds the layout and the classes of all the parts."""
    check_part(X, n_rows, y, sample_weight)
    layout, classes = agreed
    reader = job.reader
    if isinstance(reader, ArrayReader):
        assert isinstance(layout, Columns)
        reader = replace(reader, expected=layout)
    opened = reader.open(X)
    part_classes, labels, weights = job.options.read_labels_and_weights(
        opened.n_rows, y, sample_weight
    )
    if part_classes is not None and labels is not None:
        recode(labels, find_positions(part_classes, classes), -1, labels)
    return Block(reader.encode(opened, layout), weights, labels, job.n_threads, position=position)
