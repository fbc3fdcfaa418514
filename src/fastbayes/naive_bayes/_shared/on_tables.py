"""What the two classifiers of tables share."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from ..._data.containers import table_like
from ..._data.tables import as_batch, open_table
from ..._display import title
from ..._estimator.base import FittedAttribute
from ..._tables.encoding import Parts, describe_row, read_table
from ..._tables.schema import IGNORED, Kind
from ..._types import Array, Rows
from .classifier import BayesClassifier
from .contributions import Contest, dense_shares, prior_name
from .explanation import Terms
from .state import NaiveBayesState


class TableClassifier(BayesClassifier):
    """Its family has a `schema`, `terms_by_name` and `complete_columns`."""

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}

    n_features_in_ = FittedAttribute[int]("model.family.schema.count")
    feature_names_in_ = FittedAttribute[Array]("model.family.schema.names")
    class_count_ = FittedAttribute[Array]("class_count")
    class_prior_ = FittedAttribute[Array]("model.prior")
    column_kinds_ = FittedAttribute[dict[Hashable, Kind | None]](
        lambda state: dict(state.model.family.schema.kind_of)
    )

    def _read(self, state: NaiveBayesState[Any], X: Any) -> Rows:
        family, name = state.model.family, type(self).__name__
        return read_table(
            X,
            family.schema,
            name,
            self.n_threads,
            complete_columns=lambda: family.complete_columns(float(state.class_count.sum())),
        )

    def _as_batch(self, row: Any) -> Any:
        return as_batch(row)

    def _terms(self, state: NaiveBayesState[Any], row: Parts, given: Any) -> Terms:
        family, k = state.model.family, len(state.classes)
        kinds, pairs = family.schema.kind_of, family.pairs
        found = dict(family.terms_by_name(row, np.arange(k)[:, None]))
        names = [key for key, kind in kinds.items() if kind != IGNORED]
        names += [name for name in pairs if not np.isnan(found[name]).any()]
        texts = describe_row(open_table(given), row, family.schema)
        shares = [found.get(it, np.full((k, 1), 0 if it in texts else np.nan)) for it in names]
        texts = {key: f"{title(key)} is missing" for key in kinds} | texts
        texts |= {it: " and ".join(texts[key] for key in pairs[it]) for it in names if it in pairs}
        return Terms(names, np.reshape(shares, (-1, k)).T, texts)

    def _contributions(
        self, state: NaiveBayesState[Any], X: Any, rows: Any, contest: Contest
    ) -> Any:
        family = state.model.family
        names = [*family.schema.keys, *family.pairs]
        places = {name: at for at, name in enumerate(names)}

        def terms(block: Rows, classes: Array) -> Array:
            found = np.zeros((len(names), *classes.shape))
            for name, values in family.terms_by_name(block, classes):
                found[places[name]] = values
            return found.transpose(1, 2, 0)

        shares = dense_shares(terms, rows, len(names), contest, self.n_threads)
        return table_like(X, [*names, prior_name(names)], shares)
