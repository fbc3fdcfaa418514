"""What a user can ask of a scorecard, and the card that a reviewer gets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fastbayes import WeightedNB


def applicants(n=4000, seed=0):
    """The chance rises with x but for a dip, and x also acts together with the job."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "z": random.gamma(2, size=n).round(1),
            "job": random.choice(list("abcdefghij"), n),
        }
    )
    score = X["x"] + np.sin(3 * X["x"]) + 1 - X["z"] + (X["job"] > "e") * (X["z"] - 2 * X["x"])
    return X.assign(z=X["z"].mask(random.random(n) < 0.1)), random.random(n) < expit(score)


def falls_in(card_row, value, suffix=""):
    lower, upper, levels, missing = (
        card_row[f"{name}{suffix}"] for name in ("lower", "upper", "levels", "missing")
    )
    if pd.isna(value) or missing:
        return pd.isna(value) and missing
    return value in levels if isinstance(levels, tuple) else lower <= value < upper


@pytest.mark.parametrize("arguments", [{}, {"max_bins": 4}, {"bins": {"z": [1, 2.5]}}])
@pytest.mark.parametrize("toward", [True, False])
def test_a_rows_points_add_up_to_its_score(arguments, toward):
    X, y = applicants()
    model = WeightedNB(**arguments).fit(X, y)
    prior, *card = model.scorecard(points=500, odds=10, pdo=40, toward=toward).to_dict("records")
    assert any(" × " in line["column"] for line in card)
    odds = np.exp(logit(model.predict_proba(X[:40])[:, int(toward)]))
    for row, expected in zip(X.to_dict("records"), 500 + 40 * np.log2(odds / 10), strict=False):
        points = prior["points"]
        for line in card:
            columns = zip(line["column"].split(" × "), ["", "_2"], strict=False)
            points += line["points"] * all(falls_in(line, row[name], end) for name, end in columns)
        assert points == pytest.approx(expected)


def test_given_edges_include_their_lower_end_and_count_the_rows():
    X, y = applicants()
    weights = np.random.default_rng(0).uniform(50, 150, len(X))
    model = WeightedNB(bins={"z": [1, 2.5, 4, 1000]}, max_pairs=0, max_bins=3)
    card = model.fit(X, y, weights).scorecard().query("column == 'z'")
    assert card["lower"].tolist()[:-1] == [-np.inf, 1, 2.5, 4]  # no value reaches 1000
    bins = pd.cut(X["z"], [-np.inf, 1, 2.5, 4, np.inf], right=False)
    expected = pd.Series(weights).groupby(bins, observed=False, dropna=False).sum()
    assert card["count"].tolist() == pytest.approx(expected.tolist())


def test_edges_may_be_dates():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    edge = pd.Timestamp("2024-06-01")
    model = WeightedNB(bins={"day": [edge]}).fit(days, days["day"] >= edge)
    assert model.scorecard()["lower"].iloc[-1] == edge
    assert model.score(days, days["day"] >= edge) == 1


@pytest.mark.parametrize("max_bins", [None, 5])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_direction_holds_for_the_whole_model(max_bins, direction):
    X, y = applicants()
    model = WeightedNB(monotonic_cst={"x": direction}, max_bins=max_bins).fit(X, y)
    grid = pd.DataFrame({"x": np.linspace(-5, 5, 200)})
    rows = X[:60].drop(columns="x").merge(grid, how="cross")
    steps = np.diff(model.predict_proba(rows)[:, 1].reshape(60, 200))
    assert (direction * steps).min() >= -1e-12
    assert np.ptp(steps) > 0


def test_ordered_levels_keep_their_order_and_take_a_direction():
    sizes = ["small", "medium", "large", "huge"]
    random = np.random.default_rng(0)
    codes = random.integers(4, size=3000)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, sizes, ordered=True)})
    y = random.random(3000) < np.array([0.1, 0.5, 0.4, 0.9])[codes]
    card = WeightedNB(monotonic_cst=[1]).fit(X, y).scorecard()[1:]
    assert card["bin"].tolist() == sizes
    assert card["log_odds"].is_monotonic_increasing


