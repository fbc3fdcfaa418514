"""Simulate the likelihood ratio test's rate of false rejections, and the bootstrap's coverage."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import fastbayes as fb

N_SETS = 200
CHANCES = np.array([[0.85, 0.8, 0.9, 0.7, 0.8, 0.75], [0.2, 0.1, 0.3, 0.15, 0.25, 0.2]])
CENTRES = np.array([[0, 0], [3, 1]])
SHARE = 0.35  # of the second group


def two_gaussians(random, n=400):
    return random.normal(CENTRES[(random.random(n) < SHARE).astype(int)])


def two_classes(random, n=400):
    return pd.DataFrame(random.random((n, 6)) < CHANCES[(random.random(n) < SHARE).astype(int)])


NULLS = {
    "2 Gaussians against 1": (lambda random: random.normal(size=(200, 2)), fb.GaussianMixture(2)),
    "3 Gaussians against 2": (two_gaussians, fb.GaussianMixture(3)),
    "3 latent classes against 2": (two_classes, fb.Mixture(3, n_init=4)),
}


def rejects(name, seed):
    """With 19 resamples, a test at 0.05 rejects if none reaches the statistic."""
    warnings.simplefilter("ignore")
    draw, model = NULLS[name]
    X = draw(np.random.default_rng(seed))
    model.set_params(random_state=seed, n_threads=1).fit(X)
    return fb.likelihood_ratio_test(model, X, 19, seed, verbose=False).p_value <= 0.05


def covers(seed):
    X = two_gaussians(np.random.default_rng(seed))
    model = fb.GaussianMixture(2, random_state=seed, n_threads=1).fit(X)
    frame = fb.bootstrap(model, X, random_state=seed, verbose=False).to_frame()
    order = np.argsort(np.argsort(model.means_[:, 0]))
    truth = np.r_[np.array([1 - SHARE, SHARE])[order], CENTRES[order].flat, 2 * [1, 0, 0, 1]]
    return ((frame["low"] <= truth) & (truth <= frame["high"])).groupby(frame["parameter"]).mean()


if __name__ == "__main__":
    with Parallel(-1) as parallel:
        coverage = pd.concat(parallel(delayed(covers)(seed) for seed in range(N_SETS // 2)), axis=1)
        print("Coverage:", coverage.mean(axis=1).round(3).to_dict(), flush=True)
        for name in NULLS:
            rejections = parallel(delayed(rejects)(name, seed) for seed in range(N_SETS))
            print(f"{name}: {np.mean(rejections):.1%} rejected", flush=True)
