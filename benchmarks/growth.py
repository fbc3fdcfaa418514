"""Take each axis to ten times its size, and print how time and memory grow."""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import best_seconds, duration, peak_megabytes
from synthetic import blobs

import fastbayes as fb

ON_ARRAYS = [
    fb.GaussianNB(),
    fb.MultinomialNB(),
    fb.CategoricalNB(),
    fb.MixedNB(),
    fb.GaussianMixture(
        4, covariance_type="diag", max_iter=5, tol=0, reg_covar=1e-6, random_state=0
    ),
    fb.GaussianMixture(4, max_iter=5, tol=0, reg_covar=1e-6, random_state=0),
    fb.Mixture(4, n_init=1, max_iter=5, tol=0, random_state=0),
    fb.KMeans(8, max_iter=5, random_state=0),
    fb.AdaBoostClassifier(n_estimators=5),
    fb.AnomalyDetector(random_state=0),
]


def fit_and_predict(model, X, y):
    return lambda: model.fit(X, y).predict(X)


def on_blobs(model, n=20_000, d=10, k=4):
    X, y = blobs(n, d, k)
    return fit_and_predict(model, abs(X).round() if "alpha" in vars(model) else X, y)


def levels(n):
    words = pd.DataFrame({"a": [f"level {at % n}" for at in range(2 * n)]})
    return fit_and_predict(fb.MixedNB(), words, np.arange(2 * n) % 3)


def shards(make, n):
    rows = ([f"s{shard}w{at}" for at in range(100)] for shard in range(n))
    models = [make().fit(it if make is fb.TextNB else np.c_[it], [0, 1] * 50) for it in rows]
    return partial(fb.merge, models)


def named_columns(d):
    model = fb.MixedNB(column_kinds=dict.fromkeys(range(d), "gaussian"))
    return fit_and_predict(model, *blobs(20, d, 2))


def lone_keys(n):
    return fit_and_predict(fb.MixedNB(), [{f"key{at}": 1.0} for at in range(n)], np.arange(n) % 2)


def text(piece, n):
    return fit_and_predict(fb.TextNB(), ["aa" + piece * n, "bb cc"], [0, 1])


def axes():
    """The axis, the job, its first size, and a function from a size to the call."""
    for axis, letter, size in ("rows", "n", 50_000), ("columns", "d", 30), ("classes", "k", 20):
        for model in ON_ARRAYS if axis != "classes" else ON_ARRAYS[:4]:
            name = f"{type(model).__name__} {getattr(model, 'covariance_type', '')}".strip()
            yield axis, name, size, lambda size, it=model, at=letter: on_blobs(it, **{at: size})
    yield "columns", "MixedNB, all in column_kinds", 3000, named_columns
    yield "levels", "MixedNB", 20_000, levels
    yield "shards", "merge of MixedNB, new levels in each", 60, partial(shards, fb.MixedNB)
    yield "shards", "merge of TextNB, new words in each", 60, partial(shards, fb.TextNB)
    yield "dicts", "MixedNB, a key each", 600, lone_keys
    for n_pairs in 100_000, 1_000_000:
        yield "text length", "TextNB, words", n_pairs, partial(text, " some wörds")
    yield "text length", "TextNB, combining marks", 40_000, partial(text, "\u0301\u0316")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| axis | fit and predict | from | time | at 10× | growth | MB | at 10× |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for axis, job, size, make in axes():
        if axis in sys.argv or len(sys.argv) == 1:
            calls = make(size), make(10 * size)
            small, large = (best_seconds(call)[0] for call in calls)
            memory = " | ".join(f"{peak_megabytes(call):.0f}" for call in calls)
            times = f"{duration(small)} | {duration(large)} | {large / small:.1f}×"
            print(f"| {axis} | {job} | {size:,} | {times} | {memory} |", flush=True)
