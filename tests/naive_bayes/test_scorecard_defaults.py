"""What a scorecard learns without being told. Each model is held against the true chances."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit
from sklearn.metrics import log_loss

from fastbayes import WeightedNB


def excess_loss(X, chances):
    """Fit on half of the rows, and compare the others' log loss with the least possible."""
    chances = np.asarray(chances)
    y = np.random.default_rng(1).random(len(X)) < chances
    model = WeightedNB().fit(X[::2], y[::2])
    entropy = (entr(chances) + entr(1 - chances))[1::2].mean()
    return log_loss(y[1::2], model.predict_proba(X[1::2])) - entropy


@pytest.mark.parametrize("codes", [[9999], [-7], [-9, -8], [-1, 999], [np.inf], [-np.inf]], ids=str)
def test_a_special_code_does_not_spread_to_its_neighbours(codes):
    random = np.random.default_rng(1)
    x = random.gamma(9, 5, 20_000).round()
    y = random.random(20_000) < 0.05
    ends = [x.min(), x.max()]
    x[: 30 * len(codes)] = np.repeat(codes, 30)
    y[:30] = True
    chances = WeightedNB().fit(x[:, None], y).predict_proba(np.c_[[*codes, *ends]])[:, 1]
    assert chances[0] > 0.6
    assert chances[1:].max() < 0.2


def test_a_code_may_be_rarer_than_every_ordinary_value():
    random = np.random.default_rng(0)
    x, y = random.integers(300, size=(20_000, 1)), random.random(20_000) < 0.05
    x[:20], y[:20] = 9999, True
    code, largest = WeightedNB().fit(x, y).predict_proba([[9999], [299]])[:, 1]
    assert (code > 0.5, largest < 0.15) == (True, True)


def test_a_rare_class_far_out():
    X = np.random.default_rng(0).normal(size=(6010, 8))
    X[-10:, 5] += 10
    y = np.arange(6010) >= 6000
    assert WeightedNB().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) == 1


@pytest.mark.parametrize("spacing", [1, 137])
def test_whole_numbers_that_are_codes(spacing):
    random = np.random.default_rng(0)
    codes = random.integers(400, size=40_000)
    X = pd.DataFrame({"postcode": 10_000 + spacing * codes})
    assert excess_loss(X, expit(random.normal(0, 1.5, 400)[codes])) < 0.03


@pytest.mark.parametrize(("jump", "are_codes"), [(0.07, False), (0.15, True)])
def test_slight_jumps_among_many_values_make_no_codes(jump, are_codes):
    """With 8 rows for each value, Pearson's ratio is about 1 + 28 jump²: 1.14, and 1.63."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"price": np.repeat(np.arange(12_000), 8)})
    chances = 0.5 + jump * random.choice([-1, 1], 12_000)
    model = WeightedNB().fit(X, random.random(len(X)) < chances[X["price"]])
    assert ("price (value)" in set(model.scorecard()["column"])) == are_codes


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_the_hour_and_the_weekday(zone):
    seconds = np.random.default_rng(0).integers(4e7, size=20_000)
    when = pd.Timestamp("2023-01-01", tz=zone) + pd.to_timedelta(seconds, "s")
    chances = expit(-2 + 3 * (when.hour < 6) + 1.5 * (when.day_of_week > 4))
    assert excess_loss(pd.DataFrame({"when": when}), chances) < 0.02


def test_a_pair_of_many_levels():
    random = np.random.default_rng(0)
    billed = random.integers(40, size=40_000)
    shipped = np.where(random.random(40_000) < 0.7, billed, random.integers(40, size=40_000))
    X = pd.DataFrame({"billed": billed, "shipped": shipped}, dtype="category")
    assert excess_loss(X, np.where(billed == shipped, 0.03, 0.8)) < 0.06


def test_an_unseen_level_is_like_those_that_were_seen_once():
    random = np.random.default_rng(0)
    is_lone = random.random(10_000) < 0.04
    shops = [f"new {row}" if lone else f"shop {row % 20}" for row, lone in enumerate(is_lone)]
    y = random.random(10_000) < np.where(is_lone, 0.6, 0.02)
    model = WeightedNB().fit(pd.DataFrame({"shop": shops}), y)
    assert model.predict_proba({"shop": "another"})[0, 1] == pytest.approx(0.6, abs=0.07)
