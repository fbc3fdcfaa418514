"""Sweep the shapes, and list the worst: where the lead over the fastest rival is least.

Shapes are drawn at random, log-uniformly, up to a size that keeps the rivals brief. Run it with
FASTBAYES_SIMD=avx2 as well.
"""

import argparse
import time
import warnings
from functools import partial

import faiss
import numpy as np
import pandas as pd
from harness import fitted_with_labels, match_blas_kernels
from scipy.sparse import csr_array
from sklearn import cluster, mixture, naive_bayes
from sklearnex.cluster import KMeans as OneDAL
from synthetic import blobs
from threadpoolctl import ThreadpoolController

import fastbayes

FORMS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "float64, F": np.asfortranarray,
    "float32, F": lambda X: np.asfortranarray(X, np.float32),
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": lambda X: csr_array(
        X * (np.random.default_rng(0).random(X.shape) < max(0.05, 3 / X.shape[1]))
    ),
}
DENSE = list(FORMS)[:-1]
POOLS = ThreadpoolController()


def brief_time(call):
    times = []
    while (len(times) < 2 and sum(times) < 0.3) or sum(times) < 0.02:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def bayes(name, X, y, form):
    X = FORMS[form](X if name == "GaussianNB" else np.abs(X).round())
    y = np.char.add("class ", y.astype(str)) if form == "frame" else y
    ours, theirs = getattr(fastbayes, name)(), getattr(naive_bayes, name)()
    yield (
        "fit",
        lambda: ours.fit(X, y).class_count_,
        {"scikit-learn": lambda: theirs.fit(X, y).class_count_},
    )
    yield (
        "predict_proba",
        partial(ours.predict_proba, X),
        {"scikit-learn": partial(theirs.predict_proba, X)},
    )


def em(kind, X, y, form):
    X, k = FORMS[form](X), y.max() + 1
    settings = {
        "covariance_type": kind,
        "max_iter": 3,
        "tol": 0,
        "init_params": "random",
        "reg_covar": 0.01,
    }
    ours, theirs = (m.GaussianMixture(k, **settings, random_state=0) for m in (fastbayes, mixture))
    yield (
        "fit",
        lambda: fitted_with_labels(ours, X).means_,
        {"scikit-learn": lambda: fitted_with_labels(theirs, X).means_},
    )
    yield (
        "score_samples",
        partial(ours.score_samples, X),
        {"scikit-learn": partial(theirs.score_samples, X)},
    )


def means(_, X, y, form):
    rows, k = FORMS[form](X), y.max() + 1
    start = X[:k].astype(np.float32 if "32" in form else np.float64)
    ours, theirs, intel = (
        m(k, init=start, max_iter=10, tol=0, n_init=1)
        for m in (fastbayes.KMeans, cluster.KMeans, OneDAL)
    )

    def by_faiss():
        model = faiss.Kmeans(
            X.shape[1],
            int(k),
            niter=ours.n_iter_,
            max_points_per_centroid=len(X),
            min_points_per_centroid=1,
        )
        model.train(rows, init_centroids=start)
        return model.index.search(rows, 1)[0].sum()

    rivals = {
        "scikit-learn": lambda: theirs.fit(rows).inertia_,
        "oneDAL": lambda: intel.fit(rows).inertia_,
    }
    yield (
        "fit",
        lambda: ours.fit(rows).inertia_,
        rivals | ({"faiss": by_faiss} if form == "float32" else {}),
    )
    for model in theirs, intel:
        model.cluster_centers_ = np.array(ours.cluster_centers_)
    yield "predict", partial(ours.predict, rows), {"scikit-learn": partial(theirs.predict, rows)}


FAMILIES = [
    *((bayes, name, DENSE) for name in ("GaussianNB", "CategoricalNB")),
    *((bayes, name, list(FORMS)) for name in ("MultinomialNB", "BernoulliNB")),
    *((em, kind, DENSE) for kind in ("full", "tied", "diag", "spherical")),
    *((means, "KMeans", list(FORMS)) for _ in range(3)),
]


def shape(random, name, most_work):
    while True:
        n, d, k = np.exp(random.uniform(np.log([100, 1, 2]), np.log([10**7, 1000, 1000]))).astype(
            int
        )
        is_matrix = name in ("full", "tied")
        work = (
            n * (d + 4) * (k + 4) * (0.05 if name == "KMeans" else 1)
            + is_matrix * k * d * d * (n + 4 * d) / 30
        )
        if 3 * k <= n and work < most_work:
            return n, d, k


def contest(ours, rivals):
    """Our milliseconds, our lead over the fastest rival, and its name."""
    time.sleep(0.1)  # the rivals' threads spin for a while
    (seconds, answer), results = brief_time(ours), []
    for rival, call in rivals.items():
        for n_threads in 1, None:
            with POOLS.limit(limits=n_threads):
                rival_seconds, theirs = brief_time(call)
            agrees = np.isclose(answer, theirs, 0.01, 0.01).mean() > 0.99
            results.append((rival_seconds / seconds, rival + ("" if agrees else " (differs)")))
    return seconds * 1e3, *min(results)


def trials(count, seed, most_work):
    random = np.random.default_rng(seed)
    for at in range(count):
        family, name, forms = FAMILIES[at % len(FAMILIES)]
        (n, d, k), form = shape(random, name, most_work), str(random.choice(forms))
        X, y = blobs(n, d, k)
        y[:k] = np.arange(k)
        for method, ours, rivals in family(name, X, y, form):
            yield name, method, n, d, k, form, *contest(ours, rivals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=110)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-work", type=float, default=5e7)
    arguments = parser.parse_args()
    match_blas_kernels()
    warnings.simplefilter("ignore")
    columns = ["model", "call", "n", "d", "k", "form", "ms", "lead", "rival"]
    table = pd.DataFrame(
        trials(arguments.shapes, arguments.seed, arguments.most_work), columns=columns
    )
    print(table.groupby(["model", "call"]).lead.agg(["min", "median", "max"]).round(1))
    print(table.nsmallest(15, "lead").round(2).to_string(index=False))
    print("Answers differ in:", table[table.rival.str.contains("differs")].round(2), sep="\n")