def test_few_bins_are_cut_where_the_effect_changes():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.integers(100, size=9000), "job": random.integers(9, size=9000)})
    score = 2 * (X["x"] >= 7) - 3 * (X["x"] >= 90) + 2 * (X["job"] % 3) - 3
    y = random.random(9000) < expit(score)
    model = WeightedNB(max_bins=3, max_pairs=0, column_kinds={"job": "categorical"}).fit(X, y)
    card = model.scorecard().set_index("column")
    assert np.ceil(card.loc["x", "lower"]).tolist() == [-np.inf, 7, 90]
    assert set(card.loc["job", "levels"]) == {(0, 3, 6), (1, 4, 7), (2, 5, 8)}


def test_no_merged_bin_rests_on_a_few_rows():
    x = np.r_[np.arange(3000) % 3, 3]
    y = np.r_[np.random.default_rng(0).random(3000) < 0.2 + x[:-1] / 4, False]
    card = WeightedNB(max_bins=6).fit(x[:, None], y).scorecard()
    assert card["count"].tolist() == [3001, 1000, 1000, 1001]


@pytest.mark.parametrize("class_weight", ["balanced", {True: 7}])
def test_class_weights_move_the_odds_as_in_logistic_regression(class_weight):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 1))
    y = random.random(20_000) < expit(X[:, 0] - 2)
    ours = WeightedNB(class_weight=class_weight).fit(X, y).predict_proba(X)
    theirs = LogisticRegression(class_weight=class_weight).fit(X, y).predict_proba(X)
    assert np.median(logit(ours[:, 1]) - logit(theirs[:, 1])) == pytest.approx(0, abs=0.05)


def test_rows_of_one_customer_count_once():
    random = np.random.default_rng(2)
    X = random.normal(size=(10_600, 6))
    y = random.random(len(X)) < expit(X[:, 0] - X[:, 1])
    monthly = X[:600].repeat(12, axis=0) + random.normal(0, 1e-3, (7200, 6))
    customers = [f"customer {row // 12}" for row in range(7200)]
    model = WeightedNB().fit(monthly, y[:600].repeat(12), groups=customers)
    best = log_loss(y[600:], expit(X[600:, 0] - X[600:, 1]))
    assert log_loss(y[600:], model.predict_proba(X[600:])) < best + 0.03


