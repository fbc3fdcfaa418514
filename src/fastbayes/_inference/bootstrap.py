"""`bootstrap`: standard errors, intervals and stability, from refits on resampled rows."""

from collections.abc import Callable, Hashable, Iterator
from importlib import import_module
from itertools import product
from math import prod
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import BaseEstimator

from .._estimator.arguments import Seed, check_arguments, generator_for, integer
from .._families.moments import ratio
from .._parallel import Block
from .._types import Array, Data
from .mixtures import refitter_for
from .parameters import Parameters
from .refitters import Refitter
from .resampling import Resampler, for_each_batch, for_each_seed

Fit = TypeVar("Fit")


class Bootstrap:
    """The result of `bootstrap`.

    Attributes
    ----------
    standard_errors : dict
        From a fitted attribute's name, such as "means_", to an array of its shape. For a `Mixture`
        it has "weights_", and for each column a dict like that in `parameters_`.
    stability : ndarray of shape (n_components,)
        Each component's mean Jaccard overlap with its best match in a refit. Over 0.85 is highly
        stable, and under 0.6 is not to be trusted. It takes refits of its own, from new starts,
        which are made when it is first read. Until then the result holds a copy of the rows.
    n_resamples : int
        The number of refits behind the standard errors.
    """

    def __init__(
        self,
        estimates: Parameters,
        batches: list[dict[tuple[Hashable, str | None], Array]],
        find_stability: Callable[[], Array],
    ) -> None:
        self._estimates = estimates
        self._stability: Array | Callable[[], Array] = find_stability
        self.standard_errors: dict[Hashable, Any] = {}
        self._errors: dict[tuple[Hashable, str | None], Array] = {}
        self._intervals: dict[tuple[Hashable, str | None], Array] = {}
        for name, estimate in estimates.items():
            # A batch has its refits one after another. Reshaping gives each refit a row.
            values = np.concatenate([batch[name] for batch in batches], axis=None, dtype=np.float64)
            values = values.reshape(-1, *estimate.values.shape)
            self.n_resamples = len(values)
            errors = self._errors[name] = _standard_deviations(values)
            # By this method, 95% of further refits would fall between the two on average.
            self._intervals[name] = np.quantile(values, [0.025, 0.975], axis=0, method="weibull")
            owner, parameter = name
            if parameter is None:
                self.standard_errors[owner] = errors
            elif owner != "weights_":  # a column of that name is only in the frame
                self.standard_errors.setdefault(owner, {})[parameter] = errors

    @property
    def stability(self) -> Array:
        stability = self._stability
        if callable(stability):
            stability = self._stability = stability()
        return stability

    def to_frame(self) -> Any:
        """List every estimate with its standard error and its 95% percentile interval.

        Returns
        -------
        frame : pandas.DataFrame
            Its columns are parameter, component, column, level, estimate, standard_error, low and
            high. For an entry of a matrix, `level` is the second column.
        """
        fields = "parameter", "component", "column", "level"
        figures = "estimate", "standard_error", "low", "high"
        frame = import_module("pandas").DataFrame(self._rows(), None, [*fields, *figures], object)
        return frame.astype(dict.fromkeys(figures, float) | {"component": "Int64"})

    def _interval(self, owner: Hashable, name: str | None, estimate: Array) -> Array:
        """Return the two ends of a parameter's interval, if this is the bootstrap of its model."""
        own = self._estimates.get((owner, name))
        if own is None or not np.array_equal(own.values, estimate):
            raise ValueError("The bootstrap is of another model, or of an earlier fit of this one.")
        return self._intervals[owner, name]

    def _rows(self) -> Iterator[list[object]]:
        for (owner, name), (values, axes, is_shared) in self._estimates.items():
            components = [None] if is_shared else range(len(values))
            figures = values, self._errors[owner, name], *self._intervals[owner, name]
            by_entry = np.reshape(figures, (4, -1)).T.tolist()
            for (component, *labels), numbers in zip(
                product(components, *axes), by_entry, strict=True
            ):
                column, level, *_ = *(labels if name is None else [owner, *labels]), None, None
                yield [name or owner, component, column, level, *numbers]

    def __getstate__(self) -> dict[str, object]:
        """Return what is pickled, which has the stability in place of the rows."""
        return vars(self) | {"_stability": self.stability}

    def __repr__(self) -> str:
        names = ", ".join(map(str, self.standard_errors))
        return f"<Bootstrap of {self.n_resamples} resamples, with standard errors of {names:.200}>"


def _standard_deviations(values: Array) -> Array:
    """Return the deviations along the first axis, without squares that overflow or underflow."""
    sizes = np.abs(values).max(axis=0)
    units = np.where(sizes > 0, sizes, 1)
    return (values / units).std(axis=0, ddof=1) * units


