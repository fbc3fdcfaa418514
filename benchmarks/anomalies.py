"""Anomaly detectors on the ODDS, ADBench and OddBench sets, and their speed.

Each is trained on a random half of the normal rows, and tested on the other normal rows and half
of the anomalies. The neighbours get standardised columns.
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


def split(data, fault_share, seed):
    """Training rows with that share of faults, test rows, and which of those are anomalies."""
    X, is_anomaly = data["X"].astype(float), data["y"].ravel() > 0
    random = np.random.default_rng(seed)
    normal = random.permutation(X[~is_anomaly])[:3000]
    anomalies = random.permutation(X[is_anomaly])[:500]
    n_training, n_spare = len(normal) // 2, len(anomalies) // 2
    faults = anomalies[: min(n_spare, round(fault_share * n_training))]
    training = random.permutation(np.vstack([normal[:n_training], faults]))
    test = np.vstack([normal[n_training:], anomalies[n_spare:]])
    return training, test, np.arange(len(test)) >= len(normal) - n_training


def auc(detector, training, test, is_anomaly):
    return roc_auc_score(is_anomaly, -detector.fit(training).score_samples(test))


def print_row(title, figures):
    print(f"| {title} |", *(f"{figure:.3f} |" for figure in figures), flush=True)


def ranking(collections):
    detectors = {"`AnomalyDetector()`": ours} | RIVALS
    print("| training rows |", *(f"{name} |" for name in detectors))
    for name, sets in collections.items():
        for share in 0, 0.05:
            for seeds in range(1), range(1, 4):
                splits = [split(data, share, seed) for data in sets for seed in seeds]
                means = [np.mean([auc(new(), *it) for it in splits]) for new in detectors.values()]
                print_row(f"{name}, {share:.0%} faults, seeds {list(seeds)}", means)


def own_rows(sets):
    """Each detector scores the whole table that it was fitted on."""
    tables = [(data["X"], data["X"], data["y"].ravel()) for data in sets]
    detectors = ours, *RIVALS.values()
    means = [np.mean([auc(new(), *table) for table in tables]) for new in detectors]
    print_row("ODDS, the fitted rows", means)


def alarms(sets):
    print("| training rows | recall | false alarms |")
    for share in 0, 0.02:
        splits = [split(data, share, seed) for data in sets for seed in range(3)]
        for trim in 0, 0.04:
            shares = []
            for training, test, is_anomaly in splits:
                is_flagged = ours(trim=trim).fit(training).predict(test) == -1
                shares.append((is_flagged[is_anomaly].mean(), is_flagged[~is_anomaly].mean()))
            print_row(f"ODDS, {share:.0%} faults, trim={trim}", np.mean(shares, axis=0))


def quality():
    odds, adbench, oddbench = (
        list(datasets.array_sets(folder).values()) for folder in ("odds", "adbench", "oddbench")
    )
    ranking({"ODDS and ADBench": odds + adbench, "OddBench": oddbench})
    own_rows(odds)
    alarms(odds)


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
