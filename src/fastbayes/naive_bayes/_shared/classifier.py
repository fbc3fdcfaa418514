"""Predict and explain, where a class's score is its prior plus a sum of terms."""

from collections.abc import Hashable
from typing import Any, cast

from ..._estimator.base import Estimator, FittedAttribute
from ..._estimator.lazy import lazy_on_dask, result_dtype
from ..._estimator.scoring import Classifier
from ..._text.reader import Texts
from ..._types import Array, Data, DType, Rows, is_dask
from .contributions import ClassComparison
from .explanation import Explanation, RowEvidence, explain_row
from .state import ClassifierState, NaiveBayesState


class BayesClassifier(Classifier, Estimator[NaiveBayesState[Any]]):
    """A classifier that predicts and explains. A subclass reads its input, and names the terms."""

    classes_ = FittedAttribute[Array]("classes")

    def _read(self, state: ClassifierState, X: Data) -> Rows | Texts:
        """Check the rows to predict, and return them as the model's `evaluate` takes them."""
        raise NotImplementedError

    def _as_batch(self, row: object) -> Data:
        """Turn the argument of `explain` into a batch of one, as `predict` takes it."""
        raise NotImplementedError

    def _row_evidence(self, state: ClassifierState, row: Rows | Texts, given: Data) -> RowEvidence:
        """Return the terms of one row. `row` is what `_read` made of the user's batch, `given`."""
        raise NotImplementedError

    def _contributions(
        self, state: ClassifierState, X: Data, rows: Rows | Texts, comparison: ClassComparison
    ) -> object:
        """Return the answer of `contributions`. `rows` are what `_read` made of the user's `X`."""
        raise NotImplementedError

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], DType]:
        state = self._fitted()
        if method == "predict":
            return (), state.classes.dtype
        return state.classes.shape, result_dtype(X, state.model.is_float32)

    def _evaluate(self, state: ClassifierState, X: Data, output: str) -> Array:
        return state.model.evaluate(self._read(state, X), output, self.n_threads)

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, in any form that `fit` takes. A Dask collection gets a lazy answer.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        state = self._fitted()
        positions = self._evaluate(state, X, "label")
        return positions if state.classes_are_positions else state.classes.take(positions)

    @lazy_on_dask
    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability for each row.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, in any form that `fit` takes. A Dask collection gets a lazy answer.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            P(class | row), with the columns in the order of `classes_`.
        """
        return self._evaluate(self._fitted(), X, "probability")

    @lazy_on_dask
    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithm of each class's probability for each row.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, in any form that `fit` takes. A Dask collection gets a lazy answer.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            log P(class | row), with the columns in the order of `classes_`.
        """
        return self._evaluate(self._fitted(), X, "log_probability")

    @lazy_on_dask
    def predict_joint_log_proba(self, X: Data) -> Array:
        """Return the joint log-probability of each row and each class.

        For `WeightedNB` and complement models they are scores, which lack a constant in each row.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, in any form that `fit` takes. A Dask collection gets a lazy answer.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            log P(class) + log P(row | class), with the columns in the order of `classes_`.
        """
        return self._evaluate(self._fitted(), X, "joint")

    def explain(self, row: object, versus: Hashable = None, toward: Hashable = None) -> Explanation:
        """Explain why one row gets its class rather than another.

        Parameters
        ----------
        row : a row or a text
            It may come by itself, or as a batch of one.
        versus : a class, default=None
            The class to compare with. By default, the best other one.
        toward : a class, default=None
            The class to explain. By default, the predicted one.

        Returns
        -------
        Explanation
            The log-odds of the two classes, split into the prior's share and each term's.
        """
        state = self._fitted()
        given = self._as_batch(row)
        rows = self._read(state, given)
        labels = state.classes.tolist()
        comparison = ClassComparison.of(state.model, rows, labels, toward, versus, n_threads=1)
        if len(comparison.log_odds) != 1:
            raise ValueError(f"explain takes one row, but was given {len(comparison.log_odds)}.")
        return explain_row(self._row_evidence(state, rows, given), comparison, labels)

    def contributions(self, X: Data, toward: Hashable = None, versus: Hashable = None) -> Any:
        """Split every row's log-odds into each term's share, and then the prior's.

        Parameters
        ----------
        X : array-like, table or texts
            The rows, as `predict` takes them. A Dask collection is brought into memory.
        toward : a class, default=None
            The one that a positive share speaks for. By default, each row's predicted class.
        versus : a class, default=None
            The one that it is compared with. By default, each row's best other class.

        Returns
        -------
        frame, list of dicts, ndarray or sparse array of shape (n_samples, n_terms + 1)
            Each row sums to its log-odds. The type follows X's, and a frame has X's library and
            index. For texts and sparse rows it is a sparse array, whose last column also has what
            all that is absent says.
        """
        state = self._fitted()
        if is_dask(X):
            X = cast(Any, X).compute()
        rows = self._read(state, X)
        labels = state.classes.tolist()
        comparison = ClassComparison.of(state.model, rows, labels, toward, versus, self.n_threads)
        return self._contributions(state, X, rows, comparison)
