import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from subjects import answers, assert_same, blobs, table, texts

import fastbayes
from fastbayes import AdaBoostClassifier


def data(k, d=6, n=400):
    """Negatives, zeros and ties, in values that float32 holds exactly."""
    X, y = blobs(n, d, k, spread=0.7)
    X = np.round(X * 64) / 64
    X[:, ::3] *= np.random.default_rng(0).random((n, 1)) < 0.6
    X[:, 1] = -abs(X[:, 1]) - 1
    return X, y


@pytest.mark.parametrize(("k", "d"), [(2, 6), (4, 6), (3, 130)])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "arguments", [{}, {"learning_rate": 0.3}, {"estimator": GaussianNB()}], ids=repr
)
def test_it_is_scikit_learns_samme(k, d, layout, arguments):
    (X, y), weights = data(k, d), np.random.default_rng(0).random(400)
    rows = X if "estimator" in arguments else layout(X)
    ours = AdaBoostClassifier(n_estimators=15, **arguments).fit(rows, y, weights)
    theirs = ensemble.AdaBoostClassifier(n_estimators=15, **arguments).fit(X, y, weights)
    assert_same(answers(ours, rows), answers(theirs, X), 1e-6)
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), atol=1e-6, err_msg=name)
    for name in "staged_predict", "staged_predict_proba", "staged_decision_function":
        assert_allclose(list(getattr(ours, name)(rows)), list(getattr(theirs, name)(X)), atol=1e-6)
    assert_allclose(list(ours.staged_score(rows, y)), list(theirs.staged_score(X, y)))


@pytest.mark.parametrize("seed", range(12))
def test_missing_values_go_where_a_tree_sends_them(seed):
    X, y = data(2, 3)
    random = np.random.default_rng(seed)
    X[random.random(X.shape) < random.random((2, 3))[y] ** 3] = np.nan
    tree = DecisionTreeClassifier(max_depth=1).fit(X, y)
    model = AdaBoostClassifier(n_estimators=1).fit(X, y)
    assert model.estimators_[0].feature == tree.tree_.feature[0]
    assert (
        model.predict(X).tolist()
        == model.estimators_[0].predict(X).tolist()
        == tree.predict(X).tolist()
    )


def test_a_perfect_stump_ends_it_and_a_useless_one_is_refused():
    model = AdaBoostClassifier().fit([[2**40], [2**40 + 1]], ["a", "b"])
    assert model.estimators_ == [(0, 2**40 + 0.5, model.estimators_[0].gaps_go_left, "a", "b")]
    with pytest.raises(ValueError, match="chance"):
        AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


@pytest.mark.parametrize(
    ("bayes", "rows"), [(fastbayes.MixedNB(), table), (fastbayes.TextNB(), texts)]
)
def test_our_learners_get_frames_texts_and_weights_that_sum_to_n(bayes, rows):
    X, y = rows()
    model = AdaBoostClassifier(bayes, n_estimators=4).fit(X, y)
    assert_allclose([learner.class_count_.sum() for learner in model.estimators_], 200)
    assert_allclose(model.estimators_[0].predict_proba(X), bayes.fit(X, y).predict_proba(X))


def test_no_row_is_forgotten_at_a_high_learning_rate():
    X, y = blobs(300, 3)
    ours, theirs = (
        m(learning_rate=3).fit(X, y) for m in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert ours.score(X, y) >= theirs.score(X, y) - 0.02
