from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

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
from .._tables.bins import n_fine_bins
from .._tables.reader import ColumnKinds, TableReader
from .._tables.summary import Summary
from .._types import Array
from ..family import Family
from ._shared.base import chosen_prior
from ._shared.on_tables import TableClassifier
from ._shared.state import NaiveBayesState, state_with


@estimator
class WeightedNB(TableClassifier):
    """A scorecard for tables: accurate, calibrated, and exactly explained. It needs no tuning.

    A class's score is its prior plus one looked-up term for each column, and for each chosen pair
    of columns. X is what `MixedNB` takes, and may also have dates and durations. A gap is evidence
    in a column that had gaps in fitting. Otherwise it is skipped, like an unseen level.

    Parameters
    ----------
    max_pairs : int, default=30
        The most pairs of columns that get a term. 0 makes the model purely additive.
    column_kinds : str or dict, default=None
        From a column's name or position to "binned", "categorical" or "ignore"; or one of those for
        all columns. By default numbers and times are binned, and identifiers and row numbers are
        ignored. Columns with any of `MixedNB`'s kinds for numbers are binned too.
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
    """

    max_pairs: Natural = 30
    column_kinds: ColumnKinds | None = None
    class_prior: ClassPrior | None = None
    n_threads: Count | None = None

    _state_type: ClassVar = state_with(Scorecard)

    feature_importances_ = FittedAttribute[Array]("model.family.importances")

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labelled rows.

        A row of weight 2 is the same as a repeated row. Weights may have any scale: how much
        evidence they and any repeated rows carry is estimated.
        """
        with self._learning():
            name, kinds = type(self).__name__, _own_kinds(self.column_kinds)
            reader = TableReader(
                name, kinds, self.n_threads, numbers="binned", ignores_identifiers=True
            )

            def read(weight_unit: float) -> Batch:
                own = replace(reader, weight_unit=weight_unit)
                return read_batch(own, X, sample_weight, self.n_threads, y, labelling=read_labels)

            batch = read(weight_unit=1)
            classes = batch.classes
            chosen = chosen_prior(self.class_prior, classes)
            class_count = batch.source.apply(Block.label_weights, len(classes))
            scorecard = _scorecard_for(batch, read, class_count, int(self.max_pairs))
            # The terms are ratios of likelihoods, so they hold under the weights' own prior.
            model = Model(scorecard, class_count / class_count.sum() if chosen is None else chosen)
            self._state = NaiveBayesState(None, classes, class_count, model)
        return self

    def summary(self) -> Summary:
        """The scorecard, as a string that a notebook shows as a table."""
        state = self._fitted()
        title = f"WeightedNB, fitted on {state.class_count.sum():.10g} rows"
        return scorecard_summary(state.model, title, state.classes.tolist())


def _scorecard_for(
    batch: Batch, read: Callable[[float], Batch], class_count: Array, max_pairs: int
) -> Scorecard:
    """Fit to the rows with weights that count observations. `read` reads the table again, with
    the weight of one observation, which sets the number of bins."""

    def fit(dispersions: Dispersions) -> tuple[Source, Model[Scorecard]]:
        observed = class_count / dispersions.by_class
        source, schema, _ = batch
        if schema.bins and n_fine_bins(observed.sum()) != n_fine_bins(class_count.sum()):
            source, schema, _ = read(float(class_count.sum() / observed.sum()))
        source = dispersions.divided(source)
        scorecard = fit_scorecard(source, schema, observed, max_pairs)
        return source, Model(scorecard, observed / observed.sum())

    dispersions = Dispersions.of(batch.source, batch.layout, len(class_count))
    source, model = fit(dispersions)
    if dispersions.may_hide_copies and (excess := residual_dispersion(source, model)) > 1:
        _, model = fit(Dispersions(dispersions.by_class * excess))
    return model.family


def _own_kinds(kinds: ColumnKinds | None) -> ColumnKinds:
    if isinstance(kinds, str):
        return _own_kind("all", kinds)
    return {key: _own_kind(key, kind) for key, kind in (kinds or {}).items()}


def _own_kind(key: Hashable, kind: Any) -> Any:
    if isinstance(kind, Family | type):
        raise ValueError(f"WeightedNB takes no Family, but column {key!r} has one. Use 'binned'.")
    return kind if kind in (None, "categorical", "ignore") else "binned"
