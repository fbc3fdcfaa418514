"""Predicting and explaining, where a class's score is its prior plus a sum of terms."""

from typing import Any

from ..._estimator.base import Estimator, FittedAttribute
from ..._estimator.lazy import lazy_on_dask, result_dtype
from ..._estimator.scoring import Classifier
from ..._types import Array, is_dask
from .contributions import Contest
from .explanation import Explanation, Terms, explanation
from .state import NaiveBayesState


class BayesClassifier(Classifier, Estimator[NaiveBayesState[Any]]):
    classes_ = FittedAttribute[Array]("classes")

    def _read(self, state: NaiveBayesState[Any], X: Any) -> Any:
        """Rows to predict, as the model's `evaluate` takes them."""
        raise NotImplementedError

    def _as_batch(self, row: Any) -> Any:
        """The argument of `explain`, as `predict` takes it."""
        raise NotImplementedError

    def _terms(self, state: NaiveBayesState[Any], row: Any, given: Any) -> Terms:
        """Of one row, as it was read and as it was given."""
        raise NotImplementedError

    def _contributions(
        self, state: NaiveBayesState[Any], X: Any, rows: Any, contest: Contest
    ) -> Any:
        raise NotImplementedError

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        state = self._fitted()
        if method == "predict":
            return (), state.classes.dtype
        return state.classes.shape, result_dtype(X, state.model.is_float32)

    def _evaluate(self, state: NaiveBayesState[Any], X: Any, output: str) -> Array:
        return state.model.evaluate(self._read(state, X), output, self.n_threads)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        state = self._fitted()
        positions = self._evaluate(state, X, "label")
        return positions if state.classes_are_positions else state.classes.take(positions)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """P(class | row), with a column for each of `classes_`."""
        return self._evaluate(self._fitted(), X, "probability")

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | row), with a column for each of `classes_`."""
        return self._evaluate(self._fitted(), X, "log_probability")

    @lazy_on_dask
    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(class) + log P(row | class), with a column for each of `classes_`.

        For `WeightedNB` and complement models they are scores, which lack a constant in each row.
        """
        return self._evaluate(self._fitted(), X, "joint")

    def explain(self, row: Any, versus: Any = None, toward: Any = None) -> Explanation:
        """Why one row gets its class, or `toward`, rather than the best other one, or `versus`.

        `row` is one row or text, by itself or as a batch of one.
        """
        state, given = self._fitted(), self._as_batch(row)
        rows, labels = self._read(state, given), state.classes.tolist()
        contest = Contest.of(state.model, rows, labels, toward, versus, 1)
        if len(contest.log_odds) != 1:
            raise ValueError(f"explain takes one row, but was given {len(contest.log_odds)}.")
        return explanation(self._terms(state, rows, given), contest, labels)

    def contributions(self, X: Any, toward: Any = None, versus: Any = None) -> Any:
        """Each term's share of every row's log-odds, and then the prior's. A row sums to those.

        Parameters
        ----------
        X : the rows, as `predict` takes them
            A Dask collection is brought into memory.
        toward : a class, default=None
            The one that a positive share speaks for. By default, each row's predicted class.
        versus : a class, default=None
            The one that it is compared with. By default, each row's best other class.

        Returns
        -------
        A frame of X's library and index, a list of dicts, or an array, as X is. For texts and
        sparse rows it is a sparse array, whose last column also has what all that is absent says.
        """
        state, X = self._fitted(), X.compute() if is_dask(X) else X
        rows, labels = self._read(state, X), state.classes.tolist()
        contest = Contest.of(state.model, rows, labels, toward, versus, self.n_threads)
        return self._contributions(state, X, rows, contest)
