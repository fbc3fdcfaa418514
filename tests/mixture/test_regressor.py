"""`MixtureRegressor` is least squares with one component, and follows bends with more."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from fastbayes import MixtureRegressor


def linear(n=300):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3)) * [1e-4, 1, 1e5] + [0, 50, 0]
    return X, X @ [2e4, -1, 1e-5] + random.normal(size=n)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_one_component_is_least_squares(n_targets):
    X, y = linear()
    y = y if n_targets == 1 else np.c_[y, y**2]
    expected = LinearRegression().fit(X / X.std(axis=0), y).predict(X / X.std(axis=0))
    means, deviations = MixtureRegressor().fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(means, expected, 1e-7)
    np.testing.assert_allclose(deviations[0], (y - expected).std(axis=0), 1e-6)


def test_a_missing_value_gives_least_squares_on_the_other_columns():
    X, y = linear()
    rest = X[:, 1:] / X[:, 1:].std(axis=0)
    predicted = MixtureRegressor().fit(X, y).predict(X * [np.nan, 1, 1])
    np.testing.assert_allclose(predicted, LinearRegression().fit(rest, y).predict(rest), 1e-7)


def test_two_components_follow_a_bend():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (1000, 1))
    model = MixtureRegressor(2, random_state=0).fit(x, abs(x[:, 0]) + random.normal(0, 0.02, 1000))
    np.testing.assert_allclose(model.predict([[-0.7], [0.5]]), [0.7, 0.5], atol=0.02)
