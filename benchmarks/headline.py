"""Measure the headline table of docs/benchmarks.md. It needs no data beyond the packages' own.

With --publish, it writes the table into that page and redraws the README's chart, unless the
machine was busy.
"""

import argparse
import gc
import sys
import time
import warnings

import numpy as np
from chart import PAGE, TABLE, draw_chart
from harness import LONG_SECONDS, SETTLING_SECONDS, duration, match_blas_kernels
from host import Watch
from jobs import JOBS
from threadpoolctl import threadpool_limits

N_ROUNDS = 3
MOST_RETRIES = 3  # of one job's rounds, after the machine was busy
LEAST_SECONDS = 0.3  # a briefer call is repeated for so long, and its median is taken
HEADER = (
    "| job | fastbayes | rival | its time | speed-up (range) | quality | ours | the rival's |\n"
    "|---|--:|---|--:|--:|---|--:|--:|\n"
)


def timed(call, n_threads=None):
    """Return a call's time and its result."""
    gc.collect()
    time.sleep(SETTLING_SECONDS)
    times = []
    with threadpool_limits(n_threads):
        while sum(times) < LEAST_SECONDS:
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def rival_time(call):
    """Threads can slow a rival whose steps are brief, so a short call is tried on one too."""
    seconds, _ = timed(call)
    return min(seconds, timed(call, 1)[0]) if seconds < LONG_SECONDS else seconds


def measure(job, watch):
    """Return a job's lines of the table, and why the machine was busy, if it stayed so."""
    calls = [job.ours, *job.rivals.values()]
    qualities = [job.quality(call()) for call in calls]  # which also loads and warms everything

    def one_round():
        return [timed(job.ours)[0], *map(rival_time, job.rivals.values())]

    rounds, complaints = [], []
    while len(rounds) < N_ROUNDS:
        seconds, complaint = watch.during(one_round)
        complaints += [complaint] * bool(complaint)
        if not complaint or len(complaints) > MOST_RETRIES:
            rounds.append(seconds)

    ours, *theirs = np.transpose(rounds)
    lines = ""
    for index, (name, seconds) in enumerate(zip(job.rivals, theirs, strict=True)):
        low, middle, high = (
            f"{it:.{int(it < 10) + int(it < 0.3)}f}"
            for it in np.quantile(seconds / ours, [0, 0.5, 1])
        )
        own = (
            [job.title, duration(np.median(ours)), job.measure, qualities[0]]
            if not index
            else [""] * 4
        )
        cells = [*own[:2], name, duration(np.median(seconds)), f"{middle}× ({low} to {high})"]
        lines += f"| {' | '.join([*cells, *own[2:], qualities[index + 1]])} |\n"
    return lines, complaints[-1] if len(complaints) > MOST_RETRIES else None


def main():
    by_name = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(by_name)}; by default all")
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(by_name):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if arguments.publish and arguments.jobs:
        parser.error("--publish needs all the jobs")
    warnings.simplefilter("ignore")
    match_blas_kernels()

    watch, table, was_busy = Watch(), HEADER, False
    print(HEADER, end="")
    for name in arguments.jobs or by_name:
        lines, complaint = measure(by_name[name](), watch)
        print(lines, end="", flush=True)
        table += lines
        if complaint:
            was_busy = True
            print(f"The machine was busy during {name}: {complaint}.", file=sys.stderr)
            if arguments.publish:
                sys.exit("Nothing was published.")
    if arguments.publish:
        PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text("utf-8"), 1), "utf-8")
        draw_chart()
    return int(was_busy)


if __name__ == "__main__":
    sys.exit(main())
