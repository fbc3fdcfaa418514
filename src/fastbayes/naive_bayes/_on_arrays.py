"""What the five classifiers of numeric arrays share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from .._data.arrays import ArrayReader, read_rows
from .._data.containers import as_array, labels_of_row, open_frame
from .._parallel import Block
from .._types import Array, Rows
from ._base import NaiveBayes
from ._explanation import ABSENT, Terms
from ._state import NaiveBayesState


class ArrayNB(NaiveBayes):
    _input_tags: ClassVar = {"allow_nan": True, "sparse": True}

    def _reader(self, state: NaiveBayesState[Any] | None, more_to_come: bool) -> ArrayReader:
        expected = None if state is None else state.columns
        return ArrayReader(type(self).__name__, "sparse" in self._input_tags, expected)

    def _read(self, state: NaiveBayesState[Any], X: Any) -> Rows:
        assert state.columns is not None
        return read_rows(X, state.columns, type(self).__name__, "sparse" in self._input_tags)

    def _as_batch(self, row: Any) -> Any:
        if isinstance(row, Mapping):
            raise ValueError(f"{type(self).__name__} takes rows of numbers. MixedNB takes dicts.")
        if labels_of_row(row) is not None:
            return row.to_frame().T
        if issparse(row):
            return row.reshape(1, -1) if row.ndim == 1 else row
        return row if open_frame(row) or as_array(row).ndim != 1 else as_array(row)[None]

    def _terms(self, state: NaiveBayesState[Any], row: Rows) -> Terms:
        assert state.columns is not None
        names = range(state.columns.count) if state.columns.names is None else state.columns.names
        values = Block(row).take(np.zeros(1, np.intp))[0]
        return counted_terms(state.model.family, values, names)


def counted_terms(family: Any, row: Array, names: Any) -> Terms:
    """Only the columns that the family lists. What the others say together is one more term."""
    listed = np.flatnonzero(family.listed(row))
    terms = Terms([names[at] for at in listed.tolist()], family.log_terms(row[listed], listed))
    terms.names[:] = [name.item() if isinstance(name, np.generic) else name for name in terms.names]
    rest = family.log_rest(listed)
    if rest is None:
        return terms
    return Terms([*terms.names, ABSENT], np.column_stack([terms.shares, rest]))
