from collections.abc import Hashable
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._arguments import ClassPrior, Count, Natural
from .._data.batches import read_batch
from .._data.labels import read_labels
from .._estimator import FittedAttribute, estimator
from .._families.model import Model
from .._feedback import warn
from .._parallel import Block
from .._scorecards.fit import fit_scorecard
from .._scorecards.scorecard import Scorecard
from .._scorecards.summary import scorecard_summary
from .._tables.reader import ColumnKinds, TableReader
from .._tables.summary import Summary
from .._types import Array
from ..family import Family
from ._base import chosen_prior
from ._on_tables import TableClassifier
from ._state import NaiveBayesState, state_with

_LEAST_MEAN_WEIGHT = 0.1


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
    column_kinds : dict, default=None
        From a column's name or position to "binned", "categorical" or "ignore". By default numbers
        and times are binned. So are columns with any of `MixedNB`'s kinds for numbers.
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
        """Learn from labelled rows. A row of weight 2 counts as two rows, so weights that only
        rank the rows should have a mean of 1."""
        with self._learning():
            kinds = {key: _own_kind(key, it) for key, it in (self.column_kinds or {}).items()}
            reader = TableReader(type(self).__name__, kinds, self.n_threads, numbers="binned")
            batch = read_batch(reader, X, sample_weight, self.n_threads, y, labelling=read_labels)
            source, schema, classes = batch
            assert classes is not None
            chosen = chosen_prior(self.class_prior, classes)
            class_count = source.apply(Block.label_weights, len(classes))
            _check_scale(float(class_count.sum()), source.n_weighted_rows)
            scorecard = fit_scorecard(source, schema, class_count, int(self.max_pairs))
            model = Model(scorecard, class_count / class_count.sum() if chosen is None else chosen)
            self._state = NaiveBayesState(None, classes, class_count, model)
        return self

    def summary(self) -> Summary:
        """The scorecard, as a string that a notebook shows as a table."""
        state = self._fitted()
        title = f"WeightedNB, fitted on {state.class_count.sum():.10g} rows"
        return scorecard_summary(state.model, title, state.classes.tolist())


def _check_scale(total_weight: float, n_rows: int) -> None:
    """Whole weights that are large may well be counts."""
    mean = total_weight / n_rows
    if mean < _LEAST_MEAN_WEIGHT or (mean > 1 / _LEAST_MEAN_WEIGHT and total_weight % 1):
        warn(
            f"By sample_weight, the {n_rows} rows count as {total_weight:.4g}, which decides how "
            "much the model trusts them. Unless the weights are counts, give them a mean of 1."
        )


def _own_kind(key: Hashable, kind: Any) -> Any:
    if isinstance(kind, Family | type):
        raise ValueError(f"WeightedNB takes no Family, but column {key!r} has one. Use 'binned'.")
    return kind if kind in (None, "categorical", "ignore") else "binned"
