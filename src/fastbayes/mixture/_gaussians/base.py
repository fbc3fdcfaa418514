"""What the two Gaussian mixtures share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..._data.arrays import ArrayReader, float_dtype, read_rows
from ..._data.containers import open_frame, table_like
from ..._data.overflow import without_overflow
from ..._estimator.arguments import Count, Seed, check_arguments
from ..._estimator.base import State, with_state
from ..._estimator.lazy import lazy_on_dask
from ..._families.gaussians.multivariate import Gaussians, incomplete_rows
from ..._families.model import Model
from ..._families.noise import NoisyModel
from ..._parallel import Block, Source
from ..._types import FLOAT32, Array, Rows, is_dask
from .._base import BaseMixture

InitParams = Literal["kmeans", "k-means++", "random", "random_from_data"]


class BaseGaussianMixture(BaseMixture[State]):
    """The state has `columns` and `is_float32`, and its model's family is `Gaussians`."""

    def impute(self, X: Any) -> Any:
        """A copy of X, with each gap filled by its mean given the rest of its row.

        A frame comes back as a frame, with its index. A row that is noise tells nothing of its
        gaps, which get the mean of the Gaussians.
        """
        if is_dask(X) and hasattr(X, "map_partitions"):
            model = with_state(self, self._fitted())
            model.n_threads = model.n_threads or 1
            dtype = model._answer_type("_imputed", X)[1]
            return X.map_partitions(_imputed_part, model, dtype, meta=dict.fromkeys(X, dtype))
        filled, frame = self._imputed(X), open_frame(X)
        return filled if frame is None else table_like(X, frame.names, filled)

    @lazy_on_dask
    def _imputed(self, X: Any) -> Array:
        state: Any = self._fitted()
        rows, model = self._read(state, X), state.model

        def fill(block: Any, out: Array) -> None:
            out[...], incomplete = block, incomplete_rows(block)
            if np.isinf(out).any():
                raise ValueError("Input X contains infinity.")
            out[incomplete] = np.where(
                np.isnan(block[incomplete]), _means(model, block[incomplete]), block[incomplete]
            )

        out = np.empty(rows.shape, float_dtype(rows))
        Block(rows, n_threads=self.n_threads).fill(fill, out, cost=10 * model.cost(rows))
        return out

    def sample(self, n_samples: Count = 1, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw rows from the mixture. Returns them, by component, and their components.

        Without a `random_state` it uses the model's, so a seeded model repeats its draws.
        """
        state: Any = self._fitted()
        check_arguments(BaseGaussianMixture.sample, locals())
        model, random = state.model, self._generator(random_state)
        counts = random.multinomial(n_samples, model.shares / model.shares.sum())
        components = np.repeat(np.arange(len(model.prior)), counts[: len(model.prior)])
        rows = model.family.draw(components, random)
        if not isinstance(model, NoisyModel):
            return rows, components
        noise = random.uniform(model.noise.lows, model.noise.highs, (counts[-1], rows.shape[1]))
        return np.vstack([rows, noise]), np.append(components, np.full(len(noise), -1))

    def _learn(self, fit: Callable[[Source], Any], source: Source) -> None:
        state, is_float32 = without_overflow(fit, source), float_dtype(source) == FLOAT32
        self._state = state if state.is_float32 == is_float32 else replace(state, is_float32=True)

    def _reader(self) -> ArrayReader:
        return ArrayReader(type(self).__name__, takes_sparse=False)

    def _read(self, state: Any, X: Any) -> Rows:
        return read_rows(X, state.columns, type(self).__name__, False)


def _imputed_part(X: Any, model: Any, dtype: Any) -> Any:
    return (BaseGaussianMixture.impute(model, X) if len(X) else X).astype(dtype)


def _means(model: Model[Gaussians], rows: Array) -> Array:
    means = model.family.conditionals(model.log_prior, rows)[0]
    if not (isinstance(model, NoisyModel) and len(rows)):
        return means
    doubt = model.evaluate(rows, "probability", 1)[:, -1:]
    return (1 - doubt) * means + doubt * np.average(model.family.means, 0, model.prior)
