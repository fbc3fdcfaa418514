"""`Mixture`: its arguments, its attributes and its methods.

The algorithms are in `_tables/`, where `fit.py` is the place to start.
"""

from collections.abc import Hashable
from dataclasses import field
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._data.batches import read_batch
from .._data.overflow import without_overflow
from .._data.tables import rebuilt
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Seed, check_arguments
from .._estimator.base import FittedAttribute, estimator
from .._tables.encoding import read_table
from .._tables.kinds import NumberKindName
from .._tables.reader import ColumnKinds
from .._tables.schema import Kind, Schema
from .._tables.summary import Summary, summary
from .._types import Array, Data, Rows
from ._base import MaximumLikelihoodMixture, check_two_rows
from ._settings import Criterion
from ._tables.fit import MixtureState, fit_table
from ._tables.reader import SegmentReader


@estimator
class Mixture(MaximumLikelihoodMixture[MixtureState]):
    """A mixture over a table, whose columns are independent within a component.

    It takes the same tables, kinds and missing values as `MixedNB`, without labels. With
    categorical columns it is a latent class model. Components are numbered from the largest down.

    Parameters
    ----------
    n_components : int or "auto"
        The number of components. "auto" takes the number with the lowest `criterion`.
    column_kinds : str or dict, default=None
        As for `MixedNB`. Unless a dict names its kind, a column is ignored if it only recodes
        another, identifies the rows or numbers them.
    numbers : {"auto", "gaussian", "binned"}, default="auto"
        The default kind of numeric columns. "auto" makes items with few answers categorical, bins
        columns that are mostly one value, skewed or flat, and takes measurements as Gaussian.
    n_init : int, default=10
        The number of short runs from random starts. The likeliest is then improved by splitting
        and merging its components, for a time in proportion. With 1, there is one plain run.
    max_components : int, default=9
        The most components that `n_components="auto"` tries.
    criterion : {"bic", "icl"}, default="bic"
        The criterion by which the number of components is chosen. ICL also asks that the components
        be well apart.
    alpha : float, default=1e-3
        Added to the count of every level.
    var_smoothing : float, default=1e-6
        No variance falls under this share of the column's, nor under that of rounding to the
        column's step: 1/12 for whole numbers.
    tol : float or "auto", default="auto"
        "auto" runs to the optimum. With a number, a run ends once the mean log-likelihood changes
        by less than it.
    max_iter : int or "auto", default="auto"
        The most iterations of a run. "auto" is 5,000.
    random_state : int or RandomState, default=None
        The seed of the starts. An integer makes the fit repeatable.
    verbose : int, default=0
        If positive, a progress bar is shown.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components_,)
        The prior probability of each component.
    n_components_ : int
        The number of components, as given or chosen.
    column_kinds_, parameters_ : dict
        Each column's kind and parameters, as for `MixedNB`, with a row for each component.
    converged_ : bool
        Whether the run that was kept met its tolerance.
    n_iter_ : int
        The number of iterations of that run.
    lower_bound_ : float
        The mean log-likelihood before the last M-step.
    selection_ : structured ndarray
        With `n_components="auto"`, a row for each size, as for `GaussianMixture`. If all columns
        have levels or bins, it also has g_squared and its degrees_of_freedom.

    References
    ----------
    Goodman (1974). Exploratory latent structure analysis using both identifiable and unidentifiable
    models.

    Ueda, Nakano, Ghahramani and Hinton (2000). SMEM algorithm for mixture models.

    Examples
    --------
    Three quarters of these trips are short ones by bicycle.

    >>> import numpy as np
    >>> from fastbayes import Mixture
    >>> random = np.random.RandomState(0)
    >>> trips = [{"by": "bicycle", "km": km} for km in random.normal(5, 1, 150)]
    >>> trips += [{"by": "train", "km": km} for km in random.normal(40, 5, 50)]
    >>> kinds = {"by": "categorical", "km": "gaussian"}
    >>> mixture = Mixture(2, column_kinds=kinds, random_state=0).fit(trips)
    >>> mixture.weights_.round(2)
    array([0.75, 0.25])
    >>> mixture.predict([{"by": "bicycle", "km": 4.0}, {"by": None, "km": 38.0}])
    array([0, 1])
    """

    n_components: Count | Auto = field(kw_only=False)
    column_kinds: ColumnKinds | None = None
    numbers: NumberKindName | Auto = "auto"
    n_init: Count = 10
    max_components: Count = 9
    criterion: Criterion = "bic"
    alpha: NonNegative = 1e-3
    var_smoothing: NonNegative = 1e-6
    tol: NonNegative | Auto = "auto"
    max_iter: Count | Auto = "auto"
    random_state: Seed = None
    verbose: Natural | bool = 0
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}
    _state_type = MixtureState

    n_features_in_ = FittedAttribute[int]("model.family.schema.count")
    feature_names_in_ = FittedAttribute[Array]("model.family.schema.names")
    parameters_ = FittedAttribute[dict[Hashable, dict[str, Array]]]("model.family.parameters")
    column_kinds_ = FittedAttribute[dict[Hashable, Kind | None]](
        lambda state: dict(state.model.family.schema.kind_of)
    )
    weights_ = FittedAttribute[Array]("model.prior")
    n_components_ = FittedAttribute[int](lambda state: len(state.model.prior))
    converged_ = FittedAttribute[bool]("converged")
    n_iter_ = FittedAttribute[int]("n_iter")
    lower_bound_ = FittedAttribute[float]("lower_bound")

    def fit(self, X: Data, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The table, which may have missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights that are counts of rows or of answer patterns count in full. Others, such as a
            survey's, only weigh the rows against one another.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._learning():
            reader = SegmentReader(
                type(self).__name__, self.column_kinds, self.n_threads, numbers=self.numbers
            )
            batch = read_batch(reader, X, sample_weight, self.n_threads)
            check_two_rows(batch)
            source, schema, _ = batch
            self._state = without_overflow(lambda rows: fit_table(self, rows, schema), source)
        return self

    _fit = fit

    def sample(self, n_samples: Count = 1, random_state: Seed = None) -> tuple[Any, Array]:
        """Draw rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.
        random_state : int or RandomState, default=None
            The seed. By default it is the model's, so a seeded model repeats its draws.

        Returns
        -------
        X : data frame, list of dicts or ndarray
            The rows, in the form in which the training rows came.
        labels : ndarray of shape (n_samples,)
            The component of each row.
        """
        model = self._fitted().model
        check_arguments(Mixture.sample, locals())
        random = self._generator(random_state)
        components = random.choice(len(model.prior), n_samples, p=model.prior / model.prior.sum())
        columns = model.family.draw(components, random)
        return rebuilt(columns, model.family.schema.form), components

    def summary(self) -> Summary:
        """Describe each component by its weight and its parameters.

        Returns
        -------
        summary : Summary
            A string that a notebook shows as a table.
        """
        model = self._fitted().model
        names = [f"component {index}" for index in range(len(model.prior))]
        return summary(model, "Mixture", names, "weight")

    def _layout(self, state: MixtureState) -> Schema:
        return state.model.family.schema

    def _read(self, state: MixtureState, X: Data) -> Rows:
        family = state.model.family
        return read_table(
            X,
            family.schema,
            type(self).__name__,
            self.n_threads,
            complete_columns=lambda: family.complete_columns(state.weight) if state.weight else (),
        )
