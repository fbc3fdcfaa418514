"""Small inputs that are easy to get wrong. The expected values are worked by hand."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from fastbayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("code", [2, 10**12, nan])
def test_an_unseen_category_is_skipped(code):
    model = CategoricalNB().fit([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[code, 1]])[0, 0], 9 / 14)


def test_fractional_codes_point_to_the_right_model():
    with pytest.raises(ValueError, match="MixedNB"):
        CategoricalNB().fit(column(0.2, 0.2, 0.8, 0.8), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="MixedNB"):
        CategoricalNB().fit(column(0, 1), [0, 1]).predict(column(0.5))


def test_huge_codes_are_refused_before_allocating():
    with pytest.raises(ValueError, match="Column 0 has codes up to 1000000000000"):
        CategoricalNB().fit(column(0, 1e12), [0, 1])


def test_missing_values_in_measurements():
    model = GaussianNB().fit([[0, 0], [2, nan], [nan, 2], [2, 4], [4, 6]], [0, 0, 0, 1, 1])
    assert_allclose(model.predict_proba([[3, nan]])[0, 0], 0.168747, atol=1e-6)
    assert_allclose(model.predict_proba([[nan, nan]]), [[0.6, 0.4]])


def test_a_bernoulli_missing_value_is_neither_present_nor_absent():
    model = BernoulliNB().fit(column(1, nan, nan, 0, 0), [0, 0, 0, 1, 1])
    assert_allclose(np.exp(model.feature_log_prob_), [[2 / 3], [1 / 4]])
    assert_allclose(model.predict_proba(column(nan, 0)), [[0.6, 0.4], [0.4, 0.6]])


@pytest.mark.parametrize("value", [7, 0.1, 1e9 + 0.3])
def test_no_variance_leaves_the_prior(value):
    model = GaussianNB().fit(column(*[value] * 4), [0, 1, 1, 1])
    assert_allclose(model.predict_proba(column(value, value + 1)), [[0.25, 0.75]] * 2)


def test_measurements_far_from_the_origin():
    model = GaussianNB(var_smoothing=0).fit(column(0, 1, 2, 3) + 1e12, [0] * 4)
    assert_allclose(model.var_, 1.25)


def test_zero_counts_without_smoothing():
    model = MultinomialNB(alpha=0).fit([[3, 0], [0, 3], [0, 3]], [0, 1, 1])
    assert model.predict_proba([[0, 2]]).tolist() == [[0, 1]]
    with pytest.warns(RuntimeWarning, match="probability 0"):
        assert_allclose(model.predict_proba([[1, 1]]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize("kind", [BernoulliNB, CategoricalNB, ComplementNB])
def test_zero_counts_in_the_other_models(kind):
    model = kind(alpha=0).fit([[1, 0], [0, 1]], [0, 1])
    assert_allclose(model.predict_proba([[0, 1]]), [[0, 1]], atol=1e-300)


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, BernoulliNB, CategoricalNB])
def test_an_undeclared_label_is_refused(kind):
    model = kind().partial_fit([[1], [2]], ["a", "b"], classes=["a", "b"])
    with pytest.raises(ValueError, match=r"\['c'\]"):
        model.partial_fit([[1]], ["c"])
    assert model.class_count_.tolist() == [1, 1]


def test_weights_may_leave_one_class():
    model = CategoricalNB().fit(column(0, 1, 2), [0, 1, 1], sample_weight=[0, 1, 1])
    assert model.predict(column(0, 1, 2)).tolist() == [1, 1, 1]
