"""ROC AUC and time of anomaly detectors on the ODDS sets.

Each is trained on a random half of the normal rows, 3,000 at most, and tested on the other
normal rows and the anomalies. The rivals get standardised columns.
"""

import argparse
import time
import warnings
from pathlib import Path

import datasets
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastbayes import AnomalyDetector


class FifthNeighbour(NearestNeighbors):
    def score_samples(self, X):
        return -self.kneighbors(X)[0][:, -1]


class BestMixture(GaussianMixture):
    def fit(self, X, y=None):
        fits = (GaussianMixture(k, reg_covar=1e-3, random_state=0).fit(X) for k in (1, 2, 4, 8))
        vars(self).update(vars(min(fits, key=lambda fit: fit.bic(X))))
        return self


DETECTORS = {
    "`AnomalyDetector()`": lambda: AnomalyDetector(random_state=0),
    "Isolation Forest": lambda: IsolationForest(random_state=0),
    "one mixture, chosen by BIC": lambda: make_pipeline(StandardScaler(), BestMixture()),
    "distance to the 5th neighbour": lambda: make_pipeline(StandardScaler(), FifthNeighbour()),
}


def splits(n_seeds):
    for data in datasets.array_sets("odds").values():
        X, y = data["X"], data["y"].ravel()
        for seed in range(n_seeds):
            normal = np.random.default_rng(seed).permutation(np.flatnonzero(y == 0))
            training = normal[: min(len(normal) // 2, 3000)]
            yield X[training], np.delete(X, training, axis=0), np.delete(y, training)


def trial(detector, training, test, is_anomaly):
    start = time.perf_counter()
    detector.fit(training)
    fitted = time.perf_counter()
    scores = detector.score_samples(test)
    scored = time.perf_counter()
    return roc_auc_score(is_anomaly, -scores), fitted - start, scored - fitted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    datasets.FOLDER = parser.parse_args().data
    warnings.filterwarnings("ignore", "A false-alarm rate")  # the smallest sets have 53 rows
    print("| detector | mean ROC AUC | mean fit | mean scoring |\n|---|--:|--:|--:|")
    for name, new in DETECTORS.items():
        auc, fit, scoring = np.mean([trial(new(), *split) for split in splits(3)], axis=0)
        print(f"| {name} | {auc:.3f} | {fit * 1e3:.1f} ms | {scoring * 1e3:.1f} ms |", flush=True)
