"""WeightedTextNB beside a linear SVM, fastText and TextNB: accuracy, speed, size and growth."""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import datasets
import fasttext
import numpy as np
from harness import best_seconds, duration, match_blas_kernels
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fastbayes
from fastbayes import TextNB, WeightedTextNB

MESSAGE = ["Are you coming to the game tonight? Call me when you get there"]


def svm(X, y):
    vectoriser = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2))
    return make_pipeline(vectoriser, LinearSVC()).fit(X, y)


def one_line(text):
    return " ".join(text.lower().split())


def fast_text(X, y, folder):
    path = folder / "train.txt"
    lines = (f"__label__{label} {one_line(text)}\n" for text, label in zip(X, y, strict=True))
    path.write_text("".join(lines), "utf-8")
    return fasttext.train_supervised(
        str(path), epoch=25, lr=0.5, wordNgrams=2, dim=50, thread=2, verbose=0
    )


def compare(folder):
    print("| set | accuracy | SVM | fastText | log loss | TextNB | fit |", end=" ")
    print("over SVM | over fastText | batch, over SVM | one message, over SVM | MB |")
    found = []
    for name, ((X, y), (new, truth)) in datasets.text_sets().items():
        order = np.random.default_rng(0).permutation(len(y))  # which fastText needs
        X, y = [X[row] for row in order], y[order]
        codes = {label: str(code) for code, label in enumerate(np.unique(np.r_[y, truth]))}
        seconds, ours = best_seconds(partial(WeightedTextNB().fit, X, y))
        svm_seconds, theirs = best_seconds(partial(svm, X, y))
        fast_seconds, fast = best_seconds(partial(fast_text, X, list(map(codes.get, y)), folder))
        guesses = [labels[0] for labels in fast.predict(list(map(one_line, new)))[0]]
        losses = [
            log_loss(truth, model.predict_proba(new), labels=model.classes_)
            for model in (ours, TextNB().fit(X, y))
        ]
        leads = [
            best_seconds(partial(theirs.predict, texts))[0]
            / best_seconds(partial(ours.predict, texts))[0]
            for texts in (new, MESSAGE)
        ]
        fastbayes.save(ours, folder / "model")
        found.append(
            [
                ours.score(new, truth),
                theirs.score(new, truth),
                np.mean(np.array([f"__label__{codes[label]}" for label in truth]) == guesses),
                *losses,
                seconds,
                svm_seconds / seconds,
                fast_seconds / seconds,
                *leads,
                (folder / "model").stat().st_size / 1e6,
            ]
        )
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in found[-1]), flush=True)
    table = np.array(found)
    means = [*table[:, :5].mean(axis=0), *np.exp(np.log(table[:, 5:]).mean(axis=0))]
    print("| mean, from the fit on geometric |", *(f"{figure:.3f} |" for figure in means))


def grow():
    """Zipf's words, of which a quarter depend on the class."""
    random = np.random.default_rng(0)
    for n, k in (10_000, 10), (100_000, 10), (10_000, 500):
        y = random.integers(k, size=n)
        words = random.zipf(1.2, (n, 20)) % 10**6 + 7 * y[:, None] * (random.random((n, 20)) < 0.25)
        X = [" ".join(f"w{word:x}" for word in text) for text in words]
        seconds, _ = best_seconds(partial(WeightedTextNB().fit, X, y))
        tracemalloc.start()
        WeightedTextNB().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"| {n:,} texts, {k} classes | {duration(seconds)} | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    datasets.FOLDER = parser.parse_args().data
    match_blas_kernels()
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch))
    grow()
