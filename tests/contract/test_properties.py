"""Weights equal repeats, batches equal the whole, and threads change no bit."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from subjects import answers, assert_same, each

from fastbayes._parallel import threads

SEEDS = pytest.mark.parametrize("seed", range(3))


def pick(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@each("weights")
@SEEDS
def test_weights_equal_repeats(subject, seed):
    X, y = subject.data(seed=seed)
    weights = np.random.default_rng(seed).integers(4, size=len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = subject.new().fit(X, y, sample_weight=weights)
    assert_same(answers(weighted, X), answers(subject.new().fit(pick(X, rows), y[rows]), X), 1e-9)


@each("zero")
@SEEDS
def test_a_row_of_weight_zero_changes_nothing(subject, seed):
    X, y = subject.data(seed=seed)
    kept = np.random.default_rng(seed).random(len(y)) < 0.7
    spoiled = np.where(kept[:, None], X, 1000) if "array" in subject.traits else X
    weighted = subject.new().fit(spoiled, y, sample_weight=kept)
    assert_same(answers(weighted, X), answers(subject.new().fit(X[kept], y[kept]), X), 1e-8)


@each("bayes weights")
def test_a_class_without_weight_stays(subject):
    X, y = subject.data()
    model = subject.new().fit(X, y, sample_weight=y != 1)
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each("stream")
@SEEDS
def test_batches_equal_the_whole(subject, seed):
    X, y = subject.data(seed=seed)
    random = np.random.default_rng(seed)
    if "array" in subject.traits:
        X[random.random(X.shape) < 0.1] = np.nan
    weights = random.uniform(0.5, 2, len(y))
    edges = np.unique([0, 1, 2, 3, *random.integers(len(y), size=12), len(y)])
    model = subject.new()
    for rows in (slice(*ends) for ends in pairwise(edges)):
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2], sample_weight=weights[rows])
    whole = subject.new().fit(X, y, sample_weight=weights)
    assert_same(answers(model, X), answers(whole, X), 1e-9)


@each()
def test_the_thread_count_changes_no_bit(subject, calls):
    """Counting takes so little time that only many rows are shared out."""
    X, y = subject.data(n=120_000 if subject.traits >= {"bayes", "array"} else 20_000, d=20)
    forms = [X, sparse.csr_array(X)] if "sparse" in subject.traits else [X]
    jobs = calls(threads._Job, "finish")
    for rows in forms:
        expected = answers(subject.new(n_threads=1).fit(rows, y), rows)
        for n_threads in (2, 5):
            jobs.clear()
            model = subject.new(n_threads=n_threads).fit(rows, y)
            assert jobs
            assert_same(answers(model, rows), expected)
