"""Tasks in Dask's graphs, and how their values travel."""

import pickle
import sys
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.sizeof import sizeof
from dask.utils import funcname

from .block import Merge, Result

FAN_IN = 8


class Parcel:
    """A value that travels as one pickle. Dask would send its arrays apart, and deliver them at
    any byte of a buffer, but the kernels need their tables aligned."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _delivered, (cloudpickle.dumps(self.value),)

    def __sizeof__(self) -> int:
        """Dask goes by this, when it decides whether to move a value or a task."""
        return int(sizeof(self.value))


def _delivered(message: bytes) -> Parcel:
    return Parcel(pickle.loads(message))


def _opened(value: Any) -> Any:
    return value.value if isinstance(value, Parcel) else value


def task(function: Callable[..., Any], *arguments: Any, is_ours: bool = True) -> Any:
    """A result that `is_ours` is for another of these tasks, or for `computed`."""
    run = dask.delayed(partial(_run, Parcel(function), is_ours), pure=False)
    return run(*arguments, dask_key_name=f"{funcname(function)}-{uuid4().hex}")


def _run(function: Parcel, is_ours: bool, *arguments: Any) -> Any:
    result = function.value(*map(_opened, arguments))
    return Parcel(result) if is_ours else result


def constant(value: Any) -> Any:
    """One node of the graph, which all tasks share, and which Dask does not look into."""
    return task(partial(identity, value))


def identity(value: Result) -> Result:
    return value


def computed(*groups: Iterable[Any]) -> list[list[Any]]:
    """Groups of tasks, Dask's own parts or plain values, in one computation."""
    return [list(map(_opened, group)) for group in dask.compute(*map(list, groups))]


def tree_reduce(merge: Merge[Result], results: list[Any]) -> Result:
    while len(results) > 1:
        groups = (results[at : at + FAN_IN] for at in range(0, len(results), FAN_IN))
        results = [task(partial(_merged, merge), *group) for group in groups]
    return computed(results)[0][0]


def _merged(merge: Merge[Result], first: Result, *others: Result) -> Result:
    """Some merges work in place, and a task may be run again."""
    return reduce(merge, others, deepcopy(first))


def has_cluster() -> bool:
    client = getattr(sys.modules.get("distributed"), "Client", ())
    return isinstance(getattr(dask.base.get_scheduler(), "__self__", None), client)


def persisted(parts: Iterable[Any]) -> list[Any]:
    """Unless the client is the default one, `dask.persist` would fetch the parts, and send them
    back under keys that the scheduler may still know as tasks, and run anew."""
    if has_cluster():
        scheduler: Any = dask.base.get_scheduler()
        return scheduler.__self__.persist(list(parts))
    return list(dask.persist(*parts))
