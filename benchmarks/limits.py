"""This machine's limits, and each main kernel as a share of the one that binds it.

A kernel is timed through its public call. Its work is what the formula needs, and no more: a
subtraction counts as a multiply-add, because it takes the same slot. Needs a C++ compiler.
"""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_seconds, duration
from synthetic import blobs, codes

import fastbayes
from fastbayes._expectation import expect, maximise
from fastbayes._parallel import Block

HERE = Path(__file__).parent
AVX2 = ["-mavx2", "-mfma"]
FLAGS = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}


def machine_limits():
    """Float64 operations, and bytes read, in a second on all cores."""
    flags, cores = FLAGS[fastbayes.build_info()["simd"]], os.cpu_count()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        command = ["c++", "-std=c++17", "-O3", "-shared", "-fPIC", "-DFASTBAYES_BITS=64", *flags]
        include = HERE.parent / "src/fastbayes/_kernels"
        subprocess.run(
            [*command, "-I", include, HERE / "limits.cpp", "-o", f"{folder}/it"], check=True
        )
        library, arrays = ctypes.CDLL(f"{folder}/it"), np.full((cores, 2**25), 0.5)

        def rate(function, count):
            function.restype, function.argtypes = ctypes.c_double, [ctypes.c_long, ctypes.c_void_p]

            def on_all_cores():
                arrays[:, 0] = 0.5
                return sum(pool.map(lambda array: function(count, array.ctypes.data), arrays))

            seconds, work = best_seconds(on_all_cores)
            return work / seconds

        return rate(library.multiply_add, 5 * 10**6), rate(library.read_memory, 2**25)


def em_step(X, k, kind):
    model = fastbayes.GaussianMixture(k, covariance_type=kind, max_iter=2, tol=1e9, random_state=0)
    start = model.set_params(init_params="random").fit(X)._state.model
    return lambda: maximise(expect(Block(X), start))


def kernels():
    """A title, a call, its float64 multiply-adds, and the bytes that it reads and writes."""
    X, y = blobs(10**6, 50, 10)
    model = fastbayes.GaussianNB().fit(X, y)
    yield "`GaussianNB.fit`, 1M × 50", partial(model.fit, X, y), 4 * X.size, X.nbytes + y.nbytes
    yield "`GaussianNB.predict`, k 10", partial(model.predict, X), 30 * X.size, X.nbytes + y.nbytes
    X, y = codes(10**6, 50, 12, 10)
    model = fastbayes.MultinomialNB().fit(X, y)
    yield (
        "`MultinomialNB.fit`, dense, 1M × 50",
        partial(model.fit, X, y),
        X.size,
        X.nbytes + y.nbytes,
    )
    yield (
        "`MultinomialNB.predict`, k 10",
        partial(model.predict, X),
        10 * X.size,
        X.nbytes + y.nbytes,
    )
    model = fastbayes.CategoricalNB().fit(X, y)
    yield (
        "`CategoricalNB.predict`, k 10",
        partial(model.predict, X),
        10 * X.size,
        X.nbytes + y.nbytes,
    )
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


if __name__ == "__main__":
    operations, bandwidth = machine_limits()
    print(f"{operations / 1e9:.0f} GFLOP/s in float64, {bandwidth / 1e9:.1f} GB/s")
    print("| kernel | time | bound by | share of the limit |\n|---|--:|---|--:|")
    for title, call, multiply_adds, size in kernels():
        least, limit = max(
            (2 * multiply_adds / operations, "arithmetic"), (size / bandwidth, "memory")
        )
        seconds, _ = best_seconds(call)
        print(f"| {title} | {duration(seconds)} | {limit} | {least / seconds:.0%} |", flush=True)
