"""What a server sees: scaling over Python threads, latency, Ctrl-C, and memory over time."""

import gc
import re
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn import cluster, mixture, naive_bayes
from sklearn.base import clone
from synthetic import blobs, word_counts

import fastbayes

X, y = blobs(100_000, 50, 10)
MODELS = [
    (naive_bayes, "GaussianNB", {}),
    (mixture, "GaussianMixture", {"n_components": 10, "max_iter": 3, "tol": 0, "reg_covar": 1e-6}),
    (cluster, "KMeans", {"n_clusters": 100, "max_iter": 5}),
]


def calls_in(seconds, call):
    deadline, count = time.perf_counter() + seconds, 0
    while time.perf_counter() < deadline:
        call()
        count += 1
    return count


def scaling(call):
    """The median of two threads' rate over one's. Rounds are brief, as a shared core's speed
    drifts."""
    with ThreadPoolExecutor(2) as pool:
        rounds = [
            [sum(pool.map(calls_in, [0.03] * n, [call] * n)) for n in (1, 2)] for _ in range(200)
        ]
    return np.median([two / one for one, two in rounds])


@contextmanager
def while_fitting(model):
    done, twin = threading.Event(), clone(model)

    def refit():
        while not done.is_set():
            twin.fit(X[:30_000], y[:30_000])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(refit)
        yield
        done.set()


def latency(model):
    """Requests come a millisecond apart."""
    times = []
    for row in X[:1500, None]:
        time.sleep(1e-3)
        start = time.perf_counter()
        model.predict(row)
        times.append(time.perf_counter() - start)
    return "{:.0f} / {:.0f}".format(*np.percentile(times, [50, 99]) * 1e6)


def serving():
    print("| model | 2 threads | one row, µs | scikit-learn | during a fit | scikit-learn |")
    print("|---|--:|--:|--:|--:|--:|")
    for module, name, arguments in MODELS:
        ours = getattr(fastbayes, name)(**arguments, n_threads=1).fit(X[:5000], y[:5000])
        both = ours, getattr(module, name)(**arguments).fit(X[:5000], y[:5000])
        figures = [f"{scaling(lambda ours=ours: ours.predict(X[:1000])):.2f}×", *map(latency, both)]
        for model in both:
            with while_fitting(model):
                figures.append(latency(model))
        print(f"| `{name}` | {' | '.join(figures)} |", flush=True)


def longest_deafness(call):
    """The longest that a signal's handler had to wait."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff([*heard, time.perf_counter()]).max()


def interrupts():
    tall, wide = blobs(2 * 10**6, 20, 10), blobs(5000, 500, 4)
    words = word_counts(200_000, 100_000, 100, 20)
    texts = (
        [f"word{at} and some more of the text {at % 999}" for at in range(10**6)],
        tall[1][: 10**6],
    )
    incomplete, widest = blobs(3000, 600, 4), blobs(3500, 3000, 1)
    incomplete[0][np.random.default_rng(0).random((3000, 600)) < 0.3] = np.nan
    fits = [
        (fastbayes.GaussianMixture(4, max_iter=1), incomplete),
        (fastbayes.GaussianMixture(max_iter=1), widest),
        (fastbayes.GaussianNB(), tall),
        (fastbayes.MultinomialNB(), words),
        (fastbayes.TextNB(), texts),
        (fastbayes.GaussianMixture(10, max_iter=2, init_params="k-means++"), tall),
        (fastbayes.GaussianMixture(8, max_iter=2), wide),
        (fastbayes.KMeans(50, max_iter=5), tall),
        (fastbayes.KMeans(20, max_iter=2, init="random", n_init=1), words),
        (fastbayes.Mixture(3, n_init=1, max_iter=2), tall),
        (fastbayes.AnomalyDetector(), tall),
        (fastbayes.AdaBoostClassifier(n_estimators=2), (tall[0][: 10**6], tall[1][: 10**6])),
    ]
    for model, data in fits:
        waited = longest_deafness(lambda model=model, data=data: model.fit(*data))
        print(f"Ctrl-C waits at most {waited:.3f} s in {model!r}", flush=True)


def resident_megabytes():
    gc.collect()
    return int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def memory():
    rows, labels = abs(X[:200, :5]), y[:200] % 2
    for model, data in [
        (fastbayes.GaussianNB(), rows),
        (fastbayes.MultinomialNB(), csr_array(rows)),
        (fastbayes.MixedNB(), [{"a": a, "b": str(b > 1)} for a, b in rows[:, :2]]),
        (fastbayes.TextNB(), [" ".join(map(str, row)) for row in rows]),
        (fastbayes.GaussianMixture(2, max_iter=2), rows),
        (fastbayes.KMeans(3, max_iter=3), rows),
        (fastbayes.AdaBoostClassifier(n_estimators=2), rows),
    ]:
        sizes, row = [], data[:1]
        for n_fits in 50, 1000:  # the first few fill the allocator's pools
            for _ in range(n_fits):
                model.fit(data, labels)
                for _ in range(100):
                    model.predict(row)
            sizes.append(resident_megabytes())
        print(f"{sizes[1] - sizes[0]:+.1f} MB over 1,000 fits and 100,000 predictions of {model!r}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in serving, interrupts, memory:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
