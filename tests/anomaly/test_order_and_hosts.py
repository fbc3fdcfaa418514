"""Series, sorted tables, timestamps and counters, and rows of many hosts."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fastbayes import AnomalyDetector


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def series(n, d, correlation, seed=0):
    """Return d independent AR(1) series, after a burn-in of 1,000 steps."""
    return lfilter([1], [1, -correlation], normal(n + 1000, d, seed=seed), axis=0)[1000:]


def flagged(detector, X):
    """Return the share of the rows that the detector flags."""
    return (detector.predict(X) == -1).mean()


def later_rate(history, later):
    """Return the share of the later rows that are flagged after a fit to the history."""
    return flagged(AnomalyDetector(random_state=0).fit(history), later)


@pytest.mark.parametrize(("d", "correlation"), [(4, 0.99), (10, 0.9)])
def test_the_rate_holds_on_a_series(d, correlation):
    runs = (np.split(series(15_000, d, correlation, seed), [5000]) for seed in range(4))
    assert 0.003 < np.mean([later_rate(history, later) for history, later in runs]) < 0.02


def test_a_series_own_rows_are_flagged_at_the_rate():
    labels = AnomalyDetector(0.05).fit_predict(series(3000, 4, 0.98))
    assert np.mean(labels == -1) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("spelling", [pd.Series, lambda times: times.astype(str)])
def test_a_timestamp_puts_shuffled_rows_in_order(spelling):
    X = pd.DataFrame(series(2000, 3, 0.98)).add_prefix("x")
    timed = X.assign(when=spelling(pd.date_range("2024-01-01", periods=2000, freq="min")))
    in_order = AnomalyDetector().fit(timed)
    shuffled = AnomalyDetector().fit(timed.sample(frac=1))
    np.testing.assert_array_equal(shuffled.p_values(X), in_order.p_values(X))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_rate_holds_on_the_series_of_several_hosts(is_sorted):
    readings = series(4000, 15, 0.95) + 20 * normal(15, seed=1)
    X = pd.DataFrame(readings.reshape(-1, 3)).assign(host=list("abcde") * 4000)
    history = X[:8000].sort_values("host", kind="stable") if is_sorted else X[:8000]
    assert 0.003 < later_rate(history, X[8000:]) < 0.02


@pytest.mark.parametrize("key", ["a measurement", "an age", "a hidden class"])
def test_a_sorted_table_is_no_series(key):
    random = np.random.default_rng(1)
    X = normal(15_000, 3)
    keys = {"an age": random.integers(18, 80, 15_000), "a measurement": X[:, 0].copy()}
    sort_key = keys.get(key, random.integers(10, size=15_000))
    X[:, 0] = sort_key if key in keys else X[:, 0] + 6 * sort_key
    X[:, 1] += 2 * X[:, 0]
    history = X[np.argsort(sort_key[:5000])]
    assert later_rate(history, X[5000:]) == pytest.approx(0.01, abs=0.006)


TIMES = pd.date_range("2024-01-01", periods=3000, freq="5min")
SECONDS = TIMES.as_unit("s").astype("int64").to_numpy()
TIME_COLUMNS = {
    "moments": ("a", TIMES),
    "zoned": ("a", TIMES.tz_localize("UTC").tz_convert("Europe/Paris")),
    "periods": ("a", TIMES.to_period("min")),
    "elapsed": ("a", TIMES - TIMES[0]),
    "days, spelled out": ("a", TIMES.strftime("%d.%m.%Y")),
    "months by name": ("a", TIMES.strftime("%d %b %Y %H:%M")),
    "Unix time, shared by hosts": ("ts", SECONDS[np.arange(3000) // 20]),
    "a counter": ("a", np.arange(3000) * 0.1),
    "a tick, shared by hosts": ("tick", np.arange(3000) // 20),
    "a running total": ("a", np.cumsum(np.exp(normal(3000)) * np.linspace(1, 10, 3000))),
}


@pytest.mark.parametrize("name", TIME_COLUMNS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_time_column_is_no_reason_for_an_alarm(name, method):
    X = pd.DataFrame(normal(3000, 2)).add_prefix("x")
    key, values = TIME_COLUMNS[name]
    timed = X.assign(**{key: values})
    plain = getattr(AnomalyDetector(), method)(X[:2000])
    detector = getattr(AnomalyDetector(), method)(timed[:2000])
    np.testing.assert_array_equal(detector.p_values(timed[2000:]), plain.p_values(X[2000:]))


def test_a_stream_of_single_rows_comes_to_know_its_counter():
    detector = AnomalyDetector(0.05, window=200)
    for count, (x, y) in enumerate(normal(300, 2).tolist()):
        detector.partial_fit([{"n": count, "x": x, "y": y}])
    assert detector.predict([{"n": 10**6, "x": 0, "y": 0}, {"x": 9, "y": 0}]).tolist() == [1, -1]


@pytest.mark.parametrize("form", ["names", "numbers", "own spreads", "skewed"])
def test_a_row_is_judged_against_its_own_host(form):
    random = np.random.default_rng(0)
    hosts = random.integers(200, size=13_000)
    noise = normal(13_000, seed=1)
    usual = random.uniform(10, 90, 200)[hosts]
    spread = random.lognormal(0, 0.7, 200)[hosts] if form == "own spreads" else 1

    def table(offset):
        load = usual + spread * (noise + offset)
        names = hosts if form == "numbers" else [f"h{host}" for host in hosts]
        load = np.exp(load / 10) if form == "skewed" else load
        return pd.DataFrame({"host": names, "load": load, "other": normal(13_000, seed=2)})

    detector = AnomalyDetector(random_state=0).fit(table(0)[:10_000])
    faults = table(8)[10_000:]
    assert flagged(detector, table(0)[10_000:]) == pytest.approx(0.01, abs=0.007)
    assert flagged(detector, faults) > 0.98
    first = detector.explain(faults[:1])[0]
    assert first.column == "load"
    assert first.expected == pytest.approx(table(-noise).load[10_000], rel=0.15)
