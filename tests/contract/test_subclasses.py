"""A user's subclass works as its parent does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.validation import validate_data
from subjects import answers, assert_same, each

import fastbayes


@each("array")
def test_fit_may_call_validate_data(subject):
    class Checked(type(subject.template)):
        def fit(self, X, y=None):
            validate_data(self, X)
            return super().fit(X, y)

    X, y = subject.data()
    model = Checked(**subject.new().get_params(deep=False))
    for rows in pd.DataFrame(X).add_prefix("x"), X[:, :4]:
        assert_same(answers(model.fit(rows, y), rows), answers(subject.new().fit(rows, y), rows))
        assert model.n_features_in_ == rows.shape[1]
    assert not hasattr(model, "feature_names_in_")


def test_a_constructor_of_its_own():
    class TwoLines(fastbayes.MixtureRegressor):
        def __init__(self, note=""):
            super().__init__(2, random_state=0)
            self.note = note

    X = np.linspace(-1, 1, 100)[:, None]
    models = TwoLines(), fastbayes.MixtureRegressor(2, random_state=0)
    assert_same(*(answers(model.fit(X, abs(X[:, 0])), X) for model in models))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "explain"])
def test_a_warning_points_at_the_caller(method):
    model = fastbayes.MultinomialNB(alpha=0).fit(np.eye(2), [0, 1])
    with pytest.warns(RuntimeWarning, match="probability 0") as caught:
        getattr(model, method)([[1, 1]])
    assert {it.filename for it in caught} == {__file__}
