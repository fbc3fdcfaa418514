"""What the five classifiers of numeric arrays share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from ..._data.arrays import ArrayReader, read_rows
from ..._data.containers import as_array, labels_of_row, open_frame, table_like
from ..._data.sparse import SparseRows
from ..._display import title
from ..._parallel import Block
from ..._types import Array, Rows
from .base import NaiveBayes
from .contributions import Contest, dense_shares, prior_name, sparse_shares
from .explanation import ABSENT, Terms
from .state import NaiveBayesState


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

    def _terms(self, state: NaiveBayesState[Any], row: Rows, given: Any) -> Terms:
        assert state.columns is not None
        names: Any = state.columns.names
        names = range(state.columns.count) if names is None else names
        values = Block(row).take(np.zeros(1, np.intp))[0]
        terms = counted_terms(state, state.model.family, values, names)
        cells = values[state.model.family.listed(values)].tolist()
        named = zip(terms.names, cells, strict=False)
        return terms._replace(texts={key: f"{title(key)} = {it:.7g}" for key, it in named})

    def _contributions(
        self, state: NaiveBayesState[Any], X: Any, rows: Any, contest: Contest
    ) -> Any:
        family, columns = state.model.family, np.arange(rows.shape[1])
        if isinstance(rows, SparseRows):
            return sparse_shares(family, rows, contest)

        def terms(block: Rows, classes: Array) -> Array:
            return family.log_terms(np.asarray(block[:], np.float64), columns, classes[..., None])

        shares = dense_shares(terms, rows, len(columns), contest, self.n_threads)
        frame = open_frame(X)
        return table_like(X, [*frame.names, prior_name(frame.names)], shares) if frame else shares


def counted_terms(state: NaiveBayesState[Any], family: Any, row: Array, names: Any) -> Terms:
    """Only the columns that the family lists. What the others say together is one more term."""
    listed = np.flatnonzero(family.listed(row))
    shares = family.log_terms(row[listed], listed, np.arange(len(state.classes))[:, None])
    own = [names[at] for at in listed.tolist()]
    own = [name.item() if isinstance(name, np.generic) else name for name in own]
    rest = family.log_rest(listed)
    if rest is None:
        return Terms(own, shares, {})
    return Terms([*own, ABSENT], np.column_stack([shares, rest]), {})
