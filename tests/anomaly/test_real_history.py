"""Wild values, novelties, ties, missing values, faults in the history, and drift."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score
from subjects import blobs, peak_bytes

from fastbayes import AnomalyDetector, GaussianMixture, Mixture


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def flagged(detector, X):
    """Return the share of the rows that the detector flags."""
    return (detector.predict(X) == -1).mean()


@pytest.mark.parametrize(("wild", "count"), [(1e6, 1), (-1e300, 1), (-999, 100), (9999, 5)])
def test_wild_training_values_blind_no_column(wild, count):
    X = normal(2000, 2) + 20
    X[:count, 0] = wild
    assert AnomalyDetector().fit(X).predict([[60, 20], [27, 20], [20, 20]]).tolist() == [-1, -1, 1]


@pytest.mark.parametrize("d", [1, 30, 300])
def test_what_no_normal_row_did_is_flagged_at_any_width(d):
    random = np.random.default_rng(0)
    X = pd.DataFrame(normal(6000, d)).assign(
        site=random.choice(list("abc"), 6000),
        version=3,
        amount=random.lognormal(3, 1.5, 6000),
        user=random.integers(4000, size=6000).astype(str).astype(object) + "u",
    )
    detector = AnomalyDetector(0.02).fit(X[:3000])
    new = X[3000:]
    assert flagged(detector, new) == pytest.approx(0.02, abs=0.012)
    for column, value in ("site", "d"), ("version", 4), ("amount", -50), (0, 12):
        odd = new[:200].copy()
        odd[column] = value
        assert flagged(detector, odd) == 1
        assert detector.explain(odd[:1])[0].column == column


@pytest.mark.parametrize("form", ["heavy tails", "rare flags", "rare levels"])
def test_the_rate_holds_where_novelty_is_normal(form):
    random = np.random.default_rng(0)
    X = random.lognormal(0, 2, (4000, 300))
    X = X if form == "heavy tails" else (X > 700).astype(float if form == "rare flags" else str)
    assert flagged(AnomalyDetector(0.05).fit(X[:1000]), X[1000:]) < 0.075


@pytest.mark.parametrize("estimator", [None, GaussianMixture(2)], ids=repr)
def test_tied_scores_do_not_depend_on_rounding(estimator):
    X = normal(6, 4)[np.random.default_rng(0).integers(6, size=2000)]
    detector = AnomalyDetector(estimator=estimator, random_state=0).fit(X)
    assert flagged(detector, X) == flagged(detector, X.astype(np.float32)) == 0
    assert flagged(detector, np.where([1, 0, 0, 1], np.nan, X)) == 0


@pytest.mark.parametrize("share", [0.03, 0.25])
def test_the_rate_holds_on_rows_with_rarely_filled_columns(share):
    X = normal(30_000, 5)
    X[:, 2:][np.random.default_rng(1).random((30_000, 3)) > share] = np.nan
    later = X[3000:][~np.isnan(X[3000:, 2:]).all(axis=1)]
    detector = AnomalyDetector().fit(X[:3000])
    assert flagged(detector, later) == pytest.approx(0.01, abs=0.008)
    assert flagged(detector, [[0, 0, 9, np.nan, np.nan]]) == 1


def test_the_rate_holds_over_scattered_missing_values():
    X, _ = blobs(5000, 30)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    assert flagged(AnomalyDetector(0.02).fit(X[:2000]), X[2000:]) == pytest.approx(0.02, abs=0.012)


def test_training_rows_are_flagged_at_the_rate():
    labels = AnomalyDetector(0.05).fit_predict(normal(2000, 5))
    assert (labels == -1).mean() == pytest.approx(0.05, abs=0.002)


def test_explain_names_the_faulty_sensor():
    X = normal(3200, 3) @ normal(3, 12, seed=1) + 0.1 * normal(3200, 12, seed=2)
    detector = AnomalyDetector().fit(X[:3000])
    faults = np.arange(200) % 12
    rows = X[3000:] + 3 * np.eye(12)[faults] * X.std(axis=0)
    assert np.mean([detector.explain(row)[0].column for row in rows] == faults) >= 0.98


def test_explain_on_a_wide_row_needs_little_memory():
    X = normal(201, 3000)
    detector = AnomalyDetector(0.05).fit(X[:200])
    X[200, 7] = 15
    assert peak_bytes(lambda: detector.explain(X[200])) < 10 * X.nbytes
    assert detector.explain(X[200])[0].column == 7


def test_the_size_is_bounded():
    assert len(pickle.dumps(AnomalyDetector(0.1).fit(normal(100_000, 10)))) < 600_000


@pytest.mark.parametrize("estimator", [None, GaussianMixture(4, random_state=0)], ids=repr)
def test_trimming_keeps_faults_out_of_the_model_and_the_threshold(estimator):
    X = normal(6000, 6)
    faults = 6 + normal(160, 6, seed=1) / 2
    history = np.r_[X[:3000], faults[:60]]
    untrimmed = AnomalyDetector(estimator=estimator, random_state=0).fit(history)
    assert flagged(untrimmed, faults[60:]) < 0.6
    detector = AnomalyDetector(trim=0.04, estimator=estimator, random_state=0).fit(history)
    assert flagged(detector, faults[60:]) == 1
    assert flagged(detector, X[3000:]) < 0.05


@pytest.mark.parametrize("d", [1, 2, 5])
def test_trimming_finds_faults_that_are_far_out_in_one_column(d):
    X = normal(4000, d)
    faults = normal(220, d, seed=1)
    faults[:, 0] -= 10
    history = np.random.default_rng(0).permutation(np.r_[X, faults[:120]])
    assert flagged(AnomalyDetector(trim=0.04).fit(history), faults[120:]) == 1


def test_trimming_finds_a_small_group_that_is_not_far_out():
    X = normal(4000, 20)
    faults = normal(160, 20, seed=1) / 10 + np.r_[[3.4] * 4, [0] * 16]
    scores = AnomalyDetector(trim=0.04).fit(np.r_[X[:2000], faults[:60]]).score_samples
    assert roc_auc_score(np.arange(2100) >= 2000, -scores(np.r_[X[2000:], faults[60:]])) > 0.9


@pytest.mark.parametrize("estimator", [None, GaussianMixture(2, random_state=0)], ids=repr)
@pytest.mark.parametrize("shape", [np.asarray, np.exp], ids=["normal", "log-normal"])
def test_trimming_a_clean_history_at_most_doubles_the_rate(estimator, shape):
    X = shape(normal(20_000, 4) / 2)
    detector = AnomalyDetector(trim=0.04, estimator=estimator, random_state=0).fit(X[:8000])
    assert flagged(detector, X[8000:]) < 0.02


def test_faults_in_the_history_do_not_hide_the_next():
    X = normal(4000, 6)
    faults = 5 + normal(200, 6, seed=1) / 4
    scores = AnomalyDetector().fit(np.r_[X[:2000], faults[:100]]).score_samples
    assert roc_auc_score(np.arange(2100) >= 2000, -scores(np.r_[X[2000:], faults[100:]])) > 0.95


@pytest.mark.parametrize("count", [2, 15, 28])
def test_copies_of_a_rare_sentinel_are_all_found(count):
    X = normal(3000, 5) * 10 + 40
    X[:count, 2] = 999
    assert (AnomalyDetector().fit_predict(X)[:count] == -1).all()


def test_a_fall_to_zero_in_a_skewed_column():
    X = np.exp(normal(6000, 10) + 10)
    detector = AnomalyDetector().fit(X[:5000])
    X[5000:, 3] = 0
    assert flagged(detector, X[5000:]) == 1
    assert detector.explain(X[-1])[0].column == 3


def test_a_broken_relation_among_many_columns():
    X = normal(4200, 50)
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    detector = AnomalyDetector().fit(X[:4000])
    X[4000:, :2] = (1.5, -1.5)
    assert flagged(detector, X[4000:]) == 1
    for first, *_ in map(detector.explain, X[-5:]):
        assert first.column in (0, 1)
        assert first.expected == pytest.approx(-first.value, abs=0.7)


@pytest.mark.parametrize("estimator", [None, Mixture(2, n_init=1)], ids=repr)
def test_a_level_that_occurred_once_is_not_saved(estimator):
    X = pd.DataFrame(normal(600, 2)).assign(customer=["Ada Lovelace", *["walk-in"] * 599])
    detector = AnomalyDetector(0.05, estimator=estimator, random_state=0).fit(X)
    assert b"Lovelace" not in pickle.dumps(detector)
    assert b"walk-in" in pickle.dumps(detector)


@pytest.mark.parametrize(("window", "batch"), [(500, 7), (500, 100), (8000, 500)])
def test_a_stream_follows_slow_drift(window, batch):
    n = 12 * window if window < 1000 else 3 * window
    X = normal(n, 3) + np.arange(n)[:, None] / window * [2, -1, 0]
    detector = AnomalyDetector(0.02, window=window).partial_fit(X[:window])
    flags = []
    for rows in np.split(X[window:], range(batch, n - window, batch)):
        flags += list(detector.predict(rows) == -1)
        detector.partial_fit(rows)
    assert 0.01 < np.mean(flags) < 0.04
    assert detector.predict([X[-1] + [0, 0, 8], X[0] - [4, 0, 0]]).tolist() == [-1, -1]


def test_without_a_window_all_rows_are_described_in_bounded_memory():
    detector = AnomalyDetector(0.1)
    for level in range(12):
        detector.partial_fit(normal(5000, 2, level) + 20 * (level > 1))
    assert detector.predict([[0, 0], [10, 10], [20, 20]]).tolist() == [1, -1, 1]
    assert len(pickle.dumps(detector)) < 250_000


def test_a_stream_may_start_with_one_row_and_bring_new_levels_and_keys():
    detector = AnomalyDetector(0.05, window=200)
    for step, (x, y) in enumerate(normal(400, 2).tolist()):
        is_new_mode = step > 250 and step % 2 == 1
        row = {"x": x + 9, "mode": "a"} if is_new_mode else {"x": x, "mode": "b"}
        if step > 99:
            row["y"] = y
        detector.partial_fit([row])
    rows = [{"x": x, "mode": mode, "y": 0} for x, mode in [(0, "b"), (9, "a"), (9, "b"), (0, "c")]]
    assert detector.predict(rows).tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize(("shift", "length"), [(20, 100), (6, 150), (1000, 60), (3, 100), (9, 900)])
def test_a_stream_recovers_once_a_burst_has_left_its_window(shift, length):
    detector = AnomalyDetector(window=200).partial_fit(normal(2000, 3))
    detector.partial_fit(normal(length, 3, seed=1) + [shift, shift, 0])
    detector.partial_fit(normal(200, 3, seed=2))
    assert flagged(detector, [[1e6, 0, 0], [8, 0, 0]]) == 1
    assert 0.001 < flagged(detector, normal(5000, 3, seed=4)) < 0.04


@pytest.mark.parametrize("fault", ["leap", "level"])
def test_a_series_recovers_from_a_burst_too(fault):
    series = pd.DataFrame(lfilter([0.6], [1, -0.8], normal(9000, 3), axis=0)).assign(state="ok")
    if fault == "leap":
        series.loc[2500:2599, [0, 1]] += 20
    else:
        series.loc[2500:2599, "state"] = "down"
    detector = AnomalyDetector(window=200).partial_fit(series[:2000])
    for start in range(2000, 2900, 100):
        detector.partial_fit(series[start : start + 100])
    assert 0.002 < flagged(detector, series[2900:]) < 0.04


def test_a_stream_forgets_the_levels_that_have_left_its_window():
    detector = AnomalyDetector(0.1, window=300)
    sizes = []
    for batch in range(20):
        users = [f"user{batch + 10}-{row % 30}" for row in range(300)]
        detector.partial_fit(pd.DataFrame(normal(300, 2, batch)).assign(user=users))
        saved = pickle.dumps(detector)
        sizes.append(len(saved))
    assert b"user27-" not in saved
    assert b"user29-" in saved
    assert sizes[-1] < 1.1 * sizes[5]


def test_a_trimming_stream_does_not_learn_faults_but_follows_a_lasting_change():
    detector = AnomalyDetector(trim=0.05, window=1000).partial_fit(normal(2000, 3))
    for seed in range(1, 21):
        detector.partial_fit(np.r_[normal(97, 3, seed), 8 + normal(3, 3, seed + 50) / 4])
    assert flagged(detector, 8 + normal(50, 3) / 4) == 1
    for seed in range(21, 41):
        detector.partial_fit(normal(100, 3, seed) - 30)
    assert flagged(detector, normal(1000, 3) - 30) < 0.05


def test_threads_predict_while_it_learns():
    X = normal(3000, 3)
    detector = AnomalyDetector(window=400).fit(normal(500, 3, seed=1))
    with ThreadPoolExecutor(3) as pool:
        learning = pool.map(detector.partial_fit, np.split(X, 60))
        answers = pool.map(detector.predict, [[[0, 0, 0], [9, 9, 9]]] * 100)
        assert {tuple(labels) for labels in answers} == {(1, -1)}
        assert len(list(learning)) == 60
