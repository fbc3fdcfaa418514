"""`unlearn` gives the model that never saw the rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from subjects import SUBJECTS, answers, assert_same, fitted_attributes, textbook, texts

from fastbayes import BernoulliNB, CategoricalNB, MultinomialNB, TextNB

COUNTING = [it for it in SUBJECTS if hasattr(it.template, "unlearn") and "stream" in it.traits]
each_counting = pytest.mark.parametrize("subject", COUNTING, ids=str)


def assert_same_model(model, expected, X):
    assert_same(answers(model, X), answers(expected, X), 1e-9)
    for name, value in fitted_attributes(expected).items():
        own = getattr(model, name)
        if isinstance(value, dict):
            assert own == value
        else:
            assert_allclose(
                *(np.hstack(it) if type(it) is list else it for it in (own, value)), 1e-9
            )


@each_counting
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:The column")
def test_rows_in_any_order_and_a_whole_class(subject, weighted):
    X, y = subject.data()
    if "array" in subject.traits:
        X[::7, 1], X[199, 2] = np.nan, 40
    weights = np.random.default_rng(0).random(200) if weighted else np.ones(200)
    model, kept = subject.new().fit(X, y, weights), np.ones(200, bool)
    for gone in [199], [3], np.arange(150, 100, -1), np.flatnonzero(y == 1):
        gone = np.array(gone)[kept[gone]]
        kept[gone] = False
        rows = csr_array(X[gone]) if weighted and "sparse" in subject.traits else X[gone]
        model.unlearn(rows, y[gone], weights[gone])
        assert_same_model(model, subject.new().fit(X[kept], y[kept], weights[kept]), X)


@each_counting
def test_rows_that_were_never_learned_change_nothing(subject):
    X, y = subject.data()
    model = subject.new().fit(X[:6], y[:6])
    before = pickle.dumps(model)
    for rows, labels in (X[:30], y[:30]), (X[:1], [7]), (X[:6], y[:6]):
        with pytest.raises(ValueError, match="negative|do not exist|No row would be left"):
            model.unlearn(rows, labels)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "X", "row"),
    [
        (BernoulliNB(), [[1, 0], [1, 1], [0, 0]], [0, 0]),
        (BernoulliNB(), [[1, 0], [1, 1], [0, 0]], [1, np.nan]),
        (CategoricalNB(), [[1, 0], [1, 1], [0, 0]], [1, np.nan]),
        (TextNB(variant="bernoulli"), ["aa", "aa bb", "cc"], "bb"),
    ],
)
def test_absences_and_missing_values_are_counts_too(model, X, row):
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, [0, 0, 1]).unlearn([row], [0])


def test_a_class_cannot_go_while_it_has_counts():
    with pytest.raises(ValueError, match="has not learned"):
        TextNB().fit(["aa bb", "cc"], [0, 1]).unlearn(["aa"], [0])


def test_classes_that_the_user_named_stay():
    listed = MultinomialNB(class_prior=[0.5, 0.5]).fit(np.eye(2), [0, 1])
    for model in listed, MultinomialNB().partial_fit(np.eye(2), [0, 1], classes=[0, 1]):
        model.unlearn([[0, 1]], [1]).partial_fit([[1, 0]], [1], classes=[0, 1])
        assert model.feature_count_.tolist() == [[1, 0], [1, 0]]


def test_messages_come_and_go_one_at_a_time():
    X, y = texts(600, d=8)
    model, kept = textbook(ngram_range=(1, 2)).fit(X[:500], y[:500]), np.arange(600) < 500
    for step, at in enumerate(np.random.default_rng(0).integers(450, 600, 400)):
        (model.unlearn if kept[at] else model.partial_fit)([X[at]], [y[at]])
        kept[at] ^= True
        if step % 37 == 0:
            assert_same_model(model, textbook(ngram_range=(1, 2)).fit(X[kept], y[kept]), X)


def test_a_forgotten_word_is_not_saved():
    X, y = texts(2000)
    model = TextNB(ngram_range=(1, 2)).fit([*X, "my secretword"], [*y, 0])
    assert b"secretword" in pickle.dumps(model)
    assert b"secretword" not in pickle.dumps(model.unlearn(["my secretword"], [0]))


@pytest.mark.parametrize("weights", [(0.1, 1e9), (1e9, 0.1)])
def test_a_word_goes_whatever_weights_it_came_with(weights):
    model = TextNB().fit(["aa bb", "cc dd"], [0, 1])
    for weight in weights:
        model.partial_fit(["secret"], [0], sample_weight=[weight])
    for weight in weights[::-1]:
        model.unlearn(["secret"], [0], sample_weight=[weight])
    assert b"secret" not in pickle.dumps(model)


def test_threads_lose_nothing():
    X, y = texts(400)
    model = textbook().fit(X[:300], y[:300])

    def swap(at):
        model.partial_fit([X[300 + at]], [y[300 + at]]).unlearn([X[at]], [y[at]]).predict(X[:5])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(swap, range(100)))
    assert_same_model(model, textbook().fit(X[100:], y[100:]), X)
