"""Categorical naive Bayes, which counts the codes of each column in each class."""

from typing import ClassVar

import numpy as np

from .._data.arrays import Columns
from .._estimator.arguments import Count, NonNegative, Numbers
from .._estimator.base import FittedAttribute, estimator
from .._families.categorical import Categorical
from .._families.model import Model
from .._feedback import warn
from .._parallel.costs import LARGEST_BLOCK
from .._types import Array, Data, Rows
from ._shared.discrete import DiscreteNB
from ._shared.state import ClassifierState, NaiveBayesState


@estimator
class CategoricalNB(DiscreteNB):
    """Naive Bayes for categories that are coded 0, 1, 2, ... in each column.

    In predicting, a code at or past `n_categories_` is skipped, as NaN is.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is the classes' frequencies, or uniform.
    class_prior : array-like of shape (n_classes,), default=None
        A prior that overrides both.
    min_categories : int or array-like of shape (n_features,), default=None
        The least number of categories in each column, whatever codes are seen.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weights and their log-probabilities.
    n_categories_ : ndarray of shape (n_features,)
        The number of categories in each column.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the weighted counts and log P(category | class).

    References
    ----------
    Mitchell (1997), "Machine Learning", chapter 6.

    Examples
    --------
    With smoothing, the code 0 has the probability (2 + 1) / (2 + 2) in "no", and 1/4 in "yes".

    >>> from fastbayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0], [0], [1], [1]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[0]]).round(2)
    array([[0.75, 0.25]])
    """

    alpha: NonNegative = 1.0
    force_alpha: bool = True
    fit_prior: bool = True
    class_prior: Numbers | None = None
    min_categories: Count | Numbers | None = None
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "positive_only": True, "categorical": True}
    _state_type = NaiveBayesState[Model[Categorical]]

    n_categories_ = FittedAttribute[Array]("model.statistics.sizes")
    category_count_ = FittedAttribute[list[Array]](
        lambda state: state.model.statistics.by_column(state.model.statistics.counts)
    )
    feature_log_prob_ = FittedAttribute[list[Array]](
        lambda state: state.model.statistics.by_column(state.model.family.log_probabilities)
    )

    def _read(self, state: ClassifierState, X: Data) -> Rows:
        """Read the rows, and warn of any column that seems to be coded unlike the training rows."""
        rows = super()._read(state, X)
        if rows.shape[0] < 2:
            return rows
        unseen = _columns_of_unseen_codes(rows, state.model.statistics.sizes)
        if len(unseen):
            names = None if state.columns is None else state.columns.names
            shown = (unseen if names is None else names[unseen]).tolist()
            warn(f"The column(s) {shown!r:.300} have no code under n_categories_, and are skipped.")
        return rows

    def _family(self, columns: Columns | None) -> Categorical:
        assert columns is not None
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have integral type, not {least.dtype}.")
        if least.shape not in ((), (1,), (columns.count,)):
            raise ValueError(
                f"'min_categories' should have shape ({columns.count},), not {least.shape}."
            )
        return Categorical(self._smoothing(columns), least_sizes=least.copy())


def _columns_of_unseen_codes(rows: Rows, n_categories: Array) -> Array:
    """Return the columns that have several codes in these rows, all of which are unseen.

    The first row usually rules out every column, so the rows are read in blocks that grow from one.
    """
    suspects = np.arange(len(n_categories))
    n_unseen = np.zeros(len(n_categories))
    start = 0
    length = 1
    while len(suspects) and start < rows.shape[0]:
        codes = np.asarray(rows[start : start + length])[:, suspects]
        limits = n_categories[suspects]
        n_unseen[suspects] += ((codes >= limits) & (codes < np.inf)).sum(axis=0)
        has_seen_code = (codes < limits).any(axis=0)
        suspects = suspects[~has_seen_code]
        start += length
        length = min(16 * length, 1 + LARGEST_BLOCK // len(n_categories))
    return suspects[n_unseen[suspects] > 1]
