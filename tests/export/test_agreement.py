"""An exported model, run in a real engine, answers as the model does."""

import numpy as np
import pandas as pd
import pytest
from subjects import blobs, counts, crossed, table

import fastbayes as fb


def assert_agrees(run, model, rows, tolerance=1e-9):
    labels, probabilities = run(model, rows)
    np.testing.assert_array_equal(labels, model.predict(rows))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), 0, tolerance)
    else:
        assert probabilities is None


def with_missing(X, share=0.2):
    X = np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)
    X[0] = np.nan
    return X


def loans(n=3000):
    """Every kind of column that a scorecard reads, and a pair that matters."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(3, 1, n),
            "age": random.integers(18, 80, n),
            "home": random.choice(["Rent", "own", "Élan", 'o\'brien "x" \\ %s; --'], n),
            "branch": random.integers(100, 160, n),
            "is_new": random.random(n) < 0.3,
            "when": pd.Timestamp("1969-11-01")
            + pd.to_timedelta(random.integers(9e9, size=n), "ms"),
        }
    )
    score = np.log(frame["income"]) - 3 + (frame["home"] == "Rent") * (frame["age"] - 50) / 8
    score += 2 * random.normal(size=160)[frame["branch"]] + frame["is_new"]
    score += 2 * (frame["when"].dt.hour < 6) - 2 * (frame["when"].dt.day_of_week == 6)
    y = np.where(score + random.logistic(size=n) > 0, "it's bad", "good")
    for name in "income", "home", "when":
        frame[name] = frame[name].mask(random.random(n) < 0.05)
    return frame, y


def test_a_scorecard_with_pairs_and_aspects(run):
    X, y = loans()
    model = fb.WeightedNB().fit(X, y)
    terms = set(model.scorecard()["column"])
    assert {"age × home", "when (hour)", "when (weekday)", "branch (value)"} <= terms
    rows = X[:400].astype({"age": float})
    rows.loc[:7, "home"] = ["boat", "RENT", " own\t", "rent", "Own ", "élan", "Rents", "ow"]
    rows.loc[8:11, "age"] = [np.nan, np.inf, -np.inf, 1e300]
    rows.loc[12:14, "branch"] = [99, 500, 0]
    assert_agrees(run, model, rows)


@pytest.mark.parametrize("bins", [None, {"x": [-1, -0.1, 0, 0.3, 1 / 3, 2]}])
def test_values_on_and_beside_the_edges(run, bins):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.r_[random.normal(size=4000), [np.inf] * 99, [-np.inf] * 99]})
    y = np.sin(3 * X["x"].clip(-9, 9)) + random.normal(size=len(X)) > 0
    model = fb.WeightedNB(bins=bins).fit(X, y)
    edges = model.scorecard()["lower"].dropna().to_numpy(float)
    with np.errstate(over="ignore"):
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), 1e308]
    assert_agrees(run, model, pd.DataFrame({"x": values}))


TABLE_MODELS = [
    (fb.WeightedNB(), crossed),
    (fb.WeightedNB(max_bins=3), table),
    (fb.WeightedNB(column_kinds={3: "categorical", 4: "ignore"}), table),
    (fb.MixedNB(column_kinds={3: "poisson", 4: "categorical"}), table),
    (fb.MixedNB(numbers="binned", class_prior=[0.5, 0.5, 0]), table),
    (fb.Mixture(3, random_state=0), table),
]


@pytest.mark.parametrize(("model", "data"), TABLE_MODELS)
def test_tables_with_missing_values_and_unseen_levels(run, model, data):
    X, y = data(n=600)
    model.fit(X, y)
    rows = X[:200].assign(x3=X["x3"].mask(X.index % 7 == 0))
    rows.loc[:2, "x1"] = ["level 99", "LEVEL 1", " level 2"]
    rows.loc[3, "x3"] = 50
    assert_agrees(run, model, rows)


def test_log_normal_columns_and_float32_levels(run):
    X, y = blobs(d=2, spread=1)
    frame = pd.DataFrame({"amount": np.exp(X[:, 0]), "rate": X[:, 1].round(1).astype(np.float32)})
    model = fb.MixedNB(column_kinds={"amount": "lognormal", "rate": "categorical"}).fit(frame, y)
    assert_agrees(
        run, model, frame.astype(np.float64).mask(frame.index.to_series() % 9 == 0, axis=0)
    )


def test_zoned_moments_and_durations(run):
    X, y = loans(1500)
    X = pd.DataFrame(
        {"when": X["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")}
    ).assign(wait=pd.to_timedelta(X["income"].round(), "h"))
    model = fb.WeightedNB().fit(X, y)
    if getattr(run, "dialect", None) == "sqlite":
        with pytest.raises(ValueError, match="'wait' holds durations"):
            run(model, X)
        model.fit(X := X[["when"]], y)
    assert_agrees(run, model, X[:300])


ARRAY_MODELS = [
    fb.GaussianNB(),
    fb.MultinomialNB(),
    fb.ComplementNB(norm=True),
    fb.BernoulliNB(binarize=2),
    fb.CategoricalNB(),
    fb.MixedNB(),
    fb.GaussianMixture(3, covariance_type="diag", random_state=0),
    fb.GaussianMixture(2, covariance_type="spherical", noise=True, random_state=0),
]


@pytest.mark.parametrize("model", ARRAY_MODELS, ids=str)
def test_arrays_with_missing_values(run, model):
    X, y = counts()
    model.fit(X, y * 10)
    rows = with_missing(X)[1:]
    rows[0, 0] = 40  # for `CategoricalNB`, an unknown code
    assert_agrees(run, model, rows)


K_MEANS = [
    fb.KMeans(7, random_state=0),
    fb.MiniBatchKMeans(3, random_state=0),
    fb.KMeans(5, metric="cosine", random_state=0),
    fb.SoftKMeans(4, random_state=0),
    fb.SoftKMeans(4, metric="cosine", random_state=0),
    fb.KMeans(1),
]


@pytest.mark.parametrize("model", K_MEANS, ids=str)
def test_k_means(run, model):
    X, _ = blobs(spread=1)
    X += 0 if model.metric == "cosine" else 1e8
    assert_agrees(run, model.fit(X), X, tolerance=1e-7)


def test_k_means_gives_no_cluster_to_a_missing_value_and_the_first_to_a_tie(run):
    model = fb.KMeans(2, init=[[10.0], [0.0]]).fit([[10.0], [0.0]])
    labels, _ = run(model, [[5.0], [4.0], [np.nan]])
    assert pd.Series(labels, dtype="Float64").fillna(-1).tolist() == [0, 1, -1]


FULL = [
    *(
        fb.GaussianMixture(3, covariance_type=kind, random_state=0)
        for kind in ("full", "tied", "VEV")
    ),
    fb.GaussianMixture(2, noise=True, random_state=0),
    fb.BayesianGaussianMixture(3, random_state=0),
]


@pytest.mark.parametrize("model", FULL, ids=str)
@pytest.mark.parametrize("d", [1, 5])
def test_full_covariances_in_onnx(run_onnx, model, d):
    X, _ = blobs(d=d, spread=1.5)
    X = np.r_[X.cumsum(axis=1), np.full((1, d), 30)]
    model.fit(X)
    assert_agrees(run_onnx, model, X)
    assert_agrees(run_onnx, model, with_missing(X))


@pytest.mark.parametrize("model", [*ARRAY_MODELS[:4], FULL[0], K_MEANS[2]], ids=str)
def test_onnx_takes_the_fitted_dtype(run_onnx, model):
    X, y = counts()
    X = X.astype(np.float32)
    (given,) = fb.to_onnx(model.fit(X, y)).graph.input
    assert (given.name, given.type.tensor_type.elem_type) == ("X", 1)  # which is FLOAT
    assert_agrees(run_onnx, model, X, tolerance=1e-5)


def test_onnx_finds_respelled_levels_among_thousands(run_onnx):
    levels = [f"Town ({number})." for number in range(5000)]
    X = pd.DataFrame({"town": levels * 3})
    model = fb.MixedNB().fit(X, np.random.default_rng(0).integers(3, size=len(X)))
    assert_agrees(run_onnx, model, X[:5000].map(lambda text: f" {text.upper()}"))


def test_a_wide_table_is_within_the_limits_on_depth(select):
    X, y = blobs(n=30, d=1005, k=2, spread=0.01)
    model = fb.GaussianNB().fit(X, y)
    np.testing.assert_allclose(select(model, X).iloc[:, 1:], model.predict_proba(X), 0, 1e-9)


@pytest.mark.parametrize("unit", ["D", "h"])
def test_timestamps_as_levels(select, unit):
    steps = np.arange(600) % 12
    X = pd.DataFrame({"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, unit)})
    model = fb.MixedNB(column_kinds="categorical").fit(X, steps % 3 == 0)
    np.testing.assert_allclose(select(model, X).iloc[:, 1:], model.predict_proba(X), 0, 1e-9)
