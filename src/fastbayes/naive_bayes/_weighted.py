"""`WeightedNB`, an additive classifier of tables. `_scorecards.fit` describes how it is fitted."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from importlib import import_module
from math import isfinite
from typing import Annotated, Any, ClassVar, Literal, Self

from .._data.batches import read_batch
from .._data.labels import read_labels
from .._data.reader import Batch
from .._estimator.arguments import (
    ClassPrior,
    Count,
    Natural,
    Numbers,
    Positive,
    check_arguments,
    instance,
    integer,
    number,
)
from .._estimator.base import FittedAttribute, estimator
from .._families.model import Model
from .._parallel import Block
from .._scorecards.fit import ScorecardRules
from .._scorecards.reading.reader import ScorecardReader
from .._scorecards.review.card import PointScale, card_rows
from .._scorecards.review.summary import scorecard_summary
from .._scorecards.scorecard import Scorecard
from .._scorecards.training import GroupedRows, fit_to_observations
from .._tables.reader import ColumnKinds
from .._tables.summary import Summary
from .._types import Array, Data
from ._shared.base import chosen_prior
from ._shared.on_tables import TableClassifier
from ._shared.scorecard_arguments import (
    read_class_weights,
    read_directions,
    scorecard_kinds,
    with_absent_levels,
)
from ._shared.state import NaiveBayesState

_Dict = Annotated[Mapping[Any, Any], instance("a dict", Mapping)]


@estimator
class WeightedNB(TableClassifier):
    """A scorecard for tables: accurate, calibrated, and exactly explained. It needs no tuning.

    A class's score is its prior plus a looked-up term for each column, and for each chosen pair of
    columns. X is what `MixedNB` takes, and may also have dates and durations. A time's hour and
    weekday, and whole numbers that act as levels, may get further terms. A missing value is
    evidence in a column that had some in fitting. Otherwise it is skipped, like an unseen level.

    Parameters
    ----------
    max_pairs : int, default=30
        The most pairs of columns that get a term. 0 makes the model purely additive.
    max_bins : int, default=None
        The most bins of a column in each term, counting that of its missing values, though the
        other values always get two. Neighbouring bins, and levels, are merged where that loses
        least. It does not apply to the columns in `bins`.
    bins : dict, default=None
        From a column's name or position to the edges between its bins. A bin includes its lower
        edge. Edges beyond all the training values are left out.
    monotonic_cst : dict or array-like of int, default=None
        For two classes: 1 for a column that may only raise the chance of the second as it rises, -1
        for one that may only lower it, and 0 for a free one. A dict is by name or position. Such
        a column has just one term, and enters no pair.
    column_kinds : str or dict, default=None
        From a column's name or position to "binned", "categorical", "text" or "ignore"; or one of
        those for all columns. By default numbers and times are binned, prose is text, and
        identifiers and row numbers are ignored. Columns with any of `MixedNB`'s kinds for numbers
        are binned too.
    class_prior : "uniform", array-like or dict, default=None
        The classes' frequencies where the model is used. By default, those in y.
    class_weight : "balanced" or dict, default=None
        A factor on each class's weight. It scales the prior, as the terms do not depend on that.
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
    max_bins: Annotated[int, integer(2)] | None = None
    bins: _Dict | None = None
    monotonic_cst: _Dict | Numbers | None = None
    column_kinds: ColumnKinds | None = None
    class_prior: ClassPrior | None = None
    class_weight: Literal["balanced"] | _Dict | None = None
    n_threads: Count | None = None

    _state_type: ClassVar = NaiveBayesState[Model[Scorecard]]

    feature_importances_ = FittedAttribute[Array]("model.family.importances")

    def fit(
        self, X: Data, y: Data, sample_weight: Data | None = None, groups: Data | None = None
    ) -> Self:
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
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a customer. The rows of one group then count only for
            as much as their labels are independent.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._learning():
            kinds = scorecard_kinds(self.column_kinds)
            reader = ScorecardReader(
                type(self).__name__, kinds, self.n_threads, edges=self.bins or {}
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
            if prior is None:
                # The terms are ratios of likelihoods, so they hold under the weights' own prior.
                prior = class_count / class_count.sum()
            class_weights = read_class_weights(self.class_weight, classes, prior)
            directions = read_directions(self.monotonic_cst, batch.layout, len(classes))
            if incomplete := with_absent_levels(batch.layout, directions):
                # Such a level would be skipped as unseen, which could go against the direction.
                reader = replace(reader, keeps_all_levels=incomplete)
                batch = read(weight_unit=1)
            rules = ScorecardRules(int(self.max_pairs), self.max_bins, directions)
            grouped = (
                None
                if groups is None
                else GroupedRows.of(groups, y, sample_weight, batch.source.n_rows)
            )
            scorecard = fit_to_observations(batch, read, class_count, rules, grouped)
            if class_weights is not None:
                prior = prior * class_weights / (prior * class_weights).sum()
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

    def scorecard(
        self,
        points: Annotated[float, number("a finite number", isfinite)] = 600,
        odds: Positive = 50,
        pdo: Positive = 20,
        *,
        toward: Hashable = None,
    ) -> Any:
        """Return a card of points for a model of two classes, with a row for each bin.

        A row of X scores the points of the card's first row, "(prior)", and those of each bin that
        it falls in.

        Parameters
        ----------
        points : float, default=600
            The score at the given odds.
        odds : float, default=50
            The odds of the class `toward` at that score.
        pdo : float, default=20
            The points that double the odds.
        toward : a class, default=None
            The class that a high score speaks for. By default, the second.

        Returns
        -------
        pandas.DataFrame
            A bin of the `column` has the values from `lower` to under `upper`, or some `levels`, or
            the `missing` values. `count` is its weight in fitting, and `rate` is the second class's
            share of that. `log_odds` is what it adds for the second class, with a 95% interval from
            `low` to `high`, and `points` is the same on the card's scale. The second column of a
            pair has `lower_2`, `upper_2`, `levels_2` and `missing_2`.
        """
        state = self._fitted()
        check_arguments(WeightedNB.scorecard, locals())
        classes = state.classes.tolist()
        if len(classes) != 2:
            raise ValueError(
                f"Points need two classes, but the model has {len(classes)}. See summary."
            )
        if texts := state.model.family.schema.text_keys:
            raise ValueError(f"Column {texts[0]!r} holds text, which has no bins. See summary.")
        if toward is not None and toward not in classes:
            raise ValueError(f"toward={toward!r} is not one of the classes {classes}.")
        scale = PointScale(points, odds, pdo, sign=-1 if toward == classes[0] else 1)
        rows = card_rows(state.model, float(state.class_count.sum()), scale)
        return import_module("pandas").DataFrame(rows)
