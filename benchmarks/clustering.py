"""Whole k-means fits, seeding included. Our cost may exceed no rival's by more than 1%."""

from functools import partial

import datasets
import faiss
import numpy as np
from core import cost
from harness import PLAIN_EM, Problem, close, fitted_with_labels
from sklearn import cluster, metrics, mixture
from sklearn.datasets import load_digits, load_iris, load_sample_image, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from synthetic import blobs, size

import fastbayes


def fitted(estimator, X, k, **arguments):
    return estimator(k, random_state=0, **arguments).fit(X).cluster_centers_


def inertia(estimator, X, k):
    return estimator(k, random_state=0).fit(X).inertia_


def fitted_by_faiss(X, k, max_iter=25, **settings):
    """By default it trains on 256 rows for each centre. It then labels all, as the others do."""
    rows = np.asarray(X, np.float32)
    model = faiss.Kmeans(X.shape[1], k, niter=max_iter, **settings)
    model.train(rows)
    model.assign(rows)
    return model.centroids


def no_worse(X, margin=1.01):
    return lambda ours, theirs: cost(X, ours) <= margin * cost(X, theirs)


def whole_fit(title, X, k, floor, **arguments):
    from sklearnex.cluster import KMeans as OneDAL

    rivals = {
        "scikit-learn": partial(fitted, cluster.KMeans, X, k, **arguments),
        "scikit-learn, Elkan": partial(
            fitted, cluster.KMeans, X, k, algorithm="elkan", **arguments
        ),
        "faiss": partial(fitted_by_faiss, X, k, **arguments),
        "faiss, all rows": partial(
            fitted_by_faiss, X, k, max_points_per_centroid=len(X), **arguments
        ),
        "oneDAL": partial(fitted, OneDAL, X, k, **arguments),
    }
    ours = partial(fitted, fastbayes.KMeans, X, k, **arguments)
    return Problem(f"`KMeans.fit`, {title}, k {k}", ours, rivals, floor, no_worse(X))


def pixels():
    X = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32) / 255
    yield whole_fit("china.jpg, 273k × 3, float32", X, 64, 20)


def birch():
    yield whole_fit("Birch1, 100k × 2", datasets.array_sets("sipu")["birch1"]["X"] * 1.0, 100, 15)


def one_column():
    X = np.random.default_rng(0).lognormal(size=(10**6, 1))
    yield whole_fit("lognormal, 1M × 1", X, 16, 20)


def tall():
    yield whole_fit("64 overlapping blobs, 3M × 20", blobs(3 * 10**6, 20, 64)[0], 8, 5)


def sparse():
    X = TfidfVectorizer().fit_transform(datasets.newsgroups("train")[0])
    for k, floor in (20, 8), (200, 10):
        yield Problem(
            f"`KMeans.fit`, tf-idf of 20 Newsgroups, 11k × 130k, k {k}",
            partial(inertia, fastbayes.KMeans, X, k),
            {"scikit-learn": partial(inertia, cluster.KMeans, X, k)},
            floor,
            close(1e-3),
        )


def small():
    iris = load_iris().data
    yield whole_fit("iris, 150 × 4", iris, 3, 5)
    yield whole_fit("digits, 1,797 × 64", load_digits().data, 10, 4)
    ours, theirs = (m.GaussianMixture(3, random_state=0, **PLAIN_EM) for m in (fastbayes, mixture))
    rivals = {"scikit-learn": lambda: fitted_with_labels(theirs, iris).means_}
    yield Problem(
        "`GaussianMixture.fit`, iris, k 3", lambda: fitted_with_labels(ours, iris).means_, rivals, 6
    )


def silhouette():
    texts, topics = datasets.newsgroups("train")
    tfidf = TfidfVectorizer().fit_transform(texts)
    for title, (X, labels), metric in [
        ("30k × 10", blobs(30_000, 10, 8), "euclidean"),
        ("30k × 100", blobs(30_000, 100, 8), "euclidean"),
        ("30k × 100, well apart", make_blobs(30_000, 100, centers=8, random_state=0), "euclidean"),
        ("15k × 784", blobs(15_000, 784, 8), "euclidean"),
        ("30k × 384, float32", blobs(30_000, 384, 8, np.float32), "cosine"),
        ("tf-idf of 20 Newsgroups", (tfidf, topics), "euclidean"),
        ("tf-idf of 20 Newsgroups", (tfidf, topics), "cosine"),
    ]:
        yield Problem(
            f"`silhouette_samples`, {metric}, {title}",
            partial(fastbayes.silhouette_samples, X, labels, metric=metric),
            {"scikit-learn": partial(metrics.silhouette_samples, X, labels, metric=metric)},
            10,
            close(1e-6),
        )


def fashion():
    yield whole_fit("Fashion-MNIST, 70k × 784, float32", datasets.fashion_mnist(), 256, 8)


def noise():
    X = np.random.default_rng(0).standard_normal((200_000, 128), np.float32)
    yield whole_fit("20 iterations on noise, 200k × 128, float32", X, 256, 1.2, max_iter=20)


def refine():
    for name, data in datasets.array_sets("sipu").items():
        X, k = data["X"] * 1.0, len(data["centroids"])
        yield Problem(
            f"`KMeans(refine=True)`, {name}",
            partial(fitted, fastbayes.KMeans, X, k, refine=True),
            {"scikit-learn, 10 starts": partial(fitted, cluster.KMeans, X, k, n_init=10)},
            1,
            no_worse(X, 1.002),
        )


def mini_batch():
    def three_fits(estimator, X, k):
        return [estimator(k, random_state=seed).fit(X).inertia_ for seed in range(3)]

    for n, d, k in (300_000, 3, 64), (500_000, 16, 64), (200_000, 128, 256):
        X, _ = blobs(n, d, k, np.float32)
        yield Problem(
            f"`MiniBatchKMeans.fit`, 3 seeds, float32, {size(n)} × {d}, k {k}",
            partial(three_fits, fastbayes.MiniBatchKMeans, X, k),
            {"scikit-learn": partial(three_fits, cluster.MiniBatchKMeans, X, k)},
            5,
            lambda ours, theirs: sum(ours) <= sum(theirs),
        )


SUITES = [pixels, birch, one_column, tall, sparse, small, fashion, noise, refine]
SUITES += [mini_batch, silhouette]
