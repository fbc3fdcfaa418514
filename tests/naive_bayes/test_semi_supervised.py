import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import naive_bayes
from subjects import blobs, counts, each, peak_bytes

from fastbayes import GaussianNB, MultinomialNB, SemiSupervisedNB


@pytest.mark.parametrize("weight", [1, 0.1])
def test_it_is_nigams_em(weight):
    X, y = counts(d=8)
    twin = naive_bayes.MultinomialNB().fit(X[:12], y[:12])
    rows, labels = np.r_[X[:12], np.tile(X[12:], (3, 1))], np.r_[y[:12], np.repeat([0, 1, 2], 188)]
    for _ in range(200):
        twin.fit(rows, labels, np.r_[np.ones(12), weight * twin.predict_proba(X[12:]).T.ravel()])
    model = SemiSupervisedNB(MultinomialNB(), unlabelled_weight=weight, tol=1e-12, max_iter=500)
    model.fit(X, np.where(np.arange(200) < 12, y, -1))
    np.testing.assert_allclose(model.predict_proba(X), twin.predict_proba(X), atol=1e-6)


@each("bayes")
@pytest.mark.parametrize("form", ["plain", "missing", "sparse"])
@pytest.mark.filterwarnings("ignore:EM did not converge")
def test_a_step_is_a_fit_on_copies_weighted_by_their_posteriors(subject, form):
    """An array model is also given missing values, in dense rows and if possible in sparse ones."""
    (X, y), weights = subject.data(n=600), np.random.default_rng(0).uniform(0.5, 2, 600)
    if form != "plain" and "array" in subject.traits:
        X[::7, 1], X[-1, 0] = np.nan, 30  # with a category that only an unlabelled row has
        X = csr_array(X) if form == "sparse" and "sparse" in subject.traits else X
    labels = np.r_[y[:90], [-1] * 510]
    before, after = (
        SemiSupervisedNB(subject.new(), max_iter=n, tol=0).fit(X, labels, weights) for n in (1, 2)
    )
    shares = np.where(labels[:, None] < 0, before.predict_proba(X), np.eye(3)[y]) * weights[:, None]
    rows = np.arange(600).repeat(3)
    copies = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    expected = subject.new().fit(copies, np.tile([0, 1, 2], 600), shares.ravel())
    if getattr(expected, "weighting", "count") == "count":  # or copies would change the weighting
        np.testing.assert_allclose(after.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(after.estimator_.class_count_, shares.sum(axis=0), 1e-9)


def test_a_label_counts_even_where_the_model_rules_it_out():
    X, y = counts()
    model = SemiSupervisedNB(MultinomialNB(class_prior=[0, 0.5, 0.5])).fit(
        X, np.r_[y[:90], [-1] * 110]
    )
    np.testing.assert_allclose(model.estimator_.feature_count_[0], X[:90][y[:90] == 0].sum(axis=0))


def test_no_table_of_rows_by_classes_is_built():
    X, y = blobs(40_000, 2, 100, spread=1)
    model = SemiSupervisedNB(GaussianNB(), tol=1e9, n_threads=1)
    assert peak_bytes(lambda: model.fit(X, np.r_[y[:4000], [-1] * 36_000])) < 40_000 * 100


def test_the_fitted_estimator_can_go_on_learning():
    X, y = counts()
    model = SemiSupervisedNB(MultinomialNB(), unlabelled_weight=0).fit(X[:90], y[:90])
    model.estimator_.partial_fit(X[90:], y[90:])
    expected = naive_bayes.MultinomialNB().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


@each("bayes")
def test_unlabelled_rows_of_no_weight_leave_the_plain_model(subject):
    X, y = subject.data()
    model = SemiSupervisedNB(subject.new(), unlabelled_weight=0).fit(X, np.r_[y[:90], [-1] * 110])
    expected = subject.new().fit(X[:90], y[:90]).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)


@each("bayes")
def test_every_naive_bayes_gives_each_unlabelled_row_its_weight(subject):
    X, y = subject.data()
    model = SemiSupervisedNB(subject.new(), tol=0.1).fit(X, np.r_[y[:90], [-1] * 110])
    assert model.estimator_.class_count_.sum() == pytest.approx(200)


@pytest.mark.parametrize("unknown", [-1, None, np.nan, pd.NA])
@pytest.mark.parametrize("form", [list, pd.Series])
def test_every_spelling_of_an_unknown_label(unknown, form):
    y = form(["ant", "bee", unknown, unknown])
    model = SemiSupervisedNB(MultinomialNB()).fit([[5, 0], [0, 5], [4, 1], [1, 4]], y)
    assert model.classes_.tolist() == model.predict([[3, 0], [0, 3]]).tolist() == ["ant", "bee"]


def test_some_label_is_needed():
    with pytest.raises(ValueError, match="no label"):
        SemiSupervisedNB(MultinomialNB()).fit([[1], [2]], [-1, -1])


def test_minus_one_is_never_a_class_and_never_scored():
    X = [[5, 0], [0, 5], [4, 1], [1, 4]]
    with pytest.warns(UserWarning, match="-1 means unknown"):
        SemiSupervisedNB(MultinomialNB()).fit(X, [-1, 1, -1, 1])
    assert SemiSupervisedNB(MultinomialNB()).fit(X, [0, 1, -1, -1]).score(X, [0, 0, -1, -1]) == 0.5
