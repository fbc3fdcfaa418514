import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, ensemble, mixture, naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from subjects import answers, assert_same, counts

import fastbayes
from fastbayes import from_sklearn, to_sklearn

THEIRS = pytest.mark.parametrize(
    "template",
    [
        naive_bayes.GaussianNB(var_smoothing=0.01),
        naive_bayes.MultinomialNB(alpha=0.3, fit_prior=False),
        naive_bayes.ComplementNB(norm=True),
        naive_bayes.BernoulliNB(binarize=2),
        naive_bayes.CategoricalNB(),
        *(
            mixture.GaussianMixture(3, covariance_type=t, random_state=0)
            for t in ("full", "tied", "diag", "spherical")
        ),
        cluster.KMeans(3, random_state=0),
        cluster.MiniBatchKMeans(3, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=10),
        ensemble.AdaBoostClassifier(naive_bayes.GaussianNB(), n_estimators=3),
    ],
    ids=repr,
)


def data():
    X, y = counts()
    return pd.DataFrame(X, columns=list("abcde")), np.array(["ant", "bee", "cat"])[y]


@THEIRS
def test_from_scikit_learn(template):
    X, y = data()
    weighted = (
        {"sample_weight": 1 + X.a}
        if "Gaussian" in repr(template) and "NB" in repr(template)
        else {}
    )
    theirs = clone(template).fit(X, y, **weighted)
    ours = from_sklearn(theirs)
    assert type(ours) is getattr(fastbayes, type(theirs).__name__)
    assert_same(answers(ours, X), answers(theirs, X), 1e-7)
    if hasattr(theirs, "feature_log_prob_"):
        assert_same(
            *(answers(model.partial_fit(X[:9], y[:9]), X) for model in (ours, theirs)), 1e-9
        )


@THEIRS
def test_to_scikit_learn(template):
    X, y = data()
    arguments = template.get_params(deep=False)
    arguments.pop("algorithm", None)  # in scikit-learn 1.6, AdaBoost has one too
    ours = getattr(fastbayes, type(template).__name__)(**arguments).fit(X, y)
    theirs = to_sklearn(ours)
    assert type(theirs) is type(template)
    assert_same(answers(ours, X), answers(theirs, X), 1e-7)
    if hasattr(theirs, "partial_fit") and not hasattr(theirs, "theta_"):
        assert_same(
            *(answers(model.partial_fit(X[:9], y[:9]), X) for model in (ours, theirs)), 1e-7
        )


@pytest.mark.filterwarnings("ignore:The best size is max_components")
def test_a_chosen_standardized_mixture():
    X, _ = counts()
    ours = fastbayes.GaussianMixture(
        "auto", covariance_type="spherical", max_components=2, standardize=True
    ).fit(X)
    assert_same(answers(ours, X), answers(to_sklearn(ours), X), 1e-9)


def test_what_cannot_be_converted():
    with pytest.raises(TypeError, match="TextNB"):
        to_sklearn(fastbayes.TextNB())
    with pytest.raises(TypeError, match="scikit-learn's"):
        from_sklearn(fastbayes.GaussianNB())
    with pytest.raises(NotFittedError):
        from_sklearn(naive_bayes.GaussianNB())
    with pytest.raises(ValueError, match="cosine"):
        to_sklearn(fastbayes.KMeans(2, metric="cosine").fit(counts()[0]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_export_to_onnx():
    # skl2onnx can lag behind scikit-learn, and then fails to import.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = counts()
    model, rows = fastbayes.GaussianNB().fit(X, y), X.astype(np.float32)
    graph = skl2onnx.to_onnx(to_sklearn(model), rows[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    np.testing.assert_allclose(session.run(None, {"X": rows})[1], model.predict_proba(X), atol=1e-4)


def test_stumps_that_float32_would_blur_get_a_warning():
    X, y = counts()
    with pytest.warns(UserWarning, match="float32"):
        to_sklearn(fastbayes.AdaBoostClassifier(n_estimators=2).fit(X + 1e9, y))


def test_stumps_that_split_by_categories_keep_their_votes():
    if "categorical_features" not in DecisionTreeClassifier().get_params():
        pytest.skip("needs scikit-learn 1.10")
    X = np.random.default_rng(0).integers(6, size=(200, 2)).astype(float)
    stump = DecisionTreeClassifier(max_depth=1, categorical_features=[0])
    theirs = ensemble.AdaBoostClassifier(stump, n_estimators=3).fit(X, X[:, 0] % 2)
    np.testing.assert_array_equal(from_sklearn(theirs).predict(X), theirs.predict(X))
