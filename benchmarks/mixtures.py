"""Mixtures beyond scikit-learn's: model choice, gaps and categorical columns."""

from functools import partial
from itertools import product

import numpy as np
from harness import Problem, close
from sklearn import mixture
from synthetic import blobs

import fastbayes


def model_choice():
    X, labels = blobs(50_000, 10, 4)
    X += 3 * np.eye(10)[labels]

    def ours():
        return (
            fastbayes.GaussianMixture("auto", covariance_type="auto", random_state=0).fit(X).bic(X)
        )

    def loop():
        candidates = product(range(1, 10), ("full", "tied", "diag", "spherical"))
        models = (
            mixture.GaussianMixture(k, covariance_type=t, random_state=0) for k, t in candidates
        )
        return min(model.fit(X).bic(X) for model in models)

    title = "choice among 36 mixtures by BIC, 50k × 10"
    yield Problem(title, ours, {"scikit-learn": loop}, 10, lambda a, b: b - 100 < a < b + 0.1)


def gaps():
    X, labels = blobs(100_000, 10, 8)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    start = {
        "weights_init": np.full(8, 1 / 8),
        "means_init": [X[labels == c].mean(axis=0) for c in range(8)],
        "precisions_init": np.tile(np.eye(10), (8, 1, 1)),
    }

    def fit(library, rows):
        model = library.GaussianMixture(8, max_iter=10, tol=0, **start)
        model.fit_predict(rows)
        return model.means_

    yield Problem(
        "10 EM iterations, full, 100k × 10, k 8, 10% gaps",
        partial(fit, fastbayes, gappy),
        {"scikit-learn, no gaps": partial(fit, mixture, X)},
        1,
        close(0.03),
    )


def latent_classes():
    import torch
    from pomegranate.distributions import Categorical
    from pomegranate.gmm import GeneralMixtureModel
    from stepmix.stepmix import StepMix

    n, d, levels, k, n_iter = 50_000, 20, 5, 4, 30
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.ones(levels), (k, d))[random.integers(k, size=n)]
    X = (random.random((n, d, 1)) > chances.cumsum(axis=2)[:, :, :-1]).sum(axis=2)

    def ours():
        kinds = dict.fromkeys(range(d), "categorical")
        model = fastbayes.Mixture(k, column_kinds=kinds, n_init=1, max_iter=n_iter, tol=0)
        return model.set_params(random_state=0).fit(X).score(X)

    def pomegranate():
        starts = np.random.default_rng(0).dirichlet(np.full(levels, 5), (k, d)).astype(np.float32)
        parts, rows = [Categorical(torch.tensor(start)) for start in starts], torch.tensor(X)
        model = GeneralMixtureModel(parts, max_iter=n_iter, tol=-np.inf, check_data=False)
        return float(model.fit(rows).log_probability(rows).mean())

    def stepmix():
        settings = {"abs_tol": 0, "rel_tol": 0, "progress_bar": 0, "random_state": 0}
        return StepMix(k, measurement="categorical", max_iter=n_iter, **settings).fit(X).score(X)

    title = f"{n_iter} EM iterations, 50k × {d} categorical, k {k}"
    yield Problem(title, ours, {"pomegranate": pomegranate, "StepMix": stepmix}, 10, close(1e-3))


def known_labels():
    """Both take the same E-step, so they should cost about the same."""
    X, labels = blobs(100_000, 20, 10)
    labels[10_000:], limits = -1, {"max_iter": 30, "tol": 0}
    classifier = fastbayes.SemiSupervisedNB(fastbayes.GaussianNB(), **limits)
    density = fastbayes.GaussianMixture(
        10, covariance_type="diag", init_params="random_from_data", random_state=0, **limits
    )
    yield Problem(
        "30 iterations of `SemiSupervisedNB(GaussianNB())`, 100k × 20, k 10",
        lambda: classifier.fit(X, labels).n_iter_,
        {"our diagonal mixture": lambda: density.fit(X).n_iter_},
        0.5,
    )


SUITES = [model_choice, gaps, latent_classes, known_labels]
