"""Answer a Dask collection lazily, by running the same method on each of its partitions."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from .._types import FLOAT32, FLOAT64, Array, Data, DType, is_dask, is_dask_array
from .base import Estimator, State, with_state

Method = TypeVar("Method", bound=Callable[..., object])


def lazy_on_dask(method: Method) -> Method:
    """Make a row-by-row method return a Dask array when X is a Dask collection.

    The estimator's `_answer_type` must describe the method's answer for one row.
    """

    @wraps(method)
    def eager_or_lazy(self: Estimator[State], X: Data) -> object:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X)
        return lazy_answers(self, eager_or_lazy, X)

    return cast(Method, eager_or_lazy)


def result_dtype(X: Any, is_float32: bool) -> DType:
    """Return float32 if both the model and the Dask collection are float32, or else float64."""
    dtypes = {X.dtype} if is_dask_array(X) else set(X.dtypes) if X.ndim == 2 else set()
    return FLOAT32 if is_float32 and dtypes == {FLOAT32} else FLOAT64


def lazy_answers(
    estimator: Estimator[State],
    method: Callable[..., object],
    X: Data,
    answer_type: tuple[tuple[int, ...], DType] | None = None,
) -> Any:
    """Return a Dask array with one task for each partition of X.

    The tasks call our own `method`, and not a subclass's override, which has already had its turn.
    `answer_type` is the shape and dtype of one row's answer, if the estimator cannot tell them.
    """
    import dask.array

    from .._data.dask.parts import split
    from .._parallel.tasks import constant, task

    model = with_state(estimator, estimator._fitted())  # a later fit does not change the answers
    model.n_threads = model.n_threads or 1
    shape, dtype = answer_type or model._answer_type(method.__name__, X)
    shared = constant(partial(method, model))
    empty = np.empty((0, *shape), dtype)
    answer = partial(task, _answer, shared, is_ours=False)
    blocks = [
        dask.array.from_delayed(answer(part, empty), (size, *shape), meta=empty)
        for part, size in zip(*split(X)[0], strict=True)
    ]
    return dask.array.concatenate(blocks)


def _answer(answer: Callable[[Data], Array], X: Data, empty: Array) -> Array:
    """Return the answers for one partition, which may have no rows."""
    from .._data.dask.parts import length

    return np.asarray(answer(X), empty.dtype) if length(X) else empty
