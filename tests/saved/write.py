"""Pin a model of every subject, when a format version or an estimator is added.

Run `python -m saved.write` in tests/. It never replaces a file: those stand for users' files.
"""

import pickle
from collections import Counter
from copy import copy
from pathlib import Path

import numpy as np
from families import Exponential
from subjects import SUBJECTS, answers, counts, texts

import fastbayes
from fastbayes._format import FORMAT_VERSION

folder, numbers = Path(__file__).parent / f"format{FORMAT_VERSION}", Counter()
folder.mkdir(exist_ok=True)
for subject in SUBJECTS:
    name = type(subject.template).__name__
    numbers[name] += 1
    path = folder / f"{name}-{numbers[name]}.fastbayes"
    if not path.exists():
        X, y = subject.data(n=60)
        model = subject.new().fit(X, y)
        rows = X[:8].to_dict("records") if hasattr(X, "to_dict") else X[:8]
        fastbayes.save(model, path)
        case = model, rows, y[:8], answers(model, rows)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(case, protocol=5))


def in_batches():
    """States that one fit does not reach."""
    X, y = texts(n=400)
    layered = fastbayes.TextNB(ngram_range=(1, 2), stop_words=["wörd2"]).fit(X[:390], y[:390])
    yield layered.partial_fit(X[390:393], y[390:393]), X[392:], y[392:]
    X, y = counts(n=60)
    X[::5, 1:3] = np.nan
    kinds = {0: Exponential(), 1: "categorical", 2: "poisson", 3: "ignore"}
    yield fastbayes.MixedNB(m=2, column_kinds=kinds).fit(X[:50], y[:50]), X[50:], y[50:]
    yield fastbayes.BernoulliNB(binarize=2).fit(X[:50], y[:50]), X[50:], y[50:]
    settings = {"covariance_type": "spherical", "standardize": True, "half_life": 30}
    yield fastbayes.GaussianMixture(2, random_state=0, **settings).fit(X[:50]), X[50:], y[50:]


(folder / "learning").mkdir(exist_ok=True)
for model, X, y in in_batches():
    path = folder / "learning" / f"{type(model).__name__}.fastbayes"
    if not path.exists():
        fastbayes.save(model, path)
        case = model, X, y, answers(model, X), answers(copy(model).partial_fit(X, y), X)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(case, protocol=5))
