"""Read and explain the rows of tables, for `MixedNB` and `WeightedNB`."""

from collections.abc import Hashable, Iterator, Mapping
from typing import ClassVar, Protocol, cast

import numpy as np

from ..._data.containers import table_like
from ..._data.tables import as_batch, open_table
from ..._display import title
from ..._estimator.base import FittedAttribute
from ..._tables.encoding import EncodedTable, describe_row, keys_with_unseen_levels, read_table
from ..._tables.schema import IGNORED, Kind, Schema
from ..._text.reader import Texts
from ..._types import Array, Data, Rows
from .classifier import BayesClassifier
from .contributions import ClassComparison, dense_shares, prior_name
from .explanation import RowEvidence
from .state import ClassifierState


class AdditiveTableFamily(Protocol):
    """What a `TableClassifier` needs of its family."""

    schema: Schema
    # The terms of pairs and of aspects, each with the columns or the aspect that it reads.
    added_terms: Mapping[Hashable, tuple[Hashable, ...]]

    def terms_by_name(self, X: Rows, components: Array) -> Iterator[tuple[Hashable, Array]]:
        """Yield each term's name and its scores for the rows, with NaN where it is skipped."""

    def word_evidence(self, key: Hashable, text: str) -> tuple[list[str], Array]:
        """Return the words of one column's text, and their scores by class, or NaN if unknown."""

    def complete_columns(self, total_weight: float) -> list[Hashable]:
        """Return the modelled columns that had no missing value in training."""


class TableClassifier(BayesClassifier):
    """A classifier whose score has a term for each column of a table, and perhaps for pairs."""

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}

    n_features_in_ = FittedAttribute[int]("model.family.schema.count")
    feature_names_in_ = FittedAttribute[Array]("model.family.schema.names")
    class_count_ = FittedAttribute[Array]("class_count")
    class_prior_ = FittedAttribute[Array]("model.prior")
    column_kinds_ = FittedAttribute[dict[Hashable, Kind | None]](
        lambda state: dict(state.model.family.schema.kind_of)
    )

    def _read(self, state: ClassifierState, X: Data) -> Rows:
        family = cast(AdditiveTableFamily, state.model.family)
        return read_table(
            X,
            family.schema,
            type(self).__name__,
            self.n_threads,
            complete_columns=lambda: family.complete_columns(float(state.class_count.sum())),
        )

    def _as_batch(self, row: object) -> Data:
        return as_batch(row)

    def _row_evidence(self, state: ClassifierState, row: Rows | Texts, given: Data) -> RowEvidence:
        """List each column that is not ignored, or its words, and other terms unless skipped."""
        family = cast(AdditiveTableFamily, state.model.family)
        codes = cast(EncodedTable, row)
        n_classes = len(state.classes)
        kinds = family.schema.kind_of
        scores = dict(family.terms_by_name(codes, np.arange(n_classes)[:, None]))
        columns = [key for key, kind in kinds.items() if kind != IGNORED]
        added = [name for name in family.added_terms if not np.isnan(scores[name]).any()]
        names = columns + added

        described_values = describe_row(open_table(given), codes, family.schema)
        for key in columns:
            if key not in scores:  # it has no term, so it says nothing, or is skipped if missing
                scores[key] = np.full((n_classes, 1), 0 if key in described_values else np.nan)
        for key, matrix in zip(family.schema.text_keys[::-1], codes.matrices[::-1], strict=False):
            words, evidence = family.word_evidence(key, matrix.item() or "")
            if not np.isnan(evidence).all():  # the words then stand for the column
                word_names = [f"{title(key)}: {word}" for word in words]
                names.remove(key)
                names += word_names
                scores |= zip(word_names, evidence.T[:, :, None], strict=True)
        by_name = np.reshape([scores[name] for name in names], (-1, n_classes))

        descriptions = {key: f"{title(key)} is missing" for key in family.schema.coding}
        for key in keys_with_unseen_levels(codes, family.schema):
            descriptions[key] = f"{title(key)} is new"
        descriptions |= described_values
        for name in added:
            descriptions[name] = " and ".join(
                map(descriptions.__getitem__, family.added_terms[name])
            )
        return RowEvidence(names, by_name.T, descriptions)

    def _contributions(
        self, state: ClassifierState, X: Data, rows: Rows | Texts, comparison: ClassComparison
    ) -> object:
        family = cast(AdditiveTableFamily, state.model.family)
        names = [*family.schema.keys, *family.added_terms]
        position_of = {name: position for position, name in enumerate(names)}

        def terms_of(block: Rows, classes: Array) -> Array:
            terms = np.zeros((len(names), *classes.shape))
            for name, values in family.terms_by_name(block, classes):
                terms[position_of[name]] = values
            return terms.transpose(1, 2, 0)

        shares = dense_shares(terms_of, cast(Rows, rows), len(names), comparison, self.n_threads)
        return table_like(X, [*names, prior_name(names)], shares)