def test_intervals_cover_known_effects():
    effects = {
        "x": lambda x: np.sin(2 * x),
        "z": lambda z: 0.7 * z,
        "job": lambda job: np.array([0.5, -0.5, 0, 0.3, -0.3])[job.astype(int)],
    }
    covered = []
    for seed in range(25):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.normal(size=(3000, 2)), columns=["x", "z"])
        X["job"] = random.integers(5, size=3000)
        truth = pd.DataFrame({name: effect(X[name]) for name, effect in effects.items()})
        model = WeightedNB(max_pairs=0, column_kinds={"job": "categorical"})
        card = model.fit(X, random.random(3000) < expit(truth.sum(axis=1))).scorecard()
        for name, lines in card[1:].groupby("column"):
            if name == "job":
                lines = lines.sort_values("bin")
            bins = X[name] if name == "job" else np.searchsorted(lines["upper"], X[name], "right")
            # An effect is defined only up to a constant, so both are taken from their means.
            true = (truth[name] - truth[name].mean()).groupby(bins).mean().to_numpy()
            true = true + np.average(lines["log_odds"], weights=lines["count"])
            covered.append(((lines["low"] <= true) & (true <= lines["high"])).mean())
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bins": {"z": [2, 1]}}, "must rise"),
        ({"bins": {"y": [1]}}, "bins names 'y'"),
        ({"bins": {"job": [1]}}, "'job'"),
        ({"monotonic_cst": {"job": 1}}, "have no order"),
        ({"monotonic_cst": {"x": 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": [1]}, "shape"),
        ({"class_weight": {"yes": 2}}, "names 'yes'"),
        ({"max_bins": 1}, "at least 2"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        WeightedNB(**arguments).fit(*applicants(100))


def test_what_needs_two_classes_says_so():
    X, _ = applicants(100)
    with pytest.raises(ValueError, match="needs two classes"):
        WeightedNB(monotonic_cst={"x": 1}).fit(X, X["job"])
    with pytest.raises(ValueError, match="need two classes"):
        WeightedNB().fit(X, X["job"]).scorecard()


def steps(rises=True, n=1200):
    """Whole numbers from 0 to 11. The chance is 0.9 from 7 on, or else at each third number."""
    random = np.random.default_rng(0)
    values = random.integers(12, size=n)
    is_high = values >= 7 if rises else values % 3 == 0
    return values, random.random(n) < np.where(is_high, 0.9, 0.1)


def test_edges_beyond_the_values_are_not_extrapolated():
    values, y = steps()
    model = WeightedNB(bins={0: [-5, 0, 4, 7, 100, 5000]}).fit(values[:, None], y)
    chances = model.predict_proba([[-99], [0], [11], [100], [9999]])[:, 1]
    assert chances[0] == chances[1] and chances[2] == chances[3] == chances[4]
    assert model.scorecard()["lower"][1:].tolist() == [-np.inf, 4, 7]


def test_an_empty_bin_between_others_stays_between_them():
    values, y = steps()
    model = WeightedNB(bins={0: [3, 6.25, 6.5, 7]}).fit(values[:, None], y)
    low, empty, high = model.predict_proba([[0], [6.3], [11]])[:, 1]
    assert low - 0.05 < empty < high + 0.05


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("scored", [np.float32, np.float64])
def test_a_bin_includes_a_decimal_edge_in_either_dtype(fitted, scored):
    values, y = steps()
    model = WeightedNB(bins={0: [0.7]}).fit((values[:, None] / 10).astype(fitted), y)
    chances = model.predict_proba(np.array([[0.6], [0.7]], scored))[:, 1]
    assert chances == pytest.approx([0.1, 0.9], abs=0.03)
    assert model.scorecard()["lower"].iloc[-1] == 0.7


@pytest.mark.parametrize("given", [{"months": 1}, pd.Series({"months": 1, "years": 0})], ids=type)
def test_a_direction_holds_for_a_column_that_repeats_an_earlier_one(given):
    values, y = steps(rises=False)
    X = pd.DataFrame({"years": values, "months": 12 * values})
    model = WeightedNB(monotonic_cst=given).fit(X, y)
    assert (np.diff(model.predict_proba(X.sort_values("years"))[:, 1]) >= 0).all()


def test_a_direction_holds_for_declared_levels_that_no_row_has():
    values, y = steps()
    dtype = pd.CategoricalDtype(list("GFEDCBA"), ordered=True)
    X = pd.DataFrame({"grade": np.where(values >= 7, "C", "F")}).astype(dtype)
    model = WeightedNB(monotonic_cst={"grade": 1}).fit(X, y)
    chances = model.predict_proba(pd.DataFrame({"grade": list("GFEDCBA")}))[:, 1]
    assert chances == pytest.approx([0.1] * 4 + [0.9] * 3, abs=0.03)


def test_two_bins_leave_room_for_values_beside_missing_ones():
    values, y = steps()
    X = np.where(np.arange(len(y)) < 5, np.nan, values)[:, None]
    chances = WeightedNB(max_bins=2).fit(X, y).predict_proba([[0], [11]])[:, 1]
    assert chances == pytest.approx([0.1, 0.9], abs=0.03)


def test_balanced_weights_balance_any_prior():
    values, y = steps(rises=False)
    for prior in None, "uniform", [0.2, 0.8]:
        model = WeightedNB(class_prior=prior, class_weight="balanced").fit(values[:, None], y)
        assert model.class_prior_ == pytest.approx([0.5, 0.5])


def test_intervals_in_arrow_get_an_error_that_names_the_column():
    values, y = steps()
    X = pa.Table.from_pandas(pd.DataFrame({"band": pd.cut(values, [-1, 3, 6, 11])}))
    with pytest.raises(ValueError, match="Column 'band' holds"):
        WeightedNB().fit(X, y)
