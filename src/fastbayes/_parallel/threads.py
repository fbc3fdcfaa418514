"""The process's one thread pool, and a parallel map-reduce whose result is deterministic.

The caller works through a job's items itself, and the pool's threads only help. So a job finishes
even if no thread can start, and jobs may nest. Results are merged in the order of their items.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, reduce
from numbers import Integral
from queue import SimpleQueue
from typing import Generic, TypeVar

# joblib's own `cpu_count` gives 1 where processes cannot share a semaphore, as on AWS Lambda.
from joblib.externals.loky import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256  # a heuristic cap on the pool, whatever number is asked for


class _Pool:
    """Daemon threads, so that they never delay exit. They start when they are first needed."""

    def __init__(self) -> None:
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.working: set[int] = set()  # the threads that are in a job, callers too
        self.size = 0
        self.growing = threading.Lock()

    def lend(self, task: Callable[[], None], count: int) -> None:
        """Queue `task` for up to `count` threads, and start any that are needed."""
        # Use only the free cores, unless the user has asked for more threads than there are cores.
        if count < _usable_cores():
            count = min(count, _usable_cores() - len(self.working))
        with self.growing, suppress(RuntimeError):  # none may start while Python shuts down
            while self.size < min(len(self.working) - 1 + count, MOST_THREADS) and count > 0:
                threading.Thread(target=self.serve, name="fastbayes", daemon=True).start()
                self.size += 1
        for _ in range(min(count, self.size)):
            self.tasks.put(task)

    def serve(self) -> None:
        """Run queued tasks for ever. This is the body of each of the pool's threads."""
        while True:
            task = self.tasks.get()
            self.working.add(threading.get_ident())
            task()
            self.working.discard(threading.get_ident())
            del task  # or an idle thread would keep the job's rows alive


_pool = cache(_Pool)


@cache
def _usable_cores() -> int:
    return cpu_count()


if hasattr(os, "register_at_fork"):
    # A child inherits the pool, but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)


def thread_count(n_threads: int | None) -> int:
    """Return the number of threads that an `n_threads` argument stands for.

    None means the usable cores, capped by FASTBAYES_NUM_THREADS or else by OMP_NUM_THREADS.
    """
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
    """One map-reduce, which hands items out in order and merges their results in that order."""

    total: Result

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        merge: Callable[[Result, Result], Result],
        window: int,
    ) -> None:
        self.function = function
        self.items = items
        self.merge = merge
        self.window = window  # the most results that may be alive at once
        self.progress = threading.Condition()
        self.n_started = 0  # items that have been handed out
        self.n_merged = 0  # results that are in the total
        self.n_helpers = 0  # threads of the pool that are at work on this job
        self.stopped = False
        self.waiting: dict[int, Result] = {}  # results that came before their turn, by index
        self.errors: dict[int, BaseException] = {}

    def work(self) -> None:
        """Process items until none is left or the job is stopped. An error stops the job."""
        while (index := self.claim()) is not None:
            try:
                self.deliver(index, self.function(self.items[index]))
            except Exception as error:
                self.errors[index] = error
                self.stop()

    def help(self) -> None:
        """Work on the job from one of the pool's threads, and leave any error for the caller."""
        with self.progress:
            self.n_helpers += 1
        try:
            self.work()
        except BaseException as error:  # such as a SystemExit from a user's Family
            self.errors[-1] = error
            self.stop()
        finally:
            with self.progress:
                self.n_helpers -= 1
                self.progress.notify_all()

    def claim(self) -> int | None:
        """Return the next item's index, or None at the end. Waits while the window is full."""
        with self.progress:
            while not self.stopped and self.n_started - self.n_merged >= self.window:
                self.progress.wait()
            if self.stopped or self.n_started == len(self.items):
                return None
            self.n_started += 1
            return self.n_started - 1

    def deliver(self, index: int, result: Result) -> None:
        """Store an item's result, and merge all the results whose turn has come."""
        with self.progress:
            self.waiting[index] = result
            while self.n_merged in self.waiting:
                result = self.waiting.pop(self.n_merged)
                self.total = self.merge(self.total, result) if self.n_merged else result
                self.n_merged += 1
            self.progress.notify_all()

    def stop(self) -> None:
        """Hand out no more items."""
        with self.progress:
            self.stopped = True
            self.progress.notify_all()

    def finish(self) -> Result:
        """Wait for the helpers at work, and return the total or raise the earliest item's error.

        A helper that has yet to start is not waited for, as it will find nothing to do.
        """
        with self.progress:
            self.progress.wait_for(lambda: not self.n_helpers)
        if self.errors:
            raise self.errors[min(self.errors)]
        return self.total


def ordered_reduce(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    n_threads: int,
) -> Result:
    """Return `reduce(merge, map(function, items))`, with the same bits on any number of threads."""
    n_threads = min(n_threads, len(items))
    if n_threads == 1:
        return reduce(merge, map(function, items))
    job = _Job(function, items, merge, window=4 * n_threads)
    pool = _pool()
    caller = threading.get_ident()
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


def for_each(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    """Return `list(map(function, items))`, computed on threads."""
    if not len(items):
        return []
    return ordered_reduce(lambda item: [function(item)], items, list.__iadd__, n_threads)
