"""Mixtures beyond scikit-learn's: model choice, missing values and categorical columns."""

import subprocess
from functools import partial
from itertools import product

import numpy as np
from harness import PLAIN_EM, Problem, close, fitted_with_labels
from sklearn import mixture
from synthetic import blobs, size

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
        # `bic` would take a further E-step, so the last one of the fit stands in for it.
        fits = [model.fit(X) for model in models]
        scores = [it._n_parameters() * np.log(len(X)) - 2 * len(X) * it.lower_bound_ for it in fits]
        return fits[np.argmin(scores)].bic(X)

    title = "choice among 36 mixtures by BIC, 50k × 10"
    yield Problem(title, ours, {"scikit-learn": loop}, 10, lambda a, b: b - 100 < a < b + 0.1)


def missing_values():
    X, labels = blobs(100_000, 10, 8)
    incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    start = {
        "weights_init": np.full(8, 1 / 8),
        "means_init": [X[labels == c].mean(axis=0) for c in range(8)],
        "precisions_init": np.tile(np.eye(10), (8, 1, 1)),
    }

    def fit(library, rows):
        model = library.GaussianMixture(8, max_iter=10, tol=0, reg_covar=1e-6, **start)
        model.fit_predict(rows)
        return model.means_

    yield Problem(
        "10 EM iterations, full, 100k × 10, k 8, 10% missing",
        partial(fit, fastbayes, incomplete),
        {"scikit-learn, complete": partial(fit, mixture, X)},
        1,
        close(0.03),
    )


def many_components():
    """Far components are pruned, and near ones cannot be."""
    n, k = 60_000, 512
    for kind, d in ("full", 16), ("diag", 39):
        random, unit = np.random.default_rng(0), np.eye(d) if kind == "full" else np.ones(d)
        means, labels = random.standard_normal((k, d)), random.integers(k, size=n)
        noise = random.standard_normal((n, d))
        start = {"weights_init": np.full(k, 1 / k), "precisions_init": np.array([unit] * k)}

        def fit(spread, means=means, labels=labels, noise=noise, kind=kind, start=start):
            model = fastbayes.GaussianMixture(k, covariance_type=kind, max_iter=4, tol=0, **start)
            model.set_params(means_init=spread * means, reg_covar=1e-6)
            return partial(model.fit, spread * means[labels] + noise)

        yield Problem(
            f"4 EM iterations, {kind}, {size(n)} × {d}, k {k}, well apart",
            fit(10),
            {"ours, where they overlap": fit(0.5)},
            2,
            lambda *models: len({it.n_iter_ for it in models}) == 1,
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
        model = fastbayes.Mixture(k, column_kinds="categorical", n_init=1, max_iter=n_iter, tol=0)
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
    ).set_params(reg_covar=1e-6)
    yield Problem(
        "30 iterations of `SemiSupervisedNB(GaussianNB())`, 100k × 20, k 10",
        lambda: classifier.fit(X, labels).n_iter_,
        {"our diagonal mixture": lambda: density.fit(X).n_iter_},
        0.5,
    )


def variational():
    X, _ = blobs(100_000, 16, 16)

    def fit(library):
        model = library.BayesianGaussianMixture(n_components=16, random_state=0, **PLAIN_EM)
        return fitted_with_labels(model.set_params(max_iter=20), X).means_

    title = "`BayesianGaussianMixture.fit`, 20 iterations, 100k × 16, k 16"
    yield Problem(title, partial(fit, fastbayes), {"scikit-learn": partial(fit, mixture)}, 15)


def acceleration():
    for n, d, k, kind in (50_000, 2, 3, "full"), (20_000, 10, 4, "full"), (20_000, 20, 6, "diag"):
        X, labels = blobs(n, d, k)
        X -= 0.55 * np.array([X[labels == c].mean(axis=0) for c in range(k)])[labels]

        def fit(accelerate, X=X, k=k, kind=kind):
            limits = {"tol": 1e-8, "reg_covar": 1e-6, "max_iter": 10_000, "random_state": 0}
            model = fastbayes.GaussianMixture(k, covariance_type=kind, **limits)
            return model.set_params(accelerate=accelerate).fit(X).score(X)

        title = f"`accelerate=True`, `tol=1e-8`, {kind}, {size(n)} × {d}, k {k}"
        rivals = {"our plain EM": partial(fit, False)}
        yield Problem(title, partial(fit, True), rivals, 3, lambda a, b: a > b - 1e-9)


def mclust():
    """It needs R's mclust, and `Rscript` on the path. R's start-up is under 1% of its time."""
    X, labels = blobs(10_000, 10, 4)
    axes = np.eye(10) + 0.3 * np.random.default_rng(0).standard_normal((4, 10, 10))
    script = "library(mclust); cat(-Mclust(read.table(file('stdin')), verbose=FALSE)$bic)"

    def ours(rows):
        model = fastbayes.GaussianMixture("auto", covariance_type="mclust", random_state=0)
        return model.fit(rows).bic(rows)

    def theirs(rows):
        text = "\n".join(" ".join(map(repr, row)) for row in rows.tolist())
        how = {"input": text, "text": True, "capture_output": True, "check": True}
        return float(subprocess.run(["Rscript", "-e", script], **how).stdout)

    for name, rows in ("round", X), ("tilted", np.einsum("nij,nj->ni", axes[labels], X)):
        title = f"choice among mclust's 126 mixtures, {name} clusters, 10k × 10"
        rivals = {"mclust": partial(theirs, rows)}
        yield Problem(title, partial(ours, rows), rivals, 20, lambda a, b: a < b + 0.1)


SUITES = [
    model_choice,
    variational,
    acceleration,
    mclust,
    missing_values,
    latent_classes,
    known_labels,
]
SUITES += [many_components]
