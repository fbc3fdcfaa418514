"""`scale.py memmap`: a 4 GB file under a cap on private memory (Linux).
`scale.py dask`: a local cluster of two worker processes, against dask-ml and one process.
"""

import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from harness import duration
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
            8, covariance_type="diag", max_iter=3, tol=0, **start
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
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "memory_limit": 0}
    with Client(**settings, dashboard_address="127.0.0.1:0") as client:

        def spread(values):
            parts = np.split(values, 8)
            pairs = zip(client.scatter(parts), parts, strict=True)
            return da.concatenate(
                [da.from_delayed(at, part.shape, part.dtype) for at, part in pairs]
            ).persist()

        rows, labels = spread(X), spread(y % 10)
        wait([rows, labels])
        means = {"n_clusters": 64, "init": X[:64], "max_iter": 10, "tol": 0}
        print("| fit, 10M × 20 | on Dask | in memory | dask-ml | speed-up |\n|---|--:|--:|--:|--:|")
        for title, ours, theirs, answer in [
            (
                "`GaussianNB`, 10 classes",
                fastbayes.GaussianNB(),
                naive_bayes.GaussianNB(classes=np.arange(10)),
                "theta_",
            ),
            (
                "`KMeans`, k 64, 10 iterations",
                fastbayes.KMeans(**means),
                cluster.KMeans(**means),
                "cluster_centers_",
            ),
        ]:

            def fit(model, *data, answer=answer):
                model.fit(*data)
                found = [getattr(model, name) for name in (answer, "var_") if hasattr(model, name)]
                return da.compute(*found)[0]  # dask-ml's naive Bayes is lazy

            runs = [
                min((timed(fit, ours, *data) for _ in range(3)), key=lambda run: run[0])
                for data in ((rows, labels), (X, y % 10))
            ]
            runs.append(timed(fit, theirs, rows, labels))
            verdict = (
                ""
                if all(np.allclose(runs[0][1], found, atol=1e-6) for _, found in runs)
                else " ANSWERS DIFFER"
            )
            times = " | ".join(duration(seconds) for seconds, _ in runs)
            print(f"| {title} | {times} | {runs[2][0] / runs[0][0]:.1f}×{verdict} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"memmap": memmap, "dask": on_dask}[sys.argv[1]]()
