"""`scale.py memmap`: a 4 GB file under a cap on private memory (Linux).
`scale.py dask`: a local cluster of two worker processes, against dask-ml and one process.
"""

import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
from harness import best_seconds, duration
from synthetic import blobs

import fastbayes

CAP = 2**30


def timed(call, *arguments):
    start = time.perf_counter()
    answer = call(*arguments)
    return time.perf_counter() - start, answer


def memmap():
    piece, labels = blobs(200_000, 100, 8, np.float32)
    start = {
        "means_init": piece[:8],
        "weights_init": np.full(8, 1 / 8),
        "precisions_init": np.ones((8, 100)),
    }
    models = {
        "`GaussianNB`": fastbayes.GaussianNB(),
        "`GaussianMixture`, diag, k 8, 3 iterations": fastbayes.GaussianMixture(
            8, covariance_type="diag", max_iter=3, tol=0, reg_covar=1e-6, **start
        ),
        "`KMeans`, k 8, seeding and 5 iterations": fastbayes.KMeans(8, max_iter=5, random_state=0),
    }
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "rows").open("wb") as file:
            for _ in range(50):
                piece.tofile(file)
        X, y = np.memmap(file.name, np.float32, "r").reshape(-1, 100), np.tile(labels, 50)
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        X.max()  # the first reading of a page costs more
        print("| fit | 1 GB | 2 GB | 4 GB | peak MB |\n|---|--:|--:|--:|--:|")
        for title, model in models.items():
            times = [
                duration(timed(model.fit, X[:n], y[:n])[0]) for n in len(y) // np.array([4, 2, 1])
            ]
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            print(f"| {title} | {' | '.join(times)} | {peak:.0f} |", flush=True)
            tracemalloc.stop()


def on_dask():
    import dask.array as da
    from dask_ml import cluster, naive_bayes
    from distributed import Client, wait

    X, y = blobs(10**7, 20, 64)
    y %= 10
    means = {"n_clusters": 64, "init": X[:64], "max_iter": 10, "tol": 0}
    contests = {
        "`GaussianNB`, 10 classes": (
            fastbayes.GaussianNB(),
            naive_bayes.GaussianNB(classes=np.arange(10)),
        ),
        "`KMeans`, k 64, 10 iterations": (fastbayes.KMeans(**means), cluster.KMeans(**means)),
    }

    def fit(model, *data):
        model.fit(*data)
        names = [it for it in ("cluster_centers_", "theta_", "var_") if hasattr(model, it)]
        return da.compute(*(getattr(model, it) for it in names))[0]  # dask-ml's may be lazy

    in_memory = [best_seconds(partial(fit, ours, X, y)) for ours, _ in contests.values()]
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "memory_limit": 0}
    with Client(**settings, dashboard_address="127.0.0.1:0") as client:

        def spread(values):
            parts = np.split(values, 8)
            pairs = zip(client.scatter(parts), parts, strict=True)
            return da.concatenate(
                [da.from_delayed(at, part.shape, part.dtype) for at, part in pairs]
            ).persist()

        wait(data := [spread(X), spread(y)])
        print("| fit, 10M × 20 | on Dask | in memory | dask-ml | speed-up |\n|---|--:|--:|--:|--:|")
        for (title, models), plain in zip(contests.items(), in_memory, strict=True):
            # A worker's first call imports the library.
            ours, theirs = (
                min((timed(fit, model, *data) for _ in range(3)), key=itemgetter(0))
                for model in models
            )
            agree = all(np.allclose(ours[1], it[1], atol=1e-6) for it in (plain, theirs))
            times = " | ".join(duration(seconds) for seconds, _ in (ours, plain, theirs))
            verdict = f"{theirs[0] / ours[0]:.1f}×{'' if agree else ' ANSWERS DIFFER'}"
            print(f"| {title} | {times} | {verdict} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"memmap": memmap, "dask": on_dask}[sys.argv[1]]()
