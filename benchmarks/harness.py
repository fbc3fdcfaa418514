"""Time contestants on one problem in one run, check that they agree, and print the ratios."""

import ctypes
import gc
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import fastbayes

SECONDS_PER_CONTESTANT = 1.5
LONG_SECONDS = 2  # a call this long averages out the noise by itself
SETTLING_SECONDS = 0.25  # BLAS and OpenMP threads spin for a while after their work

# The arguments that give scikit-learn's models, where the answers must be equal.
PLAIN_EM = {"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100}
TEXTBOOK = {"analyzer": "word", "alpha": 1.0, "calibrate": False}

# OpenBLAS's kernels for each instruction set. The first is known to every release.
BLAS_KERNELS = {"avx512": ("SkylakeX", "Cooperlake", "SapphireRapids"), "avx2": ("Haswell", "Zen")}


def match_blas_kernels() -> None:
    """Restart the script if a rival's OpenBLAS is not at our instruction set. Call it after the
    imports. The one in faiss's wheel takes some new processors for a Pentium 4."""
    wanted = BLAS_KERNELS.get(fastbayes.build_info()["simd"])
    found = [it["architecture"] for it in threadpool_info() if it["internal_api"] == "openblas"]
    if wanted and not set(found) <= set(wanted):
        if os.environ.get("OPENBLAS_CORETYPE") == wanted[0]:
            sys.exit(f"OpenBLAS runs {found}, although it was asked for {wanted[0]}.")
        os.environ.pop("OPENBLAS_L2_SIZE", None)
        os.environ["OPENBLAS_CORETYPE"] = wanted[0]
        os.execv(sys.executable, sys.orig_argv)
    print("fastbayes", fastbayes.build_info(), "BLAS kernels:", *found)


def fitted_with_labels(model: Any, X: Any) -> Any:
    """scikit-learn's mixtures end `fit` with one more E-step, so both sides give labels."""
    model.fit_predict(X)
    return model


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=tolerance, atol=tolerance)


TO_ROUNDING = close(1e-7)


@dataclass
class Problem:
    """`ours` and each rival are whole public calls. They return what `agree` compares."""

    title: str
    ours: Callable[[], Any]
    rivals: dict[str, Callable[[], Any]]
    floor: float | None = None  # against the first rival
    agree: Callable[[Any, Any], bool] = TO_ROUNDING
    others_agree: Callable[[Any, Any], bool] | None = None  # if the later rivals are less exact


def best_seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    """The least time of at least three runs, or one long run. Brief calls are timed in batches."""
    time.sleep(SETTLING_SECONDS)
    deadline = time.perf_counter() + SECONDS_PER_CONTESTANT
    times, batch = [], 1
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            answer = call()
        elapsed = time.perf_counter() - start
        times.append(elapsed / batch)
        if elapsed > LONG_SECONDS:
            break
        batch *= 4 if elapsed < 1e-3 else 1
    return min(times), answer


def peak_megabytes(call: Callable[[], Any]) -> float:
    """How far one call raises the resident memory, its result included. Linux only."""
    if sys.platform != "linux":
        return np.nan

    def kilobytes(name: str) -> int:
        return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = kilobytes("VmRSS")
    call()
    return (kilobytes("VmHWM") - before) / 1024


def at_best_thread_count(call: Callable[[], Any]) -> tuple[float, Any]:
    runs = []
    for n_threads in sorted({1, os.cpu_count()}, reverse=True):
        with threadpool_limits(n_threads):
            runs.append(best_seconds(call))
        if runs[0][0] > 10 * LONG_SECONDS:  # threads hurt only where the steps are brief
            break
    return min(runs, key=lambda run: run[0])


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


HEADER = (
    "| problem | fastbayes | MB | rival | time | MB | speed-up | floor |\n"
    "|---|--:|--:|---|--:|--:|--:|--:|"
)


def measure(problem: Problem, memory: bool) -> bool:
    """Print a table row for each rival. Returns whether all answers agreed."""
    seconds, answer = best_seconds(problem.ours)

    def megabytes(call: Callable[[], Any]) -> str:
        return f"{peak_megabytes(call):.0f}" if memory else ""

    ours = f"{problem.title} | {duration(seconds)} | {megabytes(problem.ours)}"
    floor, agree, agreed = problem.floor, problem.agree, True
    for name, call in problem.rivals.items():
        rival_seconds, rival_answer = at_best_thread_count(call)
        ratio = rival_seconds / seconds
        verdict = "" if floor is None else f"{floor:.3g}×" + (" MISSED" if ratio < floor else "")
        if not agree(answer, rival_answer):
            verdict, agreed = f"{verdict} ANSWERS DIFFER", False
        print(
            f"| {ours} | {name} | {duration(rival_seconds)} | {megabytes(call)} "
            f"| {ratio:.1f}× | {verdict} |",
            flush=True,
        )
        ours, floor, agree = " | | ", None, problem.others_agree or agree
    return agreed
