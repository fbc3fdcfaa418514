from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from .._arguments import ClassPrior, Count, NonNegative
from .._data.arrays import Columns
from .._data.tables import as_batch
from .._estimator import FittedAttribute, estimator
from .._tables.distribution import TableDistribution
from .._tables.encoding import Parts, read_table
from .._tables.kinds import Smoothing
from .._tables.reader import ColumnKinds, TableReader
from .._tables.schema import Kind
from .._tables.summary import Summary, summary
from .._types import Array, Rows
from ._base import NaiveBayes, chosen_prior
from ._explanation import Terms
from ._state import NaiveBayesState, state_with


@estimator
class MixedNB(NaiveBayes):
    """Naive Bayes for tables with words, numbers and gaps, taken as they are.

    X is a pandas, Polars or Arrow table, a 2-D array, a list of rows, a list of dicts, or one
    dict. Named columns are matched by name. Gaps and unseen levels are skipped.

    Parameters
    ----------
    alpha : float, default=1.0
        P(level | class) is (n_level + alpha) / (n + alpha · levels).
    m : float, default=None
        Overrides `alpha` with the m-estimate, (n_level + m / levels) / (n + m).
    column_kinds : dict, default=None
        From a column's name or position to "gaussian", "categorical", "poisson", "lognormal",
        "ignore" or a `Family`. By default numbers are Gaussian, and strings, booleans and
        categories are categorical.
    class_prior : "uniform", array-like or dict, default=None
        By default, the classes' frequencies.
    var_smoothing : float, default=1e-9
        A class whose variance is under this share of the column's counts as constant. It takes
        the least of the column's variance and those of the classes that vary.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their probabilities.
    column_kinds_ : dict
        Each column's kind, or None while it has had no value.
    parameters_ : dict
        From each modelled column to its parameters by name, with a line for each class:
        "mean" and "sd"; "mean_of_log" and "sd_of_log"; "rate"; "probabilities" of the "levels";
        or a `Family`'s own.
    """

    alpha: NonNegative = 1.0
    m: NonNegative | None = None
    column_kinds: ColumnKinds | None = None
    class_prior: ClassPrior | None = None
    var_smoothing: NonNegative = 1e-9
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}
    _classes_may_grow = True
    _state_type = state_with(TableDistribution)

    n_features_in_ = FittedAttribute[int]("model.family.schema.count")
    feature_names_in_ = FittedAttribute[Array]("model.family.schema.names")
    class_count_ = FittedAttribute[Array]("class_count")
    class_prior_ = FittedAttribute[Array]("model.prior")
    parameters_ = FittedAttribute[dict[Hashable, dict[str, Array]]]("model.family.parameters")
    column_kinds_ = FittedAttribute[dict[Hashable, Kind | None]](
        lambda state: dict(state.model.family.schema.kind_of)
    )

    def summary(self) -> Summary:
        """The learned tables, as a string that a notebook shows as a table."""
        state = self._fitted()
        title = f"MixedNB, fitted on {state.class_count.sum():.10g} rows"
        return summary(state.model, title, state.classes.tolist(), "prior")

    def _reader(self, state: NaiveBayesState[Any] | None, more_to_come: bool) -> TableReader:
        known = None if state is None else state.model.family.schema
        name, kinds = type(self).__name__, self.column_kinds
        return TableReader(name, kinds, self.n_threads, known, more_to_come)

    def _read(self, state: NaiveBayesState[Any], X: Any) -> Rows:
        return read_table(X, state.model.family.schema, type(self).__name__, self.n_threads)

    def _family(self, columns: Columns | None) -> TableDistribution:
        m = None if self.m is None else float(self.m)
        amounts = float(self.alpha), m, float(self.var_smoothing)
        return TableDistribution(Smoothing(*amounts, constant_takes_least=True))

    def _prior(self, classes: Array) -> Array | None:
        return chosen_prior(self.class_prior, classes)

    def _as_batch(self, row: Any) -> Any:
        return as_batch(row)

    def _terms(self, state: NaiveBayesState[Any], row: Parts) -> Terms:
        terms = state.model.family.terms_by_column(row)
        return Terms(list(terms), np.reshape(list(terms.values()), (-1, len(state.classes))).T)