def bootstrap(
    model: BaseEstimator,
    X: Data,
    n_resamples: Annotated[int, integer(2)] = 200,
    random_state: Seed = None,
    *,
    sample_weight: Data | None = None,
    verbose: bool = True,
) -> Bootstrap:
    """Find how much a mixture or a clustering would change with another sample of rows.

    Each refit starts from the model's parameters, and its components are matched to the model's by
    the rows that they share. Those for the stability start afresh.

    Parameters
    ----------
    model : fitted mixture or k-means
        It is not changed. The refits run on its `n_threads`.
    X : array-like or data frame of shape (n_samples, n_features)
        The rows that it was fitted on, which must be independent of one another.
    n_resamples : int, default=200
        The number of resamples.
    random_state : int or RandomState, default=None
        The seed. An integer makes the result repeatable, on any number of threads.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with. Counts of rows are resampled as so many observations.
        With a survey's weights, each row is one observation.
    verbose : bool, default=True
        Whether a run that takes over two seconds shows a progress bar.

    Returns
    -------
    Bootstrap
        It has `standard_errors`, `stability` and `to_frame()`.

    References
    ----------
    Hennig (2007). Cluster-wise assessment of cluster stability.

    O'Hagan, Murphy, Scrucca and Gormley (2019). Investigation of parameter uncertainty in
    clustering using a Gaussian mixture model via jackknife, bootstrap and weighted likelihood
    bootstrap.

    Examples
    --------
    The mean of 100 values with a standard deviation of 1 has a standard error of 0.1.

    >>> import numpy as np
    >>> from fastbayes import GaussianMixture, bootstrap
    >>> X = np.random.RandomState(0).normal(size=(200, 1))
    >>> X[:100] += 10
    >>> result = bootstrap(GaussianMixture(2, random_state=0).fit(X), X, 50, random_state=0)
    >>> result.standard_errors["means_"].round(1).tolist()
    [[0.1], [0.1]]
    >>> result.stability.round(2)
    array([1., 1.])
    """
    check_arguments(bootstrap, locals())
    refitter: Refitter[Any] = refitter_for(model, X, sample_weight)
    refits = _BootstrapRefits(refitter)
    seeds = generator_for(random_state).randint(2**31, size=n_resamples)
    pass_cost = refitter.pass_cost
    n_threads = model.n_threads

    def find_stability() -> Array:
        title = "Stability" if verbose else None
        overlaps = np.array(for_each_seed(refits.best_overlaps, seeds, pass_cost, n_threads, title))
        return ratio(np.nansum(overlaps, axis=0), np.isfinite(overlaps).sum(axis=0))

    estimates = refitter.parameters(refitter.original)
    title = "Bootstrap" if verbose else None
    refitted = for_each_batch(
        refits.matched_parameters, seeds, refitter.batch_size, pass_cost, n_threads, title
    )
    return Bootstrap(estimates, refitted, find_stability)


class _BootstrapRefits(Generic[Fit]):
    """The refits for the standard errors, and those for the stability."""

    def __init__(self, refitter: Refitter[Fit]) -> None:
        self.refitter = refitter
        self.resampler = Resampler(refitter.rows, refitter.compacted)
        self.labels = refitter.labels(refitter.original, self.resampler.rows.X)

    def matched_parameters(
        self, generators: list[np.random.RandomState]
    ) -> dict[tuple[Hashable, str | None], Array]:
        """Return the parameters of a refit for each generator, one refit after another.

        Each has its components in the order of the model's.
        """
        k = self.refitter.n_components
        drawn, rows = self.resampler.draw(generators)
        fit = self.refitter.continued(rows)
        overlaps = self._overlaps(drawn, rows, fit)
        # A component that wins no row keeps the number that it started with.
        preferences = np.nan_to_num(overlaps) + 1e-9 * np.eye(k)
        matches = np.array([linear_sum_assignment(one, maximize=True)[1] for one in preferences])
        first_components = k * np.arange(len(matches))  # of each resample's refit, within `fit`
        order = (first_components[:, None] + matches).ravel()
        parameters = self.refitter.parameters(fit)
        return {name: parameter.reordered(order) for name, parameter in parameters.items()}

    def best_overlaps(self, random: np.random.RandomState) -> Array:
        """Return each component's largest overlap with one of a fresh fit, or NaN without rows."""
        drawn, rows = self.resampler.draw([random])
        (overlaps,) = self._overlaps(drawn, rows, self.refitter.afresh(rows, random))
        return overlaps.max(axis=1)

    def _overlaps(self, drawn: Array, rows: Block, fit: Fit) -> Array:
        """Return the Jaccard index of each old and each new component, on a resample's own rows.

        The result has the shape (n_resamples, k, k).
        """
        assert rows.weights is not None
        size = self.refitter.n_components + 1  # the last is for any noise
        # These have a column for each resample. A row that is drawn twice counts once.
        new_labels = self.refitter.labels(fit, rows.X).reshape(rows.n_rows, -1)
        weights = rows.weights.reshape(rows.n_rows, -1) > 0
        if self.resampler.rows.weights is not None:
            weights = weights * self.resampler.rows.weights[drawn, None]

        n_resamples = weights.shape[1]
        shape = n_resamples, size, size
        # Wrapping sends the label of noise, which is -1, to the last place.
        cells = np.ravel_multi_index(
            (np.arange(n_resamples), self.labels[drawn, None], new_labels), shape, mode="wrap"
        )
        shared = np.bincount(cells.ravel(), weights.ravel(), prod(shape)).reshape(shape)
        old_sizes = shared.sum(axis=2, keepdims=True)
        new_sizes = shared.sum(axis=1, keepdims=True)
        overlaps = ratio(shared, old_sizes + new_sizes - shared)
        return np.where(old_sizes > 0, overlaps, np.nan)[:, :-1, :-1]
