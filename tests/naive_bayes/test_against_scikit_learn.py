import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import naive_bayes
from sklearn.datasets import load_digits
from subjects import answers, assert_same, fitted_attributes

import fastbayes

X, y = load_digits(return_X_y=True)
PRIOR = np.arange(1, 11) / 55


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("GaussianNB", {"var_smoothing": 1e-9}),
        ("GaussianNB", {"priors": PRIOR, "var_smoothing": 0.01}),
        ("MultinomialNB", {}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 3, 64), "fit_prior": False}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True, "alpha": 0.3}),
        ("BernoulliNB", {}),
        ("BernoulliNB", {"binarize": 8, "class_prior": PRIOR}),
        ("CategoricalNB", {}),
        ("CategoricalNB", {"alpha": 0.5, "min_categories": 20}),
    ],
)
def test_attributes_and_answers(name, arguments, weighted):
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)) if weighted else None
    ours = getattr(fastbayes, name)(**arguments).fit(X, y, weights)
    if name == "GaussianNB" and weighted:  # its smoothing ignores the weights
        scale = np.cov(X.T, aweights=weights, ddof=0).diagonal().max() / X.var(axis=0).max()
        arguments = arguments | {"var_smoothing": ours.var_smoothing * scale}
    theirs = getattr(naive_bayes, name)(**arguments).fit(X, y, weights)
    assert_same(answers(ours, X), answers(theirs, X), 1e-9)
    assert fitted_attributes(ours).keys() == fitted_attributes(theirs).keys()
    for attribute, expected in fitted_attributes(theirs).items():
        actual = getattr(ours, attribute)
        if isinstance(expected, list):
            actual, expected = np.hstack(actual), np.hstack(expected)
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-12, err_msg=attribute)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_a_vocabulary_too_large_for_the_cache(name):
    random = np.random.default_rng(0)
    columns = random.integers(50_000, size=300_000)
    words = csr_array((np.ones(len(columns)), columns, np.arange(5001) * 60), (5000, 50_000))
    words.sum_duplicates()
    labels = random.integers(7, size=5000)
    ours, theirs = (getattr(m, name)().fit(words, labels) for m in (fastbayes, naive_bayes))
    assert_same(answers(ours, words), answers(theirs, words), 1e-8)


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_arguments_and_defaults(name):
    expected = getattr(naive_bayes, name)().get_params() | {"n_threads": None}
    expected |= {"var_smoothing": "auto"} if name == "GaussianNB" else {}
    assert getattr(fastbayes.naive_bayes, name)().get_params() == expected
