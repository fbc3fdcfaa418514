"""`Mixture` fits the density of a table with every kind of column."""

import numpy as np
import pandas as pd
import pytest
from families import Exponential
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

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


def log_joint(X, model):
    """Return SciPy's joint log-density by row and component. A missing value adds nothing."""
    age, plan, visits, spend, wait = model.parameters_.values()
    x = {name: X[[name]].to_numpy(float) for name in X.columns.drop("plan")}
    shares = pd.DataFrame(plan["probabilities"].T, plan["levels"]).reindex(X.plan)
    terms = [
        stats.norm(age["mean"], age["sd"]).logpdf(x["age"]),
        np.log(shares.to_numpy()),
        stats.poisson(visits["rate"]).logpmf(x["visits"]),
        stats.lognorm(spend["sd_of_log"], scale=np.exp(spend["mean_of_log"])).logpdf(x["spend"]),
        stats.expon(scale=1 / wait["rate"]).logpdf(x["wait"]),
    ]
    return np.log(model.weights_) + np.nansum(terms, axis=0)


@pytest.mark.filterwarnings("ignore:EM did not converge")
def test_one_step_is_the_textbooks():
    X, weights = customers(700)[0], np.random.default_rng(0).integers(4, size=700)
    settings = {"column_kinds": KINDS, "n_init": 1, "alpha": 0.5, "tol": 0, "random_state": 0}
    before, after = (Mixture(3, max_iter=n, **settings).fit(X, None, weights) for n in (2, 3))
    joint = log_joint(X, before)
    assert_allclose(before.score_samples(X), logsumexp(joint, axis=1), 1e-12)
    assert_allclose(
        after.lower_bound_, np.average(logsumexp(joint, axis=1), weights=weights), 1e-12
    )
    shares = softmax(joint, axis=1) * weights[:, None]

    def moments(column):
        x, own = column.dropna().to_numpy()[:, None], shares[column.notna()]
        mean = (own * x).sum(axis=0) / own.sum(axis=0)
        return mean, np.sqrt((own * (x - mean) ** 2).sum(axis=0) / own.sum(axis=0))

    counts = shares.T @ pd.get_dummies(X.plan).to_numpy() + 0.5
    age, plan, visits, spend, wait = after.parameters_.values()
    assert_allclose(after.weights_, shares.sum(axis=0) / weights.sum(), 1e-12)
    assert_allclose([age["mean"], age["sd"]], moments(X.age), 1e-12)
    assert_allclose([spend["mean_of_log"], spend["sd_of_log"]], moments(np.log(X.spend)), 1e-12)
    assert_allclose([visits["rate"], 1 / wait["rate"]], [moments(X.visits)[0], moments(X.wait)[0]])
    assert_allclose(plan["probabilities"], counts / counts.sum(axis=1, keepdims=True), 1e-12)


@pytest.mark.parametrize("distance", [1e4, 1e8, 1e12])
@pytest.mark.parametrize("kind", ["gaussian", "lognormal"])
def test_clusters_far_apart_keep_their_own_variances(distance, kind):
    sd = 1 if kind == "gaussian" else 100 / distance
    x = sd * (np.random.default_rng(0).normal(size=(2, 500)) + np.c_[[0, distance]])
    X = x.reshape(-1, 1) if kind == "gaussian" else np.exp(x.reshape(-1, 1))
    model = Mixture(2, column_kinds={0: kind}, var_smoothing=0, random_state=0).fit(X)
    means, sds = model.parameters_[0].values()
    assert_allclose(sds[means.argsort()], x.std(axis=1), 1e-3)


def test_a_rare_level_needs_no_smoothing():
    X = pd.DataFrame({"kind": ["rare"] + ["usual"] * 9999})
    shares = Mixture(1, alpha=0, random_state=0).fit(X).parameters_["kind"]["probabilities"]
    assert_allclose(shares, [[1e-4, 1 - 1e-4]])


def test_the_summarys_frame_has_every_figure():
    X = pd.DataFrame(
        {"id": [f"n{at % 70}" for at in range(700)], "x": np.arange(700.0), "none": None}
    )
    model = Mixture(1, alpha=0, column_kinds={"x": "gaussian"}).fit(X)
    figures = model.summary().to_frame()["component 0"]
    assert_allclose(figures["id"], np.full(70, 1 / 70))
    assert figures["x"].to_dict() == pytest.approx({"mean": 349.5, "sd": np.arange(700).std()})
    assert (figures["", "weight"], list(model.parameters_)) == (1, ["id", "x"])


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


@pytest.mark.filterwarnings("ignore:The best size is max_components")
def test_a_column_that_is_mostly_zero_does_not_rule_out_every_size():
    X, _ = customers(600)
    X = X[["age", "plan"]].assign(gain=np.where(np.arange(600) % 10, 0, X.spend))
    model = Mixture("auto", numbers="gaussian", max_components=3, n_init=2, random_state=0)
    assert model.fit(X).n_components_ > 1
