"""Naive Bayes for tables, in which each column has a distribution that suits its kind."""

from collections.abc import Hashable
from typing import cast

from .._data.arrays import Columns
from .._estimator.arguments import ClassPrior, Count, NonNegative
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._tables.distribution import TableDistribution
from .._tables.kinds import NumberKindName, Smoothing
from .._tables.reader import ColumnKinds, TableReader
from .._tables.summary import Summary, summary
from .._types import Array
from ._shared.base import NaiveBayes, chosen_prior
from ._shared.on_tables import TableClassifier
from ._shared.state import ClassifierState, NaiveBayesState


@estimator
class MixedNB(TableClassifier, NaiveBayes):
    """Naive Bayes for tables with words, numbers and missing values, taken as they are.

    X is a pandas, Polars or Arrow table, a 2-D array, a list of rows, a list of dicts, or one
    dict. Named columns are matched by name. Missing values and unseen levels are skipped.

    Parameters
    ----------
    alpha : float, default=1.0
        P(level | class) is (n_level + alpha) / (n + alpha · levels).
    m : float, default=None
        Overrides `alpha` with the m-estimate, (n_level + m / levels) / (n + m).
    column_kinds : str or dict, default=None
        From a column's name or position to "gaussian", "categorical", "poisson", "lognormal",
        "binned", "text", "ignore" or a `Family`; or one of those names for all columns. By default
        prose is text, and other strings, booleans and categories are categorical.
    numbers : {"gaussian", "binned"}, default="gaussian"
        The default kind of numeric columns. "binned" also takes dates and durations.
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
        From each modelled column to its parameters by name, with a row for each class:
        "mean" and "sd"; "mean_of_log" and "sd_of_log"; "rate"; "probabilities" of the "levels",
        of the "words", or of the bins between the "edges"; or a `Family`'s own.

    References
    ----------
    Mitchell (1997), "Machine Learning", chapter 6.

    Cestnik (1990), "Estimating probabilities: a crucial task in machine learning".

    Examples
    --------
    With the age missing, only the home counts: (2 + 1) / (2 + 2) against (0 + 1) / (2 + 2).

    >>> from fastbayes import MixedNB
    >>> X = [
    ...     {"home": "rent", "age": 23},
    ...     {"home": "rent", "age": 31},
    ...     {"home": "own", "age": 45},
    ...     {"home": "own", "age": 58},
    ... ]
    >>> model = MixedNB().fit(X, ["late", "late", "paid", "paid"])
    >>> model.predict_proba([{"home": "rent", "age": None}]).round(2)
    array([[0.75, 0.25]])
    """

    alpha: NonNegative = 1.0
    m: NonNegative | None = None
    column_kinds: ColumnKinds | None = None
    numbers: NumberKindName = "gaussian"
    class_prior: ClassPrior | None = None
    var_smoothing: NonNegative = 1e-9
    n_threads: Count | None = None

    _classes_may_grow = True
    _state_type = NaiveBayesState[Model[TableDistribution]]

    parameters_ = FittedAttribute[dict[Hashable, dict[str, Array]]]("model.family.parameters")

    def summary(self) -> Summary:
        """Return the learned parameters, for people to read.

        Returns
        -------
        Summary
            A string that a notebook shows as a table. Its `to_frame` method gives a pandas frame.
        """
        state = self._fitted()
        title = f"MixedNB, fitted on {state.class_count.sum():.10g} rows"
        return summary(state.model, title, state.classes.tolist(), "prior")

    def _reader(self, state: ClassifierState | None, more_to_come: bool) -> TableReader:
        return TableReader(
            type(self).__name__,
            self.column_kinds,
            self.n_threads,
            known=None if state is None else cast(TableDistribution, state.model.family).schema,
            more_to_come=more_to_come,
            numbers=self.numbers,
            takes_texts=True,
        )

    def _family(self, columns: Columns | None) -> TableDistribution:
        smoothing = Smoothing(
            alpha=float(self.alpha),
            m=None if self.m is None else float(self.m),
            var_smoothing=float(self.var_smoothing),
            constant_takes_least=True,
        )
        return TableDistribution(smoothing)

    def _prior(self, classes: Array) -> Array | None:
        return chosen_prior(self.class_prior, classes)
