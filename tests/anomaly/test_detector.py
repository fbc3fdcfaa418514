"""The false-alarm rate, the protocol of outlier detectors, explanations and warnings."""

import numpy as np
import pandas as pd
import pytest
from subjects import blobs

from fastbayes import AnomalyDetector, GaussianMixture, Mixture


def machines(n=2000, seed=0):
    """Return a table in which the size sets the load, and the heat is about half the load."""
    random = np.random.default_rng(seed)
    large = random.random(n) < 0.5
    load = random.normal(np.where(large, 80, 40), 5)
    return pd.DataFrame(
        {
            "size": np.where(large, "large", "small"),
            "load": load,
            "heat": load / 2 + random.normal(size=n),
            "noise": random.normal(size=n),
        }
    )


@pytest.mark.parametrize("estimator", [None, GaussianMixture(3), Mixture(3, n_init=1)], ids=repr)
@pytest.mark.parametrize("hidden", [[], [0], [1, 2, 4]], ids=str)
def test_new_normal_rows_are_flagged_at_the_rate(estimator, hidden):
    X, _ = blobs(30_000)
    detector = AnomalyDetector(0.05, estimator=estimator, random_state=0).fit(X[:10_000])
    new = X[10_000:]
    new[:, hidden] = np.nan
    # With 2,000 held-out rows, the rate's standard deviation is 0.005.
    assert (detector.predict(new) == -1).mean() == pytest.approx(0.05, abs=0.016)
    p = detector.p_values(new)
    np.testing.assert_array_equal(p <= 0.05, detector.predict(new) == -1)
    assert (p <= 0.5).mean() == pytest.approx(0.5, abs=0.04)


def test_the_rate_holds_when_the_training_rows_have_missing_values_too():
    X, _ = blobs(14_000)
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    flags = AnomalyDetector(0.05, random_state=0).fit(X[:10_000]).predict(X[10_000:])
    assert (flags == -1).mean() == pytest.approx(0.05, abs=0.018)


def test_the_outlier_protocol():
    X, _ = blobs(500)
    detector = AnomalyDetector(random_state=0).fit(X)
    margins = detector.score_samples(X) - detector.offset_
    np.testing.assert_array_equal(detector.decision_function(X), margins)


def test_too_few_rows_are_counted():
    with pytest.warns(UserWarning, match="at least 99 rows"):
        AnomalyDetector().fit(blobs(98)[0])
    with pytest.warns(UserWarning, match="at least 198 rows"):
        AnomalyDetector(shuffle=False).fit(blobs(100)[0])


def test_without_shuffling_the_last_rows_set_the_threshold():
    X, _ = blobs(995)
    detector = AnomalyDetector(0.05, shuffle=False).fit(X)
    # A fifth of the rows are held out, and 5% of their 200 ranks makes 10 alarms.
    held_out_scores = np.sort(detector.score_samples(X[-199:]))
    assert detector.offset_ == pytest.approx(held_out_scores[9], abs=0.002)


@pytest.mark.parametrize("seed", range(8))
def test_repeated_faults_are_flagged(seed):
    X = np.r_[np.random.default_rng(seed).normal(size=(400, 3)), np.full((4, 3), 8.0)]
    assert (AnomalyDetector(0.05, random_state=seed).fit_predict(X)[-4:] == -1).all()


def test_units_change_nothing():
    X, _ = blobs(600)
    units = np.array([1e-9, 1, 1e9, 3, 0.1])
    plain, scaled = (AnomalyDetector(random_state=0).fit(x).p_values(x) for x in (X, X * units))
    np.testing.assert_allclose(scaled, plain, atol=0.011)


@pytest.mark.parametrize("d", [150, 900])
def test_constant_columns_and_more_columns_than_rows(d):
    X = np.random.default_rng(0).normal(size=(300, d))
    X[:, 0] = 7
    detector = AnomalyDetector(0.05, random_state=0).fit(X[:100])
    assert (detector.predict(X[100:]) == -1).mean() < 0.25
    assert (detector.predict(X[100:] * np.r_[1, np.full(d - 1, 2)]) == -1).all()
    assert (detector.score_samples(X + np.eye(d)[0]) < detector.score_samples(X)).all()


def test_an_unseen_level_is_evidence_and_a_missing_value_is_not():
    detector = AnomalyDetector(random_state=0).fit(machines())
    rows = [
        {"size": size, "load": 40, "heat": 20, "noise": 0}
        for size in ("small", None, "huge", "large")
    ]
    assert detector.predict(rows).tolist() == [1, 1, -1, -1]


def test_explain_names_the_column_and_what_was_expected():
    detector = AnomalyDetector(random_state=0).fit(machines())
    first = detector.explain({"size": "small", "load": 40, "heat": 70, "noise": 0})[0]
    assert (first.column, first.value) == ("heat", 70)
    assert first.expected == pytest.approx(20, abs=1)
    first = detector.explain({"size": "huge", "load": 80, "heat": 40, "noise": 0})[0]
    assert first[:3] == ("size", "huge", "large")


def test_a_broken_tight_correlation_is_flagged():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1)) + random.normal(0, 0.01, (2000, 2))
    detector = AnomalyDetector(random_state=0).fit(X)
    assert detector.predict([[0.5, 0.5], [0.4, -0.4]]).tolist() == [1, -1]


def test_a_row_with_only_strange_keys_is_not_passed_in_silence():
    with pytest.warns(UserWarning, match="none of the model's columns"):
        AnomalyDetector(random_state=0).fit(machines(300)).predict({"temperature": 99})


def test_a_misnamed_or_dead_sensor_gets_a_warning():
    with pytest.warns(UserWarning, match="dead.*only missing"):
        detector = AnomalyDetector(random_state=0).fit(machines(300).assign(dead=np.nan))
    with pytest.warns(UserWarning, match="temperature"):
        detector.predict({"load": 40, "temperature": 900})


def test_a_large_whole_constant_may_not_change():
    X = machines(300).assign(version=20240101)
    detector = AnomalyDetector(random_state=0).fit(X)
    assert (detector.score_samples(X.assign(version=20240102)) < detector.score_samples(X)).all()


def test_a_rate_next_to_one_flags_nearly_all():
    X = blobs()[0]
    assert np.mean(AnomalyDetector(1 - 1e-16, random_state=0).fit(X).predict(X + 0.5) == -1) > 0.9
