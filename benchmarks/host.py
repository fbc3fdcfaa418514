"""Notice when the machine is too busy for a fair timing.

Two things show it: processor time that went to other processes or to other virtual machines, and a
fixed piece of work that takes longer than it has before. A machine whose neighbours slow it evenly,
from start to end, cannot be noticed.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

# Two heuristics. A quiet machine passed them, and one busy process beside the run took 48%.
MOST_FOREIGN_SHARE = 0.08  # of all the cores' time
MOST_SLOWING = 1.3  # of the probe, over its best time
_VALUES = np.random.default_rng(0).random(2**21)  # 16 MB, so that the caches matter too


def _probe_seconds():
    """The median time of a fixed piece of work on all the cores at once."""

    def work(_):
        start = time.perf_counter()
        np.sort(_VALUES[: 2**18]), np.einsum("i,i", _VALUES, _VALUES)
        return time.perf_counter() - start

    n_cores = os.cpu_count()
    with ThreadPoolExecutor(n_cores) as pool:
        return float(np.median(list(pool.map(work, range(15 * n_cores)))))


def _foreign_seconds():
    """The processor time of all but this process and its children, with any that was stolen."""
    times, me = psutil.cpu_times(), psutil.Process()
    busy = sum(times) - times.idle - getattr(times, "iowait", 0)
    return busy - sum(sum(each.cpu_times()[:4]) for each in (me, *me.children(recursive=True)))


class Watch:
    """Watches the machine while calls are timed."""

    def __init__(self):
        self.best_probe = min(_probe_seconds() for _ in range(5))

    def during(self, call):
        """Return the call's result, and why the machine was not quiet, or None if it was."""
        start, foreign = time.perf_counter(), _foreign_seconds()
        result = call()
        time.sleep(0.25)  # the rivals' threads spin for a while after their work
        probe = _probe_seconds()
        self.best_probe = min(self.best_probe, probe)
        share = (_foreign_seconds() - foreign) / (time.perf_counter() - start) / os.cpu_count()
        if share > MOST_FOREIGN_SHARE:
            return result, f"others took {share:.0%} of the processors"
        if probe > MOST_SLOWING * self.best_probe:
            return (
                result,
                f"a fixed task took {probe / self.best_probe:.1f} times as long as before",
            )
        return result, None
