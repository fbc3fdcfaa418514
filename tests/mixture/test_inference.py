"""The bootstrap and the likelihood ratio test, against formulas, simulations and poLCA."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from sklearn.cluster import KMeans as TheirKMeans
from subjects import blobs, table

import fastbayes as fb
from fastbayes import bootstrap, likelihood_ratio_test
from fastbayes._inference import resampling, stacks

# Seven pathologists' verdicts on 118 slides (Landis and Koch, 1977), as poLCA's `carcinoma`.
CARCINOMA = {
    **{"0000000": 34, "0000100": 2, "0100000": 6, "0100001": 1, "0100100": 4, "0100101": 5},
    **{"1000000": 2, "1010101": 1, "1100000": 2, "1100001": 1, "1100100": 2, "1100101": 7},
    **{"1100111": 1, "1101001": 1, "1101101": 2, "1101111": 3, "1110101": 13, "1110111": 5},
    **{"1111101": 10, "1111111": 16},
}
PATTERNS = pd.DataFrame(map(list, CARCINOMA), columns=list("ABCDEFG")) == "1"
COUNTS = np.array(list(CARCINOMA.values()))


def two_groups(n=600, seed=0, distance=20):
    """A third of the rows are far off, with a standard deviation of 2."""
    random = np.random.default_rng(seed)
    is_far = random.random(n) < 1 / 3
    return random.normal(size=(n, 2)) * (1 + is_far[:, None]) + distance * is_far[:, None]


def answers(n, seed, chances=((0.85,) * 5, (0.2,) * 5)):
    random = np.random.default_rng(seed)
    classes = (random.random(n) < 0.35) * (len(chances) - 1)
    return pd.DataFrame(random.random((n, 5)) < np.array(chances)[classes], columns=list("abcde"))


@pytest.mark.parametrize("as_counts", [True, False])
def test_the_selection_is_that_of_polca(as_counts):
    X, weights = (
        (PATTERNS, COUNTS) if as_counts else (PATTERNS.loc[np.repeat(range(20), COUNTS)], None)
    )
    model = fb.Mixture("auto", max_components=4, alpha=1e-9, random_state=0)
    found = model.fit(X, sample_weight=weights).selection_[1:]
    assert_allclose(found["log_likelihood"], [-317.2568, -293.705, -289.2858], atol=0.02)
    assert_allclose(found["aic"], [664.5137, 633.41, 640.5717], atol=0.04)
    assert_allclose(found["bic"], [706.0739, 697.1357, 726.4629], atol=0.04)
    assert_allclose(found["g_squared"], [62.36543, 15.26171, 6.423452], atol=0.04)
    assert found["degrees_of_freedom"].tolist() == [103, 95, 87]


def test_g_squared_of_one_class_tests_independence_on_the_complete_rows():
    X = answers(300, 0)[["a", "b"]]
    expected = stats.chi2_contingency(pd.crosstab(X.a, X.b), False, "log-likelihood")
    X = pd.concat([X.astype(object), pd.DataFrame({"a": [None] * 9, "b": None})])
    (found,) = fb.Mixture("auto", max_components=1, alpha=0).fit(X).selection_
    assert (found["g_squared"], found["degrees_of_freedom"]) == pytest.approx(
        (expected.statistic, expected.dof)
    )


MODELS = [
    fb.GaussianMixture(2, random_state=0),
    fb.GaussianMixture("auto", covariance_type="auto", max_components=3, random_state=0),
    fb.GaussianMixture(2, covariance_type="spherical", standardize=True, random_state=0),
    fb.GaussianMixture(2, noise=True, random_state=0),
    fb.BayesianGaussianMixture(2, random_state=0),
    fb.StudentMixture(2, random_state=0),
    fb.StudentMixture(2, covariance_type="diag", dof=50, random_state=0),
    fb.KMeans(2, random_state=0),
    fb.KMeans(2, size_min=5, n_init=1, random_state=0),
    fb.MiniBatchKMeans(2, random_state=0),
    fb.SoftKMeans(2, random_state=0),
]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_groups_that_are_far_apart_have_the_errors_of_plain_means(model):
    X = pd.DataFrame(two_groups(), columns=["x", "y"])
    members = X.groupby(model.fit_predict(X))
    result = bootstrap(model, X, 100, random_state=0)
    errors = result.standard_errors
    assert_allclose(errors.get("means_", errors.get("cluster_centers_")), members.sem(), 0.3)
    if "weights_" in errors:
        assert_allclose(errors["weights_"], np.sqrt(2 / 9 / 600), 0.25)
    for name, values in errors.items():
        assert np.shape(values) == np.shape(getattr(model, name))
    assert result.stability.min() > 0.9
    assert set(result.to_frame()["column"].dropna()) == {"x", "y"}


def test_the_frame_lists_each_estimate():
    X = two_groups()
    model = fb.GaussianMixture(2, covariance_type="tied", random_state=0).fit(X)
    frame = bootstrap(model, X, 50, 0).to_frame().set_index("parameter")
    assert frame["estimate"].tolist() == [
        *model.weights_,
        *model.means_.flat,
        *model.covariances_.flat,
    ]
    assert frame.loc["means_", ["component", "column"]].to_numpy().tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
    ]
    assert frame.loc["covariances_", "component"].isna().all()
    assert ((frame["low"] < frame["estimate"]) & (frame["estimate"] < frame["high"])).all()


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(100):
        X = answers(400, seed)
        frame = bootstrap(fb.Mixture(2, n_init=1, random_state=0).fit(X), X, 60, seed).to_frame()
        frame = frame[frame["level"] == True]  # noqa: E712
        truth = np.where(frame["component"] == 0, 0.85, 0.2)
        covered += ((frame["low"] <= truth) & (truth <= frame["high"])).tolist()
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.parametrize("make", [fb.KMeans, fb.GaussianMixture])
def test_clusters_that_are_cut_from_noise_are_unstable(make):
    X = np.random.default_rng(0).normal(size=(400, 5))
    assert bootstrap(make(4, random_state=0).fit(X), X, 20, 0).stability.mean() < 0.5


def test_counts_are_observations_and_a_surveys_weights_are_not():
    X = answers(2000, 0)
    patterns = X.value_counts().reset_index()
    counts = patterns.pop("count")
    errors = []
    for rows, weights in (X, None), (patterns, counts), (X, np.linspace(400, 600, 2000)):
        model = fb.Mixture(2, random_state=0).fit(rows, sample_weight=weights)
        result = bootstrap(model, rows, 200, 0, sample_weight=weights)
        errors.append(result.standard_errors["a"]["probabilities"])
    assert_allclose(errors[1:], [errors[0]] * 2, 0.25)
    with pytest.raises(ValueError, match="must count rows"):
        likelihood_ratio_test(model, X, sample_weight=weights)


def test_a_row_that_the_fit_left_out_stays_out():
    X = two_groups()
    X[0] = 1e6
    result = bootstrap(fb.GaussianMixture(2, random_state=0).fit(X), X, 30, 0)
    assert result.standard_errors["means_"].max() < 0.25


def test_sparse_rows_and_dask_are_like_dense_ones():
    X = two_groups()
    model = fb.KMeans(2, metric="cosine", random_state=0).fit(X + 5)
    expected = bootstrap(model, X + 5, 10, 0).to_frame()
    for rows in sparse.csr_array(X + 5), pytest.importorskip("dask.array").from_array(X + 5, 99):
        pd.testing.assert_frame_equal(bootstrap(model, rows, 10, 0).to_frame(), expected)


@pytest.mark.parametrize("data", [two_groups, lambda: table()[0]], ids=["array", "table"])
def test_the_thread_count_changes_no_bit(data, monkeypatch):
    monkeypatch.setattr(resampling, "_PASS_WORTH_THREADS", 0)
    monkeypatch.setattr(stacks, "_MOST_COMPONENTS", 12)  # which makes two stacks
    X = data()
    model = (fb.Mixture if hasattr(X, "iloc") else fb.GaussianMixture)(
        3, n_init=1, random_state=0
    ).fit(X)
    results = [bootstrap(model.set_params(n_threads=n), X, 8, 0) for n in (1, 3)]
    pd.testing.assert_frame_equal(*(it.to_frame() for it in results), check_exact=True)
    assert_array_equal(*(it.stability for it in results))
    one, three = (likelihood_ratio_test(model.set_params(n_threads=n), X, 6, 0) for n in (1, 3))
    assert one == three


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("kind", [fb.GaussianMixture, fb.StudentMixture])
def test_stacked_refits_are_those_of_one_resample_at_a_time(
    kind, has_missing, covariance_type, monkeypatch
):
    random = np.random.default_rng(0)
    X = two_groups(301, distance=6) + random.standard_t(2, (301, 2)) / 3
    if has_missing:
        X[::7, 1] = np.nan
    weights = random.uniform(1, 3, len(X))
    model = kind(2, covariance_type=covariance_type, random_state=0).fit(X, sample_weight=weights)
    monkeypatch.setattr(stacks, "_MOST_COMPONENTS", 14)  # which makes stacks of 7, 7 and 6
    stacked = bootstrap(model, X, 20, 0, sample_weight=weights)
    monkeypatch.setattr(stacks, "_MOST_COMPONENTS", 0)
    single = bootstrap(model, X, 20, 0, sample_weight=weights)
    assert stacked.n_resamples == single.n_resamples == 20
    for name, errors in single.standard_errors.items():
        assert_allclose(stacked.standard_errors[name], errors, rtol=0.01)


def overlapping_groups(n, distance):
    X = np.random.default_rng(0).normal(size=(n, 1))
    X[: 2 * n // 5] += distance
    return X


def resampled_counts(n_rows, n_resamples, seed):
    """Yield how often `bootstrap` draws each row into each of its resamples."""
    for each in np.random.RandomState(seed).randint(2**31, size=n_resamples):
        yield np.bincount(np.random.RandomState(each).randint(n_rows, size=n_rows), None, n_rows)


def test_refits_reach_the_optimum_where_em_crawls():
    X = overlapping_groups(10_000, 1.3)
    model = fb.GaussianMixture(2, covariance_type="tied", random_state=0).fit(X)

    def loss(point, counts):
        share, first, second, deviation = point
        densities = stats.norm.pdf(X, [first, second], deviation)
        return -counts @ np.log(densities @ [share, 1 - share])

    start = [model.weights_[0], *model.means_[:, 0], np.sqrt(model.covariances_[0, 0])]
    bounds = [(0.01, 0.99), (-3, 3), (-3, 3), (0.5, 2)]
    optima = [
        optimize.minimize(loss, start, counts, bounds=bounds, tol=1e-14).x
        for counts in resampled_counts(len(X), 8, 0)
    ]
    errors = bootstrap(model, X, 8, 0).standard_errors
    expected = np.std(optima, axis=0, ddof=1)
    assert_allclose([errors["weights_"][0], *errors["means_"][:, 0]], expected[:3], rtol=0.02)


def test_variational_refits_reach_the_optimum_where_em_crawls():
    X = overlapping_groups(3000, 1.6)
    settings = {"weight_concentration_prior_type": "dirichlet_distribution", "random_state": 0}
    model = fb.BayesianGaussianMixture(2, weight_concentration_prior=5, **settings).fit(X)
    means = []
    for counts in resampled_counts(len(X), 5, 0):
        plain = deepcopy(model).set_params(warm_start=True, tol=1e-9, max_iter=50_000)
        means.append(plain.fit(X, sample_weight=counts).means_)
    errors = bootstrap(model, X, 5, 0).standard_errors
    assert_allclose(errors["means_"], np.std(means, axis=0, ddof=1), rtol=0.02)


@pytest.mark.parametrize("kind", [fb.GaussianMixture, fb.BayesianGaussianMixture, fb.Mixture])
def test_the_scale_of_a_surveys_weights_changes_no_error(kind):
    X = overlapping_groups(1000, 2.5)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(X))
    errors = []
    for scaled in weights, weights * 1e-9, weights * 500:
        model = kind(2, random_state=0).fit(X, sample_weight=scaled)
        errors.append(bootstrap(model, X, 10, 0, sample_weight=scaled).standard_errors["weights_"])
    assert_allclose(errors[1:], [errors[0]] * 2, rtol=0.01)


def test_a_batch_that_collapses_loses_only_the_refits_that_do():
    def first_draws(generators):
        draws = [random.randint(2**31) for random in generators]
        if np.random.RandomState(3).randint(2**31) in draws:
            raise fb.exceptions.CollapseError
        return draws

    batches = resampling.for_each_batch(first_draws, np.arange(12), 4, 0, 1, None)
    expected = [np.random.RandomState(seed).randint(2**31) for seed in range(12) if seed != 3]
    assert [len(batch) for batch in batches] == [1, 1, 1, 4, 4]
    assert np.concatenate(batches).tolist() == expected


def test_a_pickled_result_has_its_stability_and_no_rows():
    X = two_groups()
    result = bootstrap(fb.KMeans(2, random_state=0).fit(X), X, 5, 0)
    pickled = pickle.dumps(result)
    assert len(pickled) < X.nbytes / 4
    assert_array_equal(pickle.loads(pickled).stability, result.stability)


def test_progress_is_shown(monkeypatch, capsys):
    monkeypatch.setattr(resampling, "_QUIET_SECONDS", 0)
    X = two_groups()
    model = fb.KMeans(2, random_state=0).fit(X)
    bootstrap(model, X, 5, verbose=False)
    assert capsys.readouterr().err == ""
    for each in model, fb.GaussianMixture(2, random_state=0).fit(X):
        bootstrap(each, X, 5)
        last_line = capsys.readouterr().err.splitlines()[-1]
        assert "Bootstrap" in last_line
        assert "5/5" in last_line


def test_the_statistic_is_that_of_polcas_fits():
    for k, expected, is_needed in (3, 47.1036, True), (4, 8.8384, None):
        model = fb.Mixture(k, alpha=1e-9, random_state=0).fit(PATTERNS, sample_weight=COUNTS)
        result = likelihood_ratio_test(model, PATTERNS, 19, 0, sample_weight=COUNTS)
        assert result.statistic == pytest.approx(expected, abs=0.05)
        assert result.p_value == 0.05 or not is_needed


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3], MODELS[5]], ids=str)
def test_a_real_group_is_found_among_missing_values(model):
    X = two_groups(300, distance=12)
    X[::5, 0] = np.nan
    assert likelihood_ratio_test(model.fit(X), X, 9, 0).p_value == 0.1


def test_p_values_are_even_under_the_null():
    p_values = []
    for seed in range(30):
        X = np.random.default_rng(seed).normal(size=(100, 1))
        model = fb.GaussianMixture(2, covariance_type="tied", random_state=0).fit(X)
        p_values.append(likelihood_ratio_test(model, X, 9, seed).p_value)
    assert np.mean(p_values) == pytest.approx(0.55, abs=0.13)  # 2.5 standard errors


def test_wrong_models_and_rows_are_refused():
    X, _ = blobs()
    for function in bootstrap, likelihood_ratio_test:
        with pytest.raises(TypeError, match="got sklearn"):
            function(TheirKMeans(2).fit(X), X)
        with pytest.raises(ValueError, match="not fitted"):
            function(fb.GaussianMixture(2), X)
        with pytest.raises(ValueError, match="features"):
            function(fb.GaussianMixture(2).fit(X), X[:, :2])
        with pytest.raises(ValueError, match="n_resamples"):
            function(fb.GaussianMixture(2).fit(X), X, 0)
    with pytest.raises(ValueError, match="has 1 component"):
        likelihood_ratio_test(fb.GaussianMixture().fit(X), X)


def test_constant_columns_leave_the_p_value_alone():
    X = np.random.default_rng(2).normal(size=(200, 2))
    X[:70, 0] += 2.5
    plain, padded = (
        likelihood_ratio_test(fb.GaussianMixture(2, random_state=0).fit(rows), rows, 199, 0)
        for rows in (X, np.c_[X, np.ones((200, 3))])
    )
    assert padded.statistic == pytest.approx(plain.statistic, abs=0.05)
    assert padded.p_value == pytest.approx(plain.p_value, abs=0.15)  # three standard errors


@pytest.mark.parametrize("kind", [fb.GaussianMixture, fb.BayesianGaussianMixture, fb.KMeans])
def test_rows_in_other_units_get_a_warning(kind):
    X = two_groups()
    model = kind(2, random_state=0).fit(X / 2)
    with pytest.warns(UserWarning, match="rows that it was fitted on"):
        bootstrap(model, X, 5, 0)


def test_forgotten_weights_get_a_warning():
    model = fb.Mixture(2, random_state=0).fit(PATTERNS, sample_weight=COUNTS)
    with pytest.warns(UserWarning, match="same sample_weight"):
        likelihood_ratio_test(model, PATTERNS, 5, 0)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_standard_errors_follow_extreme_units(unit):
    X = two_groups()
    plain, scaled = (
        bootstrap(fb.GaussianMixture(2, random_state=0).fit(rows), rows, 20, 0).standard_errors
        for rows in (X, X * unit)
    )
    assert_allclose(scaled["covariances_"] / unit**2, plain["covariances_"], rtol=1e-3)


def test_a_summary_shows_the_means_beside_a_large_offset():
    model = fb.GaussianMixture(2, random_state=0).fit(two_groups() + 1e6)
    line = next(line for line in model.summary().splitlines() if " mean " in line)
    assert_allclose(list(map(float, line.split()[-2:])), model.means_[:, 0], 0, 0.1)
