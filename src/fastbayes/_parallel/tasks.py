"""Build and run tasks in Dask's graphs.

Our own values travel between workers inside a `Parcel`. `task` wraps and unwraps them, so the
functions that it runs never see one.
"""

import pickle
import sys
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial, reduce
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import cloudpickle
import dask
from dask.sizeof import sizeof
from dask.utils import funcname

from .block import Merge, Result

if TYPE_CHECKING:
    from dask.delayed import Delayed

# The results that one task merges. A heuristic: more make fewer tasks, but each holds more memory.
FAN_IN = 8


class Parcel:
    """A value that travels as one pickle.

    Dask would otherwise send its arrays apart, and deliver them at any byte of a buffer, but the
    kernels need their tables aligned.
    """

    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Callable[[bytes], "Parcel"], tuple[bytes]]:
        return _unpickle_parcel, (cloudpickle.dumps(self.value),)

    def __sizeof__(self) -> int:
        """Return the value's size, by which Dask decides whether to move a value or a task."""
        return int(sizeof(self.value))


def _unpickle_parcel(message: bytes) -> Parcel:
    return Parcel(pickle.loads(message))


def _unwrap(value: object) -> object:
    """Return a parcel's contents, or any other value as it is."""
    return value.value if isinstance(value, Parcel) else value


def task(function: Callable[..., object], *arguments: object, is_ours: bool = True) -> "Delayed":
    """Return a task that will call `function(*arguments)`. The arguments may be other tasks.

    A result that `is_ours` is wrapped in a parcel, so only another such task or `computed` may read
    it. Otherwise it is left bare, for Dask's own collections.
    """
    run = dask.delayed(partial(_run, Parcel(function), is_ours), pure=False)
    return run(*arguments, dask_key_name=f"{funcname(function)}-{uuid4().hex}")


def _run(function: Parcel, is_ours: bool, *arguments: object) -> object:
    """Run a task on a worker."""
    assert callable(function.value)
    result = function.value(*map(_unwrap, arguments))
    return Parcel(result) if is_ours else result


def constant(value: object) -> "Delayed":
    """Return one node of the graph, which tasks can share and which Dask does not look into."""
    return task(partial(identity, value))


def identity(value: Result) -> Result:
    return value


def computed(*groups: Iterable[object]) -> list[list[Any]]:
    """Compute groups of tasks, Dask's own parts or plain values at once, and list each group."""
    return [list(map(_unwrap, group)) for group in dask.compute(*map(list, groups))]


def tree_reduce(merge: Merge[Result], results: "list[Delayed]") -> Result:
    """Merge the results of some tasks in order, in a tree on the workers, and fetch the total."""
    while len(results) > 1:
        groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
        results = [task(partial(_merged, merge), *group) for group in groups]
    return computed(results)[0][0]


def _merged(merge: Merge[Result], first: Result, *others: Result) -> Result:
    """Merge results into a copy of the first, as a merge may work in place and a task may rerun."""
    return reduce(merge, others, deepcopy(first))


def has_cluster() -> bool:
    """Return whether Dask's current scheduler is a `distributed` client."""
    client = getattr(sys.modules.get("distributed"), "Client", ())
    return isinstance(getattr(dask.base.get_scheduler(), "__self__", None), client)


def persisted(parts: "Iterable[Delayed]") -> "list[Delayed]":
    """Start computing the parts, and return tasks whose results stay in memory."""
    if has_cluster():
        # Unless the client is the default one, `dask.persist` would fetch the parts, and send them
        # back under keys that the scheduler may still know as tasks, and run anew.
        client = dask.base.get_scheduler().__self__
        return client.persist(list(parts))
    return list(dask.persist(*parts))
