"""Read and explain rows of numbers, for the five classifiers that scikit-learn has too."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, cast

import numpy as np
from scipy.sparse import issparse

from ..._data.arrays import ArrayReader, read_rows
from ..._data.containers import as_array, labels_of_row, open_frame, table_like
from ..._data.sparse import SparseRows
from ..._display import title
from ..._families.capabilities import Explains
from ..._families.distribution import Distribution
from ..._parallel import Block
from ..._text.reader import Texts
from ..._types import Array, Data, Rows
from .base import NaiveBayes
from .contributions import ClassComparison, dense_shares, prior_name, sparse_shares
from .explanation import ABSENT, RowEvidence
from .state import ClassifierState


class ArrayNB(NaiveBayes):
    """A naive Bayes classifier of dense or sparse arrays, with a term for each column."""

    _input_tags: ClassVar = {"allow_nan": True, "sparse": True}

    def _reader(self, state: ClassifierState | None, more_to_come: bool) -> ArrayReader:
        expected = None if state is None else state.columns
        return ArrayReader(type(self).__name__, "sparse" in self._input_tags, expected)

    def _read(self, state: ClassifierState, X: Data) -> Rows:
        assert state.columns is not None
        return read_rows(X, state.columns, type(self).__name__, "sparse" in self._input_tags)

    def _as_batch(self, row: Any) -> Data:
        if isinstance(row, Mapping):
            raise ValueError(f"{type(self).__name__} takes rows of numbers. MixedNB takes dicts.")
        if labels_of_row(row) is not None:  # a Series whose index names the columns
            return row.to_frame().T
        if issparse(row):
            return row.reshape(1, -1) if row.ndim == 1 else row
        if open_frame(row) or as_array(row).ndim != 1:
            return row
        return as_array(row)[None]

    def _row_evidence(self, state: ClassifierState, row: Rows | Texts, given: Data) -> RowEvidence:
        assert state.columns is not None
        family = state.model.family
        names = range(state.columns.count) if state.columns.names is None else state.columns.names
        values = Block(cast(Rows, row)).take(np.zeros(1, np.intp))[0]
        evidence = column_evidence(family, len(state.classes), values, names)
        assert isinstance(family, Explains)
        listed_values = values[family.listed(values)].tolist()
        descriptions = {
            name: f"{title(name)} = {value:.7g}"
            for name, value in zip(evidence.names, listed_values, strict=False)  # ABSENT has none
        }
        return evidence._replace(descriptions=descriptions)

    def _contributions(
        self, state: ClassifierState, X: Data, rows: Rows | Texts, comparison: ClassComparison
    ) -> object:
        family = state.model.family
        if isinstance(rows, SparseRows):
            return sparse_shares(family, rows, comparison)
        assert isinstance(family, Explains)
        dense_rows = cast(Rows, rows)
        columns = np.arange(dense_rows.shape[1])

        def terms_of(block: Rows, classes: Array) -> Array:
            return family.log_terms(np.asarray(block[:], np.float64), columns, classes[..., None])

        shares = dense_shares(terms_of, dense_rows, len(columns), comparison, self.n_threads)
        frame = open_frame(X)
        return table_like(X, [*frame.names, prior_name(frame.names)], shares) if frame else shares


def column_evidence(
    family: Distribution, n_classes: int, row: Array, names: Sequence[Hashable] | Array
) -> RowEvidence:
    """Return the terms of one dense row, for the columns that the family lists one by one.

    If the other columns say anything, as a Bernoulli model's absences do, they make one more term.
    """
    assert isinstance(family, Explains)
    listed = np.flatnonzero(family.listed(row))
    terms = family.log_terms(row[listed], listed, np.arange(n_classes)[:, None])
    listed_names = [names[column] for column in listed.tolist()]
    plain_names = [name.item() if isinstance(name, np.generic) else name for name in listed_names]
    rest = family.log_rest(listed)
    if rest is None:
        return RowEvidence(plain_names, terms, {})
    return RowEvidence([*plain_names, ABSENT], np.column_stack([terms, rest]), {})
