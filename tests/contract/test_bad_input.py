"""Bad input gets a ValueError that names the cause, and the model stays as it was."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from subjects import METHODS, answers, assert_same, each, main_method


def with_value(X, value):
    X = X.copy()
    X[-1, -1] = value
    return X


def assert_refused(subject, spoil, message, in_fit=True):
    model, X, y = subject.fitted()
    before, bad = answers(model, X), spoil(X)
    for name in ("fit", "partial_fit")[not in_fit :]:
        if hasattr(model, name):
            with pytest.raises(ValueError, match=message):
                getattr(model, name)(bad, y[: bad.shape[0]])
    for name in METHODS:
        if hasattr(model, name):
            with pytest.raises(ValueError, match=message):
                getattr(model, name)(bad)
    assert_same(answers(model, X), before)


@each("array", without="infinite")
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity(subject, value):
    assert_refused(subject, lambda X: with_value(X, value), "infinity")
    assert_refused(subject, lambda X: with_value(X, value).astype("f4"), "infinity")
    if "sparse" in subject.traits:
        assert_refused(subject, lambda X: sparse.csr_array(with_value(X, value)), "infinity")


@each("array", without="missing")
def test_nan(subject):
    assert_refused(subject, lambda X: with_value(X, np.nan), "NaN")


@each("counts")
def test_a_negative_count(subject):
    assert_refused(subject, lambda X: with_value(X, -1), "Negative")


@each("array")
def test_a_wrong_width(subject):
    assert_refused(subject, lambda X: X[:, 1:], "4 (features|columns)", in_fit=False)


@each("array")
def test_empty_and_misshapen_arrays(subject):
    assert_refused(subject, lambda X: X[:0], "0 sample")
    assert_refused(subject, lambda X: X[:, :0], "0 feature")
    assert_refused(subject, lambda X: X[:, 0], "1D")
    assert_refused(subject, lambda X: X[:, :, None], "dim")
    assert_refused(subject, lambda X: X + 1j, "[Cc]omplex")


@each("sparse")
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "value"), [("indices", -1), ("indices", 10**6), ("indptr", 10**6)]
)
def test_a_sparse_index_out_of_range(subject, layout, part, value):
    def spoil(X):
        X = sparse.csr_array(X).asformat(layout)
        getattr(X, part)[2] = value
        return X

    assert_refused(subject, spoil, "out of range")


@each("array", without="table")
def test_columns_in_another_order(subject):
    X, y = subject.data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = subject.new().fit(frame, y)
    with pytest.raises(ValueError, match="order"):
        main_method(model)(frame[list("bacde")])


@each("zero")
@pytest.mark.parametrize(
    "weights",
    [
        np.r_[-1.0, np.ones(199)],
        np.r_[np.nan, np.ones(199)],
        np.r_[np.inf, np.ones(199)],
        np.ma.masked_equal(np.arange(200.0), 7),
        np.zeros(200),
        np.ones(199),
        np.ones((200, 2)),
    ],
)
def test_bad_weights(subject, weights):
    model, X, y = subject.fitted()
    before = answers(model, X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, sample_weight=weights)
    assert_same(answers(model, X), before)


@each("labels")
@pytest.mark.parametrize(
    ("last", "message"), [(0.5, "continuous"), (np.nan, "NaN"), (None, "None"), ("a", "strings")]
)
def test_bad_labels(subject, last, message):
    X, y = subject.data()
    with pytest.raises(ValueError, match=message):
        subject.new().fit(X, [*y.tolist()[:-1], last])


@each()
def test_every_argument_is_checked(subject):
    X, y = subject.data()
    for name in subject.new().get_params(deep=False):
        model = subject.new()
        setattr(model, name, object())
        with pytest.raises(ValueError, match=name):
            model.fit(X, y)
