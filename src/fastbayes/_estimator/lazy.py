"""Answers for Dask collections: the same method, on each partition, when it is computed."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from .._types import FLOAT32, FLOAT64, Array, DType, is_dask, is_dask_array
from .base import with_state

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """For a method that answers row by row. The estimator's `_answer_type` describes a row's."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X)
        return lazy_answers(self, either, X)

    return cast(Method, either)


def result_dtype(X: Any, is_float32: bool) -> DType:
    dtypes = {X.dtype} if is_dask_array(X) else set(X.dtypes) if X.ndim == 2 else set()
    return FLOAT32 if is_float32 and dtypes == {FLOAT32} else FLOAT64


def lazy_answers(estimator: Any, method: Callable[..., Any], X: Any) -> Any:
    """By our own method: a subclass's, which called it, has had its turn."""
    import dask.array

    from .._data.dask.parts import split
    from .._parallel.tasks import constant, task

    model = with_state(estimator, estimator._fitted())  # a later fit does not change the answers
    model.n_threads = model.n_threads or 1
    shape, dtype = model._answer_type(method.__name__, X)
    shared, empty = constant(partial(method, model)), np.empty((0, *shape), dtype)
    answer = partial(task, _answer, shared, is_ours=False)
    blocks = [
        dask.array.from_delayed(answer(part, empty), (size, *shape), meta=empty)
        for part, size in zip(*split(X)[0], strict=True)
    ]
    return dask.array.concatenate(blocks)


def _answer(answer: Callable[[Any], Any], X: Any, empty: Array) -> Array:
    from .._data.dask.parts import length

    return np.asarray(answer(X), empty.dtype) if length(X) else empty
