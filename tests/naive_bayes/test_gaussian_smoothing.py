"""`GaussianNB`'s default smoothing is relative to each column."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from subjects import blobs

from fastbayes import GaussianNB, from_sklearn, to_sklearn


def test_a_rate_counts_beside_a_price():
    random = np.random.default_rng(0)
    y = random.integers(2, size=4000)
    X = np.c_[random.normal(0.02 * y, 0.005), random.normal(5e5, 2e5, 4000)]
    best_accuracy = stats.norm.cdf(0.01 / 0.005)
    assert GaussianNB().fit(X, y).score(X, y) > best_accuracy - 0.01


def test_units_change_nothing():
    X, y = blobs(spread=1)
    X[y == 0, 0], X[:, 1] = 3, 7  # constant in one class, and in all
    chances = [GaussianNB().fit(it, y).predict_proba(it) for it in (X, X * [1e-9, 5, 1e9, 1, 1e3])]
    assert_allclose(*chances, atol=1e-9)


def test_scikit_learn_can_serve_the_model():
    X, y = blobs(spread=1)
    X *= [1e-6, 1, 1e6, 1, 1]
    ours = GaussianNB().fit(X, y)
    for converted in to_sklearn(ours), from_sklearn(to_sklearn(ours)):
        assert_allclose(converted.predict_proba(X), ours.predict_proba(X), atol=1e-9)


def test_a_column_that_is_constant_in_a_class_does_not_decide_alone():
    X = [[0, 0], [1, 0], [2, 0], [10, 0], [11, 0], [12, 3]]
    model = GaussianNB().fit(X, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.var_[:, 1], [np.var([0, 0, 0, 0, 0, 3]), 2])
    assert model.predict([[1, 1]]) == [0]
