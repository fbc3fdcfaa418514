"""Each picture shows the right numbers, and can be rendered whatever the labels hold."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from subjects import blobs, crossed

import fastbayes

pytest.importorskip("matplotlib").use("agg")
plot = pytest.importorskip("fastbayes.plot")
NAMES = [r"$\price$", "$_$", "c"]  # neither of the first two is valid as mathematics
X = pd.DataFrame(blobs(d=3)[0], columns=NAMES)


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plot.pyplot.get_fignums():
        plot.pyplot.figure(number).canvas.draw()
    plot.pyplot.close("all")


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_an_ellipse_holds_95_percent(kind):
    model = fastbayes.GaussianMixture(covariance_type=kind, random_state=0).fit(X)
    ax = plot.mixture(model, X, columns=["c", 0])
    (ellipse,) = ax.patches
    points = ax.transData.transform(model.sample(5000)[0][:, [2, 0]])
    assert ellipse.contains_points(points, radius=0).mean() == pytest.approx(0.95, abs=0.012)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", NAMES[0])


def test_a_curve_is_the_marginal_density():
    given = plot.pyplot.subplots()[1]
    assert plot.mixture(fastbayes.GaussianMixture().fit(X), X, columns=[1], ax=given) is given
    grid, curve = given.lines[-1].get_data()
    np.testing.assert_allclose(curve, stats.norm(*stats.norm.fit(X.iloc[:, 1])).pdf(grid), 1e-4)


def test_bic_rings_the_choice():
    model = fastbayes.GaussianMixture("auto", max_components=4, random_state=0).fit(X)
    ring = plot.bic(model).lines[-1]
    assert ring.get_xydata().ravel() == pytest.approx([3, model.bic(X)], abs=0.01)


def test_clusters_pale_with_doubt():
    model = fastbayes.SoftKMeans(3, beta=0.05, random_state=0).fit(X)
    points, centres = plot.clusters(model, X, columns=[0, 1]).collections
    np.testing.assert_array_equal(centres.get_offsets(), model.cluster_centers_[:, :2])
    opacity = points.get_facecolors()[np.argsort(model.predict_proba(X).max(axis=1)), 3]
    assert opacity[0] < opacity[-1]
    assert (np.diff(opacity) >= 0).all()


@pytest.mark.parametrize("make", [fastbayes.KMeans, fastbayes.GaussianMixture, fastbayes.Mixture])
def test_wide_clusters_are_drawn_on_fishers_plane(make):
    rows = np.c_[np.random.default_rng(1).normal(size=(600, 4)), blobs(600, 4, spread=2)[0]]
    model = make(3, random_state=0)
    labels = model.fit_predict(rows)
    ax = plot.clusters(model, rows)
    expected = LinearDiscriminantAnalysis().fit_transform(rows, labels)
    correlations = np.corrcoef(ax.collections[0].get_offsets().T, expected.T).diagonal(2)
    assert (abs(correlations) > 0.98).all()
    names = [f"{label}: {share:.0%}" for label, share in enumerate(np.bincount(labels) / 600)]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_a_tables_clusters_and_profile():
    table = crossed(300)[0].rename(columns={"x4": NAMES[0]})
    model = fastbayes.Mixture(2, numbers="binned", n_init=1, random_state=0).fit(table)
    assert np.isfinite(plot.clusters(model, table).collections[0].get_offsets()).all()
    ax = plot.clusters(model, table, columns=[NAMES[0], "x3"])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["side 0", "side 1", "side 2"]
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], table.x3)
    profile = model.profile(table, top=5)
    bars = plot.segments(profile).patches
    assert [bar.get_width() for bar in bars] == list(profile.to_frame().effect)


def test_no_legend_covers_the_data():
    model = fastbayes.GaussianMixture("auto", max_components=5, noise=True, random_state=0).fit(X)
    detector = fastbayes.AnomalyDetector(0.1).fit(X)
    for ax in (
        plot.mixture(model, X),
        plot.clusters(model, X),
        plot.bic(model),
        plot.anomalies(detector, X),
    ):
        ax.figure.canvas.draw()
        assert not ax.get_legend().get_window_extent().padded(-1).overlaps(ax.bbox)


def test_anomalies_marks_the_flagged_rows():
    detector = fastbayes.AnomalyDetector(0.1, random_state=0).fit(X)
    flagged = plot.anomalies(detector, X).lines[1].get_xdata()
    np.testing.assert_array_equal(flagged, np.flatnonzero(detector.predict(X) == -1))


def test_the_bars_of_an_explanation_add_up():
    explained = fastbayes.MixedNB().fit(X, np.array(NAMES)[blobs()[1]]).explain(X[:1])
    bars = plot.explanation(explained, top=2).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(explained.log_odds)


def test_a_posterior_as_bars_or_a_curve():
    bars = plot.posterior(fastbayes.HypothesisSpace(NAMES, max, prior=[1, 1, 2])).patches
    assert [bar.get_height() for bar in bars] == pytest.approx([0.25, 0.25, 0.5])
    (curve,) = plot.posterior(fastbayes.HypothesisSpace(range(100), max)).lines
    np.testing.assert_allclose(curve.get_ydata(), 0.01)


@pytest.mark.parametrize(("top", "height"), [(15, None), (60, None), (30, 2.5)])
def test_no_labels_of_an_explanation_collide(top, height):
    table = pd.DataFrame(blobs(d=60, spread=0.01)[0]).add_prefix("a rather\nlong name " * 3)
    explained = fastbayes.MixedNB().fit(table, blobs()[1]).explain(table[:1])
    given = height and plot.pyplot.subplots(figsize=(6, height), layout="constrained")[1]
    ax = plot.explanation(explained, top=top, ax=given)
    ax.figure.canvas.draw()
    texts = [*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.texts]
    left, right = ax.get_xlim()
    hidden = [tick for tick in ax.get_xticklabels() if not left <= tick.get_position()[0] <= right]
    boxes = [text.get_window_extent() for text in texts if text not in hidden]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_effects_have_the_cards_edges_bands_and_counts():
    table, y = crossed(2000, k=2)
    model = fastbayes.WeightedNB(bins={"x0": [1, 2, 5]}).fit(table[["x0"]], y)
    card = model.scorecard()[1:-1]  # without the prior and the missing values
    (ax,) = plot.effects(model)
    band = ax.patches[1].get_data()
    assert band.edges[1:-1].tolist() == [1, 2, 5]
    np.testing.assert_allclose([band.baseline, band.values], card[["low", "high"]].T)
    np.testing.assert_allclose(ax.figure.axes[1].patches[0].get_data().values, card["count"])


@pytest.mark.parametrize("k", [2, 3])
def test_effects_of_awkward_columns_have_finite_axes(k):
    y = np.arange(900) % k
    noisy = y + np.random.default_rng(0).normal(size=900)
    columns = [
        np.where(y == 1, np.inf, noisy),
        np.where(y == 1, -np.inf, 3.0),
        np.where(y == 1, np.nan, 3.0),
        np.where(y == 1, np.nan, np.exp(5 * noisy)),
        pd.to_timedelta(noisy, "h"),
        pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(np.where(y, noisy, np.nan), "D"),
    ]
    for column in columns:
        for ax in plot.effects(fastbayes.WeightedNB().fit(pd.DataFrame({"x": column}), y)):
            assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


@pytest.mark.parametrize("k", [2, 3])
def test_effects_are_the_scorecards_terms(k):
    table, y = crossed(2000, k=k)
    table.columns = [f"${name}_$" for name in table]
    model = fastbayes.WeightedNB().fit(table, np.array(NAMES)[y])
    card = model.summary().to_frame()
    panels = plot.effects(model, top=9)
    drawn = {ax.get_title(): ax for ax in panels}
    assert drawn["$x3_$ × $x4_$"].images[0].get_array().shape == (k, k)
    steps = drawn["$x0_$"].patches[0].get_data().values
    assert steps == pytest.approx(card.loc["$x0_$"].iloc[:-1, 0])
    assert drawn["$x2_$"].containers[0].datavalues == pytest.approx(card.loc["$x2_$"].iloc[:, 0])
    given = plot.pyplot.subplots(1, 2)[1]
    assert plot.effects(model, ax=given).tolist() == given.tolist()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_anomalies_over_time_and_their_causes(zone):
    timed = X.set_axis(pd.date_range("2024-01-01", periods=len(X), freq="h", tz=zone))
    detector = fastbayes.AnomalyDetector(0.1).fit(timed)
    flagged = plot.anomalies(detector, timed).lines[1].get_xdata()
    assert list(pd.Index(flagged)) == list(timed.index[detector.predict(timed) == -1])
    causes = detector.explain(X.iloc[0] + [0, 30, 0])
    ax = plot.explanation(causes)
    assert [bar.get_width() for bar in ax.patches] == [cause.surprise for cause in causes]
    assert ax.get_yticklabels()[0].get_text().startswith("$_$ = ")


def test_control_characters_leave_an_svg_well_formed():
    model = fastbayes.TextNB().fit(["aa bb", "cc dd"], ["a\x1bb", "c\x00d"])
    file = io.BytesIO()
    plot.explanation(model.explain("aa")).figure.savefig(file, format="svg")
    assert ElementTree.fromstring(file.getvalue()).tag.endswith("svg")


def test_items_have_the_probabilities_and_their_intervals():
    table = crossed(300)[0][["x1", "x2", "x4"]].rename(columns={"x2": NAMES[0]})
    model = fastbayes.Mixture(2, n_init=1, random_state=0).fit(table)
    result = fastbayes.bootstrap(model, table, 20, 0)
    frame = result.to_frame().query("parameter == 'probabilities' and component == 1")
    frame = frame[[level is not False for level in frame["level"]]]
    ax = plot.items(model, result, names=["_a", "$_$"])
    np.testing.assert_allclose(ax.lines[1].get_xdata(), frame["estimate"])
    np.testing.assert_allclose(
        np.array(ax.collections[1].get_segments())[..., 0], frame[["low", "high"]]
    )
    assert [text.get_text()[:2] for text in ax.get_legend().get_texts()] == ["_a", "$_"]
    with pytest.raises(ValueError, match="another model"):
        plot.items(model.fit(table[:200]), result)


def test_a_t_components_ellipse_holds_95_percent():
    rows = stats.multivariate_t(shape=np.eye(2), df=3).rvs(5000, 0)
    ax = plot.mixture(fastbayes.StudentMixture().fit(rows), rows)
    inside = ax.patches[0].contains_points(ax.transData.transform(rows), radius=0)
    assert inside.mean() == pytest.approx(0.95, abs=0.012)
