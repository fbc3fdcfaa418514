"""Anomaly detectors on the ODDS and ADBench sets, and their speed.

Each is trained on a random half of the normal rows, and tested on the other normal rows and the
anomalies. The neighbours get standardised columns.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import datasets
import numpy as np
from harness import HEADER, Problem, match_blas_kernels, measure
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import blobs

from fastbayes import AnomalyDetector


class FiveNeighbours(NearestNeighbors):
    def score_samples(self, X):
        return -self.kneighbors(X)[0].mean(axis=1)


ours = partial(AnomalyDetector, random_state=0)
RIVALS = {
    "the mean distance to 5 neighbours": lambda: make_pipeline(StandardScaler(), FiveNeighbours()),
    "Isolation Forest": partial(IsolationForest, random_state=0),
}


def splits(sets, fault_share, n_seeds=3):
    for data in sets:
        X, y = data["X"], data["y"].ravel()
        for random in map(np.random.default_rng, range(n_seeds)):
            normal, faults = (random.permutation(np.flatnonzero(y == it)) for it in (0, 1))
            n_faults = min(round(fault_share * len(normal) / 2), len(faults) // 2)
            training = random.permutation(np.r_[normal[: len(normal) // 2], faults[:n_faults]])
            yield X[training], np.delete(X, training, axis=0), np.delete(y, training)


def trial(detector, training, test, is_anomaly):
    """ROC AUC; and of ours, the recall and the false alarms at a rate of 0.01."""
    scores = detector.fit(training).score_samples(test)
    is_flagged = (
        scores < detector.offset_ if isinstance(detector, AnomalyDetector) else scores * np.nan
    )
    shares = (is_flagged[is_anomaly == it].mean() for it in (1, 0))
    return roc_auc_score(is_anomaly, -scores), *shares


def quality():
    odds, adbench = map(datasets.array_sets, ("odds", "adbench"))
    every = [*adbench.values(), *odds.values()]
    plain, trimmed = {"`AnomalyDetector()`": ours}, {"`trim=0.04`": partial(ours, trim=0.04)}
    print("| training rows | detector | ROC AUC | recall | false alarms |\n|---|---|--:|--:|--:|")
    for title, sets, share, detectors in [
        ("16 sets, on which the score was chosen", every[::2], 0, plain | RIVALS),
        ("the other 15", every[1::2], 0, plain | RIVALS),
        ("ODDS", odds.values(), 0, trimmed),
        ("ODDS with 2% faults", odds.values(), 0.02, plain | trimmed | RIVALS),
        ("pendigits with 0.5% faults", [odds["pendigits"]], 0.005, plain | trimmed),
    ]:
        for name, new in detectors.items():
            found = np.mean([trial(new(), *split) for split in splits(sets, share)], axis=0)
            print(
                f"| {title} | {name} |",
                *(f"{it:.3f} |".replace("nan", "") for it in found),
                flush=True,
            )


def speed():
    print(HEADER)
    for n, d in (3000, 8), (3000, 20), (20_000, 20), (4000, 100):
        training, test = np.split(blobs(n + 100_000, d, 10)[0], [n])
        rival = FiveNeighbours(algorithm="brute").fit(training)
        problem = Problem(
            f"`score_samples`, 100,000 rows, after {n:,} × {d}",
            partial(ours().fit(training).score_samples, test),
            {"brute-force neighbours": partial(rival.score_samples, test)},
            3,
            lambda own, theirs: np.corrcoef(own, theirs)[0, 1] > 0.7,
        )
        measure(problem, False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    datasets.FOLDER = parser.parse_args().data
    warnings.filterwarnings("ignore", "A false-alarm rate")  # the smallest sets have 33 rows
    match_blas_kernels()
    quality()
    speed()
