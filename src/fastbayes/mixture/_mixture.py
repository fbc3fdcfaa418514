from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

from .._arguments import NON_NEGATIVE, Rule, check_arguments, integer
from .._data.reader import Batch
from .._data.tables import rebuilt
from .._estimator import FittedAttribute
from .._random import generator_for
from .._tables.encoding import read_table
from .._tables.reader import COLUMN_KINDS, TableReader
from .._tables.schema import Kind
from .._tables.summary import Summary, summary
from .._types import Array, Rows, Seed
from ._base import BaseMixture
from ._table_fit import MixtureState, fit_table


class Mixture(BaseMixture[MixtureState]):
    """A mixture over a table, whose columns are independent within a component.

    It takes the same tables, kinds and gaps as `MixedNB`, without labels. With categorical
    columns it is a latent class model.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes the size with the lowest BIC.
    column_kinds : dict, default=None
        As for `MixedNB`.
    n_init : int, default=10
        The number of starts, each from random responsibilities. The most likely is kept.
    max_components : int, default=9
        The largest size that "auto" tries.
    alpha : float, default=1e-3
        Added to the count of every level.
    var_smoothing : float, default=1e-6
        No variance falls under this share of the column's, nor under that of rounding to the
        column's step: 1/12 for whole numbers.
    tol : float, default=1e-6
        A run ends once the mean log-likelihood changes by less than this.
    max_iter : int, default=1000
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

    _state_type = MixtureState
    _rules: ClassVar[dict[str, Rule]] = BaseMixture._rules | {
        "column_kinds": COLUMN_KINDS,
        "alpha": NON_NEGATIVE,
        "var_smoothing": NON_NEGATIVE,
    }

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

    def __init__(
        self,
        n_components: int | str,
        *,
        column_kinds: Mapping[Any, Any] | None = None,
        n_init: int = 10,
        max_components: int = 9,
        alpha: float = 1e-3,
        var_smoothing: float = 1e-6,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Seed = None,
        verbose: int = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.column_kinds = column_kinds
        self.n_init = n_init
        self.max_components = max_components
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Draw rows, and return them with their components.

        They come as the training rows came: a frame of the same library, dicts, or an array.
        """
        model = self._fitted().model
        check_arguments("sample", {"n_samples": integer(1)}, {"n_samples": n_samples})
        random, schema = generator_for(self.random_state), model.family.schema
        components = random.choice(len(model.prior), n_samples, p=model.prior / model.prior.sum())
        return rebuilt(model.family.draw(components, random), schema.form), components

    def summary(self) -> Summary:
        """The components' parameters, as a string that a notebook shows as a table."""
        model = self._fitted().model
        names = [f"component {at}" for at in range(len(model.prior))]
        return summary(model, "Mixture", names, "weight")

    def _reader(self) -> TableReader:
        return TableReader(type(self).__name__, self.column_kinds, self.n_threads)

    def _read(self, state: MixtureState, X: Any) -> Rows:
        return read_table(X, state.model.family.schema, type(self).__name__, self.n_threads)

    def _fitted_to(self, batch: Batch) -> MixtureState:
        return fit_table(self, batch.source, batch.layout)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = True
        return tags
