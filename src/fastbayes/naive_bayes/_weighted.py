"""`WeightedNB`, an additive classifier of tables. `_scorecards.fit` describes how it is fitted."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, ClassVar, Self

from .._data.batches import read_batch
from .._data.labels import read_labels
from .._data.reader import Batch
from .._estimator.arguments import ClassPrior, Count, Natural
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._parallel import Block, Source
from .._scorecards.dispersion import Dispersions, residual_dispersion
from .._scorecards.fit import fit_scorecard
from .._scorecards.scorecard import Scorecard
from .._scorecards.summary import scorecard_summary
from .._scorecards.texts import with_texts, without_texts
from .._tables.bins import n_fine_bins
from .._tables.reader import ColumnKinds, TableReader
from .._tables.schema import Schema
from .._tables.summary import Summary
from .._types import Array, Data
from ..family import Family
from ._shared.base import chosen_prior
from ._shared.on_tables import TableClassifier
from ._shared.state import NaiveBayesState


@estimator
class WeightedNB(TableClassifier):
    """A scorecard for tables: accurate, calibrated, and exactly explained. It needs no tuning.

    A class's score is its prior plus one looked-up term for each column, and for each chosen pair
    of columns. X is what `MixedNB` takes, and may also have dates and durations. A missing value is
    evidence in a column that had some in fitting. Otherwise it is skipped, like an unseen level.

    Parameters
    ----------
    max_pairs : int, default=30
        The most pairs of columns that get a term. 0 makes the model purely additive.
    column_kinds : str or dict, default=None
        From a column's name or position to "binned", "categorical", "text" or "ignore"; or one of
        those for all columns. By default numbers and times are binned, prose is text, and
        identifiers and row numbers are ignored. Columns with any of `MixedNB`'s kinds for numbers
        are binned too.
    class_prior : "uniform", array-like or dict, default=None
        The classes' frequencies where the model is used. By default, those in y.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their probabilities.
    column_kinds_ : dict
        Each column's kind, or None if it had no value.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the terms' mean absolute scores. A pair gives half to either column.

    References
    ----------
    Lou, Caruana, Gehrke and Hooker (2013), "Accurate intelligible models with pairwise
    interactions".

    MacKay (1992), "Bayesian interpolation".

    Examples
    --------
    The label depends on the first column alone, and not monotonically.

    >>> import numpy as np
    >>> from fastbayes import WeightedNB
    >>> X = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    >>> y = np.where(np.abs(X[:, 0]) > 1, "outer", "inner")
    >>> model = WeightedNB().fit(X, y)
    >>> model.predict([[-1.5, 0.0], [0.0, 0.0], [1.5, 0.0]]).tolist()
    ['outer', 'inner', 'outer']
    >>> int(model.feature_importances_.argmax())
    0
    """

    max_pairs: Natural = 30
    column_kinds: ColumnKinds | None = None
    class_prior: ClassPrior | None = None
    n_threads: Count | None = None

    _state_type: ClassVar = NaiveBayesState[Model[Scorecard]]

    feature_importances_ = FittedAttribute[Array]("model.family.importances")

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Learn from labelled rows, and forget what was learned before.

        Parameters
        ----------
        X : table
            The rows, in any form that `MixedNB` takes.
        y : array-like of shape (n_samples,)
            The labels, which are strings or whole numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole weights act as repeated rows. Weights may have any scale: how much evidence
            they and any repeated rows carry is estimated.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._learning():
            reader = TableReader(
                type(self).__name__,
                _scorecard_kinds(self.column_kinds),
                self.n_threads,
                numbers="binned",
                ignores_identifiers=True,
                takes_texts=True,
            )

            def read(weight_unit: float) -> Batch:
                scaled = replace(reader, weight_unit=weight_unit)
                return read_batch(
                    scaled, X, sample_weight, self.n_threads, y, labelling=read_labels
                )

            batch = read(weight_unit=1)
            classes = batch.classes
            prior = chosen_prior(self.class_prior, classes)
            class_count = batch.source.apply(Block.label_weights, len(classes))
            scorecard = _fit_to_observations(batch, read, class_count, int(self.max_pairs))
            if prior is None:
                # The terms are ratios of likelihoods, so they hold under the weights' own prior.
                prior = class_count / class_count.sum()
            model = Model(scorecard, prior)
            self._state = NaiveBayesState(None, classes, class_count, model)
        return self

    def summary(self) -> Summary:
        """Return the scorecard's tables, for people to read.

        Returns
        -------
        Summary
            A string that a notebook shows as a table. Its `to_frame` method gives a pandas frame.
        """
        state = self._fitted()
        title = f"WeightedNB, fitted on {state.class_count.sum():.10g} rows"
        return scorecard_summary(state.model, title, state.classes.tolist())


def _fit_to_observations(
    batch: Batch, read: Callable[[float], Batch], class_count: Array, max_pairs: int
) -> Scorecard:
    """Fit a scorecard with the weights rescaled, so that they count independent observations.

    The number of bins depends on the number of observations. If the rescaling changes it,
    `read(weight_unit)` reads the table again, given the weight of one observation.
    """

    def fit(dispersions: Dispersions) -> tuple[Source, Schema, Model[Scorecard]]:
        """Return the rescaled rows, their schema, and the model of all but their texts."""
        n_observed = class_count / dispersions.by_class
        source, schema, _ = batch
        if schema.bins and n_fine_bins(n_observed.sum()) != n_fine_bins(class_count.sum()):
            source, schema, _ = read(float(class_count.sum() / n_observed.sum()))
        source = dispersions.divide_weights(source)
        scorecard = fit_scorecard(*without_texts(source, schema), n_observed, max_pairs)
        return source, schema, Model(scorecard, n_observed / n_observed.sum())

    dispersions = Dispersions.of(*without_texts(batch.source, batch.layout), len(class_count))
    source, schema, model = fit(dispersions)
    if dispersions.may_hide_copies:
        excess = residual_dispersion(without_texts(source, schema)[0], model)
        if excess > 1:
            source, schema, model = fit(Dispersions(dispersions.by_class * excess))
    return with_texts(model.family, source, schema) if schema.text_keys else model.family


def _scorecard_kinds(kinds: ColumnKinds | None) -> ColumnKinds:
    """Return `column_kinds` with "binned" in place of each of `MixedNB`'s kinds for numbers."""
    if isinstance(kinds, str):
        return _scorecard_kind("all", kinds)
    return {key: _scorecard_kind(key, kind) for key, kind in (kinds or {}).items()}


def _scorecard_kind(key: Hashable, kind: Any) -> Any:
    if isinstance(kind, Family | type):
        raise ValueError(f"WeightedNB takes no Family, but column {key!r} has one. Use 'binned'.")
    return kind if kind in (None, "categorical", "text", "ignore") else "binned"
