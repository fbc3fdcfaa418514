"""How good the answers are on public data. Exits with 1 if a target is missed."""

import argparse
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

import fastbayes


def tables():
    X, y = datasets.labelled_table("housevotes84.csv", "Class")
    expected = pd.read_csv(datasets.FOLDER / "housevotes84_e1071_laplace3.csv")
    model = fastbayes.MixedNB(alpha=3).fit(X, y)
    gap = np.abs(model.predict_proba(X) - expected[model.classes_].to_numpy()).max()
    yield "`MixedNB(alpha=3)`, house votes: largest difference from R's e1071", gap, gap < 1e-9
    accuracy = cross_val_score(
        fastbayes.MixedNB(), *datasets.labelled_table("adult.csv.gz", "income")
    ).mean()
    yield "`MixedNB()`, Adult: 5-fold accuracy", accuracy, accuracy >= 0.83


def text():
    model = fastbayes.TextNB(variant="complement", weighting="tfidf")
    accuracy = model.fit(*datasets.newsgroups("train")).score(*datasets.newsgroups("test"))
    yield "`TextNB`, complement with tf-idf, 20 Newsgroups: accuracy", accuracy, accuracy >= 0.84


SUITES = {suite.__name__: suite for suite in (tables, text)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    arguments = parser.parse_args()
    datasets.FOLDER, missed = arguments.data, False
    print("| measure | figure |\n|---|--:|")
    for name in arguments.suites or SUITES:
        for title, figure, met in SUITES[name]():
            print(f"| {title} | {figure:.4g}{'' if met else ' MISSED'} |", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
