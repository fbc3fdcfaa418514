"""The methods that the Gaussian and t mixtures share: imputing, sampling and summing up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._data.arrays import ArrayReader, Columns, float_dtype, read_rows
from ..._data.batches import read_batch
from ..._data.containers import open_frame, table_like
from ..._data.overflow import without_overflow
from ..._data.reader import Batch
from ..._estimator.arguments import Count, Seed, check_arguments
from ..._estimator.base import with_state
from ..._estimator.lazy import lazy_on_dask
from ..._families.gaussians.multivariate import Gaussians, incomplete_rows
from ..._families.model import Model
from ..._families.noise import NoisyModel
from ..._parallel import Block, Source
from ..._tables.summary import Summary
from ..._types import FLOAT32, Array, Data, Rows, is_dask
from .._base import BaseMixture, check_two_rows
from .._summary import gaussian_summary
from .state import BaseGaussianState

GaussianStateT = TypeVar("GaussianStateT", bound=BaseGaussianState)


class BaseGaussianMixture(BaseMixture[GaussianStateT]):
    """A mixture of multivariate Gaussians or t distributions, over dense rows of numbers."""

    def impute(self, X: Any) -> Any:
        """Return a copy of X, with each missing value filled by its mean given the rest of its row.

        A row that is noise tells nothing of its missing values, which get the Gaussians' mean.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The rows, with NaN for a missing value.

        Returns
        -------
        filled : ndarray or data frame of shape (n_samples, n_features)
            The complete rows. A frame comes back as a frame, with its index.
        """
        if is_dask(X) and hasattr(X, "map_partitions"):
            snapshot = with_state(self, self._fitted())
            snapshot.n_threads = snapshot.n_threads or 1
            _, dtype = snapshot._answer_type("_imputed", X)
            meta = dict.fromkeys(X, dtype)
            return X.map_partitions(_impute_partition, snapshot, dtype, meta=meta)
        filled = self._imputed(X)
        frame = open_frame(X)
        return filled if frame is None else table_like(X, frame.names, filled)

    @lazy_on_dask
    def _imputed(self, X: Data) -> Array:
        """Return X as an array, with its missing values filled."""
        state = self._fitted()
        rows = self._read(state, X)
        model = state.model

        def fill(block: Array, out: Array) -> None:
            is_incomplete = incomplete_rows(block)
            out[...] = block
            if np.isinf(out).any():
                raise ValueError("Input X contains infinity.")
            incomplete = block[is_incomplete]
            means = _conditional_means(model, incomplete)
            out[is_incomplete] = np.where(np.isnan(incomplete), means, incomplete)

        out = np.empty(rows.shape, float_dtype(rows))
        Block(rows, n_threads=self.n_threads).fill(fill, out, cost=10 * model.cost(rows))
        return out

    def sample(self, n_samples: Count = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.
        random_state : int or RandomState, default=None
            The seed. By default it is the model's, so a seeded model repeats its draws.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, in the order of their components, with any noise last.
        labels : ndarray of shape (n_samples,)
            The component of each row, or -1 for noise.
        """
        model = self._fitted().model
        check_arguments(BaseGaussianMixture.sample, locals())
        return draw_rows(model, n_samples, self._generator(random_state))

    def summary(self) -> Summary:
        """Describe each component by its weight, and each column's mean and spread in it.

        Returns
        -------
        summary : Summary
            A string that a notebook shows as a table. With up to 8 columns it has any correlations.
        """
        state = self._fitted()
        return gaussian_summary(state.model, self._layout(state), type(self).__name__)

    def _read_for_fit(self, X: Data, sample_weight: ArrayLike | None) -> Batch:
        batch = read_batch(self._reader(), X, sample_weight, self.n_threads)
        check_two_rows(batch)
        return batch

    def _learn(self, fit: Callable[[Source], GaussianStateT], source: Source) -> None:
        """Fit the rows and publish the state.

        Rows of float32 get answers in float32, even if the fit itself needed float64.
        """
        state = without_overflow(fit, source)
        if state.is_float32 != (float_dtype(source) == FLOAT32):
            state = replace(state, is_float32=True)  # type: ignore[call-arg]
        self._state = state

    def _reader(self) -> ArrayReader:
        return ArrayReader(type(self).__name__, takes_sparse=False)

    def _read(self, state: GaussianStateT, X: Data) -> Rows:
        assert state.columns is not None
        return read_rows(X, state.columns, type(self).__name__, False)

    def _layout(self, state: GaussianStateT) -> Columns:
        assert state.columns is not None
        return state.columns


def draw_rows(
    model: Model[Gaussians], n_rows: int, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Draw rows in the order of their components, and return them with their labels."""
    k = len(model.prior)
    counts = random.multinomial(n_rows, model.shares / model.shares.sum())
    components = np.repeat(np.arange(k), counts[:k])
    rows = model.family.draw(components, random)
    if not isinstance(model, NoisyModel):
        return rows, components
    noise = random.uniform(model.noise.lows, model.noise.highs, (counts[-1], rows.shape[1]))
    return np.vstack([rows, noise]), np.append(components, np.full(len(noise), -1))


def _impute_partition(
    frame: Any, mixture: BaseGaussianMixture[GaussianStateT], dtype: DTypeLike
) -> object:
    """Impute one partition of a Dask frame, which may be empty."""
    filled = BaseGaussianMixture.impute(mixture, frame) if len(frame) else frame
    return filled.astype(dtype)


def _conditional_means(model: Model[Gaussians], rows: Array) -> Array:
    """Return the mean of every value, given the values that its row has."""
    means, _ = model.family.conditionals(model.log_prior, rows)
    if not (isinstance(model, NoisyModel) and len(rows)):
        return means
    noise_probability = model.evaluate(rows, "probability", 1)[:, -1:]
    overall_mean = np.average(model.family.means, 0, model.prior)
    return (1 - noise_probability) * means + noise_probability * overall_mean
