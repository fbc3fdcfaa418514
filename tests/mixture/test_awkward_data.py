"""Mixtures cope with stray cells, two-valued columns and small batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastbayes import GaussianMixture, Mixture, MixtureRegressor


@pytest.mark.parametrize("make", [GaussianMixture, Mixture])
def test_a_stray_cell_does_not_defeat_the_choice(make):
    X, y = make_blobs(3000, 4, centers=4, random_state=1)
    X[0, 0] = 999
    model = make("auto", random_state=0).fit(X)
    assert model.n_components_ == 4
    assert adjusted_rand_score(y, model.predict(X)) > 0.9


@pytest.mark.parametrize("make", [GaussianMixture, Mixture])
def test_a_choice_at_the_largest_size_is_doubted(make):
    X, _ = make_blobs(500, 4, centers=4, random_state=1)
    with pytest.warns(ConvergenceWarning, match="max_components=3"):
        make("auto", max_components=3, random_state=0).fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
def test_regression_beside_dummy_columns(seed):
    random = np.random.default_rng(seed)
    x, flags = random.uniform(-3, 3, 1300), random.random((1300, 3)) < 0.15
    X, y = np.c_[x, flags], abs(x) + 0.3 * flags.sum(axis=1) + random.normal(0, 0.2, 1300)
    model = MixtureRegressor("auto", random_state=seed).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("batch", [2, 4, 10])
def test_no_component_dies_in_small_batches(seed, batch):
    random = np.random.default_rng(seed)
    X = random.normal(random.choice([0, 6], (600, 1)))
    model = GaussianMixture(2, random_state=seed)
    for start in range(0, 600, batch):
        model.partial_fit(X[start : start + batch])
    assert_allclose(np.sort(model.means_.ravel()), [0, 6], atol=0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("make", [GaussianMixture, Mixture])
@pytest.mark.parametrize(("limit", "most"), [({"max_iter": 1}, 1), ({"tol": 10}, 2)])
def test_a_search_honours_the_limits(make, limit, most):
    X, _ = make_blobs(500, 2, centers=4, cluster_std=2, random_state=1)
    assert make("auto", random_state=0).fit(X).n_iter_ > 2
    assert make("auto", random_state=0, **limit).fit(X).n_iter_ <= most
