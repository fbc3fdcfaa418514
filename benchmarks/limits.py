"""This machine's limits, and each main kernel as a share of the one that binds it.

A kernel is timed through its public call. Its work is what the formula needs, and no more: a
subtraction counts as a multiply-add, because it takes the same slot. Needs a C++ compiler.
"""

import ctypes
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from harness import duration
from synthetic import blobs, codes

import fastbayes
from fastbayes._em.steps import expect, maximise
from fastbayes._parallel import Block

HERE = Path(__file__).parent
SECONDS = 3  # for each kernel
AVX2 = ["-mavx2", "-mfma"]
FLAGS = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}


@contextmanager
def limit_probes():
    """Two calls that return the float64 multiply-adds, and the bytes read, on all cores."""
    flags, cores = FLAGS[fastbayes.build_info()["simd"]], os.cpu_count()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        command = ["c++", "-std=c++17", "-O3", "-shared", "-fPIC", "-DFASTBAYES_BITS=64", *flags]
        include = HERE.parent / "src/fastbayes/_kernels"
        subprocess.run(
            [*command, "-I", include, HERE / "limits.cpp", "-o", f"{folder}/it"], check=True
        )
        library, arrays = ctypes.CDLL(f"{folder}/it"), np.full((cores, 2**25), 0.5)

        def on_all_cores(function, count):
            function.restype, function.argtypes = ctypes.c_double, [ctypes.c_long, ctypes.c_void_p]
            arrays[:, 0] = 0.5
            return sum(pool.map(lambda array: function(count, array.ctypes.data), arrays))

        yield (
            partial(on_all_cores, library.multiply_add, 5 * 10**6),
            partial(on_all_cores, library.read_memory, 2**25),
        )


def best_rates(*calls):
    """Each call's most work in a second. They take turns, as a shared machine's limits drift."""
    rates, deadline = np.zeros(len(calls)), time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        for at, call in enumerate(calls):
            start = time.perf_counter()
            rates[at] = max(rates[at], call() / (time.perf_counter() - start))
    return rates


def em_step(X, k, kind):
    model = fastbayes.GaussianMixture(k, covariance_type=kind, max_iter=2, tol=1e9, random_state=0)
    start = model.set_params(init_params="random", reg_covar=1e-6).fit(X)._state.model
    return lambda: maximise(expect(Block(X), start))


def naive_bayes(name, X, y, fit_work, predict_work):
    """Work is for each value, and in predicting for each class too."""
    model, size = getattr(fastbayes, name)().fit(X, y), X.nbytes + y.nbytes
    if fit_work:
        yield f"`{name}.fit`, {X.dtype}", partial(model.fit, X, y), fit_work * X.size, size
    work = predict_work * len(model.classes_) * X.size
    yield f"`{name}.predict`, {X.dtype}", partial(model.predict, X), work, size


def kernels():
    """A title, a call, its float64 multiply-adds, and the bytes that it reads and writes."""
    for dtype in np.float64, np.float32:
        yield from naive_bayes("GaussianNB", *blobs(10**6, 50, 10, dtype), 4, 3)
    X, y = codes(10**6, 50, 12, 10)
    for dtype in np.int64, np.float64, np.float32:
        yield from naive_bayes("MultinomialNB", X.astype(dtype), y, 1, 1)
    yield from naive_bayes("CategoricalNB", X, y, 0, 1)
    for n, d, k, kind in (
        (100_000, 16, 16, "full"),
        (20_000, 64, 16, "full"),
        (100_000, 39, 64, "diag"),
    ):
        X, _ = blobs(n, d, k)
        work = d * (d + 1) + 5 * d if kind == "full" else 7 * d
        yield f"EM step, {kind}, d {d}, k {k}", em_step(X, k, kind), n * k * (work + 20), X.nbytes
    for n, d, k in (10**6, 3, 64), (200_000, 128, 256):
        X, _ = blobs(n, d, k, np.float32)
        model = fastbayes.KMeans(k)
        model.cluster_centers_ = X[:k]
        work = n * k * (2 * d + 2 if d <= 4 else d + 2) / 2  # float32 has twice the lanes
        yield f"`KMeans.predict`, float32, d {d}, k {k}", partial(model.predict, X), work, X.nbytes


def report(probes, title, call, multiply_adds, size):
    arithmetic, memory, calls = best_rates(*probes, lambda: call() is not None)
    least, limit = max(
        (multiply_adds / arithmetic, f"{2 * arithmetic / 1e9:.0f} GFLOP/s"),
        (size / memory, f"{memory / 1e9:.0f} GB/s"),
    )
    print(f"| {title} | {duration(1 / calls)} | {limit} | {least * calls:.0%} |", flush=True)


if __name__ == "__main__":
    print("| call | time | limit | share |\n|---|--:|--:|--:|")
    with limit_probes() as probes:
        for kernel in kernels():
            report(probes, *kernel)
