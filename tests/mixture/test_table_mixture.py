import numpy as np
import pandas as pd
import pytest
from families import Exponential
from scipy import stats

from fastbayes import Mixture

KINDS = {"visits": "poisson", "spend": "lognormal", "wait": Exponential()}


def customers(n=4000):
    random = np.random.default_rng(0)
    group = random.random(n) < 0.3
    frame = pd.DataFrame(
        {
            "age": random.normal(np.where(group, 60, 30), 5),
            "plan": np.where(random.random(n) < np.where(group, 0.9, 0.2), "gold", "free"),
            "visits": random.poisson(np.where(group, 9, 2)),
            "spend": random.lognormal(np.where(group, 4, 2), 0.5),
            "wait": random.exponential(np.where(group, 5, 1)),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.1), group


def true_density(row):
    parts = [
        [
            stats.norm(age, 5).pdf(row.age),
            {"gold": gold, "free": 1 - gold}.get(row.plan, np.nan),
            stats.poisson(visits).pmf(row.visits),
            stats.lognorm(0.5, scale=np.exp(spend)).pdf(row.spend),
            stats.expon(scale=wait).pdf(row.wait),
        ]
        for age, gold, visits, spend, wait in [(30, 0.2, 2, 2, 1), (60, 0.9, 9, 4, 5)]
    ]
    return np.nanprod(parts, axis=1) @ [0.7, 0.3]


@pytest.fixture(scope="module")
def model():
    return Mixture(2, column_kinds=KINDS, random_state=0).fit(customers()[0])


def test_every_kind_recovers_its_density(model):
    X = customers()[0][:60]
    expected = np.log([true_density(row) for row in X.itertuples()])
    np.testing.assert_allclose(model.score_samples(X), expected, atol=0.35)
    np.testing.assert_allclose(np.sort(model.weights_), [0.3, 0.7], atol=0.02)


def test_bic_counts_the_parameters(model):
    X, _ = customers()
    n_parameters = 2 * (2 + 1 + 1 + 2 + 1) + 1
    expected = n_parameters * np.log(len(X)) - 2 * model.score_samples(X).sum()
    assert model.bic(X) == pytest.approx(expected)
    assert model.lower_bound_ == pytest.approx(model.score(X), abs=1e-4)


def test_samples_are_a_frame_from_the_components(model):
    rows, components = model.sample(5000)
    older = rows[components == model.weights_.argmin()]
    assert list(rows) == list(customers()[0])
    expected = [60, 9, np.exp(4 + 0.5**2 / 2), 5]
    np.testing.assert_allclose(older.drop(columns="plan").mean(), expected, 0.1)
    assert (older.plan == "gold").mean() == pytest.approx(0.9, abs=0.04)


def test_summary_names_components_and_columns(model):
    assert all(word in model.summary() for word in ("component 1", "plan", "gold", "rate"))


def test_auto_finds_the_latent_classes():
    random = np.random.default_rng(0)
    chances = random.choice([0.1, 0.9], (3, 12))
    X = random.random((900, 12)) < chances[np.arange(900) % 3]
    model = Mixture("auto", max_components=5, n_init=3, random_state=0).fit(X)
    assert model.n_components_ == 3
    assert model.selection_["bic"].min() == pytest.approx(model.bic(X), abs=0.1)


def test_a_column_that_is_mostly_zero_does_not_rule_out_every_size():
    X, _ = customers(600)
    X = X[["age", "plan"]].assign(gain=np.where(np.arange(600) % 10, 0, X.spend))
    assert Mixture("auto", max_components=3, n_init=2, random_state=0).fit(X).n_components_ > 1
