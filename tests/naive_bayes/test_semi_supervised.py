import numpy as np
import pandas as pd
import pytest
from sklearn import naive_bayes
from subjects import counts, each

from fastbayes import MultinomialNB, SemiSupervisedNB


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
