from collections.abc import Hashable
from dataclasses import field
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._data.overflow import without_overflow
from .._data.tables import rebuilt
from .._estimator.arguments import Auto, Count, Natural, NonNegative, Seed, check_arguments
from .._estimator.base import FittedAttribute, estimator
from .._tables.encoding import read_table
from .._tables.kinds import NumberKindName
from .._tables.reader import ColumnKinds
from .._tables.schema import Kind, Schema
from .._tables.summary import Summary, summary
from .._types import Array, Rows
from ._base import BaseMixture, Criteria, training_rows
from ._selection import Criterion
from ._tables.fit import MixtureState, fit_table
from ._tables.reader import SegmentReader


@estimator
class Mixture(BaseMixture[MixtureState], Criteria):
    """A mixture over a table, whose columns are independent within a component.

    It takes the same tables, kinds and gaps as `MixedNB`, without labels. With categorical
    columns it is a latent class model. Components are numbered from the largest down.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes the size with the lowest `criterion`.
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
        The largest size that "auto" tries.
    criterion : {"bic", "icl"}, default="bic"
        What "auto" goes by. ICL also asks that the components be well apart.
    alpha : float, default=1e-3
        Added to the count of every level.
    var_smoothing : float, default=1e-6
        No variance falls under this share of the column's, nor under that of rounding to the
        column's step: 1/12 for whole numbers.
    tol : float or "auto", default="auto"
        "auto" runs to the optimum. With a number, a run ends once the mean log-likelihood changes
        by less than it.
    max_iter : int or "auto", default="auto"
        "auto" is 5,000.
    random_state : int or RandomState, default=None
    verbose : int, default=0
        If positive, a progress bar is shown.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components_,)
    n_components_, n_iter_ : int
    column_kinds_, parameters_ : dict
        As for `MixedNB`, with a line for each component.
    converged_ : bool
    lower_bound_ : float
        The mean log-likelihood before the last M-step.
    selection_ : structured ndarray
        With "auto", as for `GaussianMixture`.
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

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X. `y` is ignored.

        Weights that are counts of rows or of answer patterns count in full. Others, such as a
        survey's, only weigh the rows against one another.
        """
        with self._learning():
            name, kinds = type(self).__name__, self.column_kinds
            reader = SegmentReader(name, kinds, self.n_threads, numbers=self.numbers)
            source, schema, _ = training_rows(reader, X, sample_weight, self.n_threads)
            self._state = without_overflow(lambda rows: fit_table(self, rows, schema), source)
        return self

    _fit = fit

    def sample(self, n_samples: Count = 1, random_state: Seed = None) -> tuple[Any, Array]:
        """Draw rows, and return them with their components.

        They come as the training rows came: a frame of the same library, dicts, or an array.
        Without a `random_state` it uses the model's, so a seeded model repeats its draws.
        """
        model = self._fitted().model
        check_arguments(Mixture.sample, locals())
        random, schema = self._generator(random_state), model.family.schema
        components = random.choice(len(model.prior), n_samples, p=model.prior / model.prior.sum())
        return rebuilt(model.family.draw(components, random), schema.form), components

    def summary(self) -> Summary:
        """The components' parameters, as a string that a notebook shows as a table."""
        model = self._fitted().model
        names = [f"component {at}" for at in range(len(model.prior))]
        return summary(model, "Mixture", names, "weight")

    def _layout(self, state: MixtureState) -> Schema:
        return state.model.family.schema

    def _read(self, state: MixtureState, X: Any) -> Rows:
        family = state.model.family
        return read_table(
            X,
            family.schema,
            type(self).__name__,
            self.n_threads,
            complete_columns=lambda: family.complete_columns(state.weight) if state.weight else (),
        )
