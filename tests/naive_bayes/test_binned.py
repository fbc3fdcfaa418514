"""The kind "binned"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import CategoricalNB
from subjects import blobs

from fastbayes import AnomalyDetector, MixedNB, Mixture, merge


def binned():
    return MixedNB(numbers="binned")


def codes(model, X):
    return np.c_[*(np.searchsorted(it["edges"], X[:, j]) for j, it in model.parameters_.items())]


@pytest.mark.parametrize("n", [20, 900])
def test_it_is_categorical_over_the_bins_of_the_first_batch(n):
    X, y = blobs(1000)
    model = binned().fit(X[:n], y[:n])
    before = codes(model, X)
    assert_array_equal(codes(model.partial_fit(X[n:], y[n:]), X), before)
    assert_allclose(model.predict_proba(X), CategoricalNB().fit(before, y).predict_proba(before))


@pytest.mark.parametrize("n", [2000, 400_000])
def test_a_heavy_value_has_a_bin_of_its_own_and_the_rest_share_theirs(n):
    random = np.random.default_rng(0)
    x = random.standard_cauchy((n, 1)) * (random.random((n, 1)) < 0.4)
    found = codes(binned().fit(x, np.arange(n) % 2), x)
    assert_array_equal(found == found[x == 0][0], x == 0)
    sizes = np.bincount(found[x != 0])
    assert 32 <= len(sizes) <= 131
    assert sizes.max() < 1.5 * sizes.mean()


def test_neighbouring_and_extreme_floats_stay_apart():
    x = np.array([-1.7e308, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308])[:, None]
    model = binned().fit(x, range(6))
    assert model.predict(x).tolist() == list(range(6))
    assert "P(1.7e+308)" in model.summary()


def test_merge_needs_the_same_edges():
    X, y = blobs()
    with pytest.raises(ValueError, match="column 0 have different edges"):
        merge([binned().fit(X[:99], y[:99]), binned().fit(X[99:], y[99:])])
    twice = merge([binned().fit(X, y), binned().fit(X, y[::-1])])
    assert_allclose(
        twice.predict_proba(X), binned().fit(X, y).partial_fit(X, y[::-1]).predict_proba(X)
    )


def test_a_column_gets_its_bins_with_its_first_values():
    model = MixedNB(column_kinds={"x": "binned"}).partial_fit([{"x": None, "c": "a"}], [0])
    model.partial_fit([{"x": "1"}, {"x": 5}], [0, 1])
    assert_allclose(model.predict_proba({"x": 4}), [[0.5, 0.5]])  # 2/3 · 1/3 against 1/3 · 2/3


def test_infinity_is_refused():
    with pytest.raises(ValueError, match="infinity"):
        binned().fit([[1.0], [np.inf]], [0, 1])
    with pytest.raises(ValueError, match="infinity"):
        binned().fit([{"x": 1.0}, {"x": 2.0}], [0, 1]).predict({"x": -np.inf})


def test_a_mixture_draws_values_that_the_columns_had():
    X = pd.DataFrame({"x": blobs()[0][:, 0], "on": pd.date_range("2020-01-01", periods=200)})
    mixture = Mixture(2, numbers="binned", n_init=1, tol=1e-3, random_state=0)
    rows, _ = mixture.fit(X).sample(50)
    assert set(rows.x) <= set(X.x)
    assert set(pd.to_datetime(rows.on)) <= set(X.on)
    detector = AnomalyDetector(0.1, estimator=mixture, random_state=0).fit(X)
    assert {it.column for it in detector.explain(X[:1])} == {"x", "on"}
