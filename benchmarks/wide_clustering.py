"""k-means on embeddings and images, against faiss. Every call ends with exact labels."""

from functools import partial

import datasets
import faiss
import numpy as np
from clustering import fitted, fitted_by_faiss, no_worse
from faiss.contrib.e_means import NumpyEmeans
from harness import Problem

import fastbayes

# A title, the rows, k, and the floors of the approximate fit, of `predict` and of the exact fit.
SETS = [
    ("embeddings", datasets.embeddings, 1024, (3, 3, 1)),
    ("Fashion-MNIST", datasets.fashion_mnist, 256, (2, 2.5, 2)),
    ("embeddings", datasets.embeddings, 8192, (5, 3, None)),
]
SHARE = 1 if fastbayes.build_info()["int8"].endswith("vnni") else 0.5  # of the floors


def approximately(X, k, n_passes):
    model = fastbayes.KMeans(k, algorithm="approximate", n_passes=n_passes, random_state=0).fit(X)
    return model.cluster_centers_, model.labels_


def by_e_means(X, k, n_epochs):
    """The labels that `train` returns are those of its last epoch, not of its final centres."""
    model = NumpyEmeans(X.shape[1], k, nepochs=n_epochs)
    return model.train(X)[0], model.assign(X)[1].ravel()


def cost_of(X, centres, labels):
    runs = (slice(at, at + 5000) for at in range(0, len(X), 5000))
    return sum(np.square(X[at] - centres[labels[at]]).sum(dtype=float) for at in runs) / len(X)


def approximate():
    for title, load, k, (floor, _, _) in SETS:
        X = load()
        for n_passes in 2, 5:
            yield Problem(
                f"approximate `fit`, {n_passes} passes, {title}, k {k:,}",
                partial(approximately, X, k, n_passes),
                {"e-means": partial(by_e_means, X, k, n_passes)},
                SHARE * floor,
                lambda ours, theirs, X=X: cost_of(X, *ours) <= 1.001 * cost_of(X, *theirs),
            )


def nearest():
    for title, load, k, (_, floor, _) in SETS:
        X, model = load(), fastbayes.KMeans(k)
        model.cluster_centers_ = centres = np.array(approximately(X, k, 1)[0])
        yield Problem(
            f"`KMeans.predict`, {title}, k {k:,}",
            partial(model.predict, X),
            {"`faiss.knn`": lambda X=X, centres=centres: faiss.knn(X, centres, 1)[1].ravel()},
            SHARE * floor,
            lambda ours, theirs: np.mean(ours != theirs) < 1e-4,  # its products cancel near ties
        )


def exact():
    for title, load, k, (_, _, floor) in SETS[:2]:
        X = load()
        yield Problem(
            f"`KMeans.fit`, {title}, k {k:,}",
            partial(fitted, fastbayes.KMeans, X, k),
            {"faiss": partial(fitted_by_faiss, X, k)},
            SHARE * floor,
            no_worse(X),
        )


SUITES = [approximate, nearest, exact]
