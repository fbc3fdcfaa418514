"""`Mixture` reads a table soundly by itself."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from fastbayes import Mixture

N = 1500
RANDOM = np.random.default_rng(0)
GROUPS = RANDOM.choice(3, N, p=[0.2, 0.5, 0.3])
CENTRES = np.array([[0, 0, 0], [6, 0, 3], [0, 6, 3]])
MEASURES = pd.DataFrame(CENTRES[GROUPS] + RANDOM.normal(size=(N, 3))).add_prefix("x")
UNRELATED = {
    "mostly zero": (RANDOM.random(N) < 0.15) * RANDOM.lognormal(7, 1, N),
    "log-normal": RANDOM.lognormal(0, 1, N),
    "a tail to the left": -RANDOM.exponential(1, N),
    "two long tails": RANDOM.laplace(size=N),
    "flat": RANDOM.random(N),
    "capped": np.minimum(RANDOM.normal(size=N), 1),
    "yes or no": RANDOM.integers(2, size=N),
    "small counts": RANDOM.poisson(1, N),
}


def chosen(X, weights=None, **arguments):
    model = Mixture("auto", max_components=5, n_init=3, random_state=0, **arguments)
    return model.fit(X, sample_weight=weights)


def answers(n_rows, n_answers):
    """Return eight items, which two classes answer from opposite ends."""
    random = np.random.default_rng(1)
    classes = random.integers(2, size=n_rows)
    return random.binomial(n_answers - 1, np.c_[0.2 + 0.6 * classes], (n_rows, 8)), classes


@pytest.mark.parametrize("name", UNRELATED)
def test_the_shape_of_an_unrelated_column_adds_no_segment(name):
    X = MEASURES.assign(other=UNRELATED[name])
    model = chosen(X)
    assert model.n_components_ == 3
    assert adjusted_rand_score(GROUPS, model.predict(X)) > 0.98
    assert model.column_kinds_["x0"] == "gaussian"


@pytest.mark.parametrize("n_answers", [2, 5])
def test_items_are_categorical(n_answers):
    model = chosen(answers(600, n_answers)[0])
    assert (model.n_components_, set(model.column_kinds_.values())) == (2, {"categorical"})


def test_one_kind_can_apply_to_all_columns():
    X = answers(200, 12)[0]
    model = Mixture(2, column_kinds="categorical", random_state=0).fit(X)
    assert set(model.column_kinds_.values()) == {"categorical"}


@pytest.mark.parametrize("numbers", ["auto", "binned"])
def test_the_bins_are_few_enough_to_find_the_wines(numbers):
    X, grapes = load_wine(return_X_y=True)
    assert adjusted_rand_score(grapes, chosen(X, numbers=numbers).predict(X)) > 0.85


def test_a_column_that_recodes_another_counts_once():
    region, celsius = np.arange(N) % 4, np.random.default_rng(2).normal(15, 5, N)
    recodes = {
        "name": [f"region {it}" for it in region],
        "half": np.where(region < 2, "north", "south"),
        "fahrenheit": 32 + 1.8 * celsius,
        "band": pd.cut(celsius, 3).astype(str),
    }
    model = chosen(MEASURES.assign(region=region, celsius=celsius, **recodes))
    assert {key for key, kind in model.column_kinds_.items() if kind == "ignore"} == set(recodes)
    assert model.n_components_ == 3


@pytest.mark.parametrize("weights", [5000, 1 / N, RANDOM.integers(1000, 9000, N)], ids=np.size)
def test_weights_that_stand_for_a_population_add_no_segment(weights):
    assert chosen(MEASURES, np.broadcast_to(weights, N)).n_components_ == 3


def test_counts_of_answer_patterns_count_in_full():
    X = answers(20_000, 2)[0]
    patterns, counts = np.unique(X, axis=0, return_counts=True)
    bics = [model.selection_["bic"].min() for model in (chosen(patterns, counts), chosen(X))]
    assert bics[0] == pytest.approx(bics[1], abs=1)


def test_segments_are_numbered_from_the_largest_down():
    labels = Mixture(3, random_state=0).fit_predict(MEASURES)
    assert np.mean(labels == np.array([2, 0, 1])[GROUPS]) > 0.99
