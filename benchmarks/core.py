"""The estimators that scikit-learn has too, on arrays."""

from functools import partial

import faiss
import numpy as np
from harness import PLAIN_EM, Problem, close
from rivals import onedal_em, onnx_runtime
from sklearn import cluster, mixture, naive_bayes
from synthetic import blobs, codes, size, word_counts

import fastbayes


def classifier(name, shape, X, y, floors):
    ours, theirs = getattr(fastbayes, name), getattr(naive_bayes, name)
    yield Problem(
        f"`{name}.fit`, {shape}",
        lambda: ours().fit(X, y),
        {"scikit-learn": lambda: theirs().fit(X, y)},
        floors[0],
        lambda a, b: close(1e-7)(a.predict_proba(X[:1000]), b.predict_proba(X[:1000])),
    )
    fitted = theirs().fit(X, y)
    rivals = {"scikit-learn": partial(fitted.predict_proba, X)}
    if isinstance(X, np.ndarray):
        rivals["ONNX Runtime"] = onnx_runtime(fitted, X, 1)
    predict = partial(ours().fit(X, y).predict_proba, X)
    title = f"`{name}.predict_proba`, the same"
    yield Problem(title, predict, rivals, floors[1], others_agree=close(1e-3))


def gaussian_nb():
    yield from classifier("GaussianNB", "1M × 50, 10 classes", *blobs(10**6, 50, 10), (12, 25))


def categorical_nb():
    shape = "1M × 30, 12 levels, 10 classes"
    yield from classifier("CategoricalNB", shape, *codes(10**6, 30, 12, 10), (30, 15))


def multinomial_nb():
    shape = "CSR 200k × 100k, 100 words a row, 20 classes"
    yield from classifier("MultinomialNB", shape, *word_counts(200_000, 100_000, 100, 20), (8, 8))


def bernoulli_nb():
    shape = "CSR 70k × 30k, 30 words a row, 3 classes"
    yield from classifier("BernoulliNB", shape, *word_counts(70_000, 30_000, 30, 3), (6, None))


def em_problem(covariance_type, n, d, k, floor=None):
    # fit_predict, because scikit-learn's fit labels the rows too.
    X, _ = blobs(n, d, k)
    precisions = {
        "full": np.tile(np.eye(d), (k, 1, 1)),
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }

    def fit(library):
        model = library.GaussianMixture(
            k,
            covariance_type=covariance_type,
            max_iter=10,
            tol=0,
            reg_covar=1e-6,
            weights_init=np.full(k, 1 / k),
            means_init=X[:k],
            precisions_init=precisions[covariance_type],
        )
        model.fit_predict(X)
        return model.means_

    title = f"10 EM iterations, {covariance_type}, {size(n)} × {d}, k {k}"
    rivals = {
        "scikit-learn": partial(fit, mixture),
        "oneDAL": partial(onedal_em, X, X[:k], covariance_type, 10),  # adds no 1e-6 to variances
    }
    return Problem(title, partial(fit, fastbayes), rivals, floor, others_agree=close(1e-3))


def em():
    yield em_problem("full", 500_000, 2, 8, 40)
    yield em_problem("full", 100_000, 16, 16, 14)
    yield em_problem("full", 20_000, 64, 16, 5)
    yield em_problem("diag", 100_000, 39, 64, 3)


def cost(X, centres):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(np.asarray(centres, np.float32))
    return index.search(np.asarray(X, np.float32), 1)[0].sum(dtype=np.float64)


def lloyd_problem(n, d, k, floor=None):
    X, _ = blobs(n, d, k, np.float32)

    def fit(library):
        model = library.KMeans(k, init=X[:k], max_iter=20, tol=0).fit(X)
        assert model.n_iter_ == 20
        return model.cluster_centers_

    def fit_faiss():
        model = faiss.Kmeans(d, k, niter=20, max_points_per_centroid=n)
        model.train(X, init_centroids=X[:k])
        return model.centroids

    return Problem(
        f"20 Lloyd iterations, float32, {size(n)} × {d}, k {k}",
        partial(fit, fastbayes),
        {"scikit-learn": partial(fit, cluster), "faiss": fit_faiss},
        floor,
        lambda ours, theirs: close(1e-4)(cost(X, ours), cost(X, theirs)),
    )


def lloyd():
    yield lloyd_problem(10**6, 3, 64, 5)
    yield lloyd_problem(500_000, 16, 64, 3)
    yield lloyd_problem(200_000, 128, 256, 1.3)


def one_row():
    X, y = codes(2000, 20, 12, 8)
    X = X.astype(np.float64)
    points, _ = blobs(2000, 20, 8)
    models = [(naive_bayes, name, {}, X) for name in sorted(naive_bayes.__all__)]
    plain = {"n_components": 8, "random_state": 0, **PLAIN_EM}
    models.append((mixture, "GaussianMixture", plain, points))
    models.append((cluster, "KMeans", {"n_clusters": 8, "random_state": 0}, points))
    for module, name, arguments, X in models:
        ours, theirs = (getattr(m, name)(**arguments).fit(X, y) for m in (fastbayes, module))
        yield Problem(
            f"`{name}.predict`, one row of 20, k 8",
            partial(ours.predict, X[:1]),
            {
                "scikit-learn": partial(theirs.predict, X[:1]),
                "ONNX Runtime": onnx_runtime(theirs, X[:1], 0, n_threads=1),
            },
            15,
        )


SUITES = [gaussian_nb, categorical_nb, multinomial_nb, bernoulli_nb, em, lloyd, one_row]
