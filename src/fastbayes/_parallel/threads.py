"""One pool for the process. The caller does the work, and the pool only helps."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, reduce
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

# joblib's own `cpu_count` gives 1 where processes cannot share a semaphore, as on AWS Lambda.
from joblib.externals.loky import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256


class _Pool:
    """Daemon threads, so that they never delay exit. They start when they are first needed."""

    def __init__(self) -> None:
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.working: set[int] = set()  # the threads that are in a job, callers too
        self.size = 0
        self.growing = threading.Lock()

    def lend(self, task: Callable[[], None], count: int) -> None:
        if count < _usable_cores():  # more than that were asked for in so many words
            count = min(count, _usable_cores() - len(self.working))
        with self.growing, suppress(RuntimeError):  # none may start while Python shuts down
            while self.size < min(len(self.working) - 1 + count, MOST_THREADS) and count > 0:
                threading.Thread(target=self.serve, name="fastbayes", daemon=True).start()
                self.size += 1
        for _ in range(min(count, self.size)):
            self.tasks.put(task)

    def serve(self) -> None:
        while True:
            task = self.tasks.get()
            self.working.add(threading.get_ident())
            task()
            self.working.discard(threading.get_ident())
            del task  # and with it the job's rows


_pool = cache(_Pool)


@cache
def _usable_cores() -> int:
    return cpu_count()


if hasattr(os, "register_at_fork"):
    # A child inherits the pool, but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)


def thread_count(n_threads: int | None) -> int:
    """How many threads an `n_threads` argument stands for."""
    if n_threads is not None:
        if not isinstance(n_threads, Integral) or n_threads < 1:
            raise ValueError(f"n_threads must be None or a positive integer; got {n_threads!r}.")
        return min(n_threads, MOST_THREADS)
    cap = os.environ.get("FASTBAYES_NUM_THREADS", "").strip()
    if not cap:  # joblib and Dask tell their workers how many cores they have in this way
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        cap = cap if cap.isdecimal() and int(cap) else str(MOST_THREADS)
    if not cap.isdecimal() or int(cap) < 1:
        raise ValueError(f"FASTBAYES_NUM_THREADS must be a positive integer; got {cap!r}.")
    return min(_usable_cores(), int(cap), MOST_THREADS)


class _Job(Generic[Item, Result]):
    """Hands items out in order, and merges their results in that same order."""

    total: Result

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        merge: Callable[[Result, Result], Result],
        window: int,
    ) -> None:
        self.function, self.items, self.merge = function, items, merge
        self.window = window  # the most results that may be alive at once
        self.progress = threading.Condition()
        self.started = self.merged = self.helping = 0
        self.stopped = False
        self.waiting: dict[int, Result] = {}
        self.errors: dict[int, BaseException] = {}

    def work(self) -> None:
        while (index := self.claim()) is not None:
            try:
                self.deliver(index, self.function(self.items[index]))
            except Exception as error:
                self.errors[index] = error
                self.stop()

    def help(self) -> None:
        with self.progress:
            self.helping += 1
        try:
            self.work()
        except BaseException as error:  # such as a SystemExit from a user's Family
            self.errors[-1] = error
            self.stop()
        finally:
            with self.progress:
                self.helping -= 1
                self.progress.notify_all()

    def claim(self) -> int | None:
        with self.progress:
            while not self.stopped and self.started - self.merged >= self.window:
                self.progress.wait()
            if self.stopped or self.started == len(self.items):
                return None
            self.started += 1
            return self.started - 1

    def deliver(self, index: int, result: Result) -> None:
        with self.progress:
            self.waiting[index] = result
            while self.merged in self.waiting:
                result = self.waiting.pop(self.merged)
                self.total = self.merge(self.total, result) if self.merged else result
                self.merged += 1
            self.progress.notify_all()

    def stop(self) -> None:
        with self.progress:
            self.stopped = True
            self.progress.notify_all()

    def finish(self) -> Result:
        """Wait for the helpers that are at work. One that has yet to start will find none."""
        with self.progress:
            self.progress.wait_for(lambda: not self.helping)
        if self.errors:
            raise self.errors[min(self.errors)]
        return self.total


def ordered_reduce(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    n_threads: int,
) -> Result:
    """`reduce(merge, map(function, items))`, with the same bits on any number of threads."""
    n_threads = min(n_threads, len(items))
    if n_threads == 1:
        return reduce(merge, map(function, items))
    job = _Job(function, items, merge, window=4 * n_threads)
    pool, caller = _pool(), threading.get_ident()
    is_outermost = caller not in pool.working
    try:
        pool.working.add(caller)
        pool.lend(job.help, n_threads - 1)
        job.work()
    finally:
        job.stop()
        if is_outermost:
            pool.working.discard(caller)
    return job.finish()


def for_each(function: Callable[[Item], Any], items: Sequence[Item], n_threads: int) -> list[Any]:
    """`list(map(function, items))` on threads."""
    if not len(items):
        return []
    return ordered_reduce(lambda item: [function(item)], items, list.__iadd__, n_threads)
