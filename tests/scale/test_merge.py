import numpy as np
import pandas as pd
import pytest
from subjects import answers, assert_same, counts, each

from fastbayes import GaussianNB, KMeans, MixedNB, MultinomialNB, TextNB, merge


@each("stream")
def test_shards_with_their_own_classes_levels_and_words(subject):
    X, y = subject.data()
    shards = [y == 2, (y < 2) & (np.arange(200) < 20), (y < 2) & (np.arange(200) >= 20)]
    models = [subject.new().fit(X[rows], y[rows]) for rows in shards]
    before = answers(models[0], X)
    assert_same(answers(merge(iter(models)), X), answers(subject.new().fit(X, y), X), 1e-9)
    assert_same(answers(models[0], X), before)


def test_differences_are_named():
    X, y = counts()
    frame, texts = pd.DataFrame(X, columns=list("abcde")), (["aa bb", "aa"], [0, 1])
    cases = {
        "class: GaussianNB, MultinomialNB": [GaussianNB().fit(X, y), MultinomialNB().fit(X, y)],
        "alpha: 1 and 2": [MultinomialNB(alpha=alpha).fit(X, y) for alpha in (1, 2)],
        "5 and 4 columns": [GaussianNB().fit(rows, y) for rows in (X, X[:, 1:])],
        "another order": [GaussianNB().fit(rows, y) for rows in (frame, frame[list("edcba")])],
        r"only some have \['e'\]": [
            MixedNB().fit(rows, y) for rows in (frame, frame[list("abcd")])
        ],
        "'a' is 'gaussian'": [MixedNB().fit([{"a": value}], [0]) for value in (1.5, "x")],
        "min_df=2": [TextNB(min_df=2).fit(*texts)] * 2,
        "weighting='tfidf'": [TextNB(weighting="tfidf").fit(*texts)] * 2,
        "at least one": [],
        "not fitted": [GaussianNB()],
    }
    for message, models in cases.items():
        with pytest.raises(ValueError, match=message):
            merge(models)
    with pytest.raises(TypeError, match="KMeans"):
        merge([KMeans()])
